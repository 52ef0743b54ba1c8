"""Classes and several targets go through sweep, report and tune, for our models and for a user's."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qgnn
from datamodules import TableDataModule
from qgnn.cli import main
from qgnn.data import Samples
from qgnn.runs import build_datamodule, load_config, train_stack
from qgnn.studies.data.folds import Fold, partitions
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_controls
from qgnn.studies.sweep.spec import Sweep
from qgnn.studies.validation import controls
from qgnn.studies.validation.classical import classical_controls
from qgnn.studies.validation.entries import unscored
from qgnn.tasks import Classification
from tests.projects import forget_imports_from
from tests.qgnn.studies.small import BETA, SEED

IRIS = {"data.path": "iris.csv", "data.target": "species", "trainer.max_epochs": 3, "model.n_qubits": 2}
OWN_CODE = """
import pennylane as qml
import pytorch_lightning as pl
import torch
from sklearn.datasets import load_iris
from torch.utils.data import DataLoader, TensorDataset

import qgnn


def circuit(inputs, weights):
    qml.AngleEmbedding(inputs[..., :2], wires=[0, 1])
    qml.BasicEntanglerLayers(weights, wires=[0, 1])
    return qml.probs(wires=[0, 1])


class Net(pl.LightningModule):
    def __init__(self, noise: qgnn.Noise = qgnn.Noise()):
        super().__init__()
        node = qml.QNode(circuit, qml.device("default.qubit", wires=2))
        layer = qgnn.NoisyTorchLayer(node, {"weights": (1, 2)}, noise=noise)
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 2), layer, torch.nn.Linear(4, 3))

    def forward(self, x):
        return self.layers(x)

    def training_step(self, batch, index):
        self.log("answer", 42.0)
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])


class Flowers(pl.LightningDataModule):
    def loader(self, start):
        x, y = (torch.tensor(values[start::5]) for values in load_iris(return_X_y=True))
        return DataLoader(TensorDataset(x.float(), y), 16)

    def train_dataloader(self):
        return self.loader(0)

    def test_dataloader(self):
        return self.loader(1)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(controls, "WEIGHT_DECAYS", (0.0,))
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=list("abcd")).assign(species=iris.target_names[iris.target])
    table[::2].to_csv("iris.csv", index=False)
    Path("flowers.py").write_text(OWN_CODE)
    yield
    forget_imports_from(tmp_path)


def tuned(config, settings, *flags):
    flags = ["--folds=3", "--repeats=1", "--workers=1", "--values=0.1", *flags]
    assert (
        main(["tune", "-c", config, "--out=tuned", *(f"--{k}={v}" for k, v in settings.items()), *flags]) == 0
    )
    return json.loads(Path("tuned/tune.json").read_text())


@pytest.mark.parametrize("repeat", range(3))
def test_folds_keep_classes_in_proportion_and_groups_whole(repeat):
    rng, fold = np.random.default_rng(repeat), Fold(5, repeat, 0)
    classes = rng.permutation(np.repeat([0, 1, 2], [5, 43, 10]))
    places = fold.deal(np.arange(58), classes)
    assert [np.bincount(classes[places == part]).tolist() for part in range(5)] == [[1, 8, 2]] * 5

    groups = rng.permutation(np.repeat(range(30), np.tile([1, 2, 3], 10)))
    classes = (groups >= 24).astype(int)
    places = fold.deal(groups, classes)
    assert all(len(set(places[groups == group])) == 1 for group in range(30))
    assert all(set(classes[places == part]) == {0, 1} for part in range(5))


def test_a_hybrid_classifiers_sweep_has_its_five_controls():
    assert not run_sweeps({"": Sweep("hybrid", IRIS, [{BETA: [0, 0.1], SEED: [0, 1]}])}, "out", 1)
    majority, logistic, svm, forest, bare = load_controls("out")
    data = build_datamodule(load_config("hybrid", IRIS))
    (x, y), (x_test, y_test) = (
        map(torch.Tensor.numpy, data.samples(s).as_batch()) for s in ("train", "test")
    )
    cost = float(logistic["setting"].split()[1])
    fitted = make_pipeline(StandardScaler(), LogisticRegression(C=cost)).fit(x, y)
    assert logistic["test_accuracy"] == pytest.approx(fitted.score(x_test, y_test))
    assert majority["test_accuracy"] == pytest.approx(1 / 3) and svm["test_accuracy"] > 0.8
    assert forest["test_accuracy"] > 0.8 and forest["cv_accuracy"] is None
    configs = [load_config("hybrid", IRIS | {"model.circuit": None, SEED: seed}) for seed in (0, 1)]
    losses = [outcome.summary["test_loss"] for outcome in train_stack(configs)]
    assert bare["test_loss"] == pytest.approx(np.mean(losses))

    pd.testing.assert_frame_equal(qgnn.read_sweep("out"), pd.read_csv("out/results.csv"))
    figures = qgnn.report_figures("out")
    assert [ax.get_ylabel() for ax in figures["metrics"].axes] == ["Test AUC", "Test cross-entropy"]
    assert {"SVM", bare["name"]} < {line.get_label() for line in figures["errors"].axes[1].lines}


@pytest.mark.parametrize("shape", [(5001, 2), (1000, 501)])
def test_a_large_table_gets_no_svm_and_says_so(shape):
    inputs = torch.from_numpy(np.random.default_rng(0).normal(size=shape))
    train = Samples(inputs, (inputs[:, 0] > 0).long(), task=Classification(("no", "yes")))
    parts = partitions(train, [Fold(2, 0, 0)])
    _, logistic, svm = entries = [*islice(classical_controls(train, None, parts, train.task.metrics[0]), 3)]
    assert logistic["train_accuracy"] > 0.9 and svm["train_accuracy"] is None
    [sentence] = unscored(entries)
    assert "SVM (too slow beyond 5,000 training rows or 500,000 values)" in sentence


def test_a_hybrid_that_is_given_its_scaling_still_standardises():
    data = TableDataModule("iris.csv", "a", ["b", "c"])
    (first := qgnn.HybridNetwork(n_qubits=2)).adapt(data)
    (again := qgnn.HybridNetwork(**first.hparams)).adapt(data)
    inputs = data.samples("train").inputs
    for model in (first, again):
        torch.testing.assert_close(model.standardiser.mean.data, inputs.mean(0))


def test_a_classifier_is_tuned_by_cross_entropy_unless_told_otherwise(capsys):
    by_loss, by_accuracy = tuned("hybrid", IRIS), tuned("hybrid", IRIS, "--metric=accuracy")
    assert (by_loss["metric"], by_accuracy["metric"], by_loss["forecast"]) == ("loss", "accuracy", None)
    assert by_loss["scans"] == by_accuracy["scans"]
    assert {"held_out_accuracy", "held_out_auc", "held_out_loss"} < set(by_loss["scans"]["beta"])
    assert by_loss["controls"][4]["name"] == controls.NO_CIRCUIT and by_loss["controls"][4]["cv_loss"] > 0
    assert "test accuracy is" in capsys.readouterr().out


def test_several_targets_score_on_a_fold_as_a_fit_on_its_own_files_does():
    settings = {"data.target": "[c,d]", "trainer.max_epochs": 3, "model.n_qubits": 2, "model.noise.beta": 0}
    settings["data.batch_size"] = 100  # so that the order of the rows does not matter
    pd.read_csv("iris.csv").drop(columns="species").to_csv("all.csv", index=False)
    scan = tuned("hybrid", settings | {"data.path": "all.csv"})["scans"]["beta"]
    data = TableDataModule("all.csv", ["c", "d"])
    raw = np.array([[*record.inputs, *record.target] for record in data.records("train")])
    [part] = partitions(data.samples("train"), [Fold(3, 0, 1)])
    for name, rows in (("path", part.kept), ("test_path", part.held_out)):
        np.savetxt(f"{name}.csv", raw[rows], delimiter=",", header="a,b,c,d", comments="")
        settings[f"data.{name}"] = f"{name}.csv"
    [alone] = train_stack([load_config("hybrid", settings | {"data.target": ["c", "d"]})])
    errors = np.array([alone.summary[f"test_rmse_{name}"] for name in "cd"])
    assert scan["held_out_rmse_d"][0][1] == pytest.approx(errors[1])
    assert scan["held_out_mse"][0][1] == pytest.approx(
        np.mean((2 * errors / np.ptp(raw[:, 2:], axis=0)) ** 2)
    )


def test_molecules_and_a_users_circuit_are_classified():
    rows = [f"{'C' * n}{end},{kind}\n" for n in range(1, 7) for end, kind in (("O", "ol"), ("N", "amine"))]
    Path("m.csv").write_text("smiles,kind\n" + "".join(rows))
    result = tuned("smiles", {"data.path": "m.csv", "data.target": "kind", "trainer.max_epochs": 1})
    assert result["controls"][1]["name"] == "Logistic regression on fingerprints and descriptors"
    assert result["controls"][1]["test_accuracy"] == 1
    own = IRIS | {"model.circuit": "flowers.py:circuit", "model.weight_shapes": {"weights": [1, 2]}}
    assert not run_sweeps({"": Sweep("hybrid", own, [{BETA: [0, 0.1]}])}, "out", 1)
    assert qgnn.read_sweep("out")["test_loss"].nunique() == 2
    assert load_controls("out")[-1]["test_loss"] > 0


def test_a_users_module_and_data_are_swept_and_tuned():
    config = {"model": "flowers.Net", "data": "flowers.Flowers", "optimizer": "torch.optim.Adam"}
    Path("own.yaml").write_text(json.dumps(config | {"trainer": {"max_epochs": 2}}))
    assert not run_sweeps({"": Sweep("own.yaml", {}, [{BETA: [0, 0.1]}])}, "out", 1)
    table = qgnn.read_sweep("out")
    assert table["test_loss"].nunique() == 2
    assert load_controls("out")[0]["test_accuracy"] == pytest.approx(1 / 3)
    assert len(tuned("own.yaml", {})["scans"]["beta"]["held_out_accuracy"]) == 2
    assert list(pd.read_csv("out/results.csv")["answer"]) == [42, 42]
    assert qgnn.report_figures("out")["logged"].axes[0].get_ylabel() == "answer"
