"""Circuits that could easily miss the recording: they are right, and compiled only once."""

from functools import partial

import numpy as np
import pennylane as qml
import pytest
import torch

from qgnn.compiler import compiling
from tests.layers import layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients

SHAPES, WIRES = {"weights": (2, 4, 3)}, range(4)
NOISE, BACKENDS = {"channel": "amplitude_damping", "beta": 0.05}, ("fast", "pennylane")


class Turn(qml.operation.Operation):
    num_params = 1

    @staticmethod
    def compute_matrix(angle):
        return qml.RY.compute_matrix(angle**2)


class Flip(qml.operation.Channel):
    num_params = 1

    @staticmethod
    def compute_kraus_matrices(rate):
        return qml.BitFlip.compute_kraus_matrices(rate)


def midway(inputs, weights):
    first, second = qml.measure(0, reset=True), qml.measure(1)
    qml.cond(first & ~second, qml.RX, qml.RY)(weights[0], 2)


CHANGES = {
    "special unitary": lambda inputs, weights: qml.SpecialUnitary(weights, 0),
    "snapshot": lambda inputs, weights: qml.Snapshot(),
    "controlled Rot": lambda inputs, weights: qml.ctrl(qml.Rot, [3, 0], [0, 1])(*weights, 1),
    "controlled turns": lambda inputs, weights: [
        qml.ctrl(gate, [0, 2, 3])(weights[1], 1) for gate in (qml.RX, qml.RY, qml.RZ, qml.PhaseShift)
    ],
    "mid-circuit": midway,
}


def circuit_with(change=lambda *_: None, embed=qml.AngleEmbedding):
    def circuit(inputs, weights):
        embed(inputs, WIRES)
        qml.StronglyEntanglingLayers(weights[:1], WIRES)
        change(inputs, weights[0, 0])
        qml.StronglyEntanglingLayers(weights[1:], WIRES)
        return [qml.expval(qml.Z(1)), qml.probs([2, 0])]

    return circuit


def qnode_of(circuit):
    return qml.QNode(circuit, qml.device("default.qubit"))


@pytest.fixture
def compilations(monkeypatch):
    calls, original = [], compiling.Lowering
    monkeypatch.setattr(compiling, "Lowering", lambda bindings: calls.append(1) or original(bindings))
    return calls


def check_backends_agree(qnode, compilations, features=4):
    check_layers_agree(*(layer_of(qnode, 4, SHAPES, NOISE, backend=name) for name in BACKENDS), features)
    assert len(compilations) <= 1


def check_layers_agree(fast, slow, features=4):
    slow.weights = fast.weights
    for seed in range(3):
        inputs = samples(3, features, seed=seed)
        fast.weights.data += 0.3
        assert_same_with_gradients(fast(inputs), slow(inputs), [inputs, fast.weights])


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_one_unusual_operation(change, compilations):
    check_backends_agree(qnode_of(circuit_with(change)), compilations)


def test_a_gate_and_a_channel_of_the_users_under_a_rule_that_names_the_gate(compilations):
    def layer(name, turn, flip, backend):
        def change(inputs, weights):
            turn(weights[0], 0)
            qml.adjoint(turn(inputs[..., 0], 1))
            flip(0.2, 0)

        noise = NOISE | {"rules": [{"channel": "bit_flip", "beta": 0.2, "gates": [name]}]}
        return layer_of(qnode_of(circuit_with(change)), 4, SHAPES, noise, backend=backend)

    stock = layer("RY", lambda angle, wire: qml.RY(angle**2, wire), qml.BitFlip, "pennylane")
    check_layers_agree(layer("Turn", Turn, Flip, "fast"), stock)
    assert len(compilations) == 1


def test_a_gate_of_the_users_may_change_between_calls():
    class Changing(qml.operation.Operation):
        num_params, angle = 0, 0.0

        def matrix(self, wire_order=None):
            return qml.RX.compute_matrix(self.angle)

    layer = layer_of(lambda inputs: (Changing(0), qml.expval(qml.Z(0)))[1], 1, {}, None)
    for Changing.angle in (0.3, 0.8):
        assert_same(layer(samples(1, 1)), [np.cos(Changing.angle)])


def test_conditions_on_the_same_measurements_are_told_apart():
    def circuit(inputs):
        qml.RX(inputs[..., 0], 0)
        qml.cond(qml.measure(0) == wanted, qml.X)(1)
        return qml.expval(qml.Z(1))

    inputs, layer = samples(2, 1), layer_of(circuit, 2, {}, None)
    for wanted in (0, 1):
        assert_same(layer(inputs), (2 * wanted - 1) * inputs[:, 0].cos())


def test_mottonens_preparation(compilations):
    def embed(inputs, wires):
        qml.MottonenStatePreparation(inputs / inputs.norm(dim=-1, keepdim=True), wires[:2])

    check_backends_agree(qnode_of(circuit_with(embed=embed)), compilations)


@pytest.mark.parametrize("wires", [1, 2, 4])
@pytest.mark.parametrize("phase", [0, 1j])
def test_amplitudes(wires, phase, compilations):
    def embed(inputs, _):
        state = inputs[..., 1:] * torch.exp(phase * inputs[..., 1:]) if phase else inputs[..., 1:]
        qml.AmplitudeEmbedding(state, range(wires), normalize=True)

    check_backends_agree(qnode_of(circuit_with(embed=embed)), compilations, 1 + 2**wires)


def test_bits_from_the_inputs(compilations):
    def circuit(inputs):
        qml.BasisEmbedding((inputs > 0).long(), [1, 0])
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    layer = layer_of(circuit, 2, {})
    for signs in torch.tensor([[1.0, -1], [-1, 1], [1, 1]], dtype=torch.float64):
        assert_same(layer(signs), -0.9 * signs.flip(0))
    assert len(compilations) == 1


def test_a_projector_on_many_wires():
    bits = [1, 0, 0, 1, 0, 1, 1, 0, 0, 0]

    def circuit(inputs):
        qml.AngleEmbedding(2 * inputs + 1, range(10))
        return [statistic(qml.Projector(bits, range(10))) for statistic in (qml.expval, qml.var)]

    inputs = samples(2, 10)
    chances = torch.where(torch.tensor(bits) > 0, (inputs + 0.5).sin(), (inputs + 0.5).cos()).square().prod(1)
    assert_same(
        layer_of(circuit, 10, {}, None)(inputs), torch.stack([chances, chances - chances**2], 1), 1e-13
    )


def merging(inputs, weights):
    qml.RX(inputs[..., 0], 0)
    qml.RX(weights[0], 0)
    qml.H(1)
    qml.H(1)


@pytest.mark.parametrize(
    "transform",
    [
        qml.compile,
        partial(qml.compile, pipeline=[partial(qml.transforms.merge_rotations, atol=1e-6)], num_passes=2),
        lambda qnode: qml.transforms.cancel_inverses(qml.transforms.merge_rotations(qnode)),
        partial(qml.transforms.decompose, gate_set={"RX", "RY", "RZ", "CNOT", "GlobalPhase"}),
        qml.transforms.broadcast_expand,
    ],
)
def test_pennylanes_transforms_are_recorded(transform, compilations, monkeypatch):
    qnode = transform(qnode_of(circuit_with(merging)))
    check_backends_agree(qnode, compilations)
    monkeypatch.setattr(type(qnode.compile_pipeline), "__call__", None)
    layer_of(qnode, 4, SHAPES, {"channel": "amplitude_damping", "beta": 0.1})(samples(3, 4))


@pytest.mark.parametrize("is_trained", [False, True])
def test_rotations_cancel_only_where_pennylane_cancels_them(is_trained):
    def circuit(inputs):
        qml.RX(inputs[..., 0], 0)
        qml.RX(inputs[..., 1], 0)
        return qml.expval(qml.Z(0))

    layer = layer_of(qml.compile(qml.QNode(circuit, qml.device("default.qubit", wires=1))), 1, {})
    for angles, expected in (([0.2, 0.3], 0.9 * np.cos(0.5)), ([0.2, -0.2], 0.9 if is_trained else 1)):
        assert_same(layer(torch.tensor([angles], dtype=torch.float64, requires_grad=is_trained)), [expected])


def test_a_transform_of_the_users_runs_on_every_call():
    angles = [0.3, 0.8]

    @qml.transform
    def turn(tape):
        return [tape.copy(operations=[qml.RX(angles[0], 0)])], lambda results: results[0]

    qnode = qml.compile(qnode_of(lambda inputs: qml.expval(qml.Z(0))), pipeline=[turn])
    layer = layer_of(qnode, 1, {}, None)
    while angles:
        assert_same(layer(samples(1, 1)), [np.cos(angles.pop(0))])


@pytest.mark.parametrize("has_gradient", [False, True])
def test_merging_that_cannot_be_recorded_keeps_the_other_gates(has_gradient):
    def circuit(inputs, weights):
        qml.RY(weights, 0)
        qml.RX(inputs[..., 0], 0)
        qml.RX(inputs[..., 1], 0)
        return qml.expval(qml.Z(0))

    layer = layer_of(qml.transforms.merge_rotations(qnode_of(circuit)), 1, {"weights": ()}, None)
    for inputs in samples(2, 3, 2).detach():
        with torch.set_grad_enabled(has_gradient):
            assert_same(layer(inputs), layer.weights.cos() * inputs.sum(1).cos())


def test_a_gate_of_the_users_may_have_the_name_of_one_of_pennylanes():
    class PhaseShift(Turn):
        pass

    layer = layer_of(lambda inputs: (PhaseShift(inputs[..., 0], 0), qml.expval(qml.Z(0)))[1], 1, {}, None)
    inputs = samples(3, 1)
    assert_same_with_gradients(layer(inputs), inputs[:, 0].square().cos(), [inputs])
