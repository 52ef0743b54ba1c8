"""A circuit on a device is the same circuit, on working qubits and in native gates."""

import json

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn import InputError, Noise
from qgnn.compiler.hardware import transpiling
from qgnn.layer.inspection import placed_circuits
from tests.devices import BACKENDS, figures, props
from tests.layers import layer_of, samples
from tests.molecules import MIXED, batch_of
from tests.oracle import assert_same, assert_same_with_gradients

MEASUREMENTS = {
    "parity": lambda: qml.expval(qml.Z(0) @ qml.Z(1) @ qml.Z(2) @ qml.Z(3)),
    "probs": lambda: qml.probs(),
    "several": lambda: [qml.probs([3, 1]), qml.expval(qml.X(0) @ qml.Y(2)), qml.var(qml.Z(1))],
}
UNITARY = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4, 2)) @ [1, 1j])[0]


def tangled(measure):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(4))
        qml.StronglyEntanglingLayers(weights, range(4))
        qml.CRY(weights[0, 0, 0] * inputs[..., 0], [3, 0])
        qml.Toffoli([0, 2, 1])
        qml.Barrier()
        qml.QubitUnitary(UNITARY, [2, 0])
        qml.AmplitudeDamping(0.2, 2)
        qml.adjoint(qml.IsingXY(weights[1, 1, 1], [1, 3]))
        return measure()

    return circuit


def assert_as_logical(circuit, wires, shapes, inputs, device="manila", layout=None, **options):
    noise = Noise(calibration=props(device), layout=layout, scale=0)
    routed, logical = (
        layer_of(circuit, wires, shapes, noise, **options),
        layer_of(circuit, wires, shapes, None),
    )
    for name in shapes:
        setattr(logical, name, getattr(routed, name))
    assert_same_with_gradients(routed(inputs), logical(inputs), [inputs, *routed.parameters()])


def route_of(circuit, wires, noise):
    layer = layer_of(circuit, wires, {}, noise)
    return placed_circuits(layer, lambda: layer(samples(1, 1)))[0].route


def chain(width):
    def circuit(inputs):
        for wire in range(width - 1):
            qml.CNOT([wire, wire + 1])
        return qml.expval(qml.Z(width - 1))

    return circuit


@pytest.mark.parametrize("measurement", MEASUREMENTS)
@pytest.mark.parametrize(
    ("device", "layout", "static"),
    [
        ("manila", None, False),
        ("manila", [4, 0, 1, 3, 2], True),
        ("sherbrooke", None, True),
        ("torino", None, False),
        ("essex", None, True),
    ],
)
def test_without_noise_a_routed_circuit_is_the_logical_one(measurement, device, layout, static):
    circuit = tangled(MEASUREMENTS[measurement])
    assert_as_logical(circuit, 4, {"weights": (2, 4, 3)}, samples(3, 4), device, layout, static=static)


@pytest.mark.parametrize(
    "amplitudes", [lambda x: x - 0.5, lambda x: x * torch.exp(7j * x)], ids=["real", "complex"]
)
def test_a_state_is_prepared_by_gates(amplitudes):
    def circuit(inputs):
        qml.AmplitudeEmbedding(amplitudes(inputs), range(3), pad_with=0, normalize=True)
        qml.BasisState(np.array([1]), [3])
        qml.CNOT([3, 0])
        return [qml.probs(op=qml.X(0) @ qml.Y(1) @ qml.X(2)), qml.probs([0, 1, 2])]

    assert_as_logical(circuit, 4, {}, samples(2, 5))


def test_every_way_of_running_meets_the_same_noise():
    circuit, inputs = tangled(MEASUREMENTS["several"]), samples(2, 4)
    first, *others = (
        layer_of(circuit, 4, {"weights": (2, 4, 3)}, Noise(calibration=props("manila"), beta=1e-3), **options)
        for options in ({}, {"static": True}, {"backend": "pennylane"})
    )
    for other in others:
        other.weights = first.weights
        assert_same_with_gradients(other(inputs), first(inputs), [inputs, first.weights])


@pytest.mark.parametrize(
    "settings", [{"n_qubits": 5}, {"readout": "local", "basis": "X"}, {"readout": "pooled", "n_circuits": 2}]
)
def test_molecules_run_on_a_device(settings):
    molecules, noise = batch_of(*MIXED[:3]), Noise(calibration=props("manila"), readout_error=0.01)
    fast, slow = (qgnn.QuantumGNN(**settings, noise=noise, backend=name) for name in ("fast", "pennylane"))
    assert_same(fast(molecules), slow(molecules))
    assert_same(qgnn.jacobian(fast, molecules), qgnn.jacobian(slow, molecules))
    fast.noise = Noise(calibration=props("manila"), scale=0)
    assert_same(fast(molecules), qgnn.QuantumGNN(**settings)(molecules))


def test_scales_stack_and_share_one_route(mocker):
    routing = mocker.spy(transpiling, "transpiled")
    noises = [Noise(calibration=props("lima"), scale=scale) for scale in (0, 0.5, 3)]
    models, inputs = [qgnn.QuantumRegressor(n_layers=2, noise=noise) for noise in noises], samples(3, 2)
    assert_same(qgnn.stack(models)(inputs), torch.stack([model(inputs) for model in models]), 1e-12)
    assert routing.call_count == 1


@pytest.mark.parametrize("layout", [None, [2, 1]])
def test_native_gates_run_as_written(layout):
    def circuit(inputs):
        for _ in range(2):
            qml.ECR([1, 0])
        for _ in range(4):
            qml.SX(0)
        return qml.probs()

    assert route_of(circuit, 2, Noise(calibration=props("sherbrooke"), layout=layout)).gate_counts == {
        "SX": 4,
        "ECR": 2,
    }


def test_a_large_device_gives_working_qubits_and_no_more():
    def ring(inputs):
        qml.BasicEntanglerLayers(np.ones((2, 7)), range(7))
        return qml.probs()

    errors = {
        (gate["gate"], *gate["qubits"]): entry["value"]
        for gate in figures("torino")["gates"]
        for entry in gate["parameters"]
        if entry["name"] == "gate_error"
    }
    typical = np.median([error for (name, *_), error in errors.items() if name == "cz"])
    for circuit in (ring, chain(7)):
        route = route_of(circuit, 7, Noise(calibration=props("torino")))
        assert len(route.qubits) == 7
        assert np.mean([errors["cz", *step.wires] for step in route.steps if step.name == "cz"]) < typical
    assert route.gate_counts["CZ"] == 6


def test_a_layout_places_each_wire_of_the_device():
    def circuit(inputs):
        qml.X("c")
        return qml.probs("c")

    layer = layer_of(circuit, ["a", "b", "c"], {}, Noise(calibration=props("manila"), layout=[0, 1, 4]))
    assert placed_circuits(layer, lambda: layer(samples(1, 1)))[0].measurements[0].wires.tolist() == [4]


def test_a_circuit_runs_on_every_calibration_file():
    paths = sorted(BACKENDS.glob("*/props_*.json"))
    assert len(paths) >= 69
    for path in paths:
        given, noise = json.loads(path.read_bytes()), Noise(calibration=path)
        assert len(noise.structure.hardware.calibration.qubits) == len(given["qubits"])
        # Kyoto's file reports every pair as dead, and one of Cambridge's has no rotation with a free angle.
        if path.stem == f"props_{path.parent.name}" != "props_kyoto":
            width = min(3, len(given["qubits"]))
            assert 0.5 < layer_of(chain(width), width, {}, noise)(samples(1, 1)) < 1, path.name


def dead_pair():
    cz = [gate for gate in figures("torino")["gates"] if gate["gate"] == "cz"]
    return next(gate["qubits"] for gate in cz if gate["parameters"][0]["value"] == 1)


@pytest.mark.parametrize(
    ("settings", "width", "message"),
    [
        ({"layout": [0, 7]}, 2, "qubit 7, which ibmq_manila lacks"),
        ({"layout": [0, 0]}, 2, "each of its qubits once"),
        ({"layout": [0, 1]}, 3, "3 wires, but noise.layout names only 2"),
        ({"layout": [0, 2]}, 2, "couples qubits 0 and 2"),
        ({}, 6, "6 wires, but ibmq_manila has 5"),
        ({"scale": 1000}, 2, "noise.scale = 1000 .* unphysical"),
        ({"calibration": props("torino"), "layout": dead_pair()}, 2, "which is dead on"),
        ({"calibration": None, "layout": [0]}, 2, "needs noise.calibration"),
    ],
)
def test_what_a_device_cannot_run_is_refused(settings, width, message):
    with pytest.raises(InputError, match=message):
        layer_of(chain(width), width, {}, Noise(**{"calibration": props("manila")} | settings))(samples(1, 1))


def test_zero_noise_extrapolation_keeps_its_folds():
    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        qml.CNOT([0, 1])
        return qml.expval(qml.Z(1))

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=2))
    mitigated = qml.noise.mitigate_with_zne(
        qnode, [1, 3, 5], qml.noise.fold_global, qml.noise.richardson_extrapolate
    )
    layer = layer_of(mitigated, 2, {}, Noise(calibration=props("manila")))
    assert [
        placed.route.gate_counts["CNOT"] for placed in placed_circuits(layer, lambda: layer(samples(1, 1)))
    ] == [1, 3, 5]
