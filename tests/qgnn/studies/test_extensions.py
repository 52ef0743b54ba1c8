"""A channel and a task from outside the package go through sweep, report and tune."""

import importlib
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from datamodules import TableDataModule
from qgnn.cli import main
from qgnn.noise import CHANNELS, Channel
from qgnn.studies.report import style
from qgnn.studies.report.build import compose_report
from qgnn.studies.report.page import Picture, Table
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_controls, load_runs
from qgnn.studies.sweep.spec import Sweep
from qgnn.studies.validation import controls
from qgnn.tasks import TASKS
from tests.projects import forget_imports_from
from tests.qgnn.studies.small import BETA, CHANNEL, SEED, read_table, small_sweep, write_rows

CHANNEL_CODE = """
import numpy as np
from qgnn.noise import Channel


class QuickFlip(Channel, name="quick_flip"):
    strongest = 0.25

    def matrix(self, beta):
        return np.diag([1, 1, 1 - 4 * beta, 1 - 4 * beta])
"""
TASK_CODE = """
import numpy as np
from qgnn.tasks import Metric, Regression


class Closeness(Regression, name="closeness"):
    metrics = (Metric("closeness", "closeness", higher_is_better=True, unit_power=2),)

    def scores(self, predictions, targets):
        return {"closeness": -np.mean((predictions[:, 0] - targets) ** 2)}
"""
TABLE = {"data.path": "rows.csv", "data.target": "y", "model.n_layers": 2, "trainer.max_epochs": 15}
TABLE |= {"optimizer.lr": 0.1}


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    """A project whose channel is bit flip at twice the rate, and whose task scores by minus the MSE."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(controls, "WEIGHT_DECAYS", (0.0, 0.3))
    write_rows(tmp_path / "rows.csv")
    for module, code in {"own_channel": CHANNEL_CODE, "own_task": TASK_CODE}.items():
        Path(f"{module}.py").write_text(code)
        importlib.import_module(module)
    yield
    forget(tmp_path)


def forget(folder):
    for name in ("quick_flip", "unimportable"):
        CHANNELS.pop(name, None)
    TASKS.pop("closeness", None)
    forget_imports_from(folder)


def reported(folder, kind):
    _, sections = compose_report(load_runs(folder), load_controls(folder))
    return [block for _, blocks in sections for block in blocks if isinstance(block, kind)]


def tuned(out, *flags):
    settings = [f"--{key}={value}" for key, value in TABLE.items()]
    assert main(["tune", "-c", "table", "--out", out, "--folds=2", "--repeats=1", *settings, *flags]) == 0
    return json.loads(Path(out, "tune.json").read_text())


def test_a_channel_is_swept_and_then_reported_without_its_code(tmp_path):
    sweep = small_sweep({CHANNEL: ["quick_flip", "bit_flip"], BETA: [0, 0.02, 0.04]})
    assert not run_sweeps({"": sweep}, "out", 1)
    runs = load_runs("out")
    assert runs[0].id == runs[3].id
    assert runs[1].summary["test_mse"] == pytest.approx(runs[5].summary["test_mse"], rel=1e-9)
    assert runs[0].load_model().noise.channel == "quick_flip"

    forget(tmp_path)
    picture = reported("out", Picture)[0]
    colours = {one.get_label(): one.get_color() for one in style.compose(picture.panels, 2).axes[0].lines}
    assert [colours[label].upper() for label in ("quick flip", "bit flip")] == ["#E69F00", "#D55E00"]
    assert [row[0] for row in reported("out", Table)[2].rows] == ["quick flip", "bit flip"], "with a g_eff"


def test_an_edited_channel_or_task_gives_new_runs():
    def ids():
        grid = {"data.task": ["regression", "closeness"], BETA: [0, 0.02]}
        settings = TABLE | {CHANNEL: "quick_flip", "trainer.max_epochs": 1}
        assert not run_sweeps({"": Sweep("table", settings, [grid])}, "out", 1)
        return np.array([run.id for run in load_runs("out")])

    def edit(module, code):
        Path(f"{module}.py").write_text(code)
        importlib.reload(importlib.import_module(module))

    first = ids()
    edit("own_channel", CHANNEL_CODE.replace("4 * beta", "3.5 * beta"))
    assert list((second := ids()) != first) == [False, True, False, True]
    edit("own_task", TASK_CODE.replace("** 2", "** 2.0"))
    assert list(ids() != second) == [False, False, True, True]


def test_they_travel_to_workers_that_cannot_import_them(local_cluster, tmp_path, monkeypatch):
    class Unimportable(Channel, name="unimportable"):
        __module__ = "__main__"

        def matrix(self, beta):
            return np.diag([1, 1 - beta, 1 - beta, 1])

    grid = {CHANNEL: ["quick_flip", "unimportable"], BETA: [0.02]}
    sweeps = {"": Sweep("table", TABLE | {"data.task": "closeness"}, [grid])}
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path.parent)
        elsewhere.setattr(sys, "path", [entry for entry in sys.path if entry != str(tmp_path)])
        cluster = local_cluster(1)
    with cluster:
        assert not run_sweeps(sweeps, "far", scheduler=cluster.scheduler_address)
    assert not run_sweeps(sweeps, "near", 1)
    far, near = ([run.summary["test_closeness"] for run in load_runs(place)] for place in ("far", "near"))
    assert far == pytest.approx(near, rel=1e-9)


def test_tuning_tries_a_channel_up_to_its_strongest_rate():
    values = tuned("out", "--model.noise.channel=quick_flip", "--trainer.max_epochs=1")["scans"]["beta"][
        "values"
    ]
    assert values[-3:] == [0.15, 0.2, 0.25]


def test_a_report_maximises_a_score_and_keeps_two_tasks_apart():
    grid = {"data.task": ["regression", "closeness"], BETA: [0, 0.02, 0.4], SEED: [0, 1]}
    assert not run_sweeps({"": Sweep("table", TABLE, [grid])}, "out", 1, controls=True)
    data, run = TableDataModule("rows.csv", "y"), load_runs("out")[-1]
    x, y = data.samples("test").as_batch()
    with torch.no_grad():
        error = ((run.load_model()(x) - y) ** 2).mean().item()
    assert float(read_table(Path("out"))[-1]["test_closeness"]) == pytest.approx(-error, rel=1e-9)

    tables = [
        {title.split(" (")[0]: cells for title, *cells in zip(one.columns, *one.rows, strict=True)}
        for one in reported("out", Table)
    ]
    (low, low_controls, *_), (high, high_controls, *_) = tables[:4], tables[4:]
    assert high["Best β"] == low["Best β"] != ["0.4 (edge of the grid)"]
    assert high["Test closeness"][0] == f"-{low['Test MSE'][0]}"
    assert str(high["Better by"][0]) == str(low["Better by"][0])
    assert high_controls["Setting"] == low_controls["Setting"]
    closeness = [score and -score for score in high_controls["Held-out closeness"]]  # the forest has none
    assert closeness == pytest.approx(low_controls["Held-out MSE"])
    names = [picture.name for picture in reported("out", Picture)]
    assert len(set(names)) == len(names) == 7


def test_tuning_maximises_a_score_and_makes_no_forecast(capsys):
    write_rows(Path("rows.csv"), target=lambda x, rng: rng.normal(size=len(x)))
    low = tuned("low", "--values=0.02,0.2")
    said = capsys.readouterr().out
    high = tuned("high", "--values=0.02,0.2", "--data.task=closeness")
    assert high["value"] == low["value"] > 0
    assert np.negative(high["scans"]["beta"]["held_out_closeness"]) == pytest.approx(
        np.array(low["scans"]["beta"]["held_out_mse"])
    )
    assert high["test_closeness"]["tuned"] == pytest.approx(-low["test_mse"]["tuned"])
    assert (high["metric"], high["forecast"]) == ("closeness", None)
    text = capsys.readouterr().out
    assert "raises the held-out closeness" in text and "MSE" not in text
    verdicts = [re.sub(r"\(.*?\)", "", re.findall("without noise. (.*)", one)[0]) for one in (said, text)]
    assert verdicts[0] == verdicts[1]
