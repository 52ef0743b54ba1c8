"""What a fit reports: the printed table, logged values and its plot."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.metrics import confusion_matrix
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.multiprocessing import ProcessRaisedException

import qgnn as package
from qgnn.runs import load_config, run_in_folder, train_stack
from qgnn.runs.training import prediction_plot
from tests.classical import Network, Points

FIT = "fit -c hybrid --data.path=t.csv --data.test_path=test.csv --data.features=[a,b] --trainer.max_epochs=3"


class Talkative(Network):
    def training_step(self, batch, batch_idx):
        if self.training:
            self.log_dict({"train_loss": 7.0, "n_train": 8.0, "last_epoch": float(self.current_epoch)})
            self.log_dict({"routes": 1.0, "test": 2.0})
            self.log("undefined", float("nan"), logger=False)
        return super().training_step(batch, batch_idx)


class Seeded(package.QuantumRegressor):
    def validation_step(self, batch, batch_idx):
        super().validation_step(batch, batch_idx)
        self.log("twice_seed", 2.0 * self.seeds[0], batch_size=1)


class Failing(Network):
    def on_train_batch_start(self, batch, batch_idx):
        if batch_idx == 1:
            raise RuntimeError("out of luck")


@pytest.fixture
def held_out(qgnn):
    a, b = np.random.default_rng(0).random((2, 60))
    kinds = np.array(["$a^", "b", "c"])[(3 * a).astype(int)]
    rows = pd.DataFrame({"a": a, "b": b, "y": 500 + 100 * a, "z": -b, "kind": kinds})
    rows[:40].to_csv("t.csv", index=False)
    rows[40:].to_csv("test.csv", index=False)
    return rows[40:]


@pytest.fixture
def drawn(monkeypatch):
    figures, render = [], prediction_plot._rendered
    monkeypatch.setattr(prediction_plot, "_rendered", lambda *both: figures.append(both[1]) or render(*both))
    return figures


def test_the_table_says_what_is_scaled(qgnn, held_out):
    result = qgnn(FIT, "--data.target=y")
    errors = package.load(result.folder).predict(held_out)["prediction"] - held_out["y"]
    assert re.search(r"^test_mse +\S+ \(scaled\)$", result.out, re.MULTILINE)
    assert re.search(r"^test_r2 +\S+$", result.out, re.MULTILINE)
    rmse = re.search(r"^test_rmse +(\S+) \(original units\)$", result.out, re.MULTILINE)[1]
    assert float(rmse) == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-5)
    assert (result.summary["scaled"], result.summary["target"]) == (True, "y")
    assert "scaled" not in qgnn(FIT, "--data.target=kind").out.lower()


def test_a_parity_plot_is_in_the_files_units_and_in_tensorboard(qgnn, held_out, drawn):
    folder = qgnn(FIT, "--data.target=[y,z]").folder
    predicted = package.load(folder).predict(held_out)
    for axes, name in zip(drawn[0].axes, "yz", strict=True):
        [points] = [line.get_xydata() for line in axes.lines if line.get_label() == "Test (20)"]
        np.testing.assert_allclose(points.T, [held_out[name], predicted[f"prediction_{name}"]])
        assert axes.get_xlabel() == f"True {name}"
    [event] = EventAccumulator(str(folder)).Reload().Images("parity")
    assert event.encoded_image_string == (folder / "parity.png").read_bytes()
    assert imread(io.BytesIO(event.encoded_image_string)).shape[:2] == (event.height, event.width)


def test_a_confusion_matrix_is_scikit_learns(qgnn, held_out, drawn):
    folder = qgnn(FIT, "--data.target=kind").folder
    counts = confusion_matrix(held_out["kind"], package.load(folder).predict(held_out)["prediction"])
    assert (counts != counts.T).any()
    [axes] = drawn[0].axes
    shown = {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts}
    assert shown == dict(np.ndenumerate(counts))
    assert [label.get_text() for label in axes.get_yticklabels()] == ["$a^", "b", "c"]
    assert (folder / "confusion.png").exists()


def test_logged_values_reach_the_summary_of_a_fit_and_of_a_sweeps_run(qgnn):
    settings = {"model": f"{__name__}.Talkative", "data": "tests.classical.Points"}
    config = load_config(settings | {"trainer": {"max_epochs": 3, "precision": "64-true"}})
    folder = run_in_folder("fit", config)
    summary = json.loads((folder / "summary.json").read_text())
    inputs, targets = Points().test.tensors
    test_loss = (package.load(folder)(inputs)[:, 0] - targets).square().mean().item()
    expected = {"train_loss": 7, "logged_n_train": 8, "last_epoch": 2, "undefined": None}
    expected |= {"logged_routes": 1, "logged_test": 2}
    expected |= {"test_loss": pytest.approx(test_loss), "val_loss": pytest.approx(summary["val_mse"])}
    for own in (summary, train_stack([config])[0].summary):
        assert {name: own[name] for name in own["logged"]} == expected
        assert own["n_train"] == 23


def test_a_subclass_that_logs_trains_alone(qgnn):
    short = {"data.n_val": 5, "data.n_test": 5, "trainer.max_epochs": 1, "model.seed": 3}
    config = load_config("diabetes", short | {"model": f"{__name__}.Seeded"})
    assert config.stack_key is None
    [outcome] = train_stack([config])
    assert (outcome.summary["logged"], outcome.summary["twice_seed"]) == (["twice_seed"], 6)


def test_a_spawned_fit_that_fails_keeps_its_folder(qgnn):
    trainer = {"strategy": "ddp_spawn", "max_epochs": 1}
    config = load_config(
        {"model": f"{__name__}.Failing", "data": "tests.classical.Points", "trainer": trainer}
    )
    with pytest.raises(ProcessRaisedException, match="out of luck"):
        run_in_folder("fit", config)
    assert Path("runs/version_0/config.yaml").exists()
