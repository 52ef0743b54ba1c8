"""Settings and circuits under which noise could silently be other than what was asked for."""

import numpy as np
import pennylane as qml
import pytest
import torch

from qgnn import InputError, Noise
from qgnn.noise import CHANNELS, Channel
from qgnn.noise.stack import StackNoise
from tests.layers import layer_of, samples
from tests.oracle import assert_same

BACKENDS = pytest.mark.parametrize("backend", ["fast", "pennylane"])
ZERO = torch.zeros(1, 1, dtype=torch.float64)


def turn(inputs):
    qml.RX(inputs[..., 0], 0)
    return qml.expval(qml.Z(0))


def flips(**filters):
    return Noise(rules=[{"channel": "bit_flip", "beta": 0.1, **filters}])


def test_noise_keeps_the_rules_that_it_was_given():
    rules = [{"channel": "bit_flip", "beta": 0.1}]
    first = Noise(rules=rules)
    rules[0]["beta"] = 0.3
    stack = StackNoise.of([first, Noise(rules=rules)])
    assert_same(layer_of(turn, 1, {}).evaluate({}, ZERO, None, stack).flatten(), [0.8, 0.4])


def test_members_whose_rules_act_elsewhere_are_refused():
    with pytest.raises(InputError, match="where"):
        StackNoise.of([flips(wires=[0]), flips(wires=[1])])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "template",
    [
        lambda values: qml.MottonenStatePreparation(values, [0, 1]),
        lambda values: qml.SelectPauliRot(values * 0, [0, 1], 2, "Y"),
    ],
)
def test_rotations_by_zero_are_as_noisy_in_evaluation_as_in_training(template, mode):
    def circuit(inputs, weights):
        template(weights)
        return qml.probs()

    layer = layer_of(circuit, 3, {"weights": 4}, init_method={"weights": torch.full((4,), 0.5)})
    trained = layer(ZERO).detach()
    with mode():
        assert_same(layer(ZERO), trained)


@BACKENDS
def test_a_kept_outcome_has_the_readout_error_of_its_wire(backend):
    def circuit(inputs):
        outcome = qml.measure(0)
        qml.RX(inputs[..., 0], 0)
        return qml.expval(outcome)

    assert_same(layer_of(circuit, None, {}, Noise(readout_error={0: 0.1}), backend=backend)(ZERO), [0.1])


@pytest.mark.parametrize("wrap", [qml.adjoint, lambda gate: qml.cond(qml.measure(1), gate)])
def test_a_rule_follows_the_inverse_and_the_conditional_form_of_its_gate(wrap):
    def circuit(inputs):
        wrap(qml.RX)(inputs[..., 0], 0)
        return qml.expval(qml.Z(0))

    assert_same(layer_of(circuit, None, {}, flips(gates=["RX"]))(ZERO), [0.8])


@pytest.mark.parametrize("name", ["CX", "cnot", "X"])
def test_a_rule_that_names_no_real_gate_is_refused(name):
    assert_same(layer_of(turn, 1, {}, flips(gates=["RX", "CNOT"]))(ZERO), [0.8])
    with pytest.raises(InputError, match=f"names {name},"):
        layer_of(turn, 1, {}, flips(gates=["RX", name]))(ZERO)


def test_a_readout_error_need_not_apply_to_every_tape_of_a_transform():
    @qml.transforms.split_non_commuting
    @qml.qnode(qml.device("default.qubit"))
    def circuit(inputs):
        qml.RX(inputs[..., 0], 0)
        return [qml.expval(qml.Z(0) @ qml.Z(1)), qml.expval(qml.X(0))]

    assert_same(layer_of(circuit, 2, {}, Noise(readout_error={1: 0.1}))(ZERO), [[0.8, 0]])
    with pytest.raises(InputError, match="not measured"):
        layer_of(circuit, 2, {}, Noise(readout_error={2: 0.1}))(ZERO)


@pytest.mark.parametrize("matrix", [np.diag([1, 0.8, 1, 1]), np.eye(4) + 0.1 * np.eye(4, k=3)])
def test_an_unphysical_channel_is_refused(matrix, mocker):
    mocker.patch.dict(CHANNELS)

    class Wrong(Channel, name="wrong"):
        def matrix(self, beta):
            return matrix

    with pytest.raises(InputError, match="not a physical channel"):
        Noise("wrong", 0.1)


def test_a_sampled_variance_is_not_negative():
    def circuit(inputs):
        qml.RY(inputs[..., 0] + np.pi / 4, 0)
        return qml.var(qml.X(0) + qml.Z(0))

    variances = layer_of(circuit, 1, {}, None, shots=100)(ZERO.expand(50, 1))
    assert variances.min() == 0 < variances.max()


def test_shots_can_be_set():
    layer, inputs = layer_of(turn, 1, {}), samples(20, 1)
    exact = layer(inputs)
    layer.shots = 1
    assert layer.shots == 1 and (layer(inputs).abs() == 1).all()
    layer.shots = None
    assert_same(layer(inputs), exact)


def test_a_stack_refuses_a_function_that_mixes_up_samples():
    def circuit(inputs, weights):
        qml.RX(inputs[0] * weights, 0)
        return qml.expval(qml.Z(0))

    layer, stack = layer_of(circuit, 1, {"weights": ()}), StackNoise.of([Noise()] * 2)
    with pytest.raises(InputError, match="one sample"):
        layer.evaluate({"weights": samples(2)}, samples(2, 2), None, stack)


@pytest.mark.parametrize("other", ["qgnn.mixed", "default.mixed", "default.qubit"])
def test_the_devices_name_is_either_equal_or_unequal(other):
    name = qml.device("qgnn.mixed").name
    assert (name == other) is not (name != other)
