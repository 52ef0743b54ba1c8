"""How figures look: colours, axes, bands, layout and files. No global Matplotlib state is touched."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from qgnn.noise import rate_channels
from qgnn.tasks import Metric

Panel = Callable[[Axes], object]
Look = dict[str, Any]  # a series' label, color and marker, as Matplotlib takes them

# Okabe and Ito's palette, which stays distinct under the common colour-vision deficiencies.
PALETTE = ("#0072B2", "#D55E00", "#CC79A7", "#009E73", "#E69F00", "#56B4E9", "#000000")
OTHER_COLOUR = "#5D6B82"
GUIDE: dict[str, Any] = {"color": "0.25", "linewidth": 0.9, "zorder": 1.5}
DASHES: Any = (":", "-.", (0, (6, 2)), (0, (8, 2, 1, 2, 1, 2)), "--")  # controls from the front, s₂ the back
_CONTROL_COLOURS = ("#777777", "#000000", "#6A3D9A", "#8C510A", "#01665E")
MARKERS = "os^DvpX"
PANEL_INCHES = (3.1, 2.5)
DPI = 170

_LABEL_CHARACTERS = 56
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: Any = {
    "text.parse_math": False,  # labels quote users' keys and values
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # a fixed height saves measuring every tick label again
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


def looks(labels: Sequence[str], channels: Sequence[str | None]) -> list[Look]:
    """Channels take colours in the order of their definition. Series that share one get its shades.

    Several series without a channel, such as the epochs of a run, get the palette's colours.
    """
    colours = dict(zip(dict.fromkeys([*rate_channels(), *filter(None, channels)]), cycle(PALETTE)))
    result = []
    for position, (label, channel) in enumerate(zip(labels, channels, strict=True)):
        colour = np.array(to_rgb(colours.get(channel or "", OTHER_COLOUR)))
        if len(channels) > 1 and not any(channels):
            colour = np.array(to_rgb(PALETTE[position % len(PALETTE)]))
        elif (sharing := channels.count(channel)) > 1:
            tint = np.linspace(0.4 if sharing > 2 else 0, -0.6, sharing)[channels[:position].count(channel)]
            colour += abs(tint) * ((tint > 0) - colour)
        marker = MARKERS[position % len(MARKERS)]
        result.append({"label": plain(label), "color": to_hex(tuple(colour)), "marker": marker})
    return result


def plain(text: str, most: int = _LABEL_CHARACTERS) -> str:
    """Any text as one short line that Matplotlib shows as it is."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return f" {text}" if text.startswith("_") else text  # legends drop labels that start with "_"


def with_unit(name: str, metric: Metric, summaries: Sequence[Mapping[str, Any]]) -> str:
    """A label with the metric's unit in these runs, such as 'Test MSE (eV²)' or 'Test MSE (scaled)'."""
    units = {summary.get("target_unit") for summary in summaries}
    unit = units.pop() if len(units) == 1 else None
    if unit and not unit.isalpha() and metric.unit_power != 1:
        unit = f"[{plain(unit, 20)}]"
    if metric.is_scaled and any(summary.get("scaled") for summary in summaries):
        unit = "scaled"
    else:
        unit = metric.unit(unit) or "file's units" * metric.own_units
    return plain(f"{name} ({unit})" if unit else name)


def power(base: int, exponent: int) -> str:
    return f"{base}{str(exponent).translate(_SUPERSCRIPTS)}" if exponent else "1"


def rate_axis(ax: Axes, rates: ArrayLike) -> None:
    """A logarithmic x axis that also has a place for 0, beyond a break."""
    rates = np.asarray(rates, dtype=float)
    if not (positive := rates[rates > 0]).size:
        return
    low, high = math.floor(math.log10(positive.min())), math.ceil(math.log10(positive.max()))
    stride = 1 + (high - low) // 7
    ax.set_xscale("symlog", linthresh=10.0**low, linscale=0.7 * stride)
    ticks = {0.0: "0"} | {10.0**exponent: power(10, exponent) for exponent in range(low, high + 1, stride)}
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set_xticks([], minor=True)
    left = -0.25 * 10.0**low if positive.size < rates.size else 0.9 * 10.0**low
    ax.set_xlim(left, 1.3 * 10.0**high)
    if left < 0:
        _mark_break(ax, 0.4 * 10.0**low, 0.56 * 10.0**low)


def _mark_break(ax: Axes, start: float, end: float) -> None:
    """Cuts the x axis and the curves between these values."""
    over: dict[str, Any] = {"clip_on": False, "in_layout": False, "zorder": 3, "linewidth": 0}
    ax.axvspan(start, end, ymin=-0.02, color="white", **over)
    slash: dict[str, Any] = {"marker": [(-0.4, -1), (0.4, 1)], "markersize": 7, "mew": 0.8, "color": "black"}
    ax.add_artist(Line2D([start, end], [0, 0], transform=ax.get_xaxis_transform(), **slash, **over))


def band(ax: Axes, x: ArrayLike, mean: ArrayLike, deviation: ArrayLike, look: Look) -> None:
    """The mean as a line with one standard deviation shaded round it. Missing means are passed over."""
    shown = np.isfinite(mean)
    x, mean, deviation = (np.asarray(values, dtype=float)[shown] for values in (x, mean, deviation))
    ax.plot(x, mean, **look)
    ax.fill_between(x, mean - deviation, mean + deviation, color=look["color"], alpha=0.15, linewidth=0)


def control_look(name: str, position: int) -> Look:
    colour, dashes = _CONTROL_COLOURS[position % len(_CONTROL_COLOURS)], DASHES[position % len(DASHES)]
    return GUIDE | {"label": plain(name), "color": colour, "linestyle": dashes}


def star(ax: Axes, x: float, y: float, colour: str, label: str) -> None:
    """Marks an optimum. All stars share one uncoloured legend entry."""
    shape: dict[str, Any] = {"marker": "*", "markersize": 10, "mec": "black", "mew": 0.6, "linestyle": ""}
    ax.plot(x, y, color=colour, zorder=4, **shape)
    ax.plot([], [], color="white", label=plain(label), **shape)


def render_figure(
    panels: Sequence[Panel], columns: int, remark: str = "", inches: tuple[float, float] | None = None
) -> tuple[bytes, bytes]:
    """Lettered panels under a shared legend, as a PNG and a PDF."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables have the full text
        figure = compose(panels, columns)
        if inches:
            figure.set_size_inches(inches)
        if remark:
            lines = textwrap.wrap(remark, int(18 * figure.get_figwidth()))
            figure.supxlabel("\n".join(lines), fontsize=7, color="0.3")
            figure.set_figheight(figure.get_figheight() + 0.1 + 0.12 * len(lines))
        # Lay out once: a figure that keeps its engine is drawn twice for every file.
        ConstrainedLayoutEngine(w_pad=0.09, h_pad=0.05).execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(png, format="png", dpi=DPI)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it even if pyplot was never imported."""
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


@mpl.rc_context(_SETTINGS)
def compose(panels: Sequence[Panel], columns: int) -> Figure:
    """The figure before its layout."""
    rows = math.ceil(len(panels) / columns)
    figure = _Figure(
        figsize=(max(columns, 1.4) * PANEL_INCHES[0], rows * PANEL_INCHES[1]), layout="constrained"
    )
    FigureCanvasAgg(figure)  # keeps one renderer for all the measuring
    entries: dict[str, Any] = {}
    for position, draw in enumerate(panels):
        ax = figure.add_subplot(rows, columns, position + 1)
        draw(ax)
        letter = f"({ascii_lowercase[position % 26]}) " if len(panels) > 1 else ""
        ax.set_title(textwrap.fill(letter + ax.get_title("left"), 36))
        if ax.get_legend() is None:
            for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
                entries.setdefault(label, handle)
    if entries:
        _add_legend(figure, entries)
    return figure


def _add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    entries = dict(sorted(entries.items(), key=lambda entry: entry[1].get_marker() == "*"))  # the star last
    entry_inches = 0.55 + 0.062 * max(map(len, entries))
    rows = math.ceil(len(entries) / max(1, figure.get_figwidth() // entry_inches))
    columns = math.ceil(len(entries) / rows)
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.18 * rows)
