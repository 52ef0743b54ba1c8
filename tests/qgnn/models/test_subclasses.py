"""A subclass may reach its parameters in any way, and still gets right Jacobians and stacks."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import qgnn
from datamodules import DiabetesDataModule
from qgnn.models import QuantumModel
from qgnn.models.tables import TableInputs
from tests.classical import Points
from tests.layers import samples
from tests.molecules import MIXED, batch_of
from tests.oracle import assert_same


class Encoded(qgnn.QuantumRegressor):
    def build(self):
        super().build()
        torch.manual_seed(self.hparams["seed"])
        self.encoder = torch.nn.Sequential(torch.nn.Linear(2, 2, dtype=torch.float64), torch.nn.Tanh())

    def evaluate(self, parameters, inputs, rows, noise, sampler=None):
        return super().evaluate(parameters, self.encoder(inputs), rows, noise, sampler)


class CallsItsCircuit(qgnn.QuantumRegressor):
    def build(self):
        super().build()
        self.gain = torch.nn.Parameter(torch.tensor(1.5 + self.hparams["seed"], dtype=torch.float64))

    def evaluate(self, parameters, inputs, rows, noise, sampler=None):
        return self.gain * self.circuit(inputs)[None]


class OwnForward(qgnn.QuantumRegressor):
    def forward(self, inputs):
        return super().forward(2 * inputs).exp()


KINDS = pytest.mark.parametrize("kind", [Encoded, CallsItsCircuit, OwnForward])


def by_autograd(model, inputs):
    rows = [torch.autograd.grad(value, [*model.parameters()], retain_graph=True) for value in model(inputs)]
    return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])


@KINDS
def test_the_jacobian_is_that_of_the_predictions(kind):
    model, inputs = kind(n_layers=2, noise={"beta": 0.02}), samples(3, 2)
    assert_same(qgnn.jacobian(model, inputs), by_autograd(model, inputs))


@KINDS
def test_a_stacks_members_equal_the_models(kind):
    models = [kind(n_layers=2, seed=seed, noise={"beta": 0.05 * seed}) for seed in range(2)]
    stacked, inputs = qgnn.stack(models), samples(3, 2)
    assert_same(stacked(inputs), torch.stack([model(inputs) for model in models]))
    assert_same(qgnn.jacobian(stacked, inputs), torch.stack([by_autograd(model, inputs) for model in models]))


def test_a_molecular_subclass():
    class Scaled(qgnn.QuantumGNN):
        def build(self):
            super().build()
            self.head = torch.nn.Linear(1, 1, dtype=torch.float64)

        def evaluate(self, *arguments):
            return self.head(super().evaluate(*arguments)[..., None])[..., 0]

    model, batch = Scaled(readout="local"), batch_of(*MIXED[:3])
    assert_same(qgnn.jacobian(model, batch), by_autograd(model, batch))


def test_running_statistics_are_not_shared_by_a_stack():
    models = [Encoded(seed=seed) for seed in range(2)]
    for model in models:
        model.encoder.append(torch.nn.BatchNorm1d(2))
    with pytest.raises(qgnn.InputError, match="running statistics"):
        qgnn.stack(models)


def test_a_networks_jacobian_ignores_shots():
    exact, sampled = (
        torch.nn.Sequential(qgnn.QuantumRegressor(n_layers=2, shots=shots).circuit, torch.nn.Tanh())
        for shots in (None, 3)
    )
    assert_same(qgnn.jacobian(sampled, samples(3, 2)), by_autograd(exact, samples(3, 2)))


def test_on_mps_a_model_says_what_to_set():
    model = qgnn.QuantumRegressor()
    model.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("mps")))
    with pytest.raises(qgnn.InputError, match='accelerator="cpu"'):
        model.setup("fit")


def test_the_gnn_on_pennylane_stays_on_the_models_device(monkeypatch):
    model, seen = qgnn.QuantumGNN(n_qubits=3, backend="pennylane").to("meta"), []

    def execute(tapes, *_, **__):
        seen.extend(angle.device for gate in tapes[0].operations for angle in gate.data)
        return [torch.empty(8, dtype=torch.float64, device="meta")]

    monkeypatch.setattr("pennylane.execute", execute)
    assert {model(batch_of("CCO")).device, *seen} == {torch.device("meta")}


class Dressed(qgnn.QuantumRegressor):
    stages = ("encoder", "circuit", "head")

    def build(self):
        super().build()
        torch.manual_seed(self.hparams["seed"])
        self.encoder = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh()).double()
        self.head = torch.nn.Linear(1, 1).double()


def test_stages_of_any_kind_stack_in_one_call_of_the_circuit(mocker):
    models = [Dressed(n_layers=2, seed=seed, noise={"beta": 0.05 * seed}) for seed in range(3)]
    stacked, inputs, rows = qgnn.stack(models), samples(4, 2), np.array([[0, 1], [3, 1], [2, 2]])
    expected = torch.stack(
        [model.head(model.circuit(model.encoder(inputs))[:, None])[:, 0] for model in models]
    )
    spy = mocker.spy(qgnn.NoisyTorchLayer, "evaluate")
    assert_same(stacked.predict_members(inputs, rows), expected.gather(1, torch.from_numpy(rows)))
    jacobians = qgnn.jacobian(stacked, inputs)
    assert spy.call_count == 2
    assert_same(torch.stack([model(inputs) for model in models]), expected)
    assert_same(jacobians, torch.stack([by_autograd(model, inputs) for model in models]))
    assert set(stacked.noisy_locations(inputs)) == {2 * (3 + 8 + 4)}


def test_the_surrogate_takes_a_stage_before_the_circuit_but_none_after():
    model, inputs = Dressed(n_layers=1, noise={"beta": 0.05}), samples(3, 2).detach()
    with pytest.raises(qgnn.InputError, match="linear in the state"):
        qgnn.noise_orders(model, inputs)
    del model.head
    model.stages = ("encoder", "circuit", "readout")
    orders = qgnn.noise_orders(model, inputs, jacobians=True)
    assert_same(orders.prediction, model(inputs), 1e-10)
    assert_same((orders.weights[..., None] * orders.jacobians).sum(0), by_autograd(model, inputs), 1e-10)


def test_the_surrogate_refuses_predictions_that_it_would_not_expand():
    with pytest.raises(qgnn.InputError, match="OwnForward's own forward"):
        qgnn.noise_orders(OwnForward(n_layers=1, noise={"beta": 0.05}), samples(3, 2))


@pytest.mark.parametrize(("setting", "value"), [("noise", qgnn.Noise(beta=0.1)), ("shots", 10)])
def test_a_setting_that_the_model_would_overrule_is_refused_on_its_circuit(setting, value):
    resized = qgnn.QuantumRegressor(n_layers=1)
    resized.adapt(Points())
    for model in (qgnn.QuantumGNN(), resized, qgnn.stack([resized, resized]).member(1)):
        with pytest.raises(qgnn.InputError, match=f"takes its {setting} from the model"):
            setattr(model.circuit, setting, value)


@pytest.mark.parametrize("kind", [Encoded, CallsItsCircuit, Dressed])
def test_training_follows_a_subclasss_predictions(kind):
    model, inputs, targets = kind(n_layers=1), samples(3, 2), samples(3, seed=1).detach()
    assert_same(model.training_step((inputs, targets), 0)["loss"], (model(inputs) - targets).square().mean())


def test_a_subclass_names_its_own_setting_for_the_tables_width():
    class Narrow(QuantumModel):
        table_inputs = TableInputs("n_inputs")

        def __init__(self, n_inputs=None):
            super().__init__(n_inputs=n_inputs, noise=None, seed=0, loss="mse", scaling=None)

        def build(self):
            parts = qgnn.QuantumRegressor(n_layers=1)
            self.circuit, self.readout = parts.circuit, parts.readout

    model = Narrow()
    model.adapt(DiabetesDataModule(features=["age", "bmi", "bp"]))
    assert model.hparams["n_inputs"] == model.example_inputs().shape[1] == 3
    with pytest.raises(qgnn.InputError, match="n_inputs is 3"):
        model(samples(3, 2))
