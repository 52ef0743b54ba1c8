"""Several yes-or-no targets with gaps, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import TensorDataset
from torch_geometric.data import Data

import qgnn
from callbacks import GeneralizationGap
from datamodules import GraphDataModule, TableDataModule
from qgnn.cli import main
from qgnn.errors import InputError
from qgnn.runs.training.summary import summarise
from qgnn.studies.data.folds import Fold, partitions
from qgnn.tasks import MultiLabel
from tests.classical import Classifier, Points, quiet_trainer

TASK = MultiLabel(("a", "b"))
X = np.random.default_rng(0).normal(size=(60, 2))
Y = np.column_stack([X[:, 0] > 0.5, np.where(np.arange(60) % 3, X.sum(1) > 0, np.nan)])
FRAME = pd.DataFrame(np.hstack([X, Y]), columns=[*"xzab"])
KNOWN = ~np.isnan(Y)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("assays.csv", index=False)


def table(frame, target=("a", "b"), **settings):
    frame.to_csv("other.csv", index=False)
    return TableDataModule("other.csv", list(target), **settings)


def test_the_loss_the_metrics_and_the_start_are_those_of_the_labels_that_there_are():
    scores, chances = TASK.scores(X, Y), 1 / (1 + np.exp(-X))
    pairs = [(Y[KNOWN[:, k], k], chances[KNOWN[:, k], k]) for k in range(2)]
    assert scores["auc_b"] == pytest.approx(roc_auc_score(*pairs[1]))
    for name, metric in (("auc", roc_auc_score), ("loss", log_loss)):
        assert scores[name] == pytest.approx(np.mean([metric(*pair) for pair in pairs]))
    assert scores["accuracy"] == pytest.approx(np.mean([accuracy_score(y, p > 0.5) for y, p in pairs]))
    loss = TASK.loss(torch.tensor(X)[None], torch.tensor(Y)[None])
    assert loss.item() == pytest.approx(log_loss(Y[KNOWN], chances[KNOWN]))
    assert TASK.start_bias(torch.tensor(Y)).sigmoid().numpy() == pytest.approx(np.nanmean(Y, 0))


def test_words_choose_the_task_and_read_as_numbers_do():
    words = FRAME.assign(a=FRAME.a.map({1: "Active", 0: "inactive"}), b=FRAME.b.map({1: "TRUE", 0: "FALSE"}))
    found, expected = table(words).samples("test"), table(FRAME, task="classification").samples("test")
    assert found.task == expected.task == TASK
    np.testing.assert_array_equal(found.targets, expected.targets)


@pytest.mark.parametrize(
    ("frame", "target", "cause"),
    [
        (FRAME.assign(a=[-1.0] + [1.0] * 59), "ab", "row 2: the target 'a' is -1"),
        (FRAME.assign(a=["maybe"] + ["yes"] * 59), "ab", "row 2: column 'a' holds 'maybe'"),
        (FRAME.dropna(), "a", "for one, set data.task to classification"),
    ],
)
def test_other_targets_are_refused(frame, target, cause):
    with pytest.raises(InputError, match=cause):
        table(frame, target, task="multilabel").samples("train")


@pytest.mark.parametrize("seed", range(3))
def test_an_assays_few_actives_reach_every_split_and_fold(seed):
    data = table(FRAME.assign(a=np.arange(60) < 5), task="multilabel", split_seed=seed)
    train = data.samples("train")
    assert data.samples("test").targets[:, 0].sum() == 1
    parts = partitions(train, [Fold(4, seed, part) for part in range(4)])
    assert [train.targets[part.held_out, 0].sum() for part in parts] == [1] * 4


def test_a_target_of_one_class_is_named_and_a_copy_of_the_table_is_refused(caplog):
    table(FRAME.assign(a=0), task="multilabel").samples("train")
    assert "The test rows have only one class of 'a'" in caplog.text
    with pytest.raises(InputError, match="also in the training data"):
        table(FRAME.round(3), task="multilabel", test_path="assays.csv").samples("test")


def test_a_pyg_data_set_and_ones_own_datamodule_take_the_task():
    items = [Data(smiles="C" * size, y=torch.tensor(y)[None]) for size, y in enumerate(Y[:20], 1)]
    assert GraphDataModule(items, [0, 1], task="classification").samples("train").task == MultiLabel(
        ("0", "1")
    )
    data, model = Points(), Classifier(2, 2)
    data.train = data.val = data.test = TensorDataset(
        torch.tensor(X).float(), torch.tensor(Y[:, [0, 0]]).float()
    )
    data.task = "multilabel"
    trainer = quiet_trainer(GeneralizationGap(), max_epochs=0, limit_val_batches=0)
    trainer.fit(model, data)
    logits = model(data.test.tensors[0]).detach()
    assert summarise(trainer)[0]["test_auc_1"] == pytest.approx(roc_auc_score(Y[:, 0], logits[:, 1]))


def test_a_fit_learns_draws_and_predicts_and_a_sweep_has_its_controls(tmp_path):
    flags = ["-c", "hybrid", "--data.path=assays.csv", "--data.target=[a,b]", "--data.task=classification"]
    flags += ["--model.n_qubits=2", "--trainer.max_epochs=40", "--optimizer.lr=0.05"]
    assert main(["fit", *flags, "--trainer.default_root_dir=run"]) == 0
    [folder] = [picture.parent for picture in tmp_path.rglob("roc.png")]
    summary = json.loads((folder / "summary.json").read_text())
    data = TableDataModule("assays.csv", ["a", "b"], task="multilabel")
    test = pd.DataFrame(
        [[*row.inputs, *row.target] for row in data.records("test")], columns=[*"xzab"]
    ).dropna()
    predicted = qgnn.load(folder).predict(test)
    assert list(predicted) == ["prediction_a", "probability_a", "prediction_b", "probability_b"]
    assert summary["test_auc_b"] == pytest.approx(roc_auc_score(test.b, predicted.probability_b))
    assert summary["train_auc"] > 0.95 and (predicted.prediction_b == (predicted.probability_b > 0.5)).all()

    base = "{data.path: assays.csv, data.target: [a, b], data.task: multilabel, trainer.max_epochs: 1}"
    (tmp_path / "sweep.yaml").write_text(f"base: table\nset: {base}\ngrid: {{model.noise.beta: [0, 0.1]}}\n")
    assert main(["sweep", "sweep.yaml", "--out=out", "--workers=1"]) == 0
    majority, logistic, forest = json.loads((tmp_path / "out/sweep.json").read_text())["controls"]
    (x, y), (x_test, y_test) = (
        map(np.asarray, data.samples(split).as_batch()) for split in ("train", "test")
    )
    rows, test_rows = ~np.isnan(y[:, 1]), ~np.isnan(y_test[:, 1])
    model = make_pipeline(StandardScaler(), LogisticRegression(C=float(logistic["setting"].split()[1])))
    chances = model.fit(x[rows], y[rows, 1]).predict_proba(x_test[test_rows])[:, 1]
    assert logistic["test_auc_b"] == pytest.approx(roc_auc_score(y_test[test_rows, 1], chances))
    assert majority["test_auc"] == 0.5 and forest["test_auc"] > 0.8
