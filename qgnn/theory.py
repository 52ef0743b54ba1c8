"""The finite-noise theory: how a rate β at g noisy locations cuts a model's complexity.

Arguments broadcast against each other, and scalars give scalars. docs/theory.md has the background.
Rates and purities lie in [0, 1]. Variances and MSEs are in the square of the target's unit.

Example:
    >>> purity([0, 0.001, 0.01], 126).round(3)
    array([1.   , 0.79 , 0.269])
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from qgnn.errors import InputError, check_integer

Floats = NDArray[np.float64]

MAX_G_EFF = 1000
_NODES = 48  # of the midpoint rule in `purity`; it reaches rounding error at about 30
_NEGLIGIBLE_EXPONENT = 40.0  # e⁻⁴⁰ is below float64's resolution


def order_weight(m: ArrayLike, beta: ArrayLike, g: ArrayLike) -> Floats:
    """pₘ = C(g, m) βᵐ (1 − β)^(g−m), the chance that the noise acts at exactly m of g locations."""
    from scipy.stats import binom  # slow to import, and most runs never need it

    return binom.pmf(m, g, _checked("beta", beta, most=1))


def order_weights(beta: ArrayLike, g: int) -> Floats:
    """pₘ for m = 0…g, along a new last axis."""
    check_integer("g", g, least=0)
    return order_weight(np.arange(g + 1), _checked("beta", beta, most=1)[..., None], g)


def purity(beta: ArrayLike, g: ArrayLike) -> Floats:
    """s₂(β, g) = Σ pₘ², to rounding error and at a cost that does not depend on g.

    By Parseval's identity the sum is the mean of (1 − 4β(1 − β) sin²t)^g over t in [0, π/2].
    That also defines s₂ between whole g, as a mean over molecules needs.
    """
    beta, g = _rate_and_locations(beta, g)
    depth = 4 * beta * (1 - beta)
    # The integrand is below exp(−g·depth·sin²t), so the nodes go only where it counts.
    reach = np.arcsin(np.sqrt(_NEGLIGIBLE_EXPONENT / np.maximum(g * depth, _NEGLIGIBLE_EXPONENT)))
    fractions = (np.arange(_NODES) + 0.5) / _NODES
    total = sum(np.exp(g * np.log1p(-depth * np.sin(reach * fraction) ** 2)) for fraction in fractions)
    return total / _NODES * (reach / (np.pi / 2))


def location_weights(chances: ArrayLike, counts: ArrayLike = 1) -> Floats:
    """pₘ for locations with their own `chances` βℓ of an error, along the last axis: the Poisson binomial.

    `counts` is how many locations have each chance. The weights end where the rest are below rounding
    error, and the sum of their squares is s₂.

    Example:
        >>> location_weights([0.5, 0.1]).round(3)
        array([0.45, 0.5 , 0.05])
    """
    chances, counts = np.broadcast_arrays(_checked("chances", chances, most=1), _checked("counts", counts))
    mean = (chances * counts).sum(-1).max()
    size = int(min(counts.sum(-1).max(), mean + 10 * np.sqrt(mean) + 30)) + 1  # by Bernstein's inequality
    turns = np.exp(-2j * np.pi * np.fft.rfftfreq(size))
    transform = ((1 + chances[..., None] * (turns - 1)) ** counts[..., None]).prod(-2)
    return np.fft.irfft(transform, size).clip(0)


def purity_bessel(beta: ArrayLike, g: ArrayLike) -> Floats:
    """s₂ ≈ e^(−2gβ) I₀(2gβ), for small β at any gβ."""
    beta, g = _rate_and_locations(beta, g)
    return special.i0e(2 * g * beta)


def purity_weak(beta: ArrayLike, g: ArrayLike) -> Floats:
    """s₂ ≈ 1 − 2gβ, for gβ ≪ 1."""
    beta, g = _rate_and_locations(beta, g)
    return 1 - 2 * g * beta


def purity_strong(beta: ArrayLike, g: ArrayLike) -> Floats:
    """s₂ ≈ (4πgβ(1 − β))^(−1/2), for gβ ≫ 1. It is infinite at β = 0 and 1."""
    beta, g = _rate_and_locations(beta, g)
    with np.errstate(divide="ignore"):
        return 1 / np.sqrt(4 * np.pi * g * beta * (1 - beta))


def predicted_dimension(beta: ArrayLike, g: ArrayLike, d0: ArrayLike, overlap: ArrayLike = 0.0) -> Floats:
    """d_eff ≈ d₀ (κ + (1 − κ) s₂), with d₀ the noiseless d_eff and κ the `overlap` between orders."""
    kappa = _checked("overlap", overlap, most=1)
    return _checked("d0", d0) * (kappa + (1 - kappa) * purity(beta, g))


def fit_g_eff(betas: ArrayLike, normalised_d_eff: ArrayLike) -> NDArray[np.intp]:
    """The whole g in 1…1000 whose s₂(β, g) is nearest, in mean square, to d_eff(β) / d_eff(0).

    `betas` is (points,) and `normalised_d_eff` is (..., points); the result is (...).
    """
    betas = _checked("betas", betas, most=1)
    curves = _checked("normalised_d_eff", normalised_d_eff)
    if betas.ndim != 1 or curves.shape[-1:] != betas.shape:
        raise InputError(
            f"normalised_d_eff needs one value a beta; got shapes {curves.shape} and {betas.shape}"
        )
    if not np.any((betas > 0) & (betas < 1)):
        raise InputError("betas needs a rate between 0 and 1: at those two, every g has the same purity")
    candidates = purity(betas, np.arange(1, MAX_G_EFF + 1)[:, None])
    distances = (candidates**2).sum(-1) - 2 * curves @ candidates.T  # less a term that g does not change
    return distances.argmin(-1) + 1


def predicted_gap(d_eff: ArrayLike, n_train: ArrayLike, data_variance: ArrayLike) -> Floats:
    """test MSE − train MSE ≈ 2 σ²_data d_eff / n_train."""
    return 2 * _checked("data_variance", data_variance) * _load(d_eff, n_train, "d_eff")


def predicted_mses(
    s: ArrayLike,
    d0: ArrayLike,
    n_train: ArrayLike,
    data_variance: ArrayLike,
    learnable: ArrayLike,
    unlearnable: ArrayLike = 0.0,
) -> tuple[Floats, Floats]:
    """(train MSE, test MSE) at purity s, with F∥ and F⊥ the mean squares of the (un)learnable signal:

    train ≈ F⊥ + (1 − s)² F∥ + σ²_data (n − 2 d₀ s + d₀ s²) / n
    test  ≈ F⊥ + (1 − s)² F∥ + σ²_data (1 + d₀ s² / n)
    """
    s, load = _checked("s", s, most=1), _load(d0, n_train)
    variance = _checked("data_variance", data_variance)
    bias = _checked("unlearnable", unlearnable) + (1 - s) ** 2 * _checked("learnable", learnable)
    test = bias + variance * (1 + load * s**2)
    return test - 2 * variance * load * s, test


def optimal_purity(snr: ArrayLike, d0: ArrayLike, n_train: ArrayLike) -> Floats:
    """s* = SNR / (SNR + d₀ / n), which minimises the test MSE. SNR = F∥ / σ²_data may be infinite."""
    snr, load = _checked("snr", snr, infinite=True), _load(d0, n_train)
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(snr) | (load == 0), 1.0, snr / (snr + load))[()]


def beta_at_purity(s: ArrayLike, g: ArrayLike) -> Floats:
    """The β in [0, ½] with s₂(β, g) = s; NaN where even β = ½ leaves a higher purity."""
    from scipy.optimize.elementwise import find_root  # slow to import

    s, g = _checked("s", s, most=1), _checked("g", g)
    root = find_root(lambda beta, s, g: purity(beta, g) - s, (0.0, 0.5), args=(s, g))
    return np.where(s == 1, 0.0, np.where(root.success, root.x, np.nan))[()]


def optimal_beta(snr: ArrayLike, d0: ArrayLike, n_train: ArrayLike, g: ArrayLike) -> Floats:
    """β*, which solves s₂(β*, g) = s* on [0, ½]; NaN where there is no solution."""
    return beta_at_purity(optimal_purity(snr, d0, n_train), g)


def _rate_and_locations(beta: ArrayLike, g: ArrayLike) -> tuple[Floats, Floats]:
    return _checked("beta", beta, most=1), _checked("g", g)


def _load(dimension: ArrayLike, n_train: ArrayLike, name: str = "d0") -> Floats:
    """Fitted directions for each training sample."""
    return _checked(name, dimension) / _checked("n_train", n_train, least=1)


def _checked(
    name: str, values: ArrayLike, least: float = 0, most: float = np.inf, infinite: bool = False
) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    refused = ~((array >= least) & (array <= most) & (infinite | np.isfinite(array)))
    if refused.any():
        raise InputError(
            f"{name} must lie in [{least}, {most}{')' if most == np.inf else ']'}; got {array[refused][0]}"
        )
    return array
