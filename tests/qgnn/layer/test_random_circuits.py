"""Seeded random circuits against default.mixed, in value and gradient."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qgnn.engines.pauli.running import execute
from tests.layers import check_against_pennylane, layer_of, samples
from tests.oracle import CHANNELS

FIXED = [
    *("X", "Y", "Z", "H", "S", "T", "SX", "CNOT", "CZ", "CY", "CH", "SWAP", "ISWAP", "SISWAP", "ECR"),
    *("CSWAP", "Toffoli", "CCZ", "QubitSum", "QubitCarry"),
]
TURNING = [
    *("RX", "RY", "RZ", "PhaseShift", "U1", "U2", "U3", "Rot", "CRX", "CRY", "CRZ", "CRot", "PSWAP"),
    *("ControlledPhaseShift", "CPhaseShift00", "CPhaseShift01", "CPhaseShift10", "FermionicSWAP"),
    *("IsingXX", "IsingYY", "IsingZZ", "IsingXY", "OrbitalRotation"),
    *(f"{order}Excitation{kind}" for order in ("Single", "Double") for kind in ("", "Plus", "Minus")),
]


def named(name):
    gate = getattr(qml, name)
    count = gate.num_params if name in TURNING else 0
    return gate.num_wires, lambda angles, wires: gate(*angles[:count], wires=wires)


def chance(angle):
    return qml.math.sin(angle) ** 2 / 2 + 0.1


def unitary(width):
    return unitary_group.rvs(2**width, random_state=width)


# name → (wires, function of three angles and the wires)
OPERATIONS = {name: named(name) for name in FIXED + TURNING} | {
    "Identity": (1, lambda a, w: qml.Identity(w)),
    "GlobalPhase": (1, lambda a, w: qml.GlobalPhase(a[0], w)),
    "MultiRZ": (4, lambda a, w: qml.MultiRZ(a[0], w)),
    "PauliRot": (3, lambda a, w: qml.PauliRot(a[0], "XIY", w)),
    "wide PauliRot": (5, lambda a, w: qml.PauliRot(a[0], "XZYYX", w)),
    "MultiControlledX": (4, lambda a, w: qml.MultiControlledX(w, control_values=[1, 0, 1])),
    "QubitUnitary": (2, lambda a, w: qml.QubitUnitary(unitary(2), w)),
    "trainable QubitUnitary": (1, lambda a, w: qml.QubitUnitary(qml.Rot.compute_matrix(*a), w)),
    "ControlledQubitUnitary": (2, lambda a, w: qml.ControlledQubitUnitary(unitary(1), w)),
    "DiagonalQubitUnitary": (1, lambda a, w: qml.DiagonalQubitUnitary(np.exp([0.3j, 1j]), w)),
    "adjoint": (2, lambda a, w: qml.adjoint(qml.CRot(*a, w))),
    "adjoint S": (1, lambda a, w: qml.adjoint(qml.S(w))),
    "pow": (1, lambda a, w: qml.pow(qml.RX(a[0], w), 2)),
    "ctrl": (3, lambda a, w: qml.ctrl(qml.RY(a[0], w[2]), w[:2], control_values=[0, 1])),
    "PCPhase": (2, lambda a, w: qml.PCPhase(a[0], 3, w)),
    "SpecialUnitary": (
        1,
        lambda a, w: qml.SpecialUnitary(qml.math.stack(torch.broadcast_tensors(*a), -1), w),
    ),
    "BlockEncode": (2, lambda a, w: qml.BlockEncode(np.array([[0.1, 0.2], [0.3, 0.4]]), w)),
    "IntegerComparator": (3, lambda a, w: qml.IntegerComparator(2, wires=w)),
    **{name: (1, lambda a, w, channel=channel: channel(0.2, w)) for name, channel in CHANNELS.items()},
    "PhaseFlip": (1, lambda a, w: qml.PhaseFlip(0.1, w)),
    "GeneralizedAmplitudeDamping": (1, lambda a, w: qml.GeneralizedAmplitudeDamping(0.2, 0.3, w)),
    "ResetError": (1, lambda a, w: qml.ResetError(0.1, 0.2, w)),
    "PauliError": (2, lambda a, w: qml.PauliError("XY", 0.15, w)),
    "ThermalRelaxationError": (1, lambda a, w: qml.ThermalRelaxationError(0.1, 1.2, 1.0, 0.1, w)),
    "QubitChannel": (1, lambda a, w: qml.QubitChannel([0.6 * np.eye(2), 0.8 * unitary(1)], w)),
}
HERMITIAN = unitary(2) + unitary(2).conj().T
MEASUREMENTS = [
    (1, lambda w: qml.expval(qml.Z(w[0]))),
    (1, lambda w: qml.var(qml.X(w[0]))),
    (1, lambda w: qml.expval(qml.H(w[0]))),
    (1, lambda w: qml.probs(w)),
    (2, lambda w: qml.expval(qml.Y(w[0]) @ qml.X(w[1]))),
    (
        2,
        lambda w: qml.expval(
            qml.Hamiltonian([0.5, -2, 1], [qml.X(w[0]), qml.Z(w[0]) @ qml.Y(w[1]), qml.I(w[0])])
        ),
    ),
    (2, lambda w: qml.var(0.5 * qml.X(w[0]) + qml.Z(w[0]) @ qml.Z(w[1]))),
    (2, lambda w: qml.expval(qml.Hermitian(HERMITIAN, w))),
    (2, lambda w: qml.var(qml.Hermitian(HERMITIAN, w))),
    (2, lambda w: qml.expval(qml.Projector([1, 0], w))),
    (2, lambda w: qml.probs(op=qml.X(w[0]) @ qml.Y(w[1]))),
    (3, lambda w: qml.probs(w)),
]


def random_circuit(rng, labels, names, measurements):
    def on(width):
        return [labels[index] for index in rng.permutation(len(labels))[:width]]

    gates = [(OPERATIONS[name][1], on(OPERATIONS[name][0])) for name in names]
    measured = [(measure, on(width)) for width, measure in measurements]

    def circuit(inputs, weights):
        for index, wire in enumerate(labels):
            qml.Rot(inputs[..., index % 2], 1 + inputs[..., 1], 0.3 * index, wire)
        for angles, (gate, wires) in zip(weights, gates, strict=True):
            gate(angles, wires)
        for wire in labels:
            qml.RY(0.7, wire)
        return [measure(wires) for measure, wires in measured]

    return circuit


def check_random(seed, width, names, measurements, batch, **options):
    rng = np.random.default_rng(seed)
    labels = list(range(width)) if seed % 2 else ["a", 7, "q2", -1, 0, "f", 3, "z"][:width]
    circuit = random_circuit(rng, labels, names, measurements)
    noise = {"channel": list(CHANNELS)[seed % 4], "beta": rng.uniform(0, 0.1)}
    layer = layer_of(circuit, labels, {"weights": (len(names), 3)}, noise, **options)
    check_against_pennylane(layer, circuit, labels, samples(batch, 2, seed=seed), noise)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(OPERATIONS)))
def test_every_operation(seed, name):
    width = OPERATIONS[name][0]
    every_wire = [(1, lambda w, k=k: qml.expval(qml.X(w[0]) + k * qml.Y(w[0]))) for k in range(2)]
    check_random(seed, width, ["RX", name], [*every_wire, (width, qml.probs)], batch=2)


def check_drawn(seed, **options):
    rng, width = np.random.default_rng(seed), 1 + seed % 8
    names = rng.choice([name for name, (wires, _) in OPERATIONS.items() if wires <= min(width, 3)], 10)
    fitting = [measurement for measurement in MEASUREMENTS if measurement[0] <= width]
    measurements = [fitting[(seed + k) % len(fitting)] for k in range(1 + seed % 3)]
    check_random(seed, width, names, measurements, (1, 2, 3, 4, 5)[seed % 5] if width < 7 else 1, **options)


@pytest.mark.parametrize("seed", range(24))
def test_random_circuit(seed):
    check_drawn(seed)


@pytest.mark.parametrize("seed", range(24, 29))
def test_pennylane_backend(seed):
    check_drawn(seed, backend="pennylane")


@pytest.mark.parametrize("seed", range(32, 40))
def test_torch_executor(seed, monkeypatch):
    monkeypatch.setattr(execute, "needs_torch_executor", lambda tensor: True)
    check_drawn(seed)


@pytest.mark.parametrize("name", TURNING)
def test_batched_angles(name):
    width, gate = OPERATIONS[name]

    def circuit(inputs, weights):
        for wire in range(width):
            qml.Rot(*weights[wire], wire)
        gate([inputs[..., 0], inputs[..., 1], weights[0, 0]], range(width))
        return [qml.expval(qml.X(wire) + 2 * qml.Y(wire) + 3 * qml.Z(wire)) for wire in range(width)]

    check_against_pennylane(layer_of(circuit, width, {"weights": (width, 3)}), circuit, width, samples(2, 2))


GATES = [
    name
    for name in OPERATIONS
    if name not in CHANNELS and not hasattr(getattr(qml, name, 0), "kraus_matrices")
]
# default.mixed cannot run these, or counts their noisy locations otherwise.
COMPOUND = {
    "ControlledSequence": (3, lambda a, w: qml.ControlledSequence(qml.RX(a[0], w[2]), w[:2])),
    "s_prod": (1, lambda a, w: qml.s_prod(1j, qml.X(w))),
    "s_prod of a turn": (1, lambda a, w: qml.s_prod(-1, qml.RY(a[0], w))),
    "sum": (1, lambda a, w: (qml.X(w) + qml.Z(w)) / np.sqrt(2)),
    "exp": (2, lambda a, w: qml.exp(qml.X(w[0]) @ qml.Y(w[1]), 1j * a[0])),
    "evolve": (2, lambda a, w: qml.evolve(qml.Z(w[0]) + qml.X(w[0]) @ qml.Y(w[1]), a[0])),
    "prod": (1, lambda a, w: qml.prod(qml.RX(a[0], w), qml.RY(a[1], w))),
}
MODIFIERS = {
    "plain": lambda gate, control: gate,
    "ctrl": lambda gate, control: qml.ctrl(gate, control),
    "adjoint": lambda gate, control: qml.adjoint(gate),
    "pow": lambda gate, control: qml.pow(gate, 3),
    "inverse": lambda gate, control: qml.pow(gate, -1),
    "ctrl on 0 of adjoint": lambda gate, control: qml.ctrl(qml.adjoint(gate), control, control_values=[0]),
}


def test_every_gate_of_pennylanes_is_covered():
    not_gates = {"Barrier", "WireCut", "Snapshot", "BasisState", "StatePrep", "QubitDensityMatrix"}
    covered = {getattr(qml, name, None) for name in (*OPERATIONS, *not_gates)}
    theirs = {
        getattr(qml, name) for name in qml.ops.qubit.__ops__ | set(qml.ops.op_math.controlled_qubit_ops)
    }
    assert theirs <= covered


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("modifier", MODIFIERS)
@pytest.mark.parametrize(("seed", "name"), list(enumerate([*GATES, *COMPOUND])))
def test_every_gate_under_every_modifier(seed, name, modifier, batch):
    width, gate = (OPERATIONS | COMPOUND)[name]
    wires = np.random.default_rng(seed).permutation(width + 1).tolist()

    def circuit(inputs, weights):
        for wire in wires:
            qml.Rot(*weights[wire], wire)
        MODIFIERS[modifier](gate([inputs[..., 0], weights[0, 0], inputs[..., 1]], wires[1:]), wires[0])
        return [qml.expval(qml.X(wire) + 2 * qml.Y(wire) + 3 * qml.Z(wire)) for wire in wires]

    def by_matrix(inputs, weights):
        """The modifier applied here, to the matrix that PennyLane has for the gate."""
        for wire in wires:
            qml.Rot(*weights[wire], wire)
        with qml.QueuingManager.stop_recording():
            plain = qml.matrix(gate([inputs[0], weights[0, 0], inputs[1]], wires[1:]), wire_order=wires[1:])
        matrix = torch.as_tensor(plain).to(torch.complex128)
        matrix = matrix.mH if "adjoint" in modifier or modifier == "inverse" else matrix
        matrix = matrix @ matrix @ matrix if modifier == "pow" else matrix
        idle = torch.eye(len(matrix))
        halves = (matrix, idle) if "on 0" in modifier else (idle if "ctrl" in modifier else matrix, matrix)
        qml.QubitUnitary(torch.block_diag(*halves), wires)
        return [qml.expval(qml.X(wire) + 2 * qml.Y(wire) + 3 * qml.Z(wire)) for wire in wires]

    layer = layer_of(circuit, width + 1, {"weights": (width + 1, 3)}, None, static=seed % 2 == 1)
    check_against_pennylane(layer, by_matrix, width + 1, samples(batch, 2, seed=seed), {})


@pytest.mark.parametrize("channel", CHANNELS.values())
def test_a_trainable_channel_rate_gets_its_gradient(channel):
    def circuit(inputs, rate):
        qml.RY(inputs[..., 0], 0)
        channel(chance(rate), 0)
        return qml.expval(qml.X(0) + qml.Z(0))

    layer = layer_of(circuit, 1, {"rate": ()})
    check_against_pennylane(layer, circuit, 1, samples(3, 1))
    assert torch.autograd.grad(layer(samples(3, 1)).sum(), layer.rate)[0] != 0
