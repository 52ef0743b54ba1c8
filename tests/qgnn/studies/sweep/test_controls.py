"""The baselines that a sweep fits beside its runs."""

import pytest

from qgnn.studies.report.build import write_report
from qgnn.studies.scheduling.trials import Planner
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_controls
from qgnn.studies.sweep.spec import Sweep
from qgnn.studies.validation import controls
from tests.projects import forget_imports_from
from tests.qgnn.studies.small import BETA, OWN_CODE, own_config, small_sweep, stored, write_rows

NOISY_LINE = """
import qgnn


class NoisyLine(Line):
    def __init__(self, noise: qgnn.Noise = qgnn.Noise()):
        super().__init__()
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "controlled.py").write_text(OWN_CODE + NOISY_LINE)
    yield own_config("controlled", write_rows(tmp_path / "rows.csv"))
    forget_imports_from(tmp_path)


def test_each_random_split_gets_its_own_controls(own, tmp_path):
    assert not run_sweeps({"": Sweep(own, {}, [{"seed_everything": [0, 1]}])}, tmp_path, 1)
    means = [entry["test_mse"] for entry in load_controls(tmp_path) if entry["name"] == "Training mean"]
    assert len(set(means)) == 2


def test_the_cheap_controls_come_by_default_and_train_nothing(tmp_path):
    sweep = {"": small_sweep({BETA: [0, 0.1]})}
    run_sweeps(sweep, tmp_path, 1)
    assert [entry["name"] for entry in load_controls(tmp_path)] == [
        "Training mean",
        "Ridge regression",
        "Random forest",
    ]
    assert len(stored(tmp_path)) == 2
    run_sweeps(sweep, tmp_path, 1, controls=False)
    assert not load_controls(tmp_path)


def test_too_few_rows_for_folds_cost_only_the_controls(tmp_path):
    assert not run_sweeps({"": small_sweep({BETA: [0]}, data__n_train=3)}, tmp_path, 1)
    assert "too few for 5 folds" in write_report(tmp_path).read_text(encoding="utf-8")


def test_a_module_of_ones_own_loses_its_readout_error_too(own):
    planner, own["model"] = Planner(), {"class_path": "controlled.NoisyLine"}
    trial = planner.trial(own, {"model.noise.beta": 0.1, "model.noise.readout_error": 0.1})
    noise = controls.without_noise(planner, trial).config.noise
    assert (noise.beta, noise.readout_error) == (0, None)
