"""Tasks that are defined here, outside the package, and train as regression does."""

import csv
import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.metrics import f1_score, log_loss

import qgnn
from callbacks import GeneralizationGap
from datamodules import DiabetesDataModule, TableDataModule
from qgnn.cli import main
from qgnn.data import Samples, SplitDataModule, SplitReader
from qgnn.tasks import Metric, Regression, Task, scoring_of
from tests.classical import Network, Points, quiet_trainer

CROSS_ENTROPY = Metric("loss", "Cross-entropy", is_mean=True)
FIT = "fit -c table --data.path=t.csv --data.target=y --model.n_layers=2 --trainer.max_epochs=30"


class LogAbsoluteError(Regression, name="log_absolute_error"):
    metrics = (Metric("mae", "MAE", unit_power=1),)

    def encode(self, targets):
        return np.log(targets)

    def decode(self, outputs):
        return np.exp(outputs[:, 0])

    def loss(self, predictions, targets):
        return (predictions[..., 0] - targets).abs().mean(1)

    def scores(self, predictions, targets):
        return {"mae": np.abs(predictions[:, 0] - targets).mean()}


@dataclass(frozen=True)
class Sectors(Task, name="sectors"):
    """Classes, from logits. Its F1 cannot be averaged over batches."""

    count: int = 0
    metrics = (Metric("f1", "F1", higher_is_better=True), CROSS_ENTROPY)
    gap_metric = CROSS_ENTROPY

    @property
    def n_outputs(self):
        return self.count

    def fit(self, targets):
        return replace(self, count=int(targets.max()) + 1)

    def start_bias(self, targets):
        return (targets.long().bincount().double() / len(targets)).log()

    def loss(self, predictions, targets):
        return torch.nn.functional.cross_entropy(predictions.mT, targets.long(), reduction="none").mean(1)

    def scores(self, predictions, targets):
        logs = torch.from_numpy(predictions).log_softmax(1).numpy()
        f1 = f1_score(targets, predictions.argmax(1), average="macro")
        return {"f1": f1, "loss": -logs[np.arange(len(targets)), targets.astype(int)].mean()}


class SectorData(SplitDataModule):
    task = Sectors(3)

    def samples(self, split):
        size = {"train": 30, "val": 600, "test": 20}[split]  # more than one batch of validation
        inputs = 3 * torch.rand(size, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(size))
        return Samples(inputs, inputs[:, 0].long())


def two_wires(inputs, weights):
    for wire in range(2):
        qml.RY(inputs[..., wire] * weights[wire], wire)
    return qml.probs([0, 1])


def classifier(seed=0):
    return qgnn.QuantumCircuitModel(f"{__file__}:two_wires", {"weights": 2}, seed=seed)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).random((40, 2))
    rows = np.column_stack([x, np.exp(5 * x[:, 0])])
    np.savetxt("t.csv", rows, delimiter=",", header="a,b,y", comments="")
    return rows


def test_a_task_from_outside_is_trained_scored_and_inverted_for_predictions(table):
    assert main(f"{FIT} --data.task=log_absolute_error --data.test_fraction=0".split()) == 0
    [folder] = {path.parent for path in Path().rglob("summary.json")}
    assert main(f"predict --ckpt_path {folder} --data.path t.csv --out p.csv".split()) == 0
    with open("p.csv") as file:
        predicted = [float(row["prediction"]) for row in csv.DictReader(file)]
    logs, summary = np.log(table[:, 2]), json.loads((folder / "summary.json").read_text())
    assert summary["train_mae"] == pytest.approx(np.abs(np.log(predicted) - logs).mean() * 2 / np.ptp(logs))
    assert "train_mse" not in summary and scoring_of(summary) == LogAbsoluteError().scoring


def test_the_gradient_is_that_of_the_tasks_loss(table):
    data, model = TableDataModule("t.csv", "y", task="log_absolute_error"), qgnn.QuantumRegressor(n_layers=1)
    model.adapt(data)
    inputs, targets = batch = data.samples("train").as_batch()
    found, expected = (
        torch.autograd.grad(loss, model.circuit.weights)
        for loss in (model.training_step(batch, 0)["loss"], torch.nn.L1Loss()(model(inputs), targets))
    )
    torch.testing.assert_close(found, expected)


def test_a_task_sets_the_outputs_and_scores_whole_splits(tmp_path):
    model, data, gap = classifier(), SectorData(), GeneralizationGap()
    trainer = quiet_trainer(gap, max_epochs=3)
    trainer.fit(model, data)
    [logged] = quiet_trainer().validate(model, data, verbose=False)
    expected = {}
    for split in ("train", "val", "test"):
        inputs, labels = data.samples(split).as_batch()
        chances = model(inputs).softmax(1).detach()
        expected[f"{split}_f1"] = f1_score(labels, chances.argmax(1), average="macro")
        expected[f"{split}_loss"] = log_loss(labels, chances)
    assert logged == pytest.approx({name: expected[name] for name in ("val_f1", "val_loss")})
    expected["gen_gap"] = expected["test_loss"] - expected["train_loss"]
    assert {name: value.item() for name, value in gap.latest.items()} == pytest.approx(expected)

    trainer.save_checkpoint(tmp_path / "a.ckpt")
    loaded = qgnn.QuantumCircuitModel.load_from_checkpoint(tmp_path / "a.ckpt")
    assert loaded.task.count == 3 and torch.equal(loaded(inputs), model(inputs))


def test_a_task_learns_from_the_training_rows_and_starts_the_bias(table):
    table[:, 2] = np.arange(40) % 4 == 0
    np.savetxt("t.csv", table, delimiter=",", header="a,b,y", comments="")
    model = classifier()
    model.adapt(TableDataModule("t.csv", "y", test_fraction=0, task="sectors"))
    assert model.task.count == 2
    np.testing.assert_allclose(model.readout.bias0.detach().exp(), [0.75, 0.25])


def test_members_with_several_outputs_train_as_they_do_alone():
    models = [classifier(seed) for seed in range(2)]
    stacked = qgnn.models.stack_on(models, SectorData())
    for model in (stacked, *models):
        quiet_trainer(max_epochs=3, limit_val_batches=0).fit(model, SectorData(batch_size=8))
    inputs = SectorData().samples("test").inputs
    torch.testing.assert_close(stacked(inputs), torch.stack([model(inputs) for model in models]))


def test_a_plain_module_is_scored_by_its_datas_task():
    data, model, gap = Points(), Network(), GeneralizationGap()
    data.task = "a name of the user's own"
    assert SplitReader(data).task == Regression()
    data.task = LogAbsoluteError()
    quiet_trainer(gap, max_epochs=1, limit_val_batches=0).fit(model, data)
    inputs, targets = data.test.tensors
    assert gap.latest["test_mae"] == pytest.approx((model(inputs)[:, 0] - targets).abs().mean().item())


def test_a_task_without_a_name_does_not_pass_for_its_parent():
    class Nameless(Regression):
        pass

    assert type(Task.named(**Nameless().as_dict())) is Nameless


def adapted(model, *datamodules):
    for data in datamodules:
        model.adapt(data)
    return model


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (
            lambda: TableDataModule(task="ranking"),
            "data.task.*must be one of classification, multilabel, regression",
        ),
        (lambda: adapted(classifier(), DiabetesDataModule(), SectorData()), "trained for regression"),
        (lambda: qgnn.noise_orders(adapted(classifier(), SectorData()), torch.ones(2, 2)), "squared error"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(attempt, cause):
    with pytest.raises(qgnn.InputError, match=cause):
        attempt()


def test_the_mean_and_ridge_match_their_formulas():
    rng = np.random.default_rng(0)
    x, y, new = rng.random((20, 3)), rng.random(20), rng.random((4, 3))
    mean, ridge, _ = Regression().controls
    np.testing.assert_allclose(mean.candidates[""](x, y)(new), np.full((4, 1), y.mean()))
    centred = x - x.mean(0)
    slopes = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(3), centred.T @ y)
    np.testing.assert_allclose(
        ridge.candidates["penalty 0.1"](x, y)(new)[:, 0], (new - x.mean(0)) @ slopes + y.mean()
    )


def test_a_summary_gives_its_scoring_without_torch_or_the_tasks_code():
    assert scoring_of({"format": 1}).primary.unit("eV") == "eV²"
    script = (
        "import sys; from qgnn.tasks import scoring_of;"
        f"found = scoring_of({ {'scoring': Sectors().scoring.as_dict()} });"
        "print(found.primary.name, found.primary.higher_is_better, found.gap.name, 'torch' in sys.modules)"
    )
    root = Path(qgnn.__file__).parents[1]
    printed = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True).stdout
    assert printed.split() == ["f1", "True", "loss", "False"]
