"""The panels that reports are made of. Each function gives one, to be drawn when its figure is saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from qgnn import theory
from qgnn.studies.report import findings, style
from qgnn.studies.report.curves import SIGMA, SYMBOLS, Axis, Curve
from qgnn.studies.report.findings import deviation, mean
from qgnn.studies.report.style import GUIDE, Look, Panel, guide, plain
from qgnn.theory import Floats

NAMES = {
    "train_mse": "Training MSE",
    "val_mse": "Validation MSE",
    "test_mse": "Test MSE",
    "gen_gap": "Generalization gap",
    "d_eff": "Effective dimension",
    "d_eff_circuit": "Circuit effective dimension",
    "d_eff_surrogate": "Surrogate dimension",
    "gamma_mean": "Mean γ",
}
_NORMALISED = {
    "gen_gap": "gap",
    "d_eff": "d_eff",
    "d_eff_surrogate": "surrogate d_eff",
    "gamma_mean": "mean γ",
}
_DASHES = (":", "-.", (0, (8, 2, 1, 2, 1, 2)), "--")  # controls take them from the front, s₂ from the back
_MOST_TICKS, _MOST_EPOCHS = 13, 4
_LOGARITHMIC_FROM = 30  # the ratio of an axis's largest value to its smallest positive one


def measurement(
    curves: Sequence[Curve], name: str, title: str = "", levels: Mapping[str, float] | None = None
) -> Panel:
    """A measurement along the axis. The test MSE also gets its optimum. `levels` are named level lines."""

    def draw(ax: Axes) -> None:
        for curve, look in _series(curves):
            _band(ax, curve, curve.values(name), look)
            if name == "test_mse" and curve.has(name) and len(curve.x) > 1:
                best = findings.optimum(curve)
                style.star(ax, best.x, best.mse, look.colour)
        for (label, level), dashes in zip((levels or {}).items(), cycle(_DASHES)):
            ax.axhline(level, **guide(linestyle=dashes, label=plain(label)))
        _finish(ax, curves, _label(curves, name), title)

    return draw


def normalised(curves: Sequence[Curve], name: str, title: str = "", beside_purity: bool = False) -> Panel:
    """A measurement as a fraction of its noiseless value, if asked beside s₂ at the circuit's own g."""

    def draw(ax: Axes) -> None:
        for curve, look in _series(curves):
            if (values := findings.normalised(curve, name)) is not None:
                _band(ax, curve, values, look)
        if beside_purity:
            _purities(ax, [curve for curve in curves if findings.follows_theory(curve) and curve.has("g")])
        _finish(ax, curves, f"Normalised {_NORMALISED[name]}", title)

    return draw


def by_epoch(curves: Sequence[Curve], name: str) -> list[Panel]:
    """A panel for each curve that was read at several epochs, with a few of those readings."""
    read = [curve for curve in curves if len(curve.epochs) > 1]
    if not read:
        return []
    epochs = np.unique([epoch for curve in read for epoch in curve.epochs])
    epochs = np.unique(epochs[np.linspace(0, len(epochs) - 1, _MOST_EPOCHS).round().astype(int)])
    # One legend serves every panel, so here shades stand for epochs and not for a channel.
    return [
        measurement(
            [replace(curve.at_epoch(int(epoch)), channel=None) for epoch in epochs], name, curve.label
        )
        for curve in read
    ]


def collapse(curves: Sequence[Curve], name: str = "d_eff", title: str = "") -> Panel:
    """The normalised dimension against s₂(β, g_eff); the theory is the diagonal."""

    def draw(ax: Axes) -> None:
        handles, labels = [], []
        for curve, look in _series(curves):
            if fit := findings.collapse(curve, name):
                handles.append(_points(ax, fit.purity, fit.mean, None, fit.deviation, look))
                labels.append(f"g_eff = {fit.g_eff}")
        ax.plot([0, 1], [0, 1], **GUIDE)
        ax.legend(handles, labels, loc="upper left", handletextpad=0.1, borderaxespad=0.2, labelspacing=0.3)
        ax.set(xlabel="Purity s₂(β, g_eff)", ylabel=f"Normalised {_NORMALISED[name]}", title=plain(title))

    return draw


def gap_against_dimension(curves: Sequence[Curve], title: str = "") -> Panel:
    """The gap against d_eff, with each curve's least-squares line."""

    def draw(ax: Axes) -> None:
        for curve, look in _series(curves):
            dimension, gap = curve.values("d_eff"), curve.values("gen_gap")
            both = np.isfinite(mean(dimension) + mean(gap))
            dimension, gap = dimension[:, both], gap[:, both]
            x, y = mean(dimension), mean(gap)
            _points(ax, x, y, deviation(dimension), deviation(gap), look)
            if len(x) > 2 and np.ptp(x) > 0:
                ax.plot(*np.polynomial.Polynomial.fit(x, y, 1).linspace(2), **guide(color=look.colour))
        ax.set(xlabel=NAMES["d_eff"], ylabel=_label(curves, "gen_gap"), title=plain(title))

    return draw


def regimes(curves: Sequence[Curve], title: str = "") -> Panel:
    """The normalised mean γ over its three regimes, with a star where the test MSE is lowest."""

    def draw(ax: Axes) -> None:
        normalised(curves, "gamma_mean", title)(ax)
        for curve, look in _series(curves):
            if curve.has("test_mse") and (gamma := findings.normalised(curve, "gamma_mean")) is not None:
                best = findings.optimum(curve)
                style.star(ax, best.x, mean(gamma)[best.point], look.colour)
        low, high, top = findings.COLLAPSED_BELOW, findings.FLAT_ABOVE, max(ax.get_ylim()[1], 1.15)
        ax.set_ylim(-0.05, top)
        ax.axhspan(low, high, color="0.94", zorder=0, linewidth=0)
        for name, x, y in (
            ("flat", 0.98, (high + top) / 2),
            ("falling", 0.02, 0.3),
            ("collapsed", 0.02, 0.02),
        ):
            side = "left" if x < 0.5 else "right"
            ax.text(
                x,
                y,
                name,
                transform=ax.get_yaxis_transform(),
                ha=side,
                va="center",
                color="0.35",
            )

    return draw


def gamma_profiles(curves: Sequence[Curve]) -> list[Panel]:
    """A map for each curve of γᵢ by parameter, a row for each of its points, on one scale."""
    tables = [(curve, table) for curve in curves if (table := _gamma_table(curve)).size]
    largest = max((np.nanmax(table) for _, table in tables), default=0)

    def panel(curve: Curve, table: Floats) -> Panel:
        def draw(ax: Axes) -> None:
            roots = PowerNorm(0.5, 0, largest or 1)  # keeps the small gradients of strong noise visible
            image = ax.imshow(table, "magma", roots, aspect="auto", interpolation="none", origin="lower")
            ax.figure.colorbar(image, ax=ax, label="Output gradient γᵢ")
            ax.set_yticks(*_thinned([plain(curve.axis.text(x), 16) for x in curve.x]), fontsize=7)
            ax.set(xlabel="Parameter index i", ylabel=plain(curve.axis.label, 36), title=plain(curve.label))

        return draw

    return [panel(curve, table) for curve, table in tables]


def programming_maps(families: Mapping[str, Sequence[Curve]]) -> list[Panel]:
    """A map of the test MSE over β and σ for each family of curves that differ only in σ, on one scale."""
    tables = {title: _programming_table(curves) for title, curves in families.items()}
    everything = np.concatenate([errors.ravel() for _, _, errors in tables.values()])
    # The collapsed corner would otherwise take most of the colour scale.
    least, most = np.nanquantile(everything, [0, 0.9])

    def panel(title: str) -> Panel:
        def draw(ax: Axes) -> None:
            betas, sigmas, errors = tables[title]
            mesh = ax.pcolormesh(range(len(betas)), range(len(sigmas)), errors, vmin=least, vmax=most)
            ax.figure.colorbar(mesh, ax=ax, extend="max", label=_label(families[title], "test_mse"))
            measured = np.flatnonzero(np.isfinite(errors).any(0))
            dot: dict[str, Any] = {"color": "white", "mec": "black", "mew": 0.5, "label": "best σ at each β"}
            ax.plot(measured, np.nanargmin(errors[:, measured], 0), "o", **dot)
            row, column = np.unravel_index(np.nanargmin(errors), errors.shape)
            style.star(ax, int(column), int(row), "white")
            ax.set_xticks(*_thinned([f"{beta:g}" for beta in betas]), rotation=90, fontsize=7)
            ax.set_yticks(*_thinned([_power_of_two(sigma, sigmas) for sigma in sigmas]), fontsize=7)
            ax.set(xlabel=families[title][0].axis.label, ylabel=Axis(SIGMA).label, title=plain(title))

        return draw

    return [panel(title) for title in families]


def _programming_table(curves: Sequence[Curve]) -> tuple[Floats, list[float], Floats]:
    """The rates, the strengths and the mean test MSE as (strengths, rates)."""
    curves = sorted(curves, key=lambda curve: curve.settings[SIGMA])
    betas = _all_x(curves)
    errors = np.full((len(curves), len(betas)), np.nan)
    for row, curve in zip(errors, curves, strict=True):
        row[np.searchsorted(betas, curve.x)] = mean(curve.values("test_mse"))
    return betas, [curve.settings[SIGMA] for curve in curves], errors


def _gamma_table(curve: Curve) -> Floats:
    """(points, parameters), with NaN where a point has fewer parameters or no measurement."""
    profiles = [findings.gamma_profile(curve, point) for point in range(len(curve.x))]
    return np.array(list(zip_longest(*profiles, fillvalue=np.nan))).T


def _series(curves: Sequence[Curve]) -> Iterator[tuple[Curve, Look]]:
    looks = style.looks([curve.label for curve in curves], [curve.channel for curve in curves])
    return zip(curves, looks, strict=True)


def _band(ax: Axes, curve: Curve, values: Floats, look: Look) -> None:
    if curve.axis.names or len(curve.x) == 1:
        _points(ax, curve.x, mean(values), None, deviation(values), look)
    else:
        style.band(ax, curve.x, mean(values), deviation(values), look)


def _points(ax: Axes, x: Floats, y: Floats, across: Floats | None, up: Floats, look: Look) -> Any:
    across = None if across is None else np.nan_to_num(across)
    ax.errorbar(x, y, np.nan_to_num(up), across, fmt="none", ecolor=look.colour, elinewidth=0.7, alpha=0.6)
    return ax.plot(x, y, linestyle="", **look.line)[0]


def _purities(ax: Axes, curves: Sequence[Curve]) -> None:
    rates = _all_x(curves) if curves else np.zeros(1)
    if rates[-1] == 0:
        return
    betas = np.append(0, np.geomspace(rates[rates > 0][0] / 30, min(rates[-1], findings.THEORY_LIMIT), 120))
    gs = sorted({round(findings.locations(curve)) for curve in curves})
    for g, dashes in zip(gs, cycle(reversed(_DASHES))):
        ax.plot(betas, theory.purity(betas, g), **guide(linestyle=dashes, label=f"s₂(β, {g})"))


def _finish(ax: Axes, curves: Sequence[Curve], y_label: str, title: str) -> None:
    axis, xs = curves[0].axis, _all_x(curves)
    if axis.names:
        ax.set_xticks(*_thinned([plain(name, 22) for name in axis.names]), rotation=30, ha="right")
        ax.set_xlim(-0.5, len(axis.names) - 0.5)
    elif axis.key in SYMBOLS or (xs[0] >= 0 and xs[-1] > _LOGARITHMIC_FROM * xs[xs > 0].min(initial=np.inf)):
        style.rate_axis(ax, xs, axis.label)
    ax.set(xlabel=plain(axis.label, 40), ylabel=y_label, title=plain(title))


def _label(curves: Sequence[Curve], name: str) -> str:
    if not name.endswith(("mse", "gap")):
        return NAMES[name]
    units = {summary.get("target_unit") for curve in curves for summary in curve.finished}
    return style.mse_label(NAMES[name], units.pop() if len(units) == 1 else None)


def _all_x(curves: Sequence[Curve]) -> Floats:
    return np.unique(np.concatenate([curve.x for curve in curves]))


def _thinned(names: Sequence[str]) -> tuple[range, Sequence[str]]:
    stride = 1 + (len(names) - 1) // _MOST_TICKS
    return range(0, len(names), stride), names[::stride]


def _power_of_two(sigma: float, sigmas: Sequence[float]) -> str:
    """'2⁻⁵' on a grid of such powers, as the paper's is, and the plain number on any other."""
    if sigma == 0 or any(np.log2(other) % 1 for other in sigmas if other):
        return f"{sigma:g}"
    return style.power(2, int(np.log2(sigma)))
