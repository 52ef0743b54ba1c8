"""A datamodule made of three parts: a source of records, a way to split them, and a way to scale them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.format1 import recover_rows
from datamodules.fraction_split import FractionSplit
from datamodules.labelled import check_trained_classes, check_yes_or_no, label_notes
from datamodules.records import (
    Columns,
    Contents,
    Record,
    Source,
    fit_scaling,
    packed,
    samples_from,
    targets_of,
)
from datamodules.splitting import Draw, Splitter
from qgnn.data import SPLITS, History, Samples, Scaling, Split, SplitDataModule, declared_task
from qgnn.data.coverage import Coverage
from qgnn.errors import InputError
from qgnn.reading.reader import listed, name_key
from qgnn.tasks import Classification, MultiLabel, Regression, Task
from qgnn.tasks.targets import NamedTargets

_FEW_VALUES = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MinMax:
    """Scaling by the ranges of the training rows. ``clip`` holds other rows' features within them."""

    clip: bool


class _Served(NamedTuple):
    """The data as one model gets it."""

    draw: Draw
    history: History
    samples: dict[Split, Samples | None]


class AssembledDataModule(SplitDataModule):
    """Splits and scales a source's records by its own settings, or as the model that it serves was trained.

    Args:
        scale: None leaves the values in their own units.
        task: its name. None for that of the model, or else the one that suits the targets.
    """

    def __init__(
        self,
        source: Source,
        splitter: Splitter,
        scale: MinMax | None,
        batch_size: int | None,
        task: str | None = None,
    ) -> None:
        super().__init__(batch_size)
        self._source, self._splitter, self._scale = source, splitter, scale
        if task is not None:
            is_several = task == Classification.name and len(source.targets) > 1
            self.task = MultiLabel() if is_several else Task.named(task)
        self._contents: dict[Columns, Contents] = {}
        self._noted: set[str] = set()

    @property
    def scaling(self) -> Scaling | None:  # type: ignore[override]
        return self._served.history.scaling

    def _serve(self, history: History | None, fitting: bool) -> None:
        # A model that has only taken over the history of this very draw needs no other.
        if not ("_served" in vars(self) and fitting and self._following[1] and history is self.history()):
            self._following = history, fitting
            vars(self).pop("_served", None)

    def history(self) -> History:
        return self._served.history

    def samples(self, split: Split) -> Samples | None:
        return self._served.samples[split]

    def records(self, split: Split) -> list[Record]:
        """The split in its own units."""
        return self._served.draw.splits[split]

    def origin(self, split: Split, index: int) -> str:
        """Where a sample comes from, for a message about it."""
        return self.records(split)[index].origin

    def source_files(self) -> list[Path]:
        return self._source.files()

    @cached_property
    def _served(self) -> _Served:
        history, fitting = self._following
        task = declared_task(self)
        if history:
            history.check_task(task)
        untrained = Columns(labels=task.takes_labels if task else None)
        contents = self._read(Columns.of(history) if history else untrained)
        if history:
            self._note(_check_targets(history, contents, fitting))
        if history and history.rows is None:
            kinds = {kind.__name__ for kind in type(self).__mro__}
            history, note = recover_rows(history, kinds, self._source, contents, self._splitter)
            self._note(note)
        task = history.task if history else _task_for(contents, task)
        if isinstance(task, MultiLabel):
            check_yes_or_no([*contents.records, *(contents.test or ())], task)
        draw = self._splitter.draw(contents, history or History(None, task=task), fitting)
        self._note(*draw.notes)
        train, scale = draw.splits["train"], self._scale
        task = task if history else task.fit(targets_of(train))
        if isinstance(task, Classification):
            advice = "A model keeps the classes of its first fit" if history else "Train on more rows"
            check_trained_classes(draw, task, advice)
        if history is None:
            task.check_training(task.encode(targets_of(train)))
            history = History(
                fit_scaling(train, contents.columns, scale.clip, task) if scale else None, task=task
            )
        samples = {split: samples_from(draw.splits[split], history, draw.keys[split]) for split in SPLITS}
        self._note(*label_notes(draw, history))
        if history.scaling and isinstance(self._splitter, FractionSplit):
            self._note(*_range_notes(history.scaling, draw))
        target = contents.targets[0] if len(contents.targets) == 1 else None
        salts, coverage = contents.columns.salts, Coverage.of(samples["train"])
        met = History(history.scaling, draw.remembered, task, target, salts=salts, coverage=coverage)
        return _Served(draw, history.followed_by(met), samples)

    def _read(self, columns: Columns) -> Contents:
        if columns not in self._contents:
            contents = self._source.read(columns)
            chosen = contents.columns._replace(labels=bool(contents.columns.labels))
            self._contents[columns] = self._contents[chosen] = contents
        return self._contents[columns]

    def _note(self, *notes: str) -> None:
        """Each once, though the data is drawn again whenever a model has learnt more."""
        for note in notes:
            if note and note not in self._noted:
                self._noted.add(note)
                logger.warning(note)


def _task_for(contents: Contents, declared: Task | None) -> Task:
    task = declared or (Classification() if contents.columns.labels else None)
    task = task or (MultiLabel() if contents.yes_or_no else Regression())
    if declared is None and isinstance(task, Regression) and contents.targets:
        targets = targets_of(contents.records)
        values = np.unique(targets[~np.isnan(targets)])
        most = min(_FEW_VALUES if targets.ndim == 1 else 2, len(targets) / 5)
        if 1 < len(values) <= most and not (values % 1).any():
            logger.info(
                "The target has only %d values. It is fitted as a number; "
                "if they are classes, set data.task=classification",
                len(values),
            )
    return replace(task, targets=contents.targets) if isinstance(task, Regression | MultiLabel) else task


def _check_targets(history: History, contents: Contents, fitting: bool) -> str:
    """Refuses to score against a column beside the model's own. Returns a note for any other new name."""
    if history.task.takes_labels and not contents.columns.labels:
        raise InputError(f"the model was trained for {history.task.name}, but this data has no classes")
    several, names = getattr(history.task, "targets", ()), contents.targets
    if isinstance(history.task, NamedTargets) and (several or len(names) > 1):
        if list(map(name_key, several)) != list(map(name_key, names)):
            wanted = f"{listed(several)}, in this order" if several else "one target"
            raise InputError(
                f"the model was trained to predict {wanted}, but the data has {listed(names) or 'one'}"
            )
        return ""
    trained = history.target or (history.config or {}).get("init_args", {}).get("target")
    if not isinstance(trained, str) or len(names) != 1 or name_key(trained) == name_key(names[0]):
        return ""
    change = f"the model was trained to predict {trained!r}, but data.target is {names[0]!r}"
    if not fitting and name_key(trained) in map(name_key, contents.header):
        raise InputError(f"{change}, and the data has both columns")
    return f"Note that {change}. They are taken to be one quantity, in one unit"


def _range_notes(scaling: Scaling, draw: Draw) -> Iterator[str]:
    """One for each feature that lies mostly beyond its training range, as after a change of unit."""
    held = ", and is held at the edge" * scaling.clip
    for split, records in draw.splits.items() if scaling.features else ():
        counts = scaling.outside(np.asarray(packed(records, scaling))).sum(axis=0) if records else ()
        for name, count, low, high in zip(scaling.number_columns, counts, *scaling.edges, strict=False):
            if count > len(records) / 2:
                yield (
                    f"In {count} of the {len(records)} {split} rows, {name!r} is outside its training range, "
                    f"{low:g} to {high:g}{held}. Is it in another unit?"
                )
