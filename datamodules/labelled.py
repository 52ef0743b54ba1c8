"""Splitting records class by class, and what can be wrong with their classes and categories."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from datamodules.records import Record, targets_of
from datamodules.splitting import Draw
from qgnn.data import History
from qgnn.errors import InputError
from qgnn.reading.cells import is_number
from qgnn.reading.labels import label_key, spellings_of
from qgnn.reading.reader import listed
from qgnn.tasks import Classification, MultiLabel, Task
from qgnn.tasks.targets import NamedTargets

_FEW_CLASSES = 10


def class_numbers(records: Sequence[Record], task: Task) -> np.ndarray | None:
    """(records,), or None if their targets are numbers."""
    if isinstance(task, MultiLabel):
        return task.strata(targets_of(records))
    if not isinstance(records[0].target, str):
        return None
    return np.unique([label_key(record.target) for record in records], return_inverse=True)[1]


def stratified(order: np.ndarray, groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The shuffled groups with each class spread evenly, so that any stretch has the classes in proportion.

    A group of several classes counts for the one of which it holds the largest share.
    """
    pairs, counts = np.unique([groups, classes], axis=1, return_counts=True)
    by_share = np.lexsort((-counts / np.bincount(classes)[pairs[1]], pairs[0]))
    strata = pairs[1, by_share][np.unique(pairs[0, by_share], return_index=True)[1]][order]
    places = np.empty(len(order))
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        places[own] = (np.arange(len(own)) + 0.5) / len(own)
    return order[places.argsort(kind="stable")]


def check_can_split(records: Sequence[Record], groups: np.ndarray, classes: np.ndarray) -> None:
    """Refuses a class that cannot be both trained on and held out."""
    sizes = np.bincount(np.unique([groups, classes], axis=1)[1])
    if not len(small := np.flatnonzero(sizes[classes] < 2)) or len(sizes) == 1:
        return
    first, rows, count = records[small[0]], (classes == classes[small[0]]).sum(), (sizes < 2).sum()
    if count > max(len(sizes) / 2, _FEW_CLASSES) and all(is_number(record.target) for record in records):
        raise InputError(
            f"the target has {len(sizes)} different numbers in {len(records)} rows, so it is a quantity and "
            "not classes. Set data.task=regression, or add a column of classes, such as high and low"
        )
    where = "no other row" if rows == 1 else f"{rows} rows of one group, scaffold or molecule"
    others = f" So are {count - 1} more of the {len(sizes)} classes." * int(count > 1)
    raise InputError(
        f"{first.origin}: the class {listed([first.target])} is in {where}, so it is too small to split."
        f"{others} Correct the label if it is mistyped, or remove the class"
    )


def check_trained_classes(draw: Draw, task: Classification, advice: str) -> None:
    for record in (record for records in draw.splits.values() for record in records):
        try:
            task.position(record.target)
        except InputError as error:
            raise InputError(f"{record.origin}: {error}. {advice}") from None


def check_yes_or_no(records: Sequence[Record], task: MultiLabel) -> None:
    targets = targets_of(records)
    names = task.fit(targets).targets
    for row, target in np.argwhere((targets != 0) & (targets != 1) & ~np.isnan(targets))[:1]:
        raise InputError(
            f"{records[row].origin}: the target {names[target]!r} is {targets[row, target]:g}, but several "
            "classification targets must each be 1 or 0, or empty. For numbers, set data.task to regression"
        )


def label_notes(draw: Draw, history: History) -> Iterator[str]:
    """What the user should know of labels that were merged, or that a split lacks or has alone."""
    records, scaling = [record for split in draw.splits.values() for record in split], history.scaling
    if isinstance(history.task, Classification):
        yield from _merged("the target", (record.target for record in records))
        for split, own in draw.splits.items():
            present = {label_key(record.target) for record in own}
            if own and (absent := [name for name in history.task.classes if label_key(name) not in present]):
                yield f"No {split} row is of the class {listed(absent)}, so the {split} scores leave it out"
    for split, own in draw.splits.items():
        if isinstance(history.task, NamedTargets) and (absent := history.task.unlabelled(targets_of(own))):
            yield f"No {split} row has a label for {listed(absent)}, so the {split} scores leave it out"
        if isinstance(history.task, MultiLabel) and own:
            targets = targets_of(own)
            is_uniform = (targets == 0).any(axis=0) != (targets == 1).any(axis=0)
            if uniform := list(compress(history.task.targets, is_uniform)):
                yield f"The {split} rows have only one class of {listed(uniform)}, so their AUC omits it"
    for position, (column, known) in enumerate(scaling.categories.items() if scaling else ()):
        labels, keys = [record.categories[position] for record in records], set(map(label_key, known))
        yield from _merged(f"column {column!r}", labels)
        counts = Counter(map(label_key, labels))
        if len(counts) < len(labels) / 5 and (
            lone := [name for name in known if counts[label_key(name)] == 1]
        ):
            yield f"In column {column!r}, only one row holds {listed(lone, 5)}. Is it mistyped?"
        if unseen := [label for label in labels if label_key(label) not in keys]:
            yield (
                f"In {len(unseen)} row(s), {column!r} holds {listed(sorted(set(unseen)), 5)}, which no "
                "training row has. Such a row counts as none of the known categories"
            )


def _merged(where: str, labels: Iterable[str]) -> Iterator[str]:
    alike = [same for same in spellings_of(Counter(labels)).values() if len(same) > 1]
    if alike:
        sets = "; ".join(listed(same, 5) for same in alike[:5]) + "; and more" * (len(alike) > 5)
        yield f"In {where}, these spellings count as one label: {sets}. Rename any that mean different things"
