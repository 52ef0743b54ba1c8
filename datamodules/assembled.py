"""A datamodule made of three parts: a source of records, a way to split them, and a way to scale them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.format1 import recover_rows
from datamodules.records import Contents, Record, Source, fit_scaling, samples_from, targets_of
from datamodules.splitting import Draw, Splitter
from qgnn.data import SPLITS, History, Samples, Scaling, Split, SplitDataModule, declared_task
from qgnn.errors import InputError
from qgnn.reading.reader import name_key
from qgnn.tasks import Regression, Task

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
        task: its name. None for that of the model, or else regression.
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
            self.task = Task.named(task)
        self._contents: dict[tuple[str, ...], Contents] = {}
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
        contents = self._read(tuple(history.scaling.features) if history and history.scaling else ())
        if history:
            self._note(_check_target(history, contents, fitting))
        if history and history.rows is None:
            kinds = {kind.__name__ for kind in type(self).__mro__}
            history, note = recover_rows(history, kinds, self._source, contents, self._splitter)
            self._note(note)
        task = declared_task(self)
        if history:
            history.check_task(task)
        draw = self._splitter.draw(contents, history or History(None, task=task or Regression()), fitting)
        self._note(*draw.notes)
        if history is None:
            train, scale = draw.splits["train"], self._scale
            task = (task or Regression()).fit(targets_of(train))
            scaling = fit_scaling(train, contents.features, scale.clip, task) if scale else None
            history = History(scaling, task=task)
        samples = {split: samples_from(draw.splits[split], history, draw.keys[split]) for split in SPLITS}
        if history.scaling and history.scaling.clip:
            self._note(*_range_notes(history.scaling, draw))
        after = history.followed_by(History(history.scaling, draw.remembered, history.task, contents.target))
        return _Served(draw, after, samples)

    def _read(self, features: tuple[str, ...]) -> Contents:
        if features not in self._contents:
            contents = self._source.read(features)
            self._contents[features] = self._contents[contents.features] = contents
        return self._contents[features]

    def _note(self, *notes: str) -> None:
        """Each once, though the data is drawn again whenever a model has learnt more."""
        for note in notes:
            if note and note not in self._noted:
                self._noted.add(note)
                logger.warning(note)


def _check_target(history: History, contents: Contents, fitting: bool) -> str:
    """Refuses to score against a column beside the model's own. Returns a note for any other new name."""
    trained = history.target or (history.config or {}).get("init_args", {}).get("target")
    if not isinstance(trained, str) or not contents.target or name_key(trained) == name_key(contents.target):
        return ""
    change = f"the model was trained to predict {trained!r}, but data.target is {contents.target!r}"
    if not fitting and name_key(trained) in map(name_key, contents.columns):
        raise InputError(f"{change}, and the data has both columns")
    return f"Note that {change}. They are taken to be one quantity, in one unit"


def _range_notes(scaling: Scaling, draw: Draw) -> Iterator[str]:
    """One for each feature that lies mostly beyond its training range, as after a change of unit."""
    for split, records in draw.splits.items():
        counts = scaling.outside(np.array([r.inputs for r in records])).sum(axis=0) if records else ()
        for name, count, low, high in zip(scaling.features, counts, *scaling.edges, strict=False):
            if count > len(records) / 2:
                yield (
                    f"In {count} of the {len(records)} {split} rows, {name!r} is outside its training range, "
                    f"{low:g} to {high:g}, and is held at the edge. Is it in another unit?"
                )
