"""The tests that turn a claim's words into a verdict. Each gives whether it holds, and what was measured.

The thresholds say what the words mean. None is fitted to a result, so do not move one to change a verdict.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from qgnn.studies.report import findings
from qgnn.studies.report.curves import Curve, group
from qgnn.studies.report.findings import Collapse, Gain, mean, optimum
from qgnn.studies.settings import SIGMA
from qgnn.theory import Floats

CLEAR = 0.05  # the least relative change that counts
STANDARD_ERRORS = 2
LINEAR = 0.9
NEARLY_GONE = 0.25
ZERO = 1e-9
G_EFF_TOLERANCE = 0.25, 2  # relative, or absolute
PAPER_G_EFF = {
    "d_eff": {"depolarizing": 32, "bit_flip": 24, "amplitude_damping": 11, "phase_damping": 6},
    "d_eff_surrogate": {"depolarizing": 91, "bit_flip": 59, "amplitude_damping": 20, "phase_damping": 8},
}

Finding = tuple[bool, str]
Rule = Callable[[Sequence[Curve]], Finding]


def each(check: Callable[[Curve], Finding], *channels: str, expected: Callable = lambda curve: True) -> Rule:
    """Holds when `check` comes out as `expected` on every curve, or on those of the named channels."""

    def rule(curves: Sequence[Curve]) -> Finding:
        found = [(curve, *check(curve)) for curve in curves if not channels or curve.channel in channels]
        return _all([(curve.label, (holds == expected(curve), text)) for curve, holds, text in found])

    return rule


def is_lower(gain: Gain) -> bool:
    return gain.fraction >= CLEAR and gain.fraction > STANDARD_ERRORS * gain.error


def dips(curve: Curve) -> Finding:
    best, noiseless = optimum(curve), mean(curve.values("test"))[0]
    measured = f"{noiseless:.3f} → {mean(best.scores):.3f} at β = {best.x:g}, lower by {best.gain}"
    return is_lower(best.gain), measured


def dips_then_rises(curve: Curve) -> Finding:
    (holds, measured), errors = dips(curve), curve.values("test")
    rises = is_lower(findings.gain(errors[:, -1], optimum(curve).scores))
    return holds and rises, f"{measured}; {mean(errors)[-1]:.3f} at β = {curve.x[-1]:g}"


def dips_at_every_epoch(curves: Sequence[Curve]) -> Finding:
    readings = [(curve, curve.at_epoch(epoch)) for curve in curves for epoch in curve.epochs]
    return _all([(f"{curve.label}, {reading.label}", dips(reading)) for curve, reading in readings])


def training_error_rises(curve: Curve) -> Finding:
    errors = mean(curve.values("train"))
    rise, setback = errors[-1] - errors[0], (np.maximum.accumulate(errors) - errors).max()
    measured = f"{errors[0]:.3f} → {errors[-1]:.3f}, largest fall {setback:.3f}"
    return bool(rise > 0 and setback <= CLEAR * rise), measured


def on_diagonal(curve: Curve, name: str = "d_eff") -> Finding:
    fit = _fit(curve, name)
    return fit.is_close, f"distance {fit.distance:.3f} at g_eff = {fit.g_eff}"


def surrogate_has_larger_g_eff(curve: Curve) -> Finding:
    surrogate, physical = _fit(curve, "d_eff_surrogate").g_eff, _fit(curve).g_eff
    return surrogate > physical, f"{surrogate} against {physical}"


def dip_is_in_falling_regime(curve: Curve) -> Finding:
    best = optimum(curve)
    gamma = _relative(curve, "gamma_mean")[best.point]
    return findings.regime(gamma) == "falling", f"{gamma:.2f} at β = {best.x:g} ({findings.regime(gamma)})"


def early_layers_lose_most(curve: Curve) -> Finding:
    def thirds(point: int) -> Floats:
        return np.array([third.mean() for third in np.array_split(findings.gamma_profile(curve, point), 3)])

    regimes = map(findings.regime, _relative(curve, "gamma_mean"))
    kept = {
        curve.x[point]: thirds(point) / thirds(0)
        for point, regime in enumerate(regimes)
        if regime == "falling"
    }
    measured = "; ".join(
        f"{'/'.join(f'{share:.2f}' for share in shares)} at β = {x:g}" for x, shares in kept.items()
    )
    holds = bool(kept) and all(shares[0] < shares[1:].min() for shares in kept.values())
    return holds, measured or "no β is in the falling regime"


def gradients_vanish_at_one_half(curve: Curve) -> Finding:
    largest = findings.gamma_profile(curve, list(curve.x).index(0.5)).max()
    return bool(largest < ZERO), f"largest γᵢ {largest:.1e}"


def programming(side: np.ufunc, helps: bool) -> Rule:
    """What the best σ > 0 gains on σ = 0, averaged over the rates on one side of the unprogrammed optimum."""

    def check(family: Sequence[Curve]) -> Finding:
        unprogrammed, *programmed = sorted(family, key=lambda curve: curve.settings[SIGMA])
        lowest = np.min([mean(curve.values("test")) for curve in programmed], axis=0)
        by_rate = 1 - lowest / mean(unprogrammed.values("test"))
        gain = float(mean(by_rate[side(unprogrammed.x, optimum(unprogrammed).x)]))
        if np.isnan(gain):
            return False, "the grid has no such β"
        return (gain >= CLEAR) == helps, f"lower by {Gain(gain, np.nan)}"

    return lambda curves: _all([(label, check(family)) for label, family in group(curves, SIGMA).items()])


def gap_is_linear(curve: Curve) -> Finding:
    return _linear(mean(curve.values("d_eff")), mean(curve.values("gen_gap")))


def dimension_is_linear(curve: Curve) -> Finding:
    fit = _fit(curve)
    holds, measured = _linear(fit.purity, mean(fit.values))
    return holds, f"{measured} at g_eff = {fit.g_eff}"


def optimum_moves_to_zero(curves: Sequence[Curve]) -> Finding:
    """The curves come in order of their training size."""
    rates = [optimum(curve).x for curve in curves]
    holds = rates[-1] < rates[0] and all(later <= earlier for earlier, later in pairwise(rates))
    return holds, _lines([(curve.label, f"β = {rate:g}") for curve, rate in zip(curves, rates, strict=True)])


def dip_nearly_vanishes(curves: Sequence[Curve]) -> Finding:
    holds = optimum(curves[-1]).gain.fraction <= NEARLY_GONE * optimum(curves[0]).gain.fraction
    return holds, _lines([(curve.label, dips(curve)[1]) for curve in curves])


def mlp_is_no_better(curves: Sequence[Curve]) -> Finding:
    best = {curve.settings["model.readout"]: optimum(curve).scores for curve in curves}
    gain = findings.gain(best["linear"], best["mlp"])
    measured = f"linear {mean(best['linear']):.3f}, MLP {mean(best['mlp']):.3f}: lower by {gain}"
    return not is_lower(gain), measured


def collapses(curve: Curve) -> Finding:
    kept = _relative(curve, "d_eff")[-1]
    measured = f"d_eff {mean(curve.values('d_eff'))[-1]:.1f} at β = {curve.x[-1]:g}, {kept:.3f} of noiseless"
    return bool(kept < findings.COLLAPSED_BELOW), measured


def only_in_x_basis(check: Callable[[Curve], Finding]) -> Rule:
    return each(check, expected=lambda curve: curve.settings["model.basis"] == "X")


def g_eff_matches(name: str) -> Rule:
    def rule(curves: Sequence[Curve]) -> Finding:
        paper, (relative, absolute) = PAPER_G_EFF[name], G_EFF_TOLERANCE
        ours = {curve.channel: _fit(curve, name).g_eff for curve in curves}
        ordered = all(ours[first] > ours[second] for first, second in pairwise(paper))
        near = all(abs(ours[channel] - g) <= max(relative * g, absolute) for channel, g in paper.items())
        measured = [
            (curve.label, f"{ours[curve.channel]} (paper {paper[str(curve.channel)]})") for curve in curves
        ]
        return ordered and near, _lines(measured)

    return rule


def _linear(x: Floats, y: Floats) -> Finding:
    with np.errstate(invalid="ignore"):
        r_squared = float(np.corrcoef(x, y)[0, 1] ** 2)
    return r_squared >= LINEAR, f"R² = {r_squared:.3f}"


def _fit(curve: Curve, name: str = "d_eff") -> Collapse:
    fit = findings.collapse(curve, name)
    assert fit is not None, "a finished bundled sweep has every measurement"
    return fit


def _relative(curve: Curve, name: str) -> Floats:
    values = findings.normalised(curve, name)
    assert values is not None, "a finished bundled sweep has every measurement"
    return mean(values)


def _all(labelled: Sequence[tuple[str, Finding]]) -> Finding:
    """Holds when all do. Among several, those that do not are marked."""
    mark = {True: "", False: " ✗" if len(labelled) > 1 else ""}
    measured = _lines([(label, text + mark[holds]) for label, (holds, text) in labelled])
    return all(holds for _, (holds, _) in labelled), measured


def _lines(labelled: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in labelled)
