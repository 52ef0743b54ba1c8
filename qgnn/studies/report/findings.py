"""The numbers read off a curve: means over runs, the optimum, the fit to the theory and gradient regimes."""

import math
from dataclasses import dataclass

import numpy as np

from qgnn import theory
from qgnn.studies.report.curves import BETA, Curve
from qgnn.theory import Floats

FLAT_ABOVE, COLLAPSED_BELOW = 0.9, 0.1  # regimes of the mean γ, as fractions of its noiseless value
# s₂ mirrors about β = ½ and returns to 1 at β = 1, which no channel's complexity follows.
THEORY_LIMIT = 0.5
_RESAMPLES = 2000


def mean(values: Floats) -> Floats:
    """Over the runs (axis 0) that are there; NaN where there is none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, 0) / np.isfinite(values).sum(0)


def deviation(values: Floats) -> Floats:
    """The sample standard deviation over the runs that are there; NaN with fewer than two."""
    count = np.isfinite(values).sum(0)
    return np.sqrt(np.nansum((values - mean(values)) ** 2, 0) / np.where(count > 1, count - 1, np.nan))


def normalised(curve: Curve, name: str) -> Floats | None:
    """(repeats, points) as fractions of the noiseless value; None if that is missing or not positive.

    The mean γ is divided by its mean over runs, and everything else by each run's own value.
    """
    values = curve.values(name)
    noiseless = mean(values[:, :1]) if name == "gamma_mean" else values[:, :1]
    if not curve.starts_noiseless or np.isnan(noiseless).all() or (noiseless <= 0).any():
        return None
    return values / noiseless


@dataclass(frozen=True)
class Gain:
    """How far one mean test MSE lies below another, as a fraction of that other, with its standard error."""

    fraction: float
    error: float

    def __str__(self) -> str:
        error = "" if math.isnan(self.error) else f" ± {self.error:.1%}"
        return f"{self.fraction:.1%}{error}".replace("-", "−")


def gain(reference: Floats, candidate: Floats) -> Gain:
    """Runs are paired by their seeds; one without its partner is left out."""
    differences = reference - candidate
    paired = np.isfinite(differences)
    scale = mean(reference[paired])
    if not scale > 0:
        return Gain(math.nan, math.nan)
    return Gain(
        float(mean(differences) / scale), float(deviation(differences) / np.sqrt(paired.sum()) / scale)
    )


@dataclass(frozen=True)
class Optimum:
    """The point of the lowest mean test MSE. `gain` is against the curve's first point.

    `interval` holds the optimum of 95% of the bootstrap resamples of the seeds; one seed gives none.
    """

    point: int
    x: float
    mse: float
    deviation: float
    gain: Gain
    interval: tuple[float, float] | None


def optimum(curve: Curve) -> Optimum:
    errors = curve.values("test_mse")
    point = int(np.nanargmin(mean(errors)))
    best = errors[:, point]
    measured = errors[np.isfinite(errors).any(1)]
    interval = None
    if (repeats := len(measured)) > 1:
        draws = np.random.default_rng(0).multinomial(repeats, np.full(repeats, 1 / repeats), _RESAMPLES)
        with np.errstate(invalid="ignore"):
            means = draws @ np.nan_to_num(measured) / (draws @ np.isfinite(measured))
        low, high = np.quantile(curve.x[np.nanargmin(means, 1)], [0.025, 0.975], method="nearest")
        interval = float(low), float(high)
    return Optimum(
        point,
        float(curve.x[point]),
        float(mean(best)),
        float(deviation(best)),
        gain(errors[:, 0], best),
        interval,
    )


@dataclass(frozen=True)
class Collapse:
    """A normalised dimension set against s₂(β, g_eff), at the rates where the theory applies."""

    g_eff: int
    purity: Floats
    mean: Floats
    deviation: Floats

    @property
    def distance(self) -> float:
        """From the diagonal, in root mean square."""
        return float(np.sqrt(np.mean((self.mean - self.purity) ** 2)))


def follows_theory(curve: Curve) -> bool:
    return curve.uniform and curve.axis.key == BETA


def collapse(curve: Curve, name: str = "d_eff") -> Collapse | None:
    """None for noise that the theory does not describe, or without both noiseless and noisy measurements."""
    values = normalised(curve, name)
    if values is None or not follows_theory(curve):
        return None
    fitted = np.isfinite(mean(values)) & (curve.x <= THEORY_LIMIT)
    if fitted.sum() < 2:
        return None
    betas, values = curve.x[fitted], values[:, fitted]
    # A collapsed model's eigenvalues can round to just below zero.
    g_eff = int(theory.fit_g_eff(betas, np.maximum(mean(values), 0)))
    return Collapse(g_eff, theory.purity(betas, g_eff), mean(values), deviation(values))


def locations(curve: Curve) -> float:
    """g, as its mean over the runs."""
    return float(mean(curve.values("g").ravel()))


def regime(normalised_gamma: float) -> str:
    if normalised_gamma > FLAT_ABOVE:
        return "flat"
    return "collapsed" if normalised_gamma < COLLAPSED_BELOW else "falling"


def gamma_profile(curve: Curve, point: int) -> Floats:
    """γᵢ of the circuit's parameters, averaged over runs. Empty if unmeasured or of several sizes."""
    summaries = [row[point] for row in curve.summaries if row[point].get("gamma")]
    profiles = [summary["gamma"][: summary.get("n_circuit_params") or None] for summary in summaries]
    return mean(np.array(profiles, dtype=float)) if len(set(map(len, profiles))) == 1 else np.empty(0)


def r_squared(x: Floats, y: Floats) -> float:
    """Of the least-squares line through the points."""
    with np.errstate(invalid="ignore"):
        return float(np.corrcoef(x, y)[0, 1] ** 2)
