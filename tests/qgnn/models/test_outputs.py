"""Every model on classes and on several targets."""

import numpy as np
import pytest
import torch

import qgnn
from callbacks import EffectiveDimension, GeneralizationGap, OutputGradientNorm
from qgnn.data import Molecules, Samples, SplitDataModule
from qgnn.models import location_chances
from qgnn.tasks import Classification, Regression
from tests.classical import quiet_trainer
from tests.molecules import MIXED, batch_of
from tests.projects import save_model

NOISE = qgnn.Noise("amplitude_damping", 0.02)
RING = "qgnn.models.regressor.reuploading_circuit"
MODELS = {
    "regressor": lambda **more: qgnn.QuantumRegressor(n_qubits=3, n_layers=2, **more),
    "circuit": lambda **more: qgnn.QuantumCircuitModel(RING, {"weights": [2, 4]}, **more),
    "hybrid": lambda **more: qgnn.HybridNetwork(n_qubits=3, **more),
    "no circuit": lambda **more: qgnn.HybridNetwork(circuit=None, **more),
    "gnn linear": lambda **more: qgnn.QuantumGNN(**more),
    "gnn mlp": lambda **more: qgnn.QuantumGNN(readout="mlp", **more),
    "gnn pooled": lambda **more: qgnn.QuantumGNN(readout="pooled", n_circuits=2, **more),
    "gnn local": lambda **more: qgnn.QuantumGNN(readout="local", **more),
}
TASKS = {
    "two classes": (Classification(("a", "b")), torch.tensor([0, 1, 0, 1, 1, 0])),
    "three classes": (Classification(("a", "b", "c")), torch.tensor([0, 1, 2, 2, 1, 0])),
    "two targets": (Regression(("u", "v")), torch.linspace(-1, 1, 12).double().view(2, 6).T.sin()),
}


class Six(SplitDataModule):
    def __init__(self, model, task):
        super().__init__()
        self.task, self.targets = TASKS[task]
        table = torch.from_numpy(np.random.default_rng(0).uniform(0, 3, (6, 3)))
        self.inputs = Molecules.from_pyg(batch_of(*MIXED)) if "gnn" in model else table

    def samples(self, split):
        return Samples(self.inputs, self.targets, task=self.task) if split == "train" else None


def adapted(name, task, **settings):
    model, data = MODELS[name](noise=NOISE, **settings), Six(name, task)
    model.adapt(data)
    return model, data.inputs


def by_autograd(model, outputs):
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    rows = [
        torch.autograd.grad(one, trainable, retain_graph=True, materialize_grads=True)
        for one in outputs.flatten()
    ]
    return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_is_measured_and_reloads(name, task, tmp_path):
    model, data = MODELS[name](noise=NOISE), Six(name, task)
    gap, d_eff, gamma = GeneralizationGap(epochs=[0]), EffectiveDimension(0), OutputGradientNorm(0)
    quiet_trainer(gap, d_eff, gamma, max_epochs=12).fit(model, data)
    loss = "train_mse" if task == "two targets" else "train_loss"
    assert gap.latest[loss][0] < gap.history[0]["values"][loss][0]

    outputs = model(data.inputs)
    assert outputs.shape == (6, data.task.n_outputs)
    torch.testing.assert_close(qgnn.jacobian(model, data.inputs).flatten(0, 1), by_autograd(model, outputs))
    effective = {
        "two classes": outputs[:, 1] - outputs[:, 0],
        "three classes": outputs - outputs.mean(1, keepdim=True),
    }
    jacobian = by_autograd(model, effective.get(task, outputs))
    eigenvalues = torch.linalg.svdvals(jacobian).square().numpy() / 6
    assert d_eff.latest["d_eff"][0] == pytest.approx((eigenvalues / (eigenvalues + 1e-4)).sum())
    np.testing.assert_allclose(gamma.latest["gamma"][0], (jacobian.square().sum(0) / 6).sqrt(), atol=1e-12)

    save_model(model, tmp_path / "model.ckpt")
    assert torch.equal(type(model).load_from_checkpoint(tmp_path / "model.ckpt")(data.inputs), outputs)


@pytest.mark.parametrize("name", MODELS)
def test_a_stack_and_pennylane_give_the_same_outputs(name):
    (first, inputs), (second, _) = (adapted(name, "three classes", seed=seed) for seed in (0, 1))
    stacked = qgnn.stack([first, second])
    torch.testing.assert_close(stacked(inputs), torch.stack([first(inputs), second(inputs)]))
    torch.testing.assert_close(qgnn.jacobian(stacked, inputs)[1], qgnn.jacobian(second, inputs))
    few = inputs.take(np.arange(2)) if "gnn" in name else inputs[:2]
    torch.testing.assert_close(adapted(name, "three classes", backend="pennylane")[0](few), first(few))


def test_the_local_readout_has_each_location_once_whatever_its_outputs():
    model, _ = adapted("gnn local", "three classes")
    single, ethanol = qgnn.QuantumGNN(readout="local", noise=NOISE), batch_of("CCO")
    assert qgnn.draw(model, ethanol) == qgnn.draw(single, ethanol)
    chances = [chance for _, chance in location_chances(model, ethanol).values()]
    assert chances == [NOISE.beta] * (4 * 3 + 10 * 2)
    slopes, before = qgnn.noise_jacobian(model, ethanol).sum(2), model(ethanol)
    model.noise = qgnn.Noise("amplitude_damping", 0.02 * (1 + 1e-6))
    torch.testing.assert_close(slopes, (model(ethanol) - before) / 1e-6, atol=1e-6, rtol=1e-4)


def test_expectation_values_are_not_left_as_logits():
    settings = {
        "circuit": "qgnn.models.hybrid_circuits.dressed_circuit",
        "weight_shapes": {"weights": [1, 3]},
    }
    model = qgnn.QuantumCircuitModel(**settings)
    model.adapt(Six("table", "three classes"))
    assert model.readout.weight0.shape == (3, 3)


@pytest.mark.parametrize(("task", "cause"), [("two classes", "classification"), ("two targets", "has 2")])
def test_the_surrogate_says_which_task_it_cannot_take(task, cause):
    with pytest.raises(qgnn.InputError, match=cause):
        qgnn.noise_orders(*adapted("regressor", task))
    with pytest.raises(qgnn.InputError, match=cause):
        quiet_trainer(max_epochs=1).fit(MODELS["hybrid"](loss="surrogate"), Six("table", task))
