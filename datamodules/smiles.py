"""A user's file of SMILES."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from datamodules.featurisation import graph_of
from datamodules.files import FileDataModule
from datamodules.reader import FileFormat, Row, TableReader
from datamodules.user_molecules import UserMolecules
from qgnn.data import Molecules


class SmilesDataModule(FileDataModule, UserMolecules):
    """Molecules and a target from a CSV or TSV file. No molecule is in two splits.

    Args:
        path: the file.
        target: the column to predict.
        smiles_column: the column of SMILES.
        test_path: a file of test rows, which replaces test_fraction.
        val_fraction: the share of the molecules held out for validation.
        test_fraction: the share of the molecules held out for testing.
        split_seed: seeds the split.
        n_train: keeps only this many of the training rows. Smaller sets are nested in larger ones.
        batch_size: None for full-batch training.
        max_atoms: the most heavy atoms in a labelled molecule. None for no limit.
        scale_target: maps the training targets to [-1, 1], so that any unit trains alike.
        drop_invalid: drops and counts bad rows instead of stopping at the first.
        delimiter: None to find a comma, semicolon, tab or bar in the header.
        decimal: the decimal mark. None to take it from the numbers.
        encoding: the text encoding of the files.
    """

    input_kind = "molecules"

    def __init__(
        self,
        path: str | None = None,
        target: str | None = None,
        smiles_column: str = "smiles",
        test_path: str | None = None,
        val_fraction: float = 0.0,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        n_train: int | None = None,
        batch_size: int | None = 16,
        max_atoms: int | None = 20,
        scale_target: bool = True,
        drop_invalid: bool = False,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__(
            path,
            target,
            test_path,
            FileFormat(delimiter, decimal, encoding),
            val_fraction=val_fraction,
            test_fraction=test_fraction,
            split_seed=split_seed,
            n_train=n_train,
            batch_size=batch_size,
            drop_invalid=drop_invalid,
            fit_scaling=scale_target,
        )
        self.limit_atoms(max_atoms)
        self.smiles_column = smiles_column

    def required_columns(self) -> list[str]:
        return [self.smiles_column]

    def row_parser(self, reader: TableReader, targets: list[str]) -> Callable[[Row], tuple[Any, list[float]]]:
        column, numbers = reader.column(self.smiles_column), reader.numbers(targets)
        # In prediction the model says what is too large for it.
        featurise = self.graph_within_limit if targets else graph_of
        return lambda row: (featurise(row.cells[column]), numbers.of(row))

    def predict(self, model: Any, inputs: list[Any]) -> list[float | str]:
        molecules = Molecules.pack(inputs)
        problems = model.problems(molecules)
        usable = np.flatnonzero([problem is None for problem in problems])
        outputs = iter(model(molecules.take(usable)).tolist() if len(usable) else [])
        return [next(outputs) if problem is None else problem for problem in problems]
