import json
import math
import re
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn.data import Samples, SplitDataModule
from qgnn.runs import build_model, load_config, run_in_folder, train_stack
from qgnn.tasks import Classification
from tests.classical import Points, quiet_trainer
from tests.projects import save_model

OWN = """
import pennylane as qml
import torch


def circuit(inputs, turns):
    qml.AngleEmbedding(inputs, range(2))
    qml.BasicEntanglerLayers(turns, range(2))
    return qml.probs([0, 1])


class Encoder(torch.nn.Sequential):
    def __init__(self, features, angles, norm=False, dropout=0.0):
        super().__init__(torch.nn.Linear(features, angles), torch.nn.Dropout(dropout), torch.nn.Sigmoid())
        if norm:
            self.append(torch.nn.BatchNorm1d(angles))
"""
PARTS = {
    "n_qubits": 2,
    "circuit": "own.py:circuit",
    "weight_shapes": {"turns": [1, 2]},
    "encoder": "own.py:Encoder",
}
FLAGS = {f"model.{name}": value for name, value in PARTS.items()}


class TenFeatures(SplitDataModule):
    task = Classification(("-1", "1"))
    inputs = torch.from_numpy(np.random.default_rng(0).normal(5, 3, (8, 10)))

    def samples(self, split):
        return Samples(self.inputs, torch.arange(8) % 2) if split == "train" else None


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    np.savetxt(
        "t.csv", np.random.default_rng(0).random((30, 4)), delimiter=",", header="a,b,c,y", comments=""
    )
    return {"data.path": "t.csv", "data.target": "y", "data.batch_size": 8, "trainer.max_epochs": 3}


def test_the_manuals_dressed_circuit_is_the_published_one(table):
    manual = (Path(__file__).parents[3] / "docs/models.md").read_text(encoding="utf-8")
    Path("dressed.yaml").write_text(re.search(r"# dressed\.yaml\n(.*?)```", manual, re.DOTALL)[1])
    model = build_model(load_config("dressed.yaml", table | {"model.n_layers": 2}))
    model.adapt(TenFeatures())
    first, angles, last = trainable = [value for value in model.parameters() if value.requires_grad]
    assert [value.shape for value in trainable] == [(10, 10), (2, 10), (2, 10)]
    assert 0.08 < first.std() < 0.12 and 0.05 < last.std() < 0.15
    assert 0 <= angles.min() < 1 and 5 < angles.max() < 2 * math.pi

    @qml.qnode(qml.device("default.qubit"))
    def published(x):
        for i in range(10):
            qml.Hadamard(i)
            qml.RY(x[:, i], i)
        for layer in angles:
            for i in range(10):
                qml.RY(layer[i], i)
            for i in range(10):
                qml.CNOT([i, (i + 1) % 10])
        return [qml.expval(qml.Z(i)) for i in range(10)]

    x = TenFeatures.inputs
    standard = (x - x.mean(0)) / x.std(0, correction=0)
    expected = torch.stack(published(math.pi / 2 * torch.tanh(standard[:2] @ first.T)), 1) @ last.T
    logits = model(x[:2])
    torch.testing.assert_close(logits, expected)
    ours, theirs = (torch.autograd.grad(each.square().sum(), trainable) for each in (logits, expected))
    torch.testing.assert_close(ours, theirs)


def test_the_ring_is_the_manuals():
    model, x = (
        qgnn.HybridNetwork(3, 3, encoder="none", noise=qgnn.Noise("bit_flip", 0.1)),
        torch.rand(3).double(),
    )

    def noisy(gate):
        for wire in gate.wires:
            qml.BitFlip(0.1, wire)

    @qml.qnode(qml.device("default.mixed"))
    def manuals():
        for i in range(3):
            noisy(qml.RY(x[i], i))
        for couplings, turns in model.circuit.weights:
            for i in range(3):
                noisy(qml.IsingZZ(couplings[i], [i, (i + 1) % 3]))
            for i in range(3):
                noisy(qml.RY(turns[i], i))
        return [qml.expval(qml.X(i)) for i in range(3)]

    torch.testing.assert_close(model(x[None]), model.readout.weight0 @ torch.stack(manuals()))


def test_it_standardises_by_the_training_rows_once():
    data, model = Points(), qgnn.HybridNetwork()
    data.train.tensors[0][:, 1] = 0.1
    model.adapt(data)
    quiet_trainer(max_epochs=1).fit(model, Points(n_train=40))
    column = data.train.tensors[0][:, 0].numpy()
    np.testing.assert_allclose(model.standardiser.mean, [column.mean(), 0.1])
    np.testing.assert_allclose(model.standardiser.deviation, [column.std(), 1])


def test_without_its_circuit_it_is_the_two_layers_from_the_same_start(table):
    config = load_config("hybrid", table | {"model.n_features": 3})
    whole, control = map(build_model, [config, config.with_settings(qgnn.HybridNetwork.without_circuit)])
    x = torch.rand(5, 3, dtype=torch.float64)
    hidden = math.pi / 2 * torch.tanh(x @ whole.encoder.weight0.T + whole.encoder.bias0)
    torch.testing.assert_close(control(x), hidden @ whole.readout.weight0[0])
    with pytest.raises(qgnn.InputError, match="holds no"):
        qgnn.draw(control)


@pytest.mark.parametrize(
    "settings",
    [
        {"trainer.gradient_clip_val": 0.1},
        {"model.circuit": None},
        {"model.circuit": "dressed", "model.n_qubits": 2},
        {"model.encoder": "none", "model.n_qubits": 3, "model.bias": False},
        {"model.encoder": "mlp", "model.standardise": False, "model.loss": "surrogate", "model.n_qubits": 2},
        FLAGS,
        FLAGS | {"model.encoder_args": {"norm": True}},
        FLAGS | {"model.encoder_args": {"dropout": 0.3}},
    ],
)
def test_each_member_of_a_stack_ends_as_its_own_fit(table, settings):
    config = load_config("hybrid", table | settings)
    members = [config.with_settings({"model.seed": k, "model.noise.beta": 0.02 * k}) for k in range(2)]
    assert members[0].stack_key == members[1].stack_key is not None
    stacked = train_stack(members)[1].summary
    alone = json.loads((run_in_folder("fit", members[1]) / "summary.json").read_text())
    for name in ("test_mse", "d_eff", "gamma", "n_params"):
        assert stacked[name] == pytest.approx(alone[name], rel=1e-6, abs=1e-12), name


def test_a_changed_encoder_is_refused_before_it_runs(table):
    model, x = qgnn.HybridNetwork(3, **PARTS), torch.rand(4, 3)
    save_model(model, "model.ckpt")
    assert torch.equal(qgnn.HybridNetwork.load_from_checkpoint("model.ckpt")(x), model(x))
    Path("own.py").write_text(OWN + "\nopen('ran', 'w').close()\n")
    with pytest.raises(qgnn.InputError, match=r"own\.py has changed"):
        qgnn.HybridNetwork.load_from_checkpoint("model.ckpt")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"circuit": "star"}, "model.circuit must be ring, dressed, null"),
        ({"encoder": "conv"}, "model.encoder must be linear, mlp, none"),
        ({"encoder": "own.py:circuit"}, "not a subclass of torch.nn.Module"),
        ({"encoder": "torch.nn.Identity"}, "gives 3 numbers a sample, but model.n_qubits is 6"),
        ({"encoder": "own.py:Encoder", "encoder_args": {"depth": 2}}, "own.py:Encoder failed: TypeError"),
        ({"encoder_args": {"depth": 2}}, "linear takes none"),
        ({"encoder": "none"}, "must be the number of features, 3"),
        ({"weight_shapes": {"weights": 3}}, "circuit of your own"),
        (PARTS | {"n_qubits": 3}, "own.py:circuit failed"),
        ({"circuit": None, "loss": "surrogate"}, "needs a circuit"),
    ],
)
def test_parts_that_do_not_fit_are_refused(table, settings, cause):
    with pytest.raises(qgnn.InputError, match=cause):
        qgnn.HybridNetwork(3, **settings)
