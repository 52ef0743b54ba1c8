"""Labelled rows in their own units, and the sources that give them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qgnn.data import History, Molecules, Samples, Scaling
from qgnn.data.keys import row_key, ties_of
from qgnn.errors import InputError
from qgnn.tasks import Task

logger = logging.getLogger(__name__)
Item = TypeVar("Item")


class Record(NamedTuple):
    """A sample: where it comes from, its feature values or graph, its target, and the label of its group."""

    origin: str
    inputs: Any
    target: float
    group: str = ""


class Contents(NamedTuple):
    """What a source holds. ``test`` is None unless the test records come separately.

    A file also gives the name of its ``target``, and those of all its ``columns``.
    """

    records: Sequence[Record]
    features: tuple[str, ...] = ()
    test: Sequence[Record] | None = None
    target: str | None = None
    columns: Sequence[str] = ()


class Source:
    """Where the records of a datamodule come from."""

    def read(self, features: tuple[str, ...]) -> Contents:
        """With the columns that a trained model takes or, if ``features`` is empty, with its own choice."""
        raise NotImplementedError

    def files(self) -> list[Path]:
        raise NotImplementedError


def targets_of(records: Sequence[Record]) -> np.ndarray:
    return np.array([record.target for record in records])


def values_of(records: Sequence[Record], task: Task) -> np.ndarray:
    """(rows, features + 1) values in their own units, the encoded target last. Molecules have no features."""
    features = [record.inputs if isinstance(record.inputs, np.ndarray) else () for record in records]
    return np.column_stack([features, task.encode(targets_of(records))])


def fit_scaling(records: Sequence[Record], features: Sequence[str], clip: bool, task: Task) -> Scaling:
    values = values_of(records, task)[:, : len(features)]
    return Scaling.fit(features, values, task.encode(targets_of(records)), clip, task)


def edge_distance(records: Sequence[Record], history: History) -> float:
    """How far the values that bounded the training rows are from being here, as a share of their range.

    It is 0 for the training file, in any order and however it has grown, and infinite without a scaling.
    """
    if not history.scaling:
        return np.inf
    rows, edges = values_of(records, history.task), history.scaling.edges
    span = edges[1] - edges[0]
    return float((np.abs(rows - edges[:, None]).min(axis=1) / np.where(span > 0, span, 1)).max())


def is_training_table(records: Sequence[Record], history: History) -> bool:
    """Whether the edges are a hundred times nearer than other data of this size would bring them."""
    return edge_distance(records, history) < 0.01 / len(records)


def samples_from(records: Sequence[Record], history: History, keys: np.ndarray) -> Samples | None:
    if not records:
        return None
    inputs, task = packed([record.inputs for record in records]), history.task
    return Samples.scaled(inputs, task.encode(targets_of(records)), history.scaling, keys=keys, task=task)


def packed(inputs: Sequence[Any]) -> np.ndarray | Molecules:
    """The inputs of some records as one (rows, features) array, or as molecules."""
    return np.array(inputs) if isinstance(inputs[0], np.ndarray) else Molecules.pack(inputs)


def keys_of(records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    """The keys and the ties of ``qgnn.data.keys``."""
    molecules = bool(records) and hasattr(records[0].inputs, "smiles")
    each = (row_key(r.inputs.smiles if molecules else r.inputs, r.target, r.group) for r in records)
    keys = np.fromiter(each, np.dtype((np.int64, 3)), len(records))
    return keys, ties_of(keys, molecules)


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
