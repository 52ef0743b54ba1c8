"""Seeded splits of a user's own samples."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from datamodules.scaled import ScaledDataModule
from qgnn.data import Split
from qgnn.errors import InputError, check_integer, check_number

logger = logging.getLogger(__name__)
Item = TypeVar("Item")


class Record(NamedTuple):
    """A labelled sample: where it comes from, its feature values or graph, and its target."""

    origin: str
    inputs: Any
    target: float


class UserDataModule(ScaledDataModule):
    """Splits the records that a subclass reads, keeping those with one ``identity`` together."""

    def __init__(
        self,
        val_fraction: float,
        test_fraction: float,
        split_seed: int,
        n_train: int | None,
        batch_size: int | None,
        drop_invalid: bool,
        fit_scaling: bool,
    ) -> None:
        super().__init__(batch_size, fit_scaling)
        check_number("data.val_fraction", val_fraction, most=1)
        check_number("data.test_fraction", test_fraction, most=1)
        check_integer("data.split_seed", split_seed, least=0)
        if n_train is not None:
            check_integer("data.n_train", n_train)
        self.val_fraction, self.test_fraction = val_fraction, test_fraction
        self.split_seed, self.n_train, self.drop_invalid = split_seed, n_train, drop_invalid
        self.dropped = 0
        self._splits: dict[Split, list[Record]] | None = None

    def read(self) -> tuple[list[Record], list[Record] | None]:
        """The records to split, and the test records if they come separately."""
        raise NotImplementedError

    def identity(self, record: Record) -> Hashable:
        return record.origin

    def records(self, split: Split) -> list[Record]:
        if self._splits is None:
            self.dropped = 0
            self._splits = self._split(*self.read())
        return self._splits[split]

    def forget_records(self) -> None:
        self._splits = None

    def origin(self, split: Split, index: int) -> str:
        """Where a sample comes from, for a message about it."""
        return self.records(split)[index].origin

    def valid_records(
        self, items: Iterable[tuple[str, Item]], convert: Callable[[Item], tuple[Any, float]]
    ) -> list[Record]:
        """Converts (origin, item) pairs. One that is refused is an error, or on request is dropped."""
        records, dropped, first_fault = [], 0, ""
        for origin, item in items:
            try:
                records.append(Record(origin, *convert(item)))
            except InputError as error:
                fault = f"{origin}: {error}"
                if not self.drop_invalid:
                    raise InputError(f"{fault}\nSet data.drop_invalid=true to leave out such rows") from None
                dropped, first_fault = dropped + 1, first_fault or fault
        if dropped and not records:
            raise InputError(f"all {dropped} rows are invalid. The first is {first_fault}")
        if dropped:
            logger.warning(
                "Dropped %d of %d rows. The first is %s", dropped, dropped + len(records), first_fault
            )
        self.dropped += dropped
        return records

    def _split(self, records: list[Record], test: list[Record] | None) -> dict[Split, list[Record]]:
        groups: dict[Hashable, list[Record]] = {}
        for record in records:
            groups.setdefault(self.identity(record), []).append(record)
        members, count = list(groups.values()), len(groups)
        order = np.random.default_rng(self.split_seed).permutation(count)
        test_end = _share(self.test_fraction, count) if test is None else 0
        val_end = test_end + _share(self.val_fraction, count)
        if val_end >= count:
            raise InputError(
                f"data.test_fraction ({self.test_fraction}) and data.val_fraction ({self.val_fraction}) "
                f"leave none of the {count} distinct samples for training"
            )
        drawn_test, val, train = (
            [record for group in part for record in members[group]]
            for part in np.split(order, [test_end, val_end])
        )
        if self.n_train is not None and self.n_train > len(train):
            raise InputError(
                f"data.n_train ({self.n_train}) is above the {len(train)} rows left for training"
            )

        def unseen(record: Record) -> tuple[Any, float]:
            if twins := groups.get(self.identity(record)):
                raise InputError(f"this test sample is also in the training data ({twins[0].origin})")
            return record.inputs, record.target

        test = drawn_test if test is None else self.valid_records(((r.origin, r) for r in test), unseen)
        return {"train": train[: self.n_train], "val": val, "test": test}


def _share(fraction: float, count: int) -> int:
    return max(round(fraction * count), 1) if fraction else 0
