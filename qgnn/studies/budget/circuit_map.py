"""The circuit as rows of wires, with a mark at each noisy location that shows its slope."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, SymLogNorm
from matplotlib.ticker import FuncFormatter

from qgnn.data import Split
from qgnn.studies.budget.measuring import SPLITS, Budget, numbers_first
from qgnn.studies.report.style import PALETTE, plain

_COLOURS = LinearSegmentedColormap.from_list("slopes", [PALETTE[0], "#F2F2F2", PALETTE[1]])
_MARKERS = {"gate": "o", "idle": "s", "readout": "D", "sum": "s"}
_COLUMNS, _MOST_LINES = 52, 64  # of one row, and of wires in all rows
_WIDTH_INCHES, _LINE_INCHES = 9.3, 0.17
_ROW_GAP = 1.6  # in lines


class _Mark(NamedTuple):
    column: int
    lines: list[int]
    kind: str
    slopes: dict[Split, float]


class CircuitMap:
    """Locations are summed by layer and qubit if they are too many, or of different circuits."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._wires = sorted({wire for site in budget.locations for wire in site.wires}, key=numbers_first)
        self._starts: dict[int, int] = {}  # the column at which a layer begins
        most = _COLUMNS * max(1, _MOST_LINES // len(self._wires))
        self._marks = [*self._each_location()]
        self.is_summed = bool(budget.shares.min() < 1) or max(mark.column for mark in self._marks) >= most
        if self.is_summed:
            self._marks = [*self._each_cell(most)]
        self._length = 1 + max(mark.column for mark in self._marks)
        self._rows = math.ceil(self._length / _COLUMNS)
        self._columns, self._pitch = math.ceil(self._length / self._rows), len(self._wires) + _ROW_GAP

    @property
    def inches(self) -> tuple[float, float]:
        return _WIDTH_INCHES, max(1.9, 0.4 + _LINE_INCHES * self._rows * self._pitch)

    def draw(self, ax: Axes, split: Split) -> None:
        self._draw_wires(ax)
        largest = max(abs(mark.slopes[split]) for mark in self._marks) or 1.0
        decade = 10.0 ** math.floor(math.log10(largest))
        colours = ScalarMappable(SymLogNorm(decade / 10, vmin=-largest, vmax=largest), _COLOURS)
        for kind, marker in _MARKERS.items():
            if not (marks := [mark for mark in self._marks if mark.kind == kind]):
                continue
            points = [[self._place(mark.column, line) for line in mark.lines] for mark in marks]
            slopes = np.array([mark.slopes[split] for mark in marks])
            ax.add_collection(LineCollection(points, colors="0.35", linewidths=1.1, zorder=2))
            slopes = slopes.repeat([*map(len, points)])
            sizes = 9 + 75 * np.sqrt(np.abs(slopes) / largest)
            x, y = np.concatenate(points).T
            ax.scatter(x, y, sizes, colours.to_rgba(slopes), marker=marker, ec="0.35", lw=0.4, zorder=3)
            if len(marks) < len(self._marks):
                ax.plot([], [], marker, color="white", mec="0.35", markersize=5, label=kind)
        bar = ax.figure.colorbar(colours, ax=ax, fraction=0.03, pad=0.015, aspect=min(30, 7 * self.inches[1]))
        bar.set_ticks([factor * decade for factor in (-1, -0.1, 0, 0.1, 1)])
        bar.formatter = FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−"))
        bar.set_label("← helps    Slope    hurts →")
        ax.set_title(f"Slopes of the {SPLITS[split]} loss")

    def _place(self, column: int, line: float) -> tuple[float, float]:
        return column % self._columns, column // self._columns * self._pitch + line

    def _draw_wires(self, ax: Axes) -> None:
        lines = [row * self._pitch + line for row in range(self._rows) for line in range(len(self._wires))]
        ax.hlines(lines, -0.7, self._columns - 0.3, color="0.75", linewidth=0.6, zorder=1)
        ax.set_yticks(lines, [plain(wire, 12) for wire in self._wires] * self._rows, fontsize=7)
        room = 0  # the first column at which a number would not touch the last one
        for layer, column in self._starts.items():
            x, y = self._place(column, -0.55)
            if not self.is_summed:
                ax.plot([x - 0.5] * 2, [y - 0.5, y + len(self._wires)], color="0.88", linewidth=0.6, zorder=0)
            if column >= room:
                room = column + (2 if layer >= 100 or self.is_summed else 1)
                ax.text(x, y, str(layer), ha="center", va="bottom", fontsize=6, color="0.4")
        ax.set(xticks=[], xlim=(-0.8, self._columns - 0.2), ylim=(lines[-1] + 0.8, -1.5))
        ax.set_ylabel("Qubit" if self._budget.routes else "Wire")
        ax.tick_params(left=False)
        ax.spines[:].set_visible(False)

    def _slopes(self, k: int) -> dict[Split, float]:
        return {split: own.slopes[k] for split, own in self._budget.splits.items()}

    def _each_location(self) -> Iterator[_Mark]:
        """Each as early as it can be within its layer."""
        free = np.zeros(len(self._wires), int)
        for k, site in sorted(enumerate(self._budget.locations), key=lambda item: item[1].layer):
            if site.layer not in self._starts:
                free[:] = self._starts[site.layer] = int(free.max())
            lines = sorted(map(self._wires.index, site.wires))
            column = int(free[lines[0] : lines[-1] + 1].max())
            free[lines[0] : lines[-1] + 1] = column + 1
            yield _Mark(
                column, lines, site.gate if site.gate in ("idle", "readout") else "gate", self._slopes(k)
            )

    def _each_cell(self, most_columns: int) -> Iterator[_Mark]:
        last = max(site.layer for site in self._budget.locations)
        stride = math.ceil(last / most_columns)
        self._starts = {layer: column for column, layer in enumerate(range(1, last + 1, stride))}
        cells: dict[tuple[int, str], dict[Split, float]] = defaultdict(lambda: defaultdict(float))
        for k, site in enumerate(self._budget.locations):
            for wire in site.wires:
                for split, slope in self._slopes(k).items():
                    cells[(site.layer - 1) // stride, wire][split] += slope / len(site.wires)
        for (column, wire), slopes in cells.items():
            yield _Mark(column, [self._wires.index(wire)], "sum", slopes)
