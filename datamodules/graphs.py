"""Any PyG data set of molecules."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset

from datamodules.assembled import AssembledDataModule, MinMax
from datamodules.compounds import Compounds, report_stripped
from datamodules.featurisation import Graph
from datamodules.fraction_split import FractionSplit
from datamodules.records import Columns, Contents, Record, Source, valid_records, with_a_label
from qgnn.errors import InputError, check_integer
from qgnn.reading.cells import LARGEST_VALUE, to_number
from qgnn.reading.labels import to_label


class GraphDataModule(AssembledDataModule):
    """A PyG data set whose items carry ``smiles`` and ``y``. Graphs are rebuilt from the SMILES.

    Args:
        dataset: the data set, or from Python any sequence of ``Data``.
        target: the position of the target in ``y``, or a list of several. None if ``y`` holds one value.
        test_dataset: test items, which replace test_fraction.
        val_fraction: the share of the molecules held out for validation.
        test_fraction: the share of the molecules held out for testing.
        split_seed: seeds the split.
        n_train: keeps only this many of the training items. Smaller sets are nested in larger ones.
        batch_size: None for full-batch training.
        max_atoms: the most heavy atoms in a molecule. None for no limit.
        scale_target: maps the training targets to [-1, 1], so that any unit trains alike.
        drop_invalid: drops and counts bad items instead of stopping at the first.
        task: the name of a ``qgnn.tasks.Task``. None for a trained model's own, or else classification if
            ``y`` is text and regression if it holds numbers.
        split: "random", or "scaffold" to keep molecules of one Bemis-Murcko scaffold in one split and fold.
        salts: for a salt or a mixture, "refuse" it, keep its "largest" fragment, or keep it "whole".
            None to refuse it. A trained model keeps its own way.
    """

    def __init__(
        self,
        dataset: Dataset,
        target: int | list[int] | None = None,
        test_dataset: Dataset | None = None,
        val_fraction: float = 0.0,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        n_train: int | None = None,
        batch_size: int | None = 16,
        max_atoms: int | None = None,
        scale_target: bool = True,
        drop_invalid: bool = False,
        task: str | None = None,
        split: str = "random",
        salts: str | None = None,
    ) -> None:
        positions = tuple(target) if isinstance(target, list | tuple) else () if target is None else (target,)
        for position in positions:
            check_integer("data.target", position, least=0)
        if len(set(positions)) < len(positions):
            raise InputError(f"data.target names a position twice: {target}")
        super().__init__(
            _Items(dataset, test_dataset, positions, Compounds(salts, max_atoms), drop_invalid),
            FractionSplit(val_fraction, test_fraction, split_seed, n_train, drop_invalid, split),
            MinMax(clip=False) if scale_target else None,
            batch_size,
            task,
        )


@dataclass(frozen=True, eq=False)
class _Items(Source):
    dataset: Any
    test_dataset: Any
    positions: tuple[int, ...]
    compounds: Compounds
    drop_invalid: bool

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(map(str, self.positions)) if len(self.positions) > 1 else ()

    def read(self, columns: Columns) -> Contents:
        labels = columns.labels
        if labels is None:
            labels = bool(len(self.dataset)) and isinstance(getattr(self.dataset[0], "y", None), str)
        if labels and len(self.positions) > 1:
            raise InputError(f"classification predicts one target; data.target has {len(self.positions)}")
        salts = self.compounds.salts_for(columns.salts)
        convert = partial(self._convert, replace(self.compounds, salts=salts), labels)
        records = self._read("data.dataset", self.dataset, convert)
        test = (
            None if self.test_dataset is None else self._read("data.test_dataset", self.test_dataset, convert)
        )
        report_stripped([*records, *(test or ())])
        return Contents(records, Columns(labels=labels, salts=salts), test, self.targets)

    def files(self) -> list[Path]:
        paths = [path for dataset in (self.dataset, self.test_dataset) for path in _processed_paths(dataset)]
        return [path for path in paths if path.is_file()]

    def _read(self, setting: str, dataset: Any, convert: Callable) -> list[Record]:
        if not len(dataset):
            raise InputError(f"{setting} is empty")
        items = ((f"{setting}, item {index}", dataset[index]) for index in range(len(dataset)))
        return with_a_label(valid_records(items, convert, self.drop_invalid), self.targets, setting)

    def _convert(self, compounds: Compounds, labels: bool, item: Any) -> tuple[Graph, Any]:
        for field in ("smiles", "y"):
            if getattr(item, field, None) is None:
                raise InputError(f"it has no `{field}`")
        target = self._target(labels, item.y)
        return compounds.graph(item.smiles), target

    def _target(self, labels: bool, y: Any) -> Any:
        if isinstance(y, str):
            return to_label("y", y, is_class=True) if labels else to_number("y", y, ".")
        values = torch.as_tensor(y, dtype=torch.float64).flatten().tolist()
        if max(self.positions) >= len(values) if self.positions else len(values) != 1:
            raise InputError(f"its y holds {len(values)} values; set data.target to positions among them")
        chosen = tuple(values[position] for position in self.positions or [0])
        for value in chosen:
            if abs(value) > LARGEST_VALUE or (math.isnan(value) and len(chosen) == 1):
                raise InputError(f"its target is {value}")
        if labels:
            return f"{chosen[0]:.15g}"
        return chosen if len(chosen) > 1 else chosen[0]


def _processed_paths(dataset: Any) -> Iterator[Path]:
    try:
        yield from map(Path, getattr(dataset, "processed_paths", ()))
    except NotImplementedError:  # PyG's answer for a data set that lives only in memory
        return
