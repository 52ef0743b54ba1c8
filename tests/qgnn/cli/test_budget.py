"""``qgnn budget``, against finite differences of what ``qgnn test`` measures and against separate fits."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qgnn import QuantumRegressor
from qgnn.studies.budget import output, wording
from qgnn.studies.budget.measuring import Budget, SplitSlopes
from qgnn.studies.storage.ownership import replace_file
from tests.devices import CHIP, LAYERED, MOLECULES
from tests.projects import save_model

QUICK = "--trainer.max_epochs=3 --trainer.logger=false --d_eff.enabled=false --gamma.enabled=false"
TABLE = "--data.path=rows.csv --data.test_path=held.csv --data.target=y --data.val_fraction=0.25"
SMILES = f"fit -c smiles --data.path=few.csv --data.target=y --data.val_fraction=0.25 {QUICK}"
SMALL = f"fit -c table {TABLE} --model.n_layers=1 {QUICK}"
NOISY = "--model.noise.beta=0.02 --model.noise.readout_error=0.03"
DEVICE = "--model.noise.calibration=chip.yaml"
DRIFT = "--model.noise.drift.spread=0.2 --model.noise.drift.correlation_time=3"
OWN = f"fit --model=budget_net.Net --data=datamodules.DiabetesDataModule {QUICK} --trainer.precision=64-true"


def write_rows(name, count, seed):
    rows = pd.DataFrame(np.random.default_rng(seed).uniform(size=(count, 4)), columns=[*"abyz"])
    rows.assign(kind=np.array([*"pqr"])[np.arange(count) % 3]).to_csv(name, index=False)


@pytest.fixture(autouse=True)
def files(qgnn):
    write_rows("rows.csv", 40, 0)
    write_rows("held.csv", 9, 1)
    for name, text in {"chip.yaml": CHIP, "few.csv": MOLECULES, "budget_net.py": LAYERED}.items():
        Path(name).write_text(text)


@pytest.fixture
def no_page(monkeypatch):
    """Drawing costs more than all the rest."""
    monkeypatch.setattr(output, "write_page", lambda *_: None)


@pytest.fixture
def fit(qgnn):
    return lambda line: qgnn(line, *["--data.features=[a,b]"] * ("rows.csv" in line))


def budget(qgnn, run, flags=""):
    result = qgnn(f"budget --out out --workers 1 {flags} --ckpt_path", run.folder)
    assert result.status == 0, result.err
    return result, pd.read_csv("out/locations.csv", index_col="location")


@pytest.mark.parametrize(
    ("line", "loss"),
    [
        (f"{SMALL} {DEVICE} {DRIFT}", "mse"),
        (f"{SMALL} {NOISY} --data.target=[y,z]", "mse"),
        (f"fit -c hybrid {TABLE} --data.target=kind --model.n_layers=1 {QUICK} {NOISY}", "loss"),
        (f"{SMILES} --model.readout=local {DEVICE}", "mse"),
        (f"{OWN} {NOISY} --data.n_val=9 --data.n_test=9", "mse"),
    ],
    ids=["device", "two targets", "hybrid classifier", "molecules", "own module"],
)
def test_slopes_sum_to_the_derivative_of_the_measured_loss(qgnn, fit, no_page, line, loss):
    run = fit(line)
    _, table = budget(qgnn, run, "--model.noise.scale=2")
    low, high = (
        qgnn(f"test --model.noise.scale={2 * k} --ckpt_path", run.folder).summary for k in (0.999, 1.001)
    )
    sums = pd.read_csv("out/sums.csv").groupby("by").sum()
    for split in ("train", "val"):
        expected = (high[f"{split}_{loss}"] - low[f"{split}_{loss}"]) / 0.002
        assert table[f"{split}_slope"].sum() == pytest.approx(expected, rel=1e-4)
        assert sums[f"{split}_slope"].tolist() == pytest.approx([expected] * 4, rel=1e-4)
    assert (table["share"].min() < 1) == ("smiles" in line)


def test_a_locations_slope_is_its_own(qgnn, fit, no_page):
    run = fit(f"{SMALL} --model.noise.beta=1e-6")
    _, table = budget(qgnn, run)
    assert len(table) == run.summary["g"] and table["chance"].tolist() == pytest.approx([1e-6] * len(table))
    for name in table["val_slope"].abs().sort_values().index[[-1, len(table) // 2]]:
        spared = qgnn(f"test --model.noise.protected=[{name}] --ckpt_path", run.folder).summary
        assert run.summary["val_mse"] - spared["val_mse"] == pytest.approx(table["val_slope"][name], rel=1e-3)


def test_the_test_set_only_scores(qgnn, fit, no_page):
    run, found = fit(f"{SMALL} {NOISY}"), []
    for seed in (1, 2):
        write_rows("held.csv", 9, seed)
        result, table = budget(qgnn, run, "--protect 2 --seeds 1 --draws 1")
        found.append((table, pd.read_csv("out/protection.csv")))
    (table, runs), (other_table, other_runs) = found
    assert table.equals(other_table) and runs["locations"].equals(other_runs["locations"])
    assert (
        runs["val_mse"].equals(other_runs["val_mse"]) and (runs["test_mse"] != other_runs["test_mse"]).all()
    )
    assert "no interval" in result.out and "95%" not in result.out


def test_protection_and_the_page(qgnn, fit):
    run = fit(f"{SMALL} {NOISY}")
    result, table = budget(qgnn, run, "--protect 2 --draws 2")
    runs = pd.read_csv("out/protection.csv")
    assert runs["protected"].value_counts().to_dict() == {"none": 6, "harmful": 6, "random": 12}
    assert runs["test_mse"][0] == pytest.approx(run.summary["test_mse"], rel=1e-9)
    assert runs.query("protected == 'random'")["locations"].nunique() > 8
    last = runs.query("protected == 'harmful'").iloc[-1]
    assert set(last["locations"].split()) == set(table["val_slope"].nlargest(2).index)
    names = last["locations"].replace(" ", ",")
    alone = fit(f"{SMALL} {NOISY} --model.seed=5 --model.noise.protected=[{names}]")
    assert last["test_mse"] == pytest.approx(alone.summary["test_mse"], rel=1e-9)
    scores = runs.pivot_table("test_mse", "seed", "protected")
    low, high = stats.ttest_rel(scores["harmful"], scores["random"]).confidence_interval()
    assert f"{(low + high) / 2:+.3g} ± {(high - low) / 2:.2g} (95% over 6 seeds)" in result.out
    page = Path("out/budget.html").read_text(encoding="utf-8")
    assert "at fixed weights" in page and page.count("<img") == 4

    Path("out/locations.csv").write_text("my notes")
    refused = qgnn("budget --out out --ckpt_path", run.folder)
    assert refused.status == 2 and Path("out/locations.csv").read_text() == "my notes"


def test_molecules_and_a_users_module_are_retrained(qgnn, fit, no_page):
    for line in (SMILES, f"{OWN} --data.n_test=9"):
        budget(qgnn, run := fit(f"{line} {NOISY}"), "--protect 1 --seeds 2 --draws 1")
        scores = pd.read_csv("out/protection.csv")["train_mse"]
        assert (
            scores[0] == pytest.approx(run.summary["train_mse"], rel=1e-9) and len({*scores[[0, 1, 3]]}) == 3
        )
        shutil.rmtree("out")


def test_molecules_are_mapped_by_layer_and_qubit(qgnn, fit):
    budget(qgnn, fit(f"{SMILES} {NOISY}"))
    assert "for each qubit&#39;s sum" in Path("out/budget.html").read_text(encoding="utf-8")


def test_refusals_leave_no_folder(qgnn, fit):
    run = fit(f"{SMALL} {NOISY}").folder
    classical = fit(OWN.replace("budget_net.Net", "tests.classical.Network")).folder
    save_model(QuantumRegressor(n_features=2, noise={"beta": 0.1}), "bare.ckpt")
    for flags, message in {
        f"{run} --model.noise.scale=0": "the run is noiseless",
        f"{run} --model.noise.beta=0 --model.noise.readout_error=null": "the run is noiseless",
        f"{run} {DEVICE} --model.noise.scale=0": "the run is noiseless",
        f"{run} --protect 0": "--protect must be",
        f"{run} --protect 99": "less than the run's",
        f"{run} --protect 1 --data.split_seed=1": "would not get the checkpoint's",
        f"{classical}": "Network has no circuit",
        "bare.ckpt": "give its config with -c",
    }.items():
        result = qgnn(f"budget --out out --ckpt_path {flags}")
        assert result.status == 2 and message in result.err, result.err
        assert not Path("out").exists()


def test_added_noise_is_named_and_only_clear_slopes_are_listed(qgnn, fit, no_page):
    run = fit(f"{SMALL} {DEVICE} --model.noise.beta=0.01")
    result, table = budget(qgnn, run)
    for text in (run.out, result.out):
        assert "depolarizing at β = 0.01 after every" in text and "--model.noise.beta=0" in text
    listed = table[[f"{name} " in result.out for name in table.index]]
    assert len(listed) and (listed["val_slope"].abs() > listed["val_standard_error"]).all()
    alone = budget(qgnn, run, "--model.noise.beta=0")[0].out
    assert "Summed by source" in result.out and "Summed by source" not in alone and "Added to" not in alone


def test_a_second_budget_removes_what_only_the_first_wrote(qgnn, fit, no_page):
    run, out = fit(f"{SMALL} {NOISY}"), Path("out")
    (out / "figures").mkdir(parents=True)
    for name in ("protection.csv", "figures/protection.png"):
        replace_file(out / name, "earlier", out)
    (out / "figures/mine.png").write_text("mine")
    budget(qgnn, run)
    assert not [*out.rglob("protection.*")] and (out / "figures/mine.png").exists()


def test_a_slope_from_one_sample_is_not_beyond_its_error():
    own = SplitSlopes(None, 1.0, np.array([0.1 + 0.2, 0.2]), np.array([0.3, 0.1]))
    budget = Budget(["lone", "shared"], np.ones(2), np.array([0.1, 1]), {"train": own}, [])
    assert [row[0] for row in wording.extremes(budget, 1, 5).rows] == ["shared"]
