import numpy as np
import pytest

from qgnn import theory
from qgnn.studies.settings import BETA, SIGMA, Axis
from qgnn.studies.tune import wording
from qgnn.studies.tune.forecast import forecast
from qgnn.studies.tune.study import RATES, Choice, chosen
from qgnn.studies.validation.cross_validation import Scan
from qgnn.tasks import Metric, Regression

MSE, ACCURACY = Regression().scoring.primary, Metric("accuracy", "accuracy", higher_is_better=True)
BETAS, HALVES = RATES[:-1], np.full(2, 0.5)


def scan(errors, key=BETA, metric=MSE):
    held_out = np.add.outer(list(errors.values()), [-0.1, 0.1])
    return Scan(Axis(key), metric, list(errors), 2, HALVES, held_out, held_out / 2, held_out * np.nan)


@pytest.mark.parametrize(
    ("errors", "best"),
    [
        ({0: 1.0, 0.01: 0.7, 0.1: 0.8}, 0.01),
        ({0: 1.0, 0.01: 1.1, 0.1: 1.5}, 0),
        ({0: 1.0, 0.01: 0.995, 0.1: 1.5}, 0),
        ({0: 1.0, 0.01: np.nan, 0.1: 0.9}, 0.1),
    ],
)
def test_the_lowest_error_wins_unless_it_gains_next_to_nothing(errors, best):
    assert chosen(scan(errors)) == best
    assert chosen(scan({value: 2 - error for value, error in errors.items()}, metric=ACCURACY)) == best


@pytest.mark.parametrize(("native", "past"), [(0, False), (0.001, False), (0.01, False), (0.1, True)])
def test_a_device_is_past_the_optimum_only_above_it(native, past):
    betas = scan({0: 1.0, 0.001: 0.9, 0.01: 0.7, 0.1: 0.8})
    choice = Choice("sigma", {"sigma": scan({0: 1.0, 0.5: 2.0}, SIGMA), "beta": betas}, native)
    text = " ".join(wording.answer(choice))
    assert ("already past the optimum" in text) == past
    assert "Add no noise" in text


def test_the_forecast_finds_the_optimum_of_data_that_obeys_the_theory():
    g, d0, n, variance, learnable = 25, 20.0, 32, 0.1, 0.05

    def errors(betas):
        return theory.predicted_mses(theory.purity(betas, g), d0, n, variance, learnable)

    train, held_out = (np.tile(mses[:, None], 2) for mses in errors(BETAS))
    held_out[1:] = np.nan  # it must not peek at the curve that it forecasts
    d_eff = np.tile(d0 * theory.purity(BETAS, g)[:, None], 2)
    found = forecast(Scan(Axis(BETA), MSE, BETAS, 2, HALVES, held_out, train, d_eff), variance + learnable, n)
    fine = np.linspace(0, 0.5, 50_001)
    assert (found.g_eff, found.snr) == (g, pytest.approx(0.5))
    assert found.beta == pytest.approx(fine[errors(fine)[1].argmin()], abs=2e-5)
