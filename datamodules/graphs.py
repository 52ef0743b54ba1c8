"""Any PyG data set of molecules."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset

from datamodules.assembled import AssembledDataModule, MinMax
from datamodules.featurisation import Graph, graph_within
from datamodules.fraction_split import FractionSplit
from datamodules.records import Contents, Record, Source, valid_records
from qgnn.errors import InputError, check_integer
from qgnn.reading.cells import LARGEST_VALUE


class GraphDataModule(AssembledDataModule):
    """A PyG data set whose items carry ``smiles`` and ``y``. Graphs are rebuilt from the SMILES.

    Args:
        dataset: the data set, or from Python any sequence of ``Data``.
        target: the position of the target in ``y``. None if ``y`` holds one value.
        test_dataset: test items, which replace test_fraction.
        val_fraction: the share of the molecules held out for validation.
        test_fraction: the share of the molecules held out for testing.
        split_seed: seeds the split.
        n_train: keeps only this many of the training items. Smaller sets are nested in larger ones.
        batch_size: None for full-batch training.
        max_atoms: the most heavy atoms in a molecule. None for no limit.
        scale_target: maps the training targets to [-1, 1], so that any unit trains alike.
        drop_invalid: drops and counts bad items instead of stopping at the first.
        task: the name of a ``qgnn.tasks.Task``. None for regression, or a trained model's own.
    """

    def __init__(
        self,
        dataset: Dataset,
        target: int | None = None,
        test_dataset: Dataset | None = None,
        val_fraction: float = 0.0,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        n_train: int | None = None,
        batch_size: int | None = 16,
        max_atoms: int | None = 20,
        scale_target: bool = True,
        drop_invalid: bool = False,
        task: str | None = None,
    ) -> None:
        if max_atoms is not None:
            check_integer("data.max_atoms", max_atoms)
        if target is not None:
            check_integer("data.target", target, least=0)
        super().__init__(
            _Items(dataset, test_dataset, target, max_atoms, drop_invalid),
            FractionSplit(val_fraction, test_fraction, split_seed, n_train, drop_invalid),
            MinMax(clip=False) if scale_target else None,
            batch_size,
            task,
        )


@dataclass(frozen=True, eq=False)
class _Items(Source):
    dataset: Any
    test_dataset: Any
    target: int | None
    max_atoms: int | None
    drop_invalid: bool

    def read(self, features: tuple[str, ...]) -> Contents:
        records = self._read("data.dataset", self.dataset)
        test = None if self.test_dataset is None else self._read("data.test_dataset", self.test_dataset)
        return Contents(records, test=test)

    def files(self) -> list[Path]:
        paths = [path for dataset in (self.dataset, self.test_dataset) for path in _processed_paths(dataset)]
        return [path for path in paths if path.is_file()]

    def _read(self, setting: str, dataset: Any) -> list[Record]:
        if not len(dataset):
            raise InputError(f"{setting} is empty")
        items = ((f"{setting}, item {index}", dataset[index]) for index in range(len(dataset)))
        return valid_records(items, self._convert, self.drop_invalid)

    def _convert(self, item: Any) -> tuple[Graph, float]:
        for field in ("smiles", "y"):
            if getattr(item, field, None) is None:
                raise InputError(f"it has no `{field}`")
        values = torch.as_tensor(item.y, dtype=torch.float64).flatten().tolist()
        if len(values) != 1 if self.target is None else self.target >= len(values):
            raise InputError(f"its y holds {len(values)} values; set data.target to the position of one")
        value = values[self.target or 0]
        if not abs(value) <= LARGEST_VALUE:
            raise InputError(f"its target is {value}")
        return graph_within(self.max_atoms, item.smiles), value


def _processed_paths(dataset: Any) -> Iterator[Path]:
    try:
        yield from map(Path, getattr(dataset, "processed_paths", ()))
    except NotImplementedError:  # PyG's answer for a data set that lives only in memory
        return
