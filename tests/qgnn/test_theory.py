from fractions import Fraction
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

from qgnn import theory
from qgnn.errors import InputError

BETAS = np.array([0, 1e-9, 1e-6, 1e-4, 3e-3, 0.02, 0.09, 0.3, 0.5, 0.8, 1 - 1e-6, 1])


def exact_weights(beta, g):
    rate = Fraction(beta)
    return [comb(g, m) * rate**m * (1 - rate) ** (g - m) for m in range(g + 1)]


@pytest.mark.parametrize("g", [0, 1, 2, 7, 40, 41, 126])
def test_weights_and_purity_equal_rational_arithmetic(g):
    exact = np.array([[float(p) for p in exact_weights(beta, g)] for beta in BETAS])
    assert_allclose(theory.order_weights(BETAS, g), exact, rtol=1e-11, atol=1e-250)
    assert_allclose(theory.purity(BETAS, g), (exact**2).sum(1), rtol=1e-13)


@pytest.mark.parametrize("g", [10**3, 10**6])
def test_large_circuits_stay_accurate(g):
    betas = BETAS[[0, 2, 4, 8, 11]]
    weights = theory.order_weights(betas, g)
    assert_allclose(weights.sum(1), 1, rtol=1e-11)
    assert_allclose(weights @ np.arange(g + 1), g * betas, rtol=1e-11)
    # At β = ½ the sum of squares is a central binomial coefficient.
    assert_allclose(theory.purity(0.5, g), binom.pmf(g, 2 * g, 0.5), rtol=1e-12)
    assert_allclose(theory.purity(betas, g), (weights**2).sum(1), rtol=1e-11)


def test_purity_broadcasts_and_is_exactly_one_at_the_ends():
    assert theory.purity(BETAS[:, None], [1, 50.5, 10**6]).shape == (len(BETAS), 3)
    assert (theory.purity([[0], [1]], [0, 1, 10**6]) == 1).all()
    assert isinstance(theory.purity(0.1, 5), float)
    assert theory.purity(0.1, 50) > theory.purity(0.1, 50.5) > theory.purity(0.1, 51)


@pytest.mark.parametrize(
    ("approximation", "beta", "g"),
    [
        (theory.purity_weak, 1e-5, 126),
        (theory.purity_bessel, 1e-6, 10**6),
        (theory.purity_bessel, 1e-5, 10**6),
        (theory.purity_strong, 0.3, 10**6),
    ],
)
def test_approximations_hold_in_their_regimes(approximation, beta, g):
    assert_allclose(approximation(beta, g), theory.purity(beta, g), rtol=1e-5)


def test_approximations_do_not_overflow():
    assert 0 < theory.purity_bessel(1, 10**6) < 1e-3
    assert np.isposinf(theory.purity_strong([0, 1], 126)).all()


def test_g_eff_recovers_the_g_of_a_curve():
    gs = np.array([1, 6, 32, 1000])
    curves = theory.purity(BETAS, gs[:, None])
    assert (theory.fit_g_eff(BETAS, curves) == gs).all()
    rough = curves[2] + np.random.default_rng(0).uniform(0, 0.1, len(BETAS))
    errors = [np.mean((theory.purity(BETAS, g) - rough) ** 2) for g in range(1, 100)]
    assert theory.fit_g_eff(BETAS, rough) == np.argmin(errors) + 1


def test_dimension_runs_from_d0_to_its_overlap_floor():
    assert_allclose(theory.predicted_dimension([0, 0.5], 1, d0=20, overlap=0.2), [20, 12])


def test_mses_match_a_simulated_shrunken_least_squares_fit():
    rng = np.random.default_rng(0)
    n, d0, s, variance, learnable, unlearnable = 40, 10, 0.6, 0.3, 0.5, 0.1
    signal = np.zeros(n)
    signal[[0, -1]] = np.sqrt(n * learnable), np.sqrt(n * unlearnable)
    seen, fresh = signal + rng.normal(scale=np.sqrt(variance), size=(2, 20_000, n))
    fitted = s * seen * (np.arange(n) < d0)
    measured = np.mean((fitted - seen) ** 2), np.mean((fitted - fresh) ** 2)
    train, test = theory.predicted_mses(s, d0, n, variance, learnable, unlearnable)
    assert_allclose((train, test), measured, rtol=5e-3)
    assert_allclose(theory.predicted_gap(s * d0, n, variance), test - train)


def test_the_optimum_minimises_the_predicted_test_error():
    betas = np.linspace(0, 0.05, 50_001)
    _, test = theory.predicted_mses(theory.purity(betas, 32), 20, 40, data_variance=0.2, learnable=0.15)
    assert_allclose(theory.optimal_beta(0.15 / 0.2, 20, 40, 32), betas[test.argmin()], atol=1e-6)


def test_beta_at_purity_inverts_purity():
    betas, gs = BETAS[2:8, None], np.array([1, 126, 10**6])
    assert_allclose(theory.beta_at_purity(theory.purity(betas, gs), gs), betas + 0 * gs, rtol=1e-8)


def test_optimum_at_the_extremes():
    assert_allclose(theory.optimal_beta([np.inf, 0, 1e-3], 20, 40, 126), [0, np.nan, np.nan])
    assert theory.optimal_beta(0, 0, 40, 126) == 0


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: theory.purity([0.1, 1.5], 3), "beta"),
        (lambda: theory.purity(np.nan, 3), "beta"),
        (lambda: theory.purity("much", 3), "beta"),
        (lambda: theory.purity(0.1, np.inf), "g"),
        (lambda: theory.order_weights(0.1, 2.5), "g"),
        (lambda: theory.fit_g_eff([0, 1], [1, 1]), "betas"),
        (lambda: theory.fit_g_eff([0, 0.1], [1]), "normalised_d_eff"),
        (lambda: theory.predicted_gap(3, 0, 1), "n_train"),
        (lambda: theory.optimal_purity(-1, 3, 40), "snr"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, named):
    with pytest.raises(InputError, match=f"^{named} "):
        call()
