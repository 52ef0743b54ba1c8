"""Labelled rows in their own units, and the sources that give them."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qgnn.data import History, Molecules, Samples, Scaling
from qgnn.data.keys import row_keys, ties_of
from qgnn.errors import InputError
from qgnn.reading.labels import distinct_labels, label_key
from qgnn.tasks import MultiLabel, Task

logger = logging.getLogger(__name__)
Item = TypeVar("Item")


class Record(NamedTuple):
    """A sample: where it comes from, and its graph or the values in its columns of numbers.

    The ``target`` is a number, a tuple of several with NaN for any that is missing, or the label of a class.
    """

    origin: str
    inputs: Any
    target: Any
    group: str = ""
    categories: tuple[str, ...] = ()


class Columns(NamedTuple):
    """How a source is read: its input columns, those of them that hold categories, and the kind of target.

    With no ``features``, or with ``labels`` or ``salts`` None, the source makes its own choice.
    ``met_salts`` is false in a prediction by a model that is known to have trained on none.
    """

    features: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    labels: bool | None = None
    salts: str | None = None
    met_salts: bool = True

    @classmethod
    def of(cls, history: History) -> Columns:
        scaling = history.scaling
        names = (tuple(scaling.columns), tuple(scaling.categories)) if scaling else ((), ())
        salts = "refuse" if history.rows is None else history.salts  # 0.1.0 knew no other way
        return cls(*names, history.task.takes_labels, salts)

    @classmethod
    def to_predict(cls, history: History) -> Columns:
        return cls.of(history)._replace(met_salts=history.coverage is None or history.coverage.has_salts)

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.features if name not in self.categories]


class Contents(NamedTuple):
    """What a source holds. ``test`` is None unless the test records come separately.

    ``targets`` names what is predicted, where it has a name, and a file gives its whole ``header``.
    ``yes_or_no`` is whether several targets were written as such words.
    """

    records: Sequence[Record]
    columns: Columns = Columns()
    test: Sequence[Record] | None = None
    targets: tuple[str, ...] = ()
    header: Sequence[str] = ()
    yes_or_no: bool = False


class Source:
    """Where the records of a datamodule come from."""

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of those that the user chose."""
        return ()

    def read(self, columns: Columns) -> Contents:
        raise NotImplementedError

    def files(self) -> list[Path]:
        raise NotImplementedError


def targets_of(records: Sequence[Record]) -> np.ndarray:
    """(rows,) numbers or labels, or (rows, targets) numbers."""
    targets = [record.target for record in records]
    return np.array(targets, object if targets and isinstance(targets[0], str) else None)


def has_classes(task: Task) -> bool:
    """Whether its targets are classes, which have no range and lose nothing to rounding."""
    return task.takes_labels or isinstance(task, MultiLabel)


def values_of(records: Sequence[Record], task: Task) -> np.ndarray:
    """(rows, columns) numbers in their own units, encoded targets last. Categories and classes are none."""
    features = np.array([r.inputs if isinstance(r.inputs, np.ndarray) else () for r in records])
    return features if has_classes(task) else np.column_stack([features, task.encode(targets_of(records))])


def edges_of(scaling: Scaling, task: Task) -> np.ndarray:
    """(2, columns): the lowest and the highest of the training rows' ``values_of``."""
    targets = () if has_classes(task) else range(len(scaling.features), scaling.edges.shape[1])
    return scaling.edges[:, [*range(len(scaling.number_columns)), *targets]]


def fit_scaling(records: Sequence[Record], columns: Columns, clip: bool, task: Task) -> Scaling:
    categories = {
        name: distinct_labels(Counter(record.categories[position] for record in records))
        for position, name in enumerate(columns.categories)
    }
    names = [
        *columns.numbers,
        *(f"{name}={label}" for name, labels in categories.items() for label in labels),
    ]
    values = _features(records, categories) if names else np.empty((len(records), 0))
    scaling = Scaling.fit(names, values, task.encode(targets_of(records)), clip, task)
    return replace(scaling, categories=categories, column_order=list(columns.features) if categories else [])


def edge_distance(records: Sequence[Record], history: History) -> float:
    """How far the values that bounded the training rows are from being here, as a share of their range.

    It is 0 for the training file, in any order and however it has grown, and infinite without such values.
    """
    if not history.scaling or not (edges := edges_of(history.scaling, history.task)).size:
        return np.inf
    rows, span = values_of(records, history.task), edges[1] - edges[0]
    return float((np.fmin.reduce(np.abs(rows - edges[:, None]), axis=1) / np.where(span > 0, span, 1)).max())


def is_training_table(records: Sequence[Record], history: History) -> bool:
    """Whether the edges are a hundred times nearer than other data of this size would bring them."""
    return edge_distance(records, history) < 0.01 / len(records)


def samples_from(records: Sequence[Record], history: History, keys: np.ndarray) -> Samples | None:
    if not records:
        return None
    inputs, task = packed(records, history.scaling), history.task
    return Samples.scaled(inputs, task.encode(targets_of(records)), history.scaling, keys=keys, task=task)


def packed(records: Sequence[Record], scaling: Scaling | None) -> np.ndarray | Molecules:
    """The inputs as molecules, or as (rows, features) values with the scaling's categories one-hot."""
    if isinstance(records[0].inputs, np.ndarray):
        return _features(records, scaling.categories if scaling else {})
    return Molecules.pack([record.inputs for record in records])


def _features(records: Sequence[Record], categories: Mapping[str, Sequence[str]]) -> np.ndarray:
    """A label that is not among its column's ``categories`` sets no indicator."""
    parts = [np.array([record.inputs for record in records])]
    for position, labels in enumerate(categories.values()):
        numbers = {label_key(label): number for number, label in enumerate(labels)}
        found = [numbers.get(label_key(record.categories[position]), -1) for record in records]
        parts.append(np.equal.outer(found, range(len(labels))))
    return np.hstack(parts)


def keys_of(records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    """The keys and the ties of ``qgnn.data.keys``."""
    molecules = bool(records) and hasattr(records[0].inputs, "smiles")
    keys = row_keys(
        [record.inputs.smiles if molecules else record.inputs for record in records],
        [record.target for record in records],
        [record.group for record in records],
        [record.categories for record in records],
    )
    return keys, ties_of(keys, molecules)


def with_a_label(records: list[Record], names: Sequence[str], where: str) -> list[Record]:
    """Without those that lack all of their several targets, as many do when few of a file's are chosen."""
    if not isinstance(records[0].target, tuple):
        return records
    kept = [record for record in records if not all(map(math.isnan, record.target))]
    if not kept:
        raise InputError(f"no row of {where} has a label for any of the targets")
    if dropped := len(records) - len(kept):
        logger.warning("Left out %d of the %d rows of %s: they have no label", dropped, len(records), where)
    if (gaps := np.isnan(targets_of(kept)).sum(axis=0)).any():
        counts = ", ".join(f"{count} of {name!r}" for name, count in zip(names, gaps, strict=True) if count)
        logger.info("Missing labels in the %d rows of %s: %s", len(kept), where, counts)
    return kept


def valid_rows(items: Iterable[tuple[str, Item]], parse: Callable[[Item], Record]) -> list[Record]:
    """The records of (origin, item) pairs, where none may be dropped since positions would shift."""
    records = []
    for origin, item in items:
        try:
            records.append(parse(item))
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
    return records


def valid_records(
    items: Iterable[tuple[str, Item]],
    convert: Callable[[Item], tuple[Any, ...]],
    drop_invalid: bool,
    report: Callable[[str], None] = logger.warning,
) -> list[Record]:
    """The records of (origin, item) pairs. Unless asked to drop, a bad one stops."""
    records, dropped, first_fault = [], 0, ""
    for origin, item in items:
        try:
            records.append(Record(origin, *convert(item)))
        except InputError as error:
            dropped, first_fault = dropped + 1, first_fault or f"{origin}: {error}"
        # Dropping is a remedy only once some row is known to be good.
        if dropped and records and not drop_invalid:
            raise InputError(f"{first_fault}\nSet data.drop_invalid=true to leave out such rows")
    if dropped and not records:
        raise InputError(
            f"all {dropped} rows are invalid. The first is {first_fault}" if dropped > 1 else first_fault
        )
    if dropped:
        report(f"Dropped {dropped} of {dropped + len(records)} rows. The first is {first_fault}")
    return records
