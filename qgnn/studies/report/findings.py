"""The numbers read off a curve: means over runs, the optimum, the fit to the theory and gradient regimes."""

import math
from dataclasses import dataclass

import numpy as np

from qgnn import theory
from qgnn.studies.report.curves import Curve
from qgnn.studies.settings import as_loss, best_of
from qgnn.theory import Floats

FLAT_ABOVE, COLLAPSED_BELOW = 0.9, 0.1  # regimes of the mean γ, as fractions of its noiseless value
# s₂ mirrors about β = ½ and returns to 1 at β = 1, which no channel's complexity follows.
THEORY_LIMIT = 0.5
# Of two equally good points, five seeds all favour the same one 6% of the time: too often for a 95% interval.
SEEDS_FOR_INTERVAL = 6
ON_DIAGONAL = 0.1  # the root mean square distance within which a curve follows s₂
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
    """(repeats, points) as fractions of the value at 0; None if that is missing or not positive.

    The mean γ is divided by its mean over runs, and everything else by each run's own value.
    """
    values = curve.values(name)
    noiseless = mean(values[:, :1]) if name == "gamma_mean" else values[:, :1]
    if not curve.starts_at_zero or np.isnan(noiseless).all() or (noiseless <= 0).any():
        return None
    return values / noiseless


@dataclass(frozen=True)
class Gain:
    """How much better one mean score is than another, as a fraction of it, with its standard error."""

    fraction: float
    error: float

    def __str__(self) -> str:
        error = "" if math.isnan(self.error) else f" ± {self.error:.1%}"
        return f"{self.fraction:.1%}{error}".replace("-", "−")


def gain(reference: Floats, candidate: Floats) -> Gain:
    """From (repeats,) losses, paired by their seeds. A run without its partner is left out."""
    differences = reference - candidate
    paired = np.isfinite(differences)
    scale = abs(mean(reference[paired]))
    if not scale > 0:
        return Gain(math.nan, math.nan)
    error = deviation(differences) / np.sqrt(paired.sum())
    return Gain(float(mean(differences) / scale), float(error / scale))


@dataclass(frozen=True)
class Optimum:
    """The point of the best mean test score. `gain` is against the curve's first point.

    `interval` holds the optimum of 95% of the bootstrap resamples of the seeds; too few give none.
    """

    point: int
    x: float
    scores: Floats  # (repeats,)
    gain: Gain
    interval: tuple[float, float] | None
    controls: dict[str, float]  # each one's mean test score on the data of the runs at that point

    @property
    def score(self) -> float:
        return float(mean(self.scores))


def optimum(curve: Curve) -> Optimum:
    scores = curve.values("test")
    losses = as_loss(curve.scoring.primary, scores)
    point = best_of(curve.scoring.primary, mean(scores))
    measured, interval = losses[np.isfinite(losses).any(1)], None
    if (repeats := len(measured)) >= SEEDS_FOR_INTERVAL:
        draws = np.random.default_rng(0).multinomial(repeats, np.full(repeats, 1 / repeats), _RESAMPLES)
        with np.errstate(invalid="ignore"):
            means = draws @ np.nan_to_num(measured) / (draws @ np.isfinite(measured))
        winners = np.nanargmin(means.astype(np.float32), 1)  # so that means that differ by rounding tie
        low, high = np.quantile(curve.x[winners], [0.025, 0.975], method="nearest")
        interval = float(low), float(high)
    levels = {control.label: mean(control.values("test"))[point] for control in curve.controls()}
    controls = {name: float(score) for name, score in levels.items() if math.isfinite(score)}
    gained = gain(*losses.T[[0, point]])
    return Optimum(point, float(curve.x[point]), scores[:, point], gained, interval, controls)


@dataclass(frozen=True)
class Collapse:
    """A normalised dimension set against s₂(β, g_eff), at the rates where the theory applies."""

    g_eff: int
    purity: Floats  # (points,)
    values: Floats  # (repeats, points)

    @property
    def is_at_bound(self) -> bool:
        """Whether the best fit may lie beyond the range that is tried. A report then gives no verdict.

        At its floor of 1, g_eff makes s₂ so flat that it fits a dimension that the noise leaves alone.
        """
        return self.g_eff in (1, theory.MAX_G_EFF)

    @property
    def distance(self) -> float:
        """From the diagonal, in root mean square."""
        return float(np.sqrt(np.mean((mean(self.values) - self.purity) ** 2)))

    @property
    def is_close(self) -> bool:
        """Whether the dimension follows s₂, for a report and for the paper's claims alike."""
        return self.distance <= ON_DIAGONAL


def follows_theory(curve: Curve) -> bool:
    """Whether the noise is one channel at one rate, and the axis moves that rate."""
    return curve.axis.is_noise and bool(np.ptp(curve.rates) > 0)


def own_purity(curve: Curve) -> Floats:
    """(points,) s₂ from the locations' own chances of an error, with nothing fitted. NaN where unknown."""
    purity, g = mean(curve.values("s2")), mean(curve.values("g"))
    uniform = np.isnan(purity) & np.isfinite(curve.rates + g)
    purity[uniform] = theory.purity(curve.rates[uniform], g[uniform])
    return np.where(curve.rates == 0, 1.0, purity)


def extends_theory(curve: Curve) -> bool:
    """Whether the axis rises from no noise at all to a noise that is not uniform, but has an s₂."""
    if np.isfinite(curve.rates).all() or not curve.starts_at_zero:
        return False
    purity = own_purity(curve)
    return bool(np.isclose(purity[0], 1, rtol=0, atol=1e-9) and (purity < 1 - 1e-9).any())


def equivalent_rates(curve: Curve) -> Floats:
    """(points,) the one rate that gives g locations the noise's own s₂. NaN where there is none."""
    if follows_theory(curve):
        return curve.rates
    purity, rates = own_purity(curve), np.full(len(curve.x), np.nan)
    if extends_theory(curve) and (g := locations(curve)) > 0:
        known = np.isfinite(purity)
        rates[known] = theory.beta_at_purity(np.minimum(purity[known], 1), g)
        rates[0] = 0
    return rates


def unfitted_distance(curve: Curve) -> float | None:
    """Of the normalised d_eff from the locations' own s₂, in root mean square."""
    if (values := normalised(curve, "d_eff")) is None:
        return None
    return float(np.sqrt(mean((mean(values) - own_purity(curve)) ** 2)))


def collapse(curve: Curve, name: str = "d_eff") -> Collapse | None:
    """None for noise without an s₂, or without both noiseless and noisy measurements."""
    if (values := normalised(curve, name)) is None:
        return None
    rates = equivalent_rates(curve)
    fitted = np.isfinite(mean(values)) & (rates <= THEORY_LIMIT)
    if fitted.sum() < 2:
        return None
    betas, values = rates[fitted], values[:, fitted]
    # A collapsed model's eigenvalues can round to just below zero.
    g_eff = int(theory.fit_g_eff(betas, np.maximum(mean(values), 0)))
    return Collapse(g_eff, theory.purity(betas, g_eff), values)


def locations(curve: Curve) -> float:
    """g, as its mean over the runs. Where a noise has it depend on the axis, over those with noise."""
    counts = curve.values("g")
    return float(mean(counts[:, 1:].ravel() if extends_theory(curve) else counts.ravel()))


def regime(normalised_gamma: float) -> str:
    if normalised_gamma > FLAT_ABOVE:
        return "flat"
    return "collapsed" if normalised_gamma < COLLAPSED_BELOW else "falling"


def gamma_profile(curve: Curve, point: int) -> Floats:
    """γᵢ of the circuit's parameters, averaged over runs. Empty if unmeasured or of several sizes."""
    summaries = [row[point] for row in curve.summaries if row[point].get("gamma")]
    columns = [one.get("circuit_columns") or slice(one.get("n_circuit_params")) for one in summaries]
    profiles = [np.array(one["gamma"])[own] for one, own in zip(summaries, columns, strict=True)]
    return mean(np.array(profiles, dtype=float)) if len(set(map(len, profiles))) == 1 else np.empty(0)
