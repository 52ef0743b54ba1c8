"""A user's table of numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from datamodules.files import FileDataModule
from datamodules.reader import FileFormat, Row, TableReader
from datamodules.scaled import Unscaled, model_features
from qgnn.data import Split
from qgnn.errors import InputError


class TableDataModule(FileDataModule):
    """Numeric features and a target from a CSV or TSV file, scaled by the training rows' ranges.

    Args:
        path: the file.
        target: the column to predict.
        features: the input columns. None for all but the target.
        test_path: a file of test rows, which replaces test_fraction.
        val_fraction: the share of the rows held out for validation.
        test_fraction: the share of the rows held out for testing.
        split_seed: seeds the split.
        n_train: keeps only this many of the training rows. Smaller sets are nested in larger ones.
        batch_size: None for full-batch training.
        drop_invalid: drops and counts bad rows instead of stopping at the first.
        delimiter: None to find a comma, semicolon, tab or bar in the header.
        decimal: the decimal mark. None to take it from the numbers.
        encoding: the text encoding of the files.
    """

    input_kind = "table"

    def __init__(
        self,
        path: str | None = None,
        target: str | None = None,
        features: list[str] | None = None,
        test_path: str | None = None,
        val_fraction: float = 0.0,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        n_train: int | None = None,
        batch_size: int | None = None,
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
            fit_scaling=True,
        )
        if features is not None and (not features or isinstance(features, str)):
            raise InputError(f"data.features must be a list of at least one column name; got {features!r}")
        self.features = features
        self._columns_read: list[str] = []

    def required_columns(self) -> list[str]:
        return list((self.scaling and self.scaling.features) or self.features or self._columns_read)

    def row_parser(self, reader: TableReader, targets: list[str]) -> Callable[[Row], tuple[Any, list[float]]]:
        chosen = self.required_columns()
        names = chosen or reader.columns_except(self.target)
        hint = "" if chosen else ". Every named column is used unless data.features lists some"
        if not names:
            raise InputError(f"{reader.path} has no column besides the target")
        numbers = reader.numbers([*names, *targets])
        if targets:
            self._columns_read = names

        def parse(row: Row) -> tuple[np.ndarray, list[float]]:
            try:
                values = numbers.of(row)
            except InputError as error:
                raise InputError(f"{error}{hint}") from None
            return np.array(values[: len(names)]), values[len(names) :]

        return parse

    def unscaled(self, split: Split) -> Unscaled | None:
        if self.required_columns() != self._columns_read:
            self.forget_records()
        records = self.records(split)
        if not records:
            return None
        _, features, targets = zip(*records, strict=True)
        return Unscaled(np.array(features), np.array(targets), tuple(self._columns_read))

    def predict(self, model: Any, inputs: list[Any]) -> list[float | str]:
        return model(model_features(np.array(inputs), self.scaling)).tolist()
