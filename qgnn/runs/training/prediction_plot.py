"""A picture of a run's predictions: a parity plot, a confusion matrix, or ROC curves."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pytorch_lightning as pl
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from qgnn.data import SPLITS, Split, SplitReader
from qgnn.data.split_reader import undisturbed
from qgnn.models import members_of
from qgnn.tasks import Classification, MultiLabel, Regression

Pairs = dict[Split, tuple[np.ndarray, np.ndarray]]
"""Each split's targets and predictions."""

_NAMES = {"train": "Training", "val": "Validation", "test": "Test"}
_COLOURS = {"train": "#A9B1BD", "val": "#D55E00", "test": "#0072B2"}
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.titley": 1.0}
_DPI, _PANEL_INCHES, _LETTER_INCHES, _LONGEST_LABEL = 120, 3.4, 0.075, 24
_MOST_PANELS, _MOST_COUNTED_CLASSES, _MOST_NAMED_CLASSES = 16, 20, 60


class Picture(NamedTuple):
    name: str
    png: bytes
    width: int
    height: int


def prediction_plot(trainer: pl.Trainer) -> Picture | None:
    """That of the trainer's one model. None without data, or for a user's own kind of task."""
    reader = SplitReader(trainer)
    splits = [split for split in SPLITS if reader.size(split)]
    if trainer.state.fn == "validate":
        splits = [split for split in splits if split != "test"]
    if not splits or not isinstance(task := reader.task, Classification | MultiLabel | Regression):
        return None
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if isinstance(task, Classification):
            labels, logits = _predicted(trainer, reader, splits[-1])
            counts = confusion_counts(labels, task.probabilities(logits).argmax(1), len(task.classes))
            return _rendered("confusion", confusion_figure(counts, task.classes, splits[-1]))
        if isinstance(task, MultiLabel):
            pairs = {split: _predicted(trainer, reader, split) for split in splits}
            return _rendered("roc", roc_figure(pairs, [_short(name) for name in task.targets]))
        pairs = {split: _in_own_units(reader, *_predicted(trainer, reader, split)) for split in splits}
        unit = getattr(getattr(trainer, "datamodule", None), "target_unit", None)
        names = task.targets or [reader.history().target or "target"]
        return _rendered("parity", parity_figure(pairs, [_short(name) for name in names], unit))


def confusion_counts(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """(classes, classes): a row for each true class."""
    return np.bincount(labels.astype(int) * classes + predicted, minlength=classes**2).reshape(classes, -1)


def confusion_figure(counts: np.ndarray, classes: Sequence[str], split: Split) -> Figure:
    """The counts, shaded by their share of the true class."""
    labels = [_short(name) for name in classes] if len(classes) <= _MOST_NAMED_CLASSES else []
    side = min(9.0, max(_PANEL_INCHES, 0.36 * len(classes)))
    longest = _LETTER_INCHES * max(map(len, labels), default=3)
    upright = longest > side / len(classes)
    figure, [axes] = _panels(1, side, 0.6 + longest, 0.6 + longest * upright)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    if len(classes) <= _MOST_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black" if count else "0.6"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    if labels:
        axes.set_xticks(range(len(labels)), labels, rotation=90 * upright)
        axes.set_yticks(range(len(labels)), labels)
    title = f"{_NAMES[split]} set: {counts.trace():,} of {counts.sum():,} correct"
    axes.set(xlabel="Predicted class", ylabel="True class", title=title)
    return figure


def parity_figure(pairs: Pairs, names: Sequence[str], unit: str | None) -> Figure:
    """A panel for each target, from (samples, targets) values."""
    figure, panels = _target_panels(len(names))
    for target, (axes, name) in enumerate(zip(panels, names, strict=False)):
        for split, pair in pairs.items():
            true, predicted = _labelled(pair, target)
            label, size = f"{_NAMES[split]} ({len(true):,})", 4 if len(true) < 500 else 2.5
            axes.plot(true, predicted, "o", color=_COLOURS[split], ms=size, mew=0, alpha=0.7, label=label)
        limits = (*axes.get_xlim(), *axes.get_ylim())
        span, name = (min(limits), max(limits)), f"{name} ({unit})" if unit else name
        axes.plot(span, span, "--", color="0.25", linewidth=0.9, label="Exact")
        axes.set(xlim=span, ylim=span, xlabel=f"True {name}", ylabel=f"Predicted {name}")
        axes.locator_params(nbins=5)
    panels[0].legend(loc="upper left", fontsize=8)
    return figure


def roc_figure(pairs: Pairs, names: Sequence[str]) -> Figure:
    """A panel for each target, with a curve for each split that has both of its classes."""
    from sklearn.metrics import auc, roc_curve  # slow to import

    figure, panels = _target_panels(len(names))
    for target, (axes, name) in enumerate(zip(panels, names, strict=False)):
        for split, pair in pairs.items():
            true, logits = _labelled(pair, target)
            if len(set(true)) == 2:
                curve = roc_curve(true, logits)[:2]
                axes.plot(*curve, color=_COLOURS[split], label=f"{_NAMES[split]} (AUC {auc(*curve):.2f})")
        axes.plot((0, 1), (0, 1), "--", color="0.25", linewidth=0.9, label="Chance")
        axes.set(xlabel=f"False positive rate of {name}", ylabel="True positive rate")
        axes.legend(loc="lower right", fontsize=8)
    return figure


def _target_panels(targets: int) -> tuple[Figure, list[Axes]]:
    figure, panels = _panels(min(targets, _MOST_PANELS), _PANEL_INCHES, 0.9, 0.6)
    if targets > len(panels):
        panels[0].set_title(f"The first {len(panels)} of {targets} targets")
    return figure, panels


def _labelled(pair: Sequence[np.ndarray], target: int) -> list[np.ndarray]:
    """A target's true and predicted values, on the rows that have it."""
    return [part[~np.isnan(pair[0][:, target]), target] for part in pair]


def _predicted(trainer: pl.Trainer, reader: SplitReader, split: Split) -> tuple[np.ndarray, np.ndarray]:
    model = members_of(trainer.lightning_module)
    with undisturbed(model.module):
        pairs = [(targets, model.predict(inputs, None)[0]) for inputs, targets, _ in reader.batches(split)]
    targets, outputs = (torch.cat(parts).cpu().double().numpy() for parts in zip(*pairs, strict=True))
    return targets, outputs


def _in_own_units(reader: SplitReader, targets: np.ndarray, outputs: np.ndarray) -> Any:
    [scaling], pair = reader.scalings(1), [targets.reshape(outputs.shape), outputs]
    pair = [scaling.unscale_targets(part) for part in pair] if scaling else pair
    return [np.stack([*reader.task.prediction_columns(part).values()], 1) for part in pair]


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _panels(count: int, side: float, left: float, below: float) -> tuple[Figure, list[Axes]]:
    """Squares with margins in inches. A layout engine would draw everything twice."""
    columns = math.ceil(math.sqrt(count)) if count > 3 else count
    rows, cell = math.ceil(count / columns), (left + side + 0.25, below + side + 0.35)
    width, height = columns * cell[0], rows * cell[1]
    figure, size = Figure((width, height), _DPI), (side / width, side / height)
    corners = [
        (k % columns * cell[0] + left, (rows - 1 - k // columns) * cell[1] + below) for k in range(count)
    ]
    return figure, [figure.add_axes((x / width, y / height, *size)) for x, y in corners]


def _rendered(name: str, figure: Figure) -> Picture:
    """Drawn and compressed once, for the file and for TensorBoard."""
    canvas, file = FigureCanvasAgg(figure), io.BytesIO()
    canvas.print_png(file)
    return Picture(name, file.getvalue(), *canvas.get_width_height())
