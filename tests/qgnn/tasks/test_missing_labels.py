"""Several targets, some of whose labels are missing."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from torch_geometric.data import Data

import qgnn
from callbacks import EffectiveDimension, GeneralizationGap, OutputGradientNorm
from datamodules import GraphDataModule, TableDataModule
from qgnn.cli import main
from qgnn.errors import InputError
from qgnn.runs import load_config, train_stack
from qgnn.runs.training.prediction_plot import parity_figure
from qgnn.runs.training.summary import summarise
from qgnn.studies.data.folds import Fold, partitions
from qgnn.tasks import Regression
from tests.classical import quiet_trainer

TASK = Regression(("a", "b"))


def frame():
    x, z = np.random.default_rng(0).random((2, 40))
    rows = np.arange(40)
    return pd.DataFrame(
        {"x": x, "z": z, "a": np.where(rows % 4 == 0, np.nan, x + z), "b": np.where(rows % 2, np.nan, 50 * x)}
    )


@pytest.fixture
def table(tmp_path):
    def table(rows=None, name="data.csv", **options):
        (frame() if rows is None else rows).to_csv(tmp_path / name, index=False, **options)
        return str(tmp_path / name)

    return table


def test_the_loss_is_the_mean_over_the_labels_and_a_gap_has_no_gradient():
    predictions = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]] * 2, requires_grad=True)
    targets = torch.tensor([[[0.0, np.nan], [1.0, 1.0]], [[np.nan] * 2] * 2])
    losses = TASK.loss(predictions, targets)
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([(1 + 4 + 9) / 3, 0])
    np.testing.assert_allclose(predictions.grad, [[[2 / 3, 0], [4 / 3, 2]], [[0, 0], [0, 0]]], rtol=1e-6)


def test_each_target_is_scored_on_its_own_rows_and_one_without_any_is_left_out():
    predictions, targets = (
        frame()[["x", "z", "x"]].to_numpy(),
        frame()[["a", "b"]].assign(c=np.nan).to_numpy(),
    )
    scores = Regression(("a", "b", "c")).scores(predictions, targets)
    pairs = [frame()[columns].dropna().to_numpy().T for columns in (["a", "x"], ["b", "z"])]
    for name, metric in (("mse", mean_squared_error), ("mae", mean_absolute_error), ("r2", r2_score)):
        assert scores[name] == pytest.approx(np.mean([metric(*pair) for pair in pairs]))
    assert scores["rmse_b"] == pytest.approx(mean_squared_error(*pairs[1]) ** 0.5) and np.isnan(
        scores["rmse_c"]
    )
    assert np.isnan(Regression(("a", "b", "c")).scores(predictions * np.nan, targets)["mse"])


@pytest.mark.parametrize("mark", ["", "NA", "NaN", "n/a", "-"])
def test_gaps_are_read_and_left_out_of_the_scaling_and_the_starting_bias(table, mark):
    data, known = TableDataModule(table(na_rep=mark), ["a", "b"], test_fraction=0), frame()[["a", "b"]]
    assert data.samples("train").targets.isnan().sum(0).tolist() == [10, 20]
    assert [data.scaling.target_low, data.scaling.target_high] == pytest.approx(
        np.array([known.min(), known.max()])
    )
    model = qgnn.QuantumRegressor(n_layers=1)
    model.adapt(data)
    assert data.scaling.unscale_targets(model.readout.bias0.detach().numpy()) == pytest.approx(known.mean())


def test_rows_and_targets_without_any_label_are_explained(table, caplog):
    caplog.set_level("INFO", "datamodules")
    rows = frame().assign(b=frame().b.where(frame().index >= 8))
    assert len(TableDataModule(table(rows), ["a", "b"], test_fraction=0).samples("train")) == 38
    assert "Left out 2 of the 40 rows" in caplog.text and "8 of 'a', 22 of 'b'" in caplog.text
    with pytest.raises(InputError, match="none of the 24 training rows has a label for 'b'"):
        TableDataModule(table(frame().assign(b=np.nan)), ["a", "b"]).samples("train")
    with pytest.raises(InputError, match=r"no row of .* has a label"):
        TableDataModule(table(frame().assign(a=np.nan, b=np.nan)), ["a", "b"]).samples("train")
    test_path = table(frame().assign(a=7.5, b=np.nan), "test.csv")
    assert len(TableDataModule(table(), ["a", "b"], test_path=test_path).samples("test")) == 40
    assert "No test row has a label for 'b'" in caplog.text
    lone = TableDataModule(table(frame().assign(a=1.5, b=[1.0] + [np.nan] * 39)), ["a", "b"], test_fraction=0)
    with pytest.raises(InputError, match=r"in one of the folds, none of .* 'b'"):
        partitions(lone.samples("train"), [Fold(2, 0, 0), Fold(2, 0, 1)])


def test_a_pyg_data_set_may_have_nan_among_several_targets():
    ys = [[1.0, np.nan], [np.nan, np.nan], [-np.nan, 2.0]]
    items = [Data(smiles="C" * size, y=torch.tensor([y])) for size, y in enumerate(ys, 1)]
    assert sorted(GraphDataModule(items, [0, 1], test_fraction=0).samples("train").inputs.sizes) == [1, 3]
    with pytest.raises(InputError, match="item 1: its target is nan"):
        GraphDataModule(items, 0).samples("train")


def test_rows_with_gaps_are_remembered_even_once_filled_or_rounded(table):
    first = TableDataModule(table(), ["a", "b"])
    tested = first.samples("test").inputs
    for rows in (frame(), frame().fillna(1.0)):
        later = TableDataModule(table(rows[::-1], "later.csv"), ["a", "b"], split_seed=1)
        later.follow(first.history(), fitting=False)
        assert torch.equal(later.samples("test").inputs, tested)
    with pytest.raises(InputError, match="also in the training data"):
        TableDataModule(table(), ["a", "b"], test_path=table(frame().round(3), "test.csv")).samples("test")
    rounded = TableDataModule(table(frame().round(3), "rounded.csv"), ["a", "b"])
    rounded.follow(first.history(), fitting=False)
    with pytest.raises(InputError, match="fewer digits"):
        rounded.samples("test")


def test_the_measurements_count_only_the_labels_that_there_are(table):
    data, model = TableDataModule(table(), ["a", "b"], val_fraction=0.2), qgnn.QuantumRegressor(n_layers=1)
    trainer = quiet_trainer(GeneralizationGap(), EffectiveDimension(), OutputGradientNorm(), max_epochs=2)
    trainer.fit(model, data)
    [summary] = summarise(trainer)
    inputs, targets = data.samples("train").as_batch()
    outputs = model(inputs)
    assert summary["train_mse"] == pytest.approx((outputs - targets).square().nanmean(0).mean().item())
    gradients = [
        torch.autograd.grad(one, [*model.parameters()], retain_graph=True)
        for one in outputs[~targets.isnan()]
    ]
    jacobian = np.array([torch.cat([part.flatten() for part in own]).numpy() for own in gradients])
    values = np.linalg.eigvalsh(jacobian.T @ jacobian / len(inputs))
    assert summary["d_eff"] == pytest.approx((values / (values + 1e-4)).sum())
    assert summary["gamma"] == pytest.approx(np.sqrt((jacobian**2).sum(0) / len(inputs)))


def test_a_parity_plot_counts_each_targets_own_rows():
    pair = frame()[["a", "b"]].to_numpy(), frame()[["x", "z"]].to_numpy()
    panels = parity_figure({"test": pair}, ["a", "b"], None).axes
    assert [axes.lines[0].get_label() for axes in panels] == ["Test (30)", "Test (20)"]


def test_tuning_scores_folds_and_controls_on_the_labels_that_there_are(table, tmp_path):
    settings = {"data.path": table(), "data.target": "[a,b]", "model.n_layers": 1, "trainer.max_epochs": 2}
    flags = [f"--{key}={value}" for key, value in settings.items()]
    flags += ["--folds=2", "--repeats=1", "--values=0.1", "--workers=1", f"--out={tmp_path / 'out'}"]
    assert main(["tune", "-c", "table", *flags]) == 0
    result, data = json.loads((tmp_path / "out/tune.json").read_text()), TableDataModule(table(), ["a", "b"])

    raw = pd.DataFrame([[*row.inputs, *row.target] for row in data.records("train")], columns=[*"xzab"])
    [part] = partitions(data.samples("train"), [Fold(2, 0, 1)])
    files = {
        "data.path": table(raw.iloc[part.kept], "kept.csv"),
        "data.test_path": table(raw.iloc[part.held_out], "out.csv"),
    }
    [alone] = train_stack([load_config("table", settings | files | {"data.target": ["a", "b"]})])
    errors = (
        np.array([alone.summary["test_rmse_a"], alone.summary["test_rmse_b"]]) / data.scaling.target_radius
    )
    assert result["scans"]["beta"]["held_out_mse"][0][1] == pytest.approx(np.mean(errors**2))

    (x, y), (x_test, y_test) = (
        map(np.asarray, data.samples(split).as_batch()) for split in ("train", "test")
    )
    _, ridge, forest, _ = result["controls"]
    model = Ridge(float(ridge["setting"].split()[-1])).fit(x[~np.isnan(y[:, 1])], y[~np.isnan(y[:, 1]), 1])
    error = np.nanmean((model.predict(x_test) - y_test[:, 1]) ** 2) ** 0.5 * data.scaling.target_radius[1]
    assert ridge["test_rmse_b"] == pytest.approx(error) and forest["cv_mse"] > 0
