"""Calibrated noise gives Qiskit Aer's probabilities."""

import copy
from functools import reduce

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import InstructionDurations, PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.backends.backendproperties import AerBackendProperties
from qiskit_aer.noise import NoiseModel

from qgnn import Noise
from qgnn.compiler.hardware.steps import GATES
from qgnn.layer.inspection import placed_circuits
from tests.devices import figures, props
from tests.layers import layer_of
from tests.oracle import assert_same, reference_values

NO_INPUTS = torch.zeros(1, 1, dtype=torch.float64)
QISKIT_NAMES = {kind: name for name, kind in GATES.items()}


@pytest.mark.parametrize("backend", ["fast", "pennylane"])
@pytest.mark.parametrize("case", reference_values("devices")["cases"], ids=lambda case: case["device"])
def test_reference_values(case, backend):
    def circuit(inputs):
        for name, wires, *angles in case["gates"]:
            getattr(qml, name)(*angles, wires=wires)
        return qml.probs(range(3))

    noise = Noise(calibration=props(case["device"]), layout=case["layout"], idle=False)
    assert_same(layer_of(circuit, 3, {}, noise, backend=backend)(NO_INPUTS)[0], case["probs"], 1e-8)


def random_circuit(seed, width):
    def circuit(inputs):
        rng = np.random.default_rng(seed)
        for _ in range(14):
            kind = rng.choice([qml.RY, qml.Rot, qml.H, qml.CNOT, qml.IsingXX, qml.CRZ, qml.SWAP, qml.T])
            kind(
                *rng.uniform(-3, 3, kind.num_params), wires=rng.permutation(width)[: kind.num_wires].tolist()
            )
        return qml.probs(range(width))

    return circuit


def aer_probabilities(device, gates, measured):
    """Qiskit schedules the native gates and fills the waits, and Aer makes the channels."""
    qubits = sorted({*measured, *(wire for gate in gates for wire in gate.wires)})
    own = copy.deepcopy(figures(device))
    own["qubits"] = [own["qubits"][qubit] for qubit in qubits]
    own["gates"] = [
        gate | {"qubits": [*map(qubits.index, gate["qubits"])]}
        for gate in own["gates"]
        if set(gate["qubits"]) <= set(qubits) and gate["gate"] in GATES
    ]
    circuit = QuantumCircuit(len(qubits))
    for gate in gates:
        kind = get_standard_gate_name_mapping()[QISKIT_NAMES[type(gate)]].base_class
        circuit.append(kind(*map(float, gate.data)), [*map(qubits.index, gate.wires)])
    lengths = [
        (gate["gate"], gate["qubits"], round(1e6 * entry["value"]))
        for gate in own["gates"]
        for entry in gate["parameters"]
        if entry["name"] == "gate_length"
    ]
    durations = InstructionDurations(lengths, dt=1e-15)
    circuit = PassManager([ALAPScheduleAnalysis(durations), PadDelay(durations=durations)]).run(circuit)
    assert circuit.count_ops()["delay"]
    circuit.save_probabilities([qubits.index(qubit) for qubit in reversed(measured)])
    model = NoiseModel.from_backend_properties(AerBackendProperties.from_dict(own), dt=1e-15)
    result = AerSimulator(method="density_matrix", noise_model=model).run(circuit, shots=1).result()
    values = [
        {entry["name"]: entry["value"] for entry in figures(device)["qubits"][qubit]} for qubit in measured
    ]
    flips = [(own["prob_meas1_prep0"], own["prob_meas0_prep1"]) for own in values]
    return (
        reduce(np.kron, [[[1 - up, down], [up, 1 - down]] for up, down in flips])
        @ result.data()["probabilities"]
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("device", ["manila", "sherbrooke", "torino", "essex"])
def test_routed_circuits_with_idle_noise(device, seed):
    layer = layer_of(random_circuit(seed, 4), 4, {}, Noise(calibration=props(device)))
    (placed,) = placed_circuits(layer, lambda: layer(NO_INPUTS))
    gates = [item for item in placed.operations if isinstance(item, qml.operation.Operator)]
    expected = aer_probabilities(device, gates, placed.measurements[0].wires.tolist())
    assert_same(layer(NO_INPUTS)[0], expected, 1e-8)
