import numpy as np
import pytest

from qgnn import Noise, theory
from qgnn.noise.hardware import GateError, ReadoutError
from qgnn.studies.settings import BETA, SCALE, SIGMA, Axis
from qgnn.studies.tune import device, wording
from qgnn.studies.tune.choosing import chosen
from qgnn.studies.tune.forecast import forecast
from qgnn.studies.tune.study import RATES, Choice
from qgnn.studies.validation.cross_validation import Scan
from qgnn.tasks import Metric, Regression

MSE, ACCURACY = Regression().scoring.primary, Metric("accuracy", "accuracy", higher_is_better=True)
BETAS, HALVES = RATES[:-1], np.full(2, 0.5)


def scan(errors, key=BETA, metric=MSE, d_eff=np.nan):
    held_out = np.add.outer(list(errors.values()), [-0.1, 0.1])
    d_eff = np.broadcast_to(np.reshape(d_eff, (-1, 1)), held_out.shape)
    return Scan(Axis(key), metric, list(errors), 2, HALVES, held_out, held_out / 2, d_eff, d_eff)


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


@pytest.mark.parametrize(
    ("errors", "position", "factor", "words"),
    [
        ([9, 8, 7, 6, 5, 8], "below", 4, "is below the optimum, by a factor of 4:"),
        ([9, 8, 7, 6, 5, 4], "below", 8, "by a factor of 8 or more"),
        ([9, 8, 7, 6, 5, np.nan], "below", 4, "highest scale that was scored"),
        ([9, 8, 7, 6, 7, 8], "at", 1, "is at the optimum:"),
        ([9, 8, 7, 6, 5.99, 8], "at", 1, "is at the optimum, to within 1%"),
        ([9, 8, 5, 6, 7, 8], "past", 2, "is already past the optimum, by a factor of 2:"),
        ([9, 4, 5, 6, 7, 8], "past", 4, "lowest scale above 0"),
        ([3, 4, 5, 6, 7, 8], "past", None, "having no noise at all"),
        ([6, 6, 6, 6, 6, 6], "at", 1, "cannot place the device"),
        ([10, 9.91, 11, 10.09, 12, 13], "past", 4, "already past the optimum"),
    ],
)
def test_where_a_device_stands(errors, position, factor, words):
    for metric, sign in ((MSE, 1), (ACCURACY, -1)):
        scales = scan(dict(zip([0, 0.25, 0.5, 1, 4, 8], sign * np.array(errors), strict=True)), SCALE, metric)
        alone = Choice("scale", {"scale": scales}, 1)
        assert (alone.standing.position, alone.standing.factor) == (position, factor)
        assert words in (verdict := " ".join(wording.answer(alone)))
        programmed = Choice("sigma", {"sigma": scan({0: 1.0, 0.5: 2.0}, SIGMA), "scale": scales}, 1)
        assert verdict in (text := " ".join(wording.answer(programmed))) and "Add no noise" in text


@pytest.mark.parametrize(("last_d_eff", "value", "position"), [(0.01, 1, "unknown"), (3, 8, "below")])
def test_a_scale_that_erases_the_circuit_is_not_chosen(last_d_eff, value, position):
    errors, d_eff = {0: 9.0, 1: 8.0, 2: 7.0, 8: 6.0}, [20, 10, 5, last_d_eff]
    choice = Choice("scale", {"scale": scan(errors, SCALE, d_eff=d_eff)}, 1)
    assert (choice.value, choice.standing.position) == (value, position)
    for one in (choice, Choice("beta", {"beta": scan(errors, d_eff=d_eff)})):
        assert ("erases the circuit" in " ".join(wording.answer(one))) == (position == "unknown")


def test_a_difference_that_the_folds_could_make_is_a_tie():
    scales = scan({0: 9.0, 0.5: 5.0, 1: 6.0, 2: 9.0}, SCALE)
    scales.held_out[2] += [-1.5, 1.5]
    choice = Choice("scale", {"scale": scales}, 1)
    assert choice.standing.tied == [0.5, 1]
    assert "may as well be at the optimum" in " ".join(wording.answer(choice))


@pytest.mark.parametrize(
    ("noise", "channels", "highest"),
    [
        (Noise("bit_flip", 0.1), [], 5),
        (Noise("bit_flip", 0.1, scale=3), [], 5),
        (Noise("bit_flip", 0.6), [], 1),
        (Noise("amplitude_damping", 0.1), [], 10),
        (Noise(beta=1e-6), [], 1024),
        (Noise(readout_error=[0.01, 0.08]), [], 11),
        (Noise(rules=[{"channel": "zz_crosstalk", "angle": -0.5}]), [], 3.1),
        (Noise(rules=[{"channel": "kraus", "operators": [[[0, 1], [1, 0]]]}]), [], 1),
        (Noise(), [GateError(0.07, 1, (9, 9, 9, 9)), ReadoutError(0.01, 0.02)], 11),
        (Noise(), [ReadoutError(0.1, 0.2)], 3.3),
    ],
)
def test_the_scales_lie_round_the_devices_own_and_stay_physical(noise, channels, highest):
    values = device.scales(noise, set(channels))
    assert max(values) == highest
    assert {noise.scale / 16, noise.scale / 2, noise.scale} <= set(values)


def test_the_forecast_finds_the_optimum_of_data_that_obeys_the_theory():
    g, d0, n, variance, learnable = 25, 20.0, 32, 0.1, 0.05

    def errors(betas):
        return theory.predicted_mses(theory.purity(betas, g), d0, n, variance, learnable)

    train, held_out = (np.tile(mses[:, None], 2) for mses in errors(BETAS))
    held_out[1:] = np.nan  # it must not peek at the curve that it forecasts
    d_eff = np.tile(d0 * theory.purity(BETAS, g)[:, None], 2)
    measured = Scan(Axis(BETA), MSE, BETAS, 2, HALVES, held_out, train, d_eff, d_eff)
    found = forecast(measured, variance + learnable, n)
    fine = np.linspace(0, 0.5, 50_001)
    assert (found.g_eff, found.snr) == (g, pytest.approx(0.5))
    assert found.beta == pytest.approx(fine[errors(fine)[1].argmin()], abs=2e-5)
