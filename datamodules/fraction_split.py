"""The split of a user's own records: by seeded shares, except where a trained model has met them before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from datamodules.given_test import add_given_test
from datamodules.labelled import check_can_split, class_numbers, stratified
from datamodules.parents import parent_digests
from datamodules.records import (
    Contents,
    Record,
    edge_distance,
    edges_of,
    is_training_table,
    keys_of,
    values_of,
)
from datamodules.rounding import may_be_rounded
from datamodules.scaffolds import scaffold_digests, scaffolds_to_hold_out
from datamodules.splitting import Draw, Splitter
from qgnn.data import History
from qgnn.data.history import PARTS
from qgnn.data.keys import (
    INPUTS,
    PARENT,
    ROW,
    SCAFFOLD,
    group_numbers,
    is_tied,
    pair_off,
    parents_of,
    ties_of,
)
from qgnn.errors import InputError, check_choice, check_integer, check_number

_TRAIN, _VAL, _TEST, _SPARE, _NEW = range(len(PARTS) + 1)


class _Shuffle(NamedTuple):
    """Each row's group, the groups in their drawn order, each row's rank for ``n_train``, and its class."""

    groups: np.ndarray
    order: np.ndarray
    ranks: np.ndarray
    classes: np.ndarray | None


@dataclass(frozen=True)
class FractionSplit(Splitter):
    """Holds out shares of the groups. A row that is tied to no other is a group of its own.

    Scaffolds differ too much in size to be counted alike, so a split by scaffold takes shares of the rows.
    Classes keep their proportions in each split, and in the first ``n_train`` rows.
    """

    val_fraction: float
    test_fraction: float
    split_seed: int
    n_train: int | None
    drop_invalid: bool
    split: str = "random"

    def __post_init__(self) -> None:
        check_choice("data.split", self.split, ("random", "scaffold"))
        check_number("data.val_fraction", self.val_fraction, most=1)
        check_number("data.test_fraction", self.test_fraction, most=1)
        check_integer("data.split_seed", self.split_seed, least=0)
        if self.n_train is not None:
            check_integer("data.n_train", self.n_train)

    def draw(self, contents: Contents, history: History, fitting: bool) -> Draw:
        if contents.test is not None and self.test_fraction:
            return replace(self, test_fraction=0).draw(contents, history, fitting)
        keys, ties = keys_of(contents.records)
        if (parents := parent_digests(contents.records)).any() and not _split_apart(
            keys[parents != 0], history
        ):
            keys[:, PARENT] = parents
            ties = ties_of(keys, molecules=True)
        classes = class_numbers(contents.records, history.task)
        shuffle = self._shuffle(ties, classes)
        if self.split == "scaffold":
            keys[:, SCAFFOLD] = scaffold_digests(contents.records)
            ties = ties_of(keys, molecules=True)
            # The ranks stay those of the molecules, or a small n_train would hold only a few scaffolds.
            shuffle = self._shuffle(ties, classes)._replace(ranks=shuffle.ranks)
        is_first_split = not history.rows and (self.test_fraction or self.val_fraction)
        if classes is not None and history.task.takes_labels and is_first_split:
            check_can_split(contents.records, shuffle.groups, classes)
        places, slots = _recognise(keys, history)
        has_numbers = contents.columns.numbers or (contents.columns.features and classes is None)
        if has_numbers and (places == _TRAIN).sum() < len(history.keys("train")):
            if (self.test_fraction or self.val_fraction) and (places == _NEW).any():
                _check_not_rounded(contents.records, history)
            if contents.test:
                _check_not_rounded(contents.test, history)
        rows = self._rows(shuffle, np.where(_is_trained(places, keys, ties, history), _TRAIN, places), slots)
        pool, trained = rows["train"], places[rows["train"]] == _TRAIN
        # A score's training error is that of the rows which the model did train on.
        size = int(trained.sum()) if trained.any() and not fitting else self._training_size(pool, shuffle)
        rows["train"], rows["spare"] = pool[:size], pool[size:]

        draw = Draw(remembered={part: keys[rows[part]] for part in PARTS})
        for split in ("train", "val", "test"):
            draw.splits[split] = [contents.records[row] for row in rows[split]]
            draw.keys[split] = draw.remembered[split]
        if history.rows and (places != _NEW).any():
            fresh = self._rows(shuffle, np.full(len(keys), _NEW), slots * 0)
            if any(not np.array_equal(fresh[split], rows[split]) for split in ("val", "test")):
                draw.notes.append(
                    f"{(places != _NEW).sum()} rows are known to the model and keep their splits; "
                    f"the settings split the other {(places == _NEW).sum()}"
                )
        if self.split == "scaffold":
            draw.notes += self._missed_shares(rows, shuffle.groups)
        if contents.test is not None:
            met = History(None, draw.remembered)
            after = history.followed_by(met) if fitting or not history.rows else history
            add_given_test(draw, contents, keys, after, history.task, self.drop_invalid)
        return draw

    def _shuffle(self, ties: np.ndarray, classes: np.ndarray | None) -> _Shuffle:
        groups = group_numbers(ties)
        order = np.random.default_rng(self.split_seed).permutation(int(groups.max()) + 1)
        order = order if classes is None else stratified(order, groups, classes)
        return _Shuffle(groups, order, order.argsort()[groups], classes)

    def _rows(self, shuffle: _Shuffle, places: np.ndarray, slots: np.ndarray) -> dict[str, np.ndarray]:
        """The rows of the training side, of val and of test: known ones in their old order, then new ones."""
        groups, order, ranks, classes = shuffle
        sides = np.full(len(order), _NEW)
        np.minimum.at(sides, groups, places)
        for side, fraction in ((_TEST, self.test_fraction), (_VAL, self.val_fraction)):
            free = order[sides[order] == _NEW]
            if not fraction:
                sides[sides == side] = _SPARE
            elif self.split == "scaffold":
                trainable = (sides != _TEST) & (sides != _VAL)
                sides[scaffolds_to_hold_out(groups, classes, fraction, free, sides == side, trainable)] = side
            else:
                lacking = max(round(fraction * len(order)), 1) - int((sides == side).sum())
                sides[free[: max(lacking, 0)]] = side
        ranked = np.lexsort((ranks, slots))
        side_of = sides[groups[ranked]]
        val, test = side_of == _VAL, side_of == _TEST
        return {"train": ranked[~val & ~test], "val": ranked[val], "test": ranked[test]}

    def _missed_shares(self, rows: dict[str, np.ndarray], groups: np.ndarray) -> Iterator[str]:
        """A note for each split that whole scaffolds leave far from its share. An empty one is refused."""
        sizes = np.bincount(groups)
        cause = (
            f"the {len(groups)} rows have {len(sizes)} scaffold(s), the largest with {sizes.max()} rows. "
            "Molecules without a ring count as one scaffold, and so do scaffolds that data.group joins"
        )
        for split, fraction in (("test", self.test_fraction), ("val", self.val_fraction)):
            size, wanted = len(rows[split]), fraction * len(groups)
            if fraction and not size:
                raise InputError(f"no untrained scaffold can be spared for the {split} split: {cause}")
            if abs(size - wanted) > max(wanted / 4, 1):
                yield f"The {split} split has {size} rows in place of {wanted:.0f}: {cause}"

    def _training_size(self, pool: np.ndarray, shuffle: _Shuffle) -> int:
        if not len(pool):
            raise InputError(
                f"data.test_fraction ({self.test_fraction}) and data.val_fraction ({self.val_fraction}) "
                f"leave none of the {len(shuffle.order)} distinct samples for training"
            )
        if self.n_train is not None and self.n_train > len(pool):
            raise InputError(f"data.n_train ({self.n_train}) is above the {len(pool)} rows left for training")
        return self.n_train or len(pool)


def _split_apart(salts: np.ndarray, history: History) -> bool:
    """Whether the model has met any of these keys' salts without its parent. Its splits then stay."""
    known = history.keys(*PARTS)
    return bool(np.isin(salts[:, INPUTS], known[known[:, PARENT] == 0, INPUTS]).any())


def _recognise(keys: np.ndarray, history: History) -> tuple[np.ndarray, np.ndarray]:
    """Each row's remembered part, or ``_NEW``, and its position among all the remembered rows."""
    known = history.keys(*PARTS)
    slots = pair_off(keys[:, ROW], known[:, ROW])
    # A row whose target was corrected takes the place of the vanished one with its inputs.
    unplaced = np.flatnonzero((slots < 0) & ~np.isin(keys[:, ROW], history.keys("train")[:, ROW]))
    vacant = np.setdiff1d(np.arange(len(known)), slots)
    slots[unplaced] = np.append(vacant, -1)[pair_off(keys[unplaced, INPUTS], known[vacant, INPUTS])]
    slots[slots < 0] = len(known)
    ends = np.cumsum([len(history.keys(part)) for part in PARTS])
    places = ends.searchsorted(slots, "right")
    # Where a familiar table has lost training rows, its new rows may be those very ones, edited.
    if (places == _TRAIN).sum() < ends[_TRAIN] and (places != _NEW).mean() > 0.5:
        places[places == _NEW] = _SPARE
    return places, slots


def _check_not_rounded(records: Sequence[Record], history: History) -> None:
    """Refuses rows that may be rounded training rows. Digests cannot tell, and the originals are not here."""
    if not history.scaling:
        return
    has_rounded_edges = is_training_table(records, history) and edge_distance(records, history)
    edges = edges_of(history.scaling, history.task)
    if has_rounded_edges or may_be_rounded(values_of(records, history.task), edges).any():
        raise InputError(
            "this data has fewer digits than the model's training table, and may be that table with its "
            "numbers rounded. Keep the original as data.path, and give other rows as data.test_path"
        )


def _is_trained(places: np.ndarray, keys: np.ndarray, ties: np.ndarray, history: History) -> np.ndarray:
    """Also true of a further copy of a training row, and of rows of a training molecule, parent or group."""
    train = history.keys("train")
    tied = is_tied(ties, train) | np.isin(parents_of(keys), train[:, PARENT])
    return tied | ((places == _NEW) & np.isin(keys[:, ROW], train[:, ROW]))
