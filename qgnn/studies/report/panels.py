"""The panels that reports are made of. Each is drawn when its figure is saved."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from itertools import cycle, zip_longest
from typing import Any, Concatenate, ParamSpec

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from qgnn import theory
from qgnn.studies.report import findings, style
from qgnn.studies.report.curves import SPLITS, Curve, Curves, summaries_of
from qgnn.studies.report.findings import deviation, mean
from qgnn.studies.report.style import GUIDE, Look, Panel, plain
from qgnn.studies.settings import SIGMA, Axis, as_loss, spoken
from qgnn.tasks import Metric
from qgnn.theory import Floats

# Each measurement's name, and its short form.
_NAMES = {
    "gen_gap": ("Generalization gap", "gap"),
    "d_eff": ("Effective dimension d_eff", "d_eff"),
    "d_eff_circuit": ("Circuit effective dimension", "circuit d_eff"),
    "d_eff_surrogate": ("Surrogate dimension", "surrogate d_eff"),
    "gamma_mean": ("Mean γ", "mean γ"),
}
_MOST_TICKS, _MOST_EPOCHS = 13, 4
_LOGARITHMIC_FROM = 30  # the ratio of an axis's largest value to its smallest positive one

Arguments = ParamSpec("Arguments")


def panel(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Panel]:
    """Called without its Axes, the function gives a panel that draws later."""
    return wraps(draw)(lambda *given, **named: lambda ax: draw(ax, *given, **named))


@panel
def measurement(ax: Axes, curves: Curves, name: str, title: str = "", controls: bool = False) -> None:
    """A measurement along the axis, if asked beside the controls'. The test score also gets its optimum."""
    for curve, look in _series(curves):
        _band(ax, curve, curve.values(name), look)
        if name == "test" and curve.has(name) and len(curve.x) > 1:
            _star(ax, curve, curve.values(name), look)
    if controls:
        _controls(ax, curves, name)
    metric = _metric_of(curves, name)
    is_share = metric and metric.higher_is_better and not metric.unit_power
    if is_share and not any((curve.values(name) > 1).any() for curve in curves):
        bottom, top = ax.get_ylim()  # a band must not suggest an accuracy above 1
        ax.set_ylim(bottom, min(top, 1 + 0.04 * (1 - bottom)))
    _finish(ax, curves, _label(curves, name), title)


@panel
def normalised(ax: Axes, curves: Curves, name: str, beside_purity: bool = False) -> None:
    """A measurement as a fraction of its value at 0, if asked beside s₂ at the circuit's own g."""
    for curve, look in _series(curves):
        if (values := findings.normalised(curve, name)) is not None:
            _band(ax, curve, values, look)
    if beside_purity:
        _purities(ax, [curve for curve in curves if findings.follows_theory(curve) and curve.has("g")])
        for curve, look in _series(curves):
            if findings.extends_theory(curve):
                ax.plot(curve.x, findings.own_purity(curve), ":", **GUIDE | {"color": look["color"]})
                ax.plot([], [], ":", label="s₂ of the locations", **GUIDE)
    _finish(ax, curves, f"Normalised {_NAMES[name][1]}")


def by_epoch(curves: Curves, name: str) -> list[Panel]:
    """A panel for each curve that was read at several epochs, with a few of those readings."""
    read = [curve for curve in curves if len(curve.epochs) > 1]
    epochs = sorted({epoch for curve in read for epoch in curve.epochs})
    shown = np.unique(np.quantile(epochs or [0], np.linspace(0, 1, _MOST_EPOCHS), method="nearest")).tolist()
    # One legend serves every panel, so here colours stand for epochs and not for a channel.
    readings = [[replace(curve.at_epoch(epoch), channel=None) for epoch in shown] for curve in read]
    return [measurement(own, name, curve.label) for curve, own in zip(read, readings, strict=True)]


@panel
def collapse(ax: Axes, curves: Curves, name: str = "d_eff") -> None:
    """The normalised dimension against s₂(β, g_eff); the theory is the diagonal."""
    for curve, look in _series(curves):
        if fit := findings.collapse(curve, name):
            _points(
                ax,
                fit.purity[None],
                fit.values,
                look | {"label": f"g_eff = {fit.g_eff}{' (at its bound)' * fit.is_at_bound}"},
            )
    ax.plot([0, 1], [0, 1], "--", label="equal to s₂", **GUIDE)
    ax.legend(loc="upper left", handletextpad=0.4, borderaxespad=0.2, labelspacing=0.3)
    ax.set(xlabel="Purity s₂(β, g_eff)", ylabel=f"Normalised {_NAMES[name][1]}")


@panel
def against_own_purity(ax: Axes, curves: Curves) -> None:
    """The normalised d_eff against the locations' own s₂, with nothing fitted."""
    for curve, look in _series(curves):
        if findings.collapse(curve) and (values := findings.normalised(curve, "d_eff")) is not None:
            style.band(ax, findings.own_purity(curve), mean(values), deviation(values), look)
    ax.plot([0, 1], [0, 1], "--", label="equal to s₂", **GUIDE)
    ax.set(xlabel="Purity s₂ of the locations, unfitted", ylabel="Normalised d_eff")


@panel
def gap_against_dimension(ax: Axes, curves: Curves) -> None:
    """The gap against d_eff, with each curve's least-squares line."""
    for curve, look in _series(curves):
        dimension, gap = curve.values("d_eff"), curve.values("gen_gap")
        both = np.isfinite(mean(dimension) + mean(gap))
        x, y = _points(ax, dimension[:, both], gap[:, both], look)
        if len(x) > 2 and np.ptp(x) > 0:
            line = np.polynomial.Polynomial.fit(x, y, 1).linspace(2)
            ax.plot(*line, "--", **GUIDE | {"color": look["color"]})
            ax.plot([], [], "--", label="least-squares line", **GUIDE)
    ax.set(xlabel=_label(curves, "d_eff"), ylabel=_label(curves, "gen_gap"))


@panel
def regimes(ax: Axes, curves: Curves) -> None:
    """The normalised mean γ over its three regimes, with a star where the test score is best."""
    normalised(curves, "gamma_mean")(ax)
    for curve, look in _series(curves):
        if curve.has("test") and (gamma := findings.normalised(curve, "gamma_mean")) is not None:
            _star(ax, curve, gamma, look)
    low, high, top = findings.COLLAPSED_BELOW, findings.FLAT_ABOVE, max(ax.get_ylim()[1], 1.15)
    ax.set_ylim(-0.05, top)
    ax.axhspan(low, high, color="0.94", zorder=0, linewidth=0)
    text: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "color": "0.35"}
    ax.text(0.98, (high + top) / 2, "flat", ha="right", **text)
    ax.text(0.02, 0.3, "falling", **text)
    ax.text(0.02, 0.02, "collapsed", **text)


def gamma_profiles(curves: Curves) -> list[Panel]:
    """A map for each curve of γᵢ by parameter, a row for each of its points, on one scale."""
    tables = [(curve, table) for curve in curves if (table := _gamma_table(curve)).size]
    largest = max((np.nanmax(table) for _, table in tables), default=0)
    return [_gamma_map(curve, table, largest or 1) for curve, table in tables]


@panel
def _gamma_map(ax: Axes, curve: Curve, table: Floats, largest: float) -> None:
    roots = PowerNorm(0.5, 0, largest)  # keeps the small gradients of strong noise visible
    image = ax.imshow(table, "magma", roots, aspect="auto", interpolation="none", origin="lower")
    ax.figure.colorbar(image, ax=ax, label="Output gradient γᵢ")
    ax.set_yticks(*_thinned([plain(curve.axis.text(x), 16) for x in curve.x]), fontsize=7)
    ax.set(xlabel="Parameter index i", ylabel=plain(curve.axis.label, 36), title=plain(curve.label))


def programming_maps(families: Mapping[str, Curves]) -> list[Panel]:
    """For each family of curves that differ in σ, a map of the test score, all on one scale."""
    curves = [curve for family in families.values() for curve in family]
    # The collapsed corner would otherwise take most of the colour scale.
    shown = [0.1, 1] if curves[0].scoring.primary.higher_is_better else [0, 0.9]
    limits = np.nanquantile(np.concatenate([mean(curve.values("test")) for curve in curves]), shown)
    return [_programming_map(family, title, limits) for title, family in families.items()]


@panel
def _programming_map(ax: Axes, curves: Curves, title: str, limits: Floats) -> None:
    curves = sorted(curves, key=lambda curve: curve.settings[SIGMA])
    axis, metric, xs = curves[0].axis, curves[0].scoring.primary, _all_x(curves)
    sigmas, scores = [curve.settings[SIGMA] for curve in curves], np.full((len(curves), len(xs)), np.nan)
    for row, curve in zip(scores, curves, strict=True):
        row[np.searchsorted(xs, curve.x)] = mean(curve.values("test"))
    mesh = ax.pcolormesh(range(len(xs)), range(len(sigmas)), scores, vmin=limits[0], vmax=limits[1])
    worse = "min" if metric.higher_is_better else "max"
    ax.figure.colorbar(mesh, ax=ax, extend=worse, label=_label(curves, "test"))
    losses, measured = as_loss(metric, scores), np.flatnonzero(np.isfinite(scores).any(0))
    label = plain(f"best σ at each {axis.symbol}")
    ax.plot(measured, np.nanargmin(losses[:, measured], 0), "wo", mec="black", mew=0.5, label=label)
    line, column = np.unravel_index(np.nanargmin(losses), losses.shape)
    style.star(ax, int(column), int(line), "white", f"best test {spoken(metric)}")
    ax.set_xticks(*_thinned([f"{x:g}" for x in xs]), rotation=90, fontsize=7)
    ax.set_yticks(*_thinned([_power_of_two(sigma, sigmas) for sigma in sigmas]), fontsize=7)
    ax.set(xlabel=plain(axis.label, 40), ylabel=Axis(SIGMA).label, title=plain(title))


def _gamma_table(curve: Curve) -> Floats:
    """(points, parameters), with NaN where a point has fewer parameters or no measurement."""
    profiles = [findings.gamma_profile(curve, point) for point in range(len(curve.x))]
    return np.array(list(zip_longest(*profiles, fillvalue=np.nan))).T


def _series(curves: Curves) -> Iterator[tuple[Curve, Look]]:
    looks = style.looks([curve.label for curve in curves], [curve.channel for curve in curves])
    return zip(curves, looks, strict=True)


def _band(ax: Axes, curve: Curve, values: Floats, look: Look) -> None:
    if curve.axis.names or len(curve.x) == 1:
        _points(ax, curve.x[None], values, look)
    else:
        style.band(ax, curve.x, mean(values), deviation(values), look)


def _controls(ax: Axes, curves: Curves, name: str) -> None:
    """One that is the same for all the runs is a level line. Any other takes each curve's colour."""
    lines = defaultdict(list)
    for curve, look in _series(curves):
        for control in curve.controls():
            lines[control.label].append((curve.x, mean(control.values(name)), look["color"]))
    for position, (label, own) in enumerate(lines.items()):
        look, scores = style.control_look(label, position), np.concatenate([y for _, y, _ in own])
        if not (scores := scores[np.isfinite(scores)]).size:
            continue
        if np.allclose(scores, scores[0], atol=0):
            ax.axhline(scores[0], **look)
            continue
        ax.plot([], [], **look)
        for x, y, colour in own:
            line: Look = look | {
                "label": "",
                "marker": "_",
                "color": colour if len(own) > 1 else look["color"],
            }
            ax.plot(x, y, **line)


def _points(ax: Axes, xs: Floats, ys: Floats, look: Look) -> tuple[Floats, Floats]:
    """Draws the means of (repeats, points) arrays with their deviations, and returns the means."""
    x, y, up, across = mean(xs), mean(ys), np.nan_to_num(deviation(ys)), np.nan_to_num(deviation(xs))
    ax.errorbar(x, y, up, across, fmt="none", ecolor=look["color"], elinewidth=0.7, alpha=0.6)
    ax.plot(x, y, linestyle="", **look)
    return x, y


def _star(ax: Axes, curve: Curve, values: Floats, look: Look) -> None:
    best, metric = findings.optimum(curve), curve.scoring.primary
    style.star(ax, best.x, mean(values)[best.point], look["color"], f"best test {spoken(metric)}")


def _purities(ax: Axes, curves: Curves) -> None:
    """Along any axis that the theory follows, the rate is a multiple of x."""
    shapes = {
        (round(findings.locations(curve)), round(float(curve.rates[-1] / curve.x[-1]), 12))
        for curve in curves
    }
    for (g, slope), dashes in zip(sorted(shapes), cycle(reversed(style.DASHES))):
        xs, end = _all_x(curves), findings.THEORY_LIMIT / slope
        dense = np.append(0, np.geomspace(xs[xs > 0][0] / 30, min(xs[-1], end), 120))
        label = f"s₂({f'{slope:g}·' * (slope != 1)}{curves[0].axis.symbol}, {g})"
        ax.plot(dense, theory.purity(slope * dense, g), linestyle=dashes, label=label, **GUIDE)


def _finish(ax: Axes, curves: Curves, y_label: str, title: str = "") -> None:
    axis, xs = curves[0].axis, _all_x(curves)
    if axis.names:
        ax.set_xticks(*_thinned([plain(name, 22) for name in axis.names]), rotation=30, ha="right")
        ax.set_xlim(-0.5, len(axis.names) - 0.5)
    elif xs[0] >= 0 and xs[-1] > _LOGARITHMIC_FROM * xs[xs > 0].min(initial=np.inf):
        style.rate_axis(ax, xs)
    ax.set(xlabel=plain(axis.label, 40), ylabel=y_label, title=plain(title))


def _metric_of(curves: Curves, name: str) -> Metric | None:
    """None unless the name is a split, or a test score."""
    scoring = curves[0].scoring
    tested = {f"test_{metric.name}": metric for metric in scoring.metrics}
    return scoring.primary if name in SPLITS else tested.get(name)


def _label(curves: Curves, name: str) -> str:
    scoring, summaries = curves[0].scoring, summaries_of(curves)
    if metric := _metric_of(curves, name):
        return style.with_unit(f"{SPLITS[name.partition('_')[0]]} {spoken(metric)}", metric, summaries)
    if name == "gen_gap":
        return style.with_unit(f"Gap in {spoken(scoring.gap)}", scoring.gap, summaries)
    return _NAMES[name][0] if name in _NAMES else plain(name, 36)


def _all_x(curves: Curves) -> Floats:
    return np.unique(np.concatenate([curve.x for curve in curves]))


def _thinned(names: Sequence[str]) -> tuple[range, Sequence[str]]:
    stride = 1 + (len(names) - 1) // _MOST_TICKS
    return range(0, len(names), stride), names[::stride]


def _power_of_two(sigma: float, sigmas: Sequence[float]) -> str:
    """'2⁻⁵' on a grid of such powers, as the paper's is, and the plain number on any other."""
    if sigma == 0 or any(np.log2(other) % 1 for other in sigmas if other):
        return f"{sigma:g}"
    return style.power(2, int(np.log2(sigma)))
