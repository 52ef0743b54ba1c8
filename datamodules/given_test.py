"""Test records that come separately from the training data, and must not repeat it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from datamodules.parents import parent_digests
from datamodules.records import (
    Contents,
    Record,
    has_classes,
    keys_of,
    targets_of,
    valid_records,
    values_of,
)
from datamodules.rounding import rounded_twins
from datamodules.scaffolds import scaffold_digests
from datamodules.splitting import Draw
from qgnn.data import History
from qgnn.data.keys import PARENT, ROW, SCAFFOLD, is_tied, parents_of, repeat_by_chance
from qgnn.errors import InputError
from qgnn.reading.labels import label_key
from qgnn.tasks import Classification, Task


def add_given_test(
    draw: Draw, contents: Contents, own_keys: np.ndarray, history: History, task: Task, drop_invalid: bool
) -> None:
    """Makes them the draw's test split. One that repeats training data or has a new class is a bad row."""
    records, training = contents.test or [], history.keys("train", "val", "spare")
    keys, ties = keys_of(records)
    tied, repeated = is_tied(ties, training), np.isin(keys[:, ROW], training[:, ROW])
    if (repeated & ~tied).any() and repeat_by_chance(keys[:, ROW], training[:, ROW]):
        draw.notes.append(
            f"{repeated.sum()} of the {len(keys)} test rows equal a training row. They are kept, "
            "since the training rows repeat one another as often"
        )
        repeated[:] = False
    twins, at_hand = np.full(len(keys), -1), np.flatnonzero(np.isin(own_keys[:, ROW], training[:, ROW]))
    if contents.columns.numbers and len(at_hand):
        values = _comparable([*records, *(contents.records[row] for row in at_hand.tolist())], task)
        twins = np.append(at_hand, -1)[rounded_twins(values[: len(records)], values[len(records) :])]
    if isinstance(task, Classification):
        task = task.fit(targets_of(draw.splits["train"]))
    seen = tied | repeated | (twins >= 0)
    numbered = [*enumerate(own_keys[:, :PARENT].tolist())]
    first_with = {digest: row for row, key in reversed(numbered) for digest in key}

    kept: list[int] = []

    def unseen(row: int) -> tuple[Any, ...]:
        if not seen[row]:
            if isinstance(task, Classification):
                task.position(records[row].target)
            kept.append(row)
            return records[row][1:]
        digests = [*ties[row].tolist(), int(keys[row, ROW])]
        twin = next((first_with[digest] for digest in digests if digest in first_with), twins[row])
        where = f" ({contents.records[twin].origin})" if twin >= 0 else ""
        what = "this test sample or its group" if records[row].group else "this test sample"
        how = "" if tied[row] or repeated[row] else ", to the digits that both files show"
        raise InputError(f"{what} is also in the training data{where}{how}")

    items = ((record.origin, row) for row, record in enumerate(records))
    draw.splits["test"] = valid_records(items, unseen, drop_invalid, draw.notes.append)
    draw.keys["test"] = keys[kept]
    draw.notes += _relatives(draw)


def _relatives(draw: Draw) -> Iterator[str]:
    """Notes on the test rows that would have shared a split with a training row."""
    records, train, test = draw.splits["test"], draw.keys["train"], draw.keys["test"].copy()
    test[:, PARENT], shared = parent_digests(records), {}
    if train[:, SCAFFOLD].any():
        shared["scaffold"] = np.isin(scaffold_digests(records), train[:, SCAFFOLD]).sum()
    if train[:, PARENT].any() or test[:, PARENT].any():
        shared["parent compound"] = np.isin(parents_of(test), parents_of(train)).sum()
    for what, count in shared.items():
        if count:
            yield (
                f"{count} of the {len(test)} test rows have the {what} of a training row. "
                "They are kept, since they were given separately"
            )


def _comparable(records: Sequence[Record], task: Task) -> np.ndarray:
    """``values_of`` without gaps, and a number that is equal for rows with the same labels and gaps."""
    values = np.nan_to_num(values_of(records, task))
    labels = [(*record.categories, *_in_words(record.target, task)) for record in records]
    if not labels[0]:
        return values
    numbers: dict[tuple[str, ...], int] = {}
    return np.column_stack(
        [values, [numbers.setdefault(tuple(map(label_key, own)), len(numbers)) for own in labels]]
    )


def _in_words(target: Any, task: Task) -> Sequence[str]:
    """What ``values_of`` does not say of a row's targets: its classes, or which numbers are missing."""
    if isinstance(target, tuple):
        return [str(value if has_classes(task) else math.isnan(value)) for value in target]
    return [target] if isinstance(target, str) else []
