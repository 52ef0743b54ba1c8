"""How figures look: colours, axes, bands, layout and files. No global Matplotlib state is touched."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import ArrayLike

Panel = Callable[[Axes], object]

# Okabe and Ito's palette, which stays distinct under the common colour-vision deficiencies.
CHANNEL_COLOURS = {
    "depolarizing": "#0072B2",
    "bit_flip": "#D55E00",
    "amplitude_damping": "#009E73",
    "phase_damping": "#CC79A7",
}
OTHER_COLOUR = "#5D6B82"
GUIDE: dict[str, Any] = {"color": "0.25", "linewidth": 0.9, "linestyle": "--", "zorder": 1.5}
LOWEST = "lowest test MSE"
MARKERS = "os^Dvp"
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


@dataclass(frozen=True)
class Look:
    """One series' legend entry, colour and marker."""

    label: str
    colour: str
    marker: str = "o"

    @property
    def line(self) -> dict[str, Any]:
        return {"label": plain(self.label), "color": self.colour, "marker": self.marker}


def looks(labels: Sequence[str], channels: Sequence[str | None]) -> list[Look]:
    """A channel keeps its colour everywhere; series that share one get its shades, light to dark."""
    result = []
    for position, (label, channel) in enumerate(zip(labels, channels, strict=True)):
        colour = np.array(to_rgb(CHANNEL_COLOURS.get(channel or "", OTHER_COLOUR)))
        if (sharing := channels.count(channel)) > 1:
            tint = np.linspace(0.4 if sharing > 2 else 0, -0.6, sharing)[channels[:position].count(channel)]
            colour += abs(tint) * ((tint > 0) - colour)
        result.append(Look(label, to_hex(tuple(colour)), MARKERS[position % len(MARKERS)]))
    return result


def plain(text: str, most: int = _LABEL_CHARACTERS) -> str:
    """Any text as one short line that Matplotlib shows as it is."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return f" {text}" if text.startswith("_") else text  # legends drop labels that start with "_"


def mse_label(name: str, unit: str | None) -> str:
    """'Test MSE (eV²)' from 'Test MSE' and 'eV'."""
    if not unit:
        return name
    return f"{name} ({unit}²)" if unit.isalpha() else f"{name} ([{plain(unit, 20)}]²)"


def power(base: int, exponent: int) -> str:
    return f"{base}{str(exponent).translate(_SUPERSCRIPTS)}" if exponent else "1"


def rate_axis(ax: Axes, rates: ArrayLike, label: str = "Noise rate β") -> None:
    """A logarithmic x axis that also has a place for 0."""
    rates = np.asarray(rates, dtype=float)
    ax.set_xlabel(plain(label))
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


def band(ax: Axes, x: ArrayLike, mean: ArrayLike, deviation: ArrayLike, look: Look, **line: Any) -> None:
    """The mean as a line with one standard deviation shaded round it. Missing means are passed over."""
    shown = np.isfinite(mean)
    x, mean, deviation = (np.asarray(values, dtype=float)[shown] for values in (x, mean, deviation))
    ax.plot(x, mean, **(look.line | line))
    ax.fill_between(x, mean - deviation, mean + deviation, color=look.colour, alpha=0.15, linewidth=0)


def guide(**changes: Any) -> dict[str, Any]:
    """The style of a theory curve or reference line, with changes."""
    return GUIDE | changes


def star(ax: Axes, x: float, y: float, colour: str) -> None:
    """Marks an optimum. All stars share one uncoloured legend entry."""
    shape: dict[str, Any] = {"marker": "*", "markersize": 10, "mec": "black", "mew": 0.6, "linestyle": ""}
    ax.plot(x, y, color=colour, zorder=4, **shape)
    ax.plot([], [], color="white", label=LOWEST, **shape)


def render_figure(panels: Sequence[Panel], columns: int, remark: str = "") -> tuple[bytes, bytes]:
    """Lettered panels under a shared legend, as a PNG and a PDF."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables have the full text
        figure = compose(panels, columns)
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


@mpl.rc_context(_SETTINGS)
def compose(panels: Sequence[Panel], columns: int) -> Figure:
    """The figure before its layout."""
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(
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
            handles, labels = ax.get_legend_handles_labels()
            for handle, label in zip(handles, labels, strict=True):
                entries.setdefault(label, handle)
    if entries:
        _add_legend(figure, entries)
    return figure


def _add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    if LOWEST in entries:
        entries[LOWEST] = entries.pop(LOWEST)  # after the series
    entry_inches = 0.55 + 0.062 * max(map(len, entries))
    rows = math.ceil(len(entries) / max(1, figure.get_figwidth() // entry_inches))
    columns = math.ceil(len(entries) / rows)
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.18 * rows)
