import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qgnn.studies.report import findings
from qgnn.studies.report.curves import arrange
from tests.qgnn.studies.synthetic import BETA, CHANNEL, G_EFF, RATES, SEED, SIGMA, runs_of, summary_of

SCALE, READOUT, RULES = (f"model.noise.{key}" for key in ("scale", "readout_error", "rules"))


def curve_of(name, table, betas=(0, 0.01, 0.1)):
    """A curve whose measurement `name` is table[seed][point]; None is a failed run."""

    def summarise(settings):
        value = table[settings[SEED]][betas.index(settings[BETA])]
        return None if value is None else {name: value}

    (curve,) = arrange(runs_of({BETA: betas, SEED: range(len(table))}, summarise))
    return curve


@pytest.mark.parametrize(
    ("grid", "axis", "labels", "shape"),
    [
        ({CHANNEL: ["bit_flip", "depolarizing"], BETA: RATES}, BETA, ["bit flip", "depolarizing"], (1, 6)),
        ({SIGMA: [0, 0.1, 0.2], BETA: [0, 0.1]}, BETA, ["σ = 0", "σ = 0.1", "σ = 0.2"], (1, 2)),
        ({SIGMA: [0, 0.1], "optimizer.lr": [1, 2, 3]}, SIGMA, ["lr = 1", "lr = 2", "lr = 3"], (1, 2)),
        (
            {"a.size": ["x", "y", "z"], "b.size": [1, 2]},
            "b.size",
            ["size = x", "size = y", "size = z"],
            (1, 2),
        ),
        ({BETA: RATES, SEED: [0, 1], "data.split_seed": [0, 1, 2]}, BETA, ["bit flip"], (6, 6)),
        ({"model.noise": [{"beta": 0}, {"beta": 0.1}]}, BETA, ["bit flip"], (1, 2)),
        ({BETA: RATES, "d_eff.surrogate": [True, False]}, BETA, ["bit flip"], (1, 6)),
        ({"optimizer.lr": [1, 2, 3], SCALE: [0, 1]}, SCALE, ["lr = 1", "lr = 2", "lr = 3"], (1, 2)),
        ({BETA: [0, 0.1], READOUT: [0, 0.1, 0.2]}, READOUT, ["β = 0", "β = 0.1"], (1, 3)),
        (
            {RULES: [[{"channel": "bit_flip", "beta": rate}] for rate in RATES]},
            f"{RULES}.0.beta",
            ["bit flip"],
            (1, 6),
        ),
        ({SEED: [0, 1]}, "", ["bit flip"], (2, 1)),
    ],
)
def test_any_grid_becomes_curves(grid, axis, labels, shape):
    curves = arrange(runs_of(grid))
    assert [curve.label for curve in curves] == labels
    assert {(curve.axis.key, curve.values("test_mse").shape) for curve in curves} == {(axis, shape)}


def test_values_are_sorted_along_the_axis_and_missing_runs_leave_holes():
    curve = curve_of("test_mse", [[1, 2, 3], [4, None, 6]], betas=(0.1, 0, 0.01))
    assert_allclose(curve.values("test_mse"), [[2, 3, 1], [np.nan, 6, 4]])
    assert_allclose(findings.mean(curve.values("test_mse")), [2, 4.5, 2.5])
    assert_allclose(findings.deviation(curve.values("test_mse")), [np.nan, 4.5**0.5, 4.5**0.5])


def test_d_eff_is_normalised_within_runs_and_gamma_after_averaging():
    table = [[1, 1, 0], [3, 0, 0]]
    for name, expected in (("d_eff", 0.5), ("gamma_mean", 0.25)):
        assert findings.mean(findings.normalised(curve_of(name, table), name))[1] == expected


def test_nothing_is_normalised_without_a_positive_noiseless_value():
    assert findings.normalised(curve_of("gen_gap", [[-1, 1, 1], [1, 1, 1]]), "gen_gap") is None
    assert findings.normalised(curve_of("d_eff", [[3, 2, 1]], betas=(0.01, 0.1, 0.2)), "d_eff") is None


def test_the_gain_is_a_paired_comparison():
    table = np.array([[1.0, 0.7, 2], [1.4, 1.2, 2], [0.9, 0.5, 2]])
    best = findings.optimum(curve_of("test_mse", table.tolist()))
    assert best.x == 0.01
    assert_allclose(best.gain.fraction, 1 - 2.4 / 3.3)
    assert_allclose(best.gain.fraction / best.gain.error, stats.ttest_rel(table[:, 0], table[:, 1]).statistic)


def test_the_interval_widens_when_seeds_disagree_and_is_absent_for_few():
    assert findings.optimum(curve_of("test_mse", [[3, 1, 2], [3, 2, 1.1]] * 3)).interval == (0.01, 0.1)
    assert findings.optimum(curve_of("test_mse", [[3, 1, 2]] * 6)).interval == (0.01, 0.01)
    assert findings.optimum(curve_of("test_mse", [[3, 1, 2]] * 5)).interval is None
    alone = findings.optimum(curve_of("test_mse", [[3, 1, 2]]))
    assert alone.interval is None
    assert math.isnan(alone.gain.error)


def test_g_eff_is_recovered_and_rates_above_one_half_do_not_bend_it():
    curves = arrange(runs_of({CHANNEL: list(G_EFF), BETA: [*RATES, 0.75, 1], SEED: [0, 1]}))
    assert {curve.channel: findings.collapse(curve).g_eff for curve in curves} == G_EFF
    assert max(findings.collapse(curve).distance for curve in curves) < 1e-12


def test_the_theory_follows_a_scale_through_the_rate_that_it_gives():
    (curve,) = arrange(runs_of({BETA: [0.01], SCALE: [0, 0.1, 0.5, 2, 10, 80]}))
    assert (findings.collapse(curve).g_eff, len(findings.collapse(curve).purity)) == (G_EFF["bit_flip"], 5)
    assert findings.optimum(curve).x == 2
    (curve,) = arrange(runs_of({READOUT: [0, 0.1]}))
    assert findings.collapse(curve) is None
    assert findings.normalised(curve, "d_eff") is not None


def test_a_curve_can_be_read_at_earlier_epochs():
    (curve,) = arrange(runs_of({BETA: RATES, "gap.epochs": [[100, 200]]}))
    assert curve.epochs == [100, 200, 300]
    final = [summary_of({BETA: beta})["test_mse"] for beta in RATES]
    assert_allclose(curve.at_epoch(300).values("test_mse"), [final])
    assert_allclose(curve.at_epoch(100).values("test_mse"), np.add([final], 0.05))


def test_the_gamma_profile_is_the_circuits_wherever_its_parameters_lie():
    summary = {"gamma": [1, 2, 3, 4], "n_circuit_params": 2}
    for extra, expected in (({}, [1, 2]), ({"circuit_columns": [1, 2]}, [2, 3])):
        (curve,) = arrange(runs_of({BETA: [0]}, lambda settings, extra=extra: summary | extra))
        assert list(findings.gamma_profile(curve, 0)) == expected
