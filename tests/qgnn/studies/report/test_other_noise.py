"""Noise that is not one uniform channel: its labels, and the test of its s₂."""

import numpy as np
import pytest

from qgnn import Noise, read_sweep, theory
from qgnn.studies.noise_labels import CALIBRATION, with_device_names
from qgnn.studies.report import findings, tables
from qgnn.studies.report.build import report_figures
from qgnn.studies.report.curves import arrange
from qgnn.studies.report.headline import headline
from qgnn.studies.settings import SCALE
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_runs
from qgnn.studies.sweep.spec import load_sweep
from tests.devices import CHIP
from tests.qgnn.studies.small import read_table, small_sweep
from tests.qgnn.studies.synthetic import runs_of

FLIP, TURN = {"channel": "bit_flip", "beta": 0.1}, {"channel": "zz_crosstalk", "angle": 0.2}


def purity(scale, g):
    return float(theory.purity(0.01 * scale, g))


@pytest.mark.parametrize(
    ("dimension", "g_eff", "follows"),
    [
        (lambda scale: purity(scale, 30), 30, "yes"),
        (lambda scale: purity(scale, 1), 1, "no fit"),
        (lambda scale: 1, 1, "no fit"),
    ],
)
def test_the_extension_is_tested_and_can_fail(dimension, g_eff, follows):
    def summary(given):
        return {"d_eff": 20 * dimension(given[SCALE]), "s2": purity(given[SCALE], 100), "g": 100}

    scales = [0, 0.5, 2, 10, 40]
    curves = arrange(runs_of({"model.noise": [{"rules": [FLIP]}], SCALE: scales}, summary))
    [table] = tables.gate_counts(curves)
    row = dict(zip(table.columns, table.rows[0], strict=True))
    unfitted = np.sqrt(np.mean([(dimension(scale) - purity(scale, 100)) ** 2 for scale in scales]))
    assert (row["g_eff"], row["Follows s₂"]) == (g_eff, follows)
    assert headline(curves)[-1].endswith("0.000." if follows == "yes" else "no fit.")
    assert row["Unfitted RMS distance"] == pytest.approx(unfitted, abs=1e-3)


def test_a_curve_that_starts_from_noise_is_not_set_against_s2():
    runs = runs_of({"model.noise.readout_error": [0, 0.1]}, lambda given: {"d_eff": 9, "s2": 0.5, "g": 9})
    assert findings.collapse(arrange(runs)[0]) is None


@pytest.mark.parametrize(
    ("noises", "labels"),
    [
        ([{"rules": [FLIP]}, {"rules": [FLIP, TURN]}], ["bit flip", "bit flip + zz crosstalk"]),
        (
            [{"rules": [FLIP]}, {"rules": [FLIP | {"wires": [0]}]}],
            ["bit flip (beta 0.1)", "bit flip (beta 0.1, wires [0])"],
        ),
        ([{"calibration": "a.json"}, {"readout_error": 0.1}], ["a.json", "readout_error 0.1"]),
    ],
)
def test_whole_noises_are_named_as_briefly_as_tells_them_apart(noises, labels):
    curves = arrange(runs_of({"model.noise": noises, SCALE: [0, 1]}))
    assert [(curve.label, curve.axis.key) for curve in curves] == [(label, SCALE) for label in labels]


def test_devices_of_one_name_stay_apart():
    sources = [
        "/x/mon/p.json",
        "/x/tue/p.json",
        "/x/q.json",
        *({"name": "chip", "figures": k} for k in (1, 2)),
    ]
    named = with_device_names([{CALIBRATION: source} for source in [*sources, sources[0], None]])
    expected = ["mon/p.json", "tue/p.json", "q.json", "chip #1", "chip #2", "mon/p.json", None]
    assert [one[CALIBRATION] for one in named] == expected


def test_a_sweep_over_devices_shows_no_figures_and_tests_s2(tmp_path):
    (chip := tmp_path / "chip.yaml").write_text(CHIP)
    noises = [Noise(calibration=chip).as_dict(), {"rules": [FLIP]}]
    sweep = small_sweep({"model.noise": noises, SCALE: [0, 1, 2]}, model__n_layers=1)
    out = tmp_path / "out"
    assert not run_sweeps({"": sweep}, out, workers=1, controls=False)
    expected = ["chip"] * 3 + ["bit flip (beta 0.1)"] * 3
    assert [row["model.noise"] for row in read_table(out)] == list(read_sweep(out)["model.noise"]) == expected
    curves = arrange(load_runs(out))
    assert [curve.label for curve in curves] == ["chip", "bit flip"]
    assert all(map(findings.collapse, curves))
    assert any("unfitted" in ax.get_xlabel() for ax in report_figures(out)["complexity"].axes)


def test_the_bundled_sweep_brings_its_device_and_takes_another():
    def devices(**changes):
        return [grid[CALIBRATION] for grid in load_sweep("purity", changes).grids if CALIBRATION in grid]

    [[bundled]] = devices()
    assert Noise(calibration=bundled).calibration["name"] == "typical"
    assert devices(**{CALIBRATION: ["mine.json"]}) == [["mine.json"]]
    assert CALIBRATION not in load_sweep("purity", {CALIBRATION: ["mine.json"]}).settings
