import json
import sys

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from datamodules import DiabetesDataModule
from qgnn.cli import main
from qgnn.errors import InputError
from qgnn.runs import load_config, train_stack
from qgnn.studies.scheduling.loaded_data import LoadedData
from qgnn.studies.scheduling.trials import Planner
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_controls, load_runs
from qgnn.studies.sweep.spec import Sweep
from tests.qgnn.studies.small import (
    BETA,
    CHANNEL,
    OWN_CODE,
    SEED,
    SIGMA,
    SMALL,
    own_config,
    read_table,
    small_sweep,
    stored,
    write_rows,
)

GRID = {CHANNEL: ["depolarizing", "bit_flip"], BETA: [0, 0.02], SIGMA: [0, 0.05], SEED: [0, 1]}
SETTINGS = SMALL | {"data.batch_size": 4, "trainer.gradient_clip_val": 0.1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    (root / "sweep.yaml").write_text(json.dumps({"base": "diabetes", "set": SETTINGS, "grid": GRID}))
    assert (
        main(["sweep", str(root / "sweep.yaml"), "--out", str(root / "out"), "--workers=2", "--controls"])
        == 0
    )
    return root / "out"


def fit(root, config, settings):
    flags = [f"--{key}={value}" for key, value in settings.items()]
    assert main(["fit", "-c", str(config), *flags, f"--trainer.default_root_dir={root}"]) == 0
    return json.loads(next(root.glob("*/summary.json")).read_text())


@pytest.mark.parametrize("index", [2, 9, 15])
def test_a_stacked_member_equals_its_solo_fit(folder, tmp_path, index):
    run, row = load_runs(folder)[index], read_table(folder)[index]
    alone = fit(tmp_path, "diabetes", SETTINGS | run.settings)
    for key in ("train_mse", "test_mse", "d_eff", "gamma_mean"):
        assert float(row[key]) == pytest.approx(alone[key], rel=1e-9)
    assert run.summary["gamma"] == pytest.approx(alone["gamma"], abs=1e-9)


def test_runs_that_differ_in_any_rate_form_one_stack_and_equal_their_solo_fits(tmp_path, monkeypatch):
    sizes, job = [], LoadedData.job
    monkeypatch.setattr(LoadedData, "job", lambda *given: sizes.append(len(given[1])) or job(*given))
    rates = ["scale", "readout_error", "rules.0.beta", "beta"]
    grid = {
        f"model.noise.{key}": values for key, values in zip(rates, [[0, 2], *[[0, 0.03]] * 3], strict=True)
    }
    rule = {"channel": "amplitude_damping", "beta": 0.1, "gate_width": 2}
    sweep = Sweep("diabetes", SMALL | {"model.noise.rules": [rule]}, [grid | {SIGMA: [0, 0.1], SEED: [0, 1]}])
    assert not run_sweeps({"": sweep}, tmp_path, 1)
    assert sizes == [64]
    runs = load_runs(tmp_path)
    assert len({round(run.summary["test_mse"], 9) for run in runs}) == 32, (
        "scale 0 is any scale without noise"
    )
    for run in runs[3::10]:
        scale, readout, own, beta, sigma, seed = run.settings.values()
        noise = {
            "beta": beta * scale,
            "readout_error": readout * scale,
            "rules": [rule | {"beta": own * scale}],
        }
        [alone] = train_stack(
            [load_config("diabetes", SMALL | {"model.noise": noise, SIGMA: sigma, SEED: seed})]
        )
        for key in ("train_mse", "test_mse", "d_eff"):
            assert run.summary[key] == pytest.approx(alone.summary[key], rel=1e-9)


def test_the_table_follows_the_grid_and_a_report_is_written(folder):
    rows = read_table(folder)
    assert list(rows[0])[:4] == list(GRID)
    assert [row[SEED] for row in rows] == ["0", "1"] * 8
    assert (folder / "report.html").exists()


def test_noiseless_runs_are_shared_between_channels(folder):
    runs = load_runs(folder)
    assert len({run.id for run in runs}) == 12
    assert all(run.config["model"]["init_args"]["noise"]["channel"] == run.settings[CHANNEL] for run in runs)


def test_any_run_reloads_as_a_model(folder):
    x, y = DiabetesDataModule(n_train=12, n_test=20).samples("test").as_batch()
    for run in load_runs(folder)[::3]:
        model = run.load_model()
        assert model.noises[0].channel == run.settings[CHANNEL]
        with torch.no_grad():
            assert ((model(x) - y) ** 2).mean().item() == pytest.approx(run.summary["test_mse"], rel=1e-9)


def test_tensorboard_reads_each_runs_curves_under_its_settings(folder):
    events = EventAccumulator(
        str(folder / "tensorboard" / "channel=bit_flip,beta=0.02,sigma=0.05,seed=1")
    ).Reload()
    assert events.Scalars("test_mse")[-1].value == pytest.approx(load_runs(folder)[-1].summary["test_mse"])
    assert len(events.Scalars("train_loss")) == 6


def test_controls_match_an_independent_fit(folder, tmp_path):
    mean, ridge, _, decay = load_controls(folder)
    data = DiabetesDataModule(n_train=12, n_test=20)
    (x, y), (x_test, y_test) = (
        map(torch.Tensor.numpy, data.samples(split).as_batch()) for split in ("train", "test")
    )
    assert mean["test_mse"] == pytest.approx(np.mean((y_test - y.mean()) ** 2))
    predictions = Ridge(float(ridge["setting"].split()[-1])).fit(x, y).predict(x_test)
    assert ridge["test_mse"] == pytest.approx(np.mean((y_test - predictions) ** 2))
    settings = SETTINGS | {"optimizer.weight_decay": decay["setting"].split()[-1]}
    errors = [fit(tmp_path / str(seed), "diabetes", settings | {SEED: seed})["test_mse"] for seed in (0, 1)]
    assert decay["test_mse"] == pytest.approx(np.mean(errors), rel=1e-9)


def test_a_wider_grid_computes_only_what_is_new(tmp_path):
    run_sweeps({"": small_sweep({BETA: [0, 0.1]})}, tmp_path, 1)
    before = stored(tmp_path)
    run_sweeps({"": small_sweep({BETA: [0.0, 0.05, 0.1]}), "other": small_sweep({BETA: [0.05]})}, tmp_path, 1)
    assert before.items() < stored(tmp_path).items()
    assert len(stored(tmp_path)) == 3
    assert read_table(tmp_path / "other") == read_table(tmp_path)[1:2]


def test_united_grids_fill_in_each_others_keys(tmp_path):
    run_sweeps({"": Sweep("diabetes", SMALL, [{SEED: [0, 1]}, {BETA: [0, 0.1]}])}, tmp_path, 1)
    assert [tuple(run.settings.values()) for run in load_runs(tmp_path)] == [(0, 0), (1, 0), (0, 0.1)]


def test_a_grid_value_wins_over_a_fixed_one_whichever_is_the_block():
    for sweep in (
        Sweep("diabetes", {BETA: 0.3}, [{"model.noise": [{"beta": 0.1}]}]),
        Sweep("diabetes", {"model.noise": {"beta": 0.3}}, [{BETA: [0.1]}]),
    ):
        assert Planner().trial(sweep.base, sweep.settings_at(next(sweep.points()))).config.get(BETA) == 0.1


def test_channels_in_one_stack_keep_their_own_surrogate(tmp_path):
    sweep = small_sweep(
        {CHANNEL: ["depolarizing", "bit_flip", "phase_damping"]},
        d_eff__surrogate=True,
        model__noise__beta=0.05,
    )
    assert not run_sweeps({"": sweep}, tmp_path, 1)
    for run in load_runs(tmp_path):
        [alone] = train_stack([load_config(run.config)])
        assert run.summary["d_eff_surrogate"] == pytest.approx(alone.summary["d_eff_surrogate"], rel=1e-8)


def test_a_changed_config_or_data_file_is_computed_again(tmp_path):
    path, out = tmp_path / "=rows.csv", tmp_path / "out"
    errors = set()
    for seed, rate in [(0, 0.01), (0, 0.1), (1, 0.1)]:
        write_rows(path, seed=seed)
        settings = {"data.path": str(path), "data.target": "y", "trainer.max_epochs": 2, "optimizer.lr": rate}
        assert not run_sweeps({"": Sweep("table", settings, [{SEED: [0]}])}, out, 1)
        errors |= {row["test_mse"] for row in read_table(out)}
    assert len(errors) == 3
    assert len(list(out.glob("tensorboard/*/*"))) == 1


def test_own_classes_are_swept_and_changes_to_their_code_or_data_are_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    code, config = (
        tmp_path / "swept_classes.py",
        own_config("swept_classes", write_rows(tmp_path / "rows.csv")),
    )
    code.write_text(OWN_CODE)
    sweeps = {"": Sweep(config, {}, [{"model.scale": [1.0, 2.0]}])}
    assert not run_sweeps(sweeps, tmp_path / "out", 1)
    run = load_runs(tmp_path / "out")[1]
    alone = fit(tmp_path / "fit", run.folder / "config.json", {})
    assert run.summary["test_mse"] == pytest.approx(alone["test_mse"])
    assert run.load_model().scale == 2
    counts = []
    for change in (
        int,
        lambda: write_rows(tmp_path / "rows.csv", seed=1),
        lambda: code.write_text(OWN_CODE + "#"),
    ):
        change()
        run_sweeps(sweeps, tmp_path / "out", 1)
        counts.append(len(stored(tmp_path / "out")))
    assert counts == [2, 4, 6]
    del sys.modules["swept_classes"]


def test_text_in_the_table_cannot_run_as_a_formula(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "=1+1;@x.csv")
    sweep = Sweep("table", {"data.target": "y", "trainer.max_epochs": 1}, [{"data.path": ["=1+1;@x.csv"]}])
    run_sweeps({"": sweep}, tmp_path / "out", 1)
    assert read_table(tmp_path / "out")[0]["data.path"] == "'=1+1;'@x.csv"


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (small_sweep({"model.noise.betta": [0.1]}), "betta"),
        (small_sweep({BETA: [0, 1.5]}), "beta"),
        (small_sweep({SEED: [0, "one"]}), "model.seed"),
        (small_sweep({CHANNEL: ["bit_flip", "bitflip"]}), "bitflip"),
        (Sweep("table", {"data.path": "absent.csv", "data.target": "y"}, [{SEED: [0]}]), "absent.csv"),
        (small_sweep({SEED: [0]}, model__n_features=3), "n_features"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, sweep, message):
    with pytest.raises(InputError, match=message):
        run_sweeps({"": sweep}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_data_that_only_some_runs_cannot_read_fails_only_those(tmp_path):
    paths = [str(tmp_path / "absent.csv"), str(write_rows(tmp_path / "rows.csv"))]
    sweep = Sweep("table", {"data.target": "y", "trainer.max_epochs": 1}, [{"data.path": paths}])
    [failure] = run_sweeps({"": sweep}, tmp_path / "out", 1)
    assert "absent.csv" in failure.reason
    assert [row["data.path"] for row in read_table(tmp_path / "out")] == paths[1:]


def test_a_users_own_table_is_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="not written by a sweep"):
        run_sweeps({"": small_sweep({SEED: [0]})}, tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"
