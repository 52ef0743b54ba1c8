"""A user's table of numbers and categories."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.assembled import MinMax
from datamodules.features import category_columns, default_features
from datamodules.file_datamodule import FileDataModule
from datamodules.file_source import FileSource, RowParser
from datamodules.fraction_split import FractionSplit
from datamodules.records import Columns
from qgnn.errors import InputError
from qgnn.reading.reader import FileFormat, Row, TableReader, listed

logger = logging.getLogger(__name__)


class TableDataModule(FileDataModule):
    """Features and targets from a CSV or TSV file, scaled by the training rows' ranges.

    A batch is (samples, features) angles in [0, π], categories one-hot, with (samples,) numbers or class
    numbers, or (samples, targets) numbers. docs/data.md has an example.

    Args:
        path: the file.
        target: the column to predict, or a list of several.
        features: the input columns. None for all but the target, the group and a running index.
        test_path: a file of test rows, which replaces test_fraction.
        val_fraction: the share of the rows, or of the groups, held out for validation.
        test_fraction: the share of the rows, or of the groups, held out for testing.
        split_seed: seeds the split.
        n_train: keeps only this many of the training rows. Smaller sets are nested in larger ones.
        batch_size: None for full-batch training.
        drop_invalid: drops and counts bad rows instead of stopping at the first.
        delimiter: None to find a comma, semicolon, tab or bar in the header.
        decimal: the decimal mark. None to take it from the numbers.
        encoding: the text encoding of the files.
        group: a column of labels, such as a patient or a batch. Rows with one label share a split and a fold.
        task: the name of a ``qgnn.tasks.Task``. None for a trained model's own, or else classification if
            the target holds words and regression if it holds numbers.
        categories: features to take as categories, besides those that hold a few distinct words.
        clip: holds a feature beyond its training range at the edge, as a model that takes angles needs.
    """

    def __init__(
        self,
        path: str | None = None,
        target: str | list[str] | None = None,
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
        group: str | None = None,
        task: str | None = None,
        categories: list[str] | None = None,
        clip: bool = True,
    ) -> None:
        if features is not None and (not features or isinstance(features, str)):
            raise InputError(f"data.features must be a list of at least one column name; got {features!r}")
        if isinstance(categories, str):
            raise InputError(f"data.categories must be a list of column names; got {categories!r}")
        file_format, named = (
            FileFormat(delimiter, decimal, encoding),
            (tuple(features or ()), tuple(categories or ())),
        )
        super().__init__(
            TableFile(path, target, test_path, group, file_format, drop_invalid, *named),
            FractionSplit(val_fraction, test_fraction, split_seed, n_train, drop_invalid),
            MinMax(clip),
            batch_size,
            task,
        )


@dataclass(frozen=True)
class TableFile(FileSource):
    input_kind = "table"
    features: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    def input_columns(self, columns: Columns) -> Sequence[str]:
        return columns.features or self.features

    def choose_inputs(self, reader: TableReader, columns: Columns) -> Columns:
        if not columns.features:
            names = self.features or default_features(reader, [*self.targets, self.group], self.categories)
            if not names:
                raise InputError(f"{reader.path} has no column besides the target")
            columns = Columns(tuple(names), category_columns(reader, names, self.categories), columns.labels)
        logger.info("Features: %s", listed(columns.features))
        if columns.categories:
            logger.info("Taken as categories, one-hot: %s", listed(columns.categories))
        return columns

    def row_parser(self, reader: TableReader, columns: Columns, targets: Sequence[str] | None) -> RowParser:
        numbers, count = reader.numbers(columns.numbers, targets or ()), len(columns.numbers)

        def parse(row: Row) -> tuple[np.ndarray, list[float]]:
            values = numbers(row)
            return np.array(values[:count]), values[count:]

        return parse

    def advice(self) -> str:
        unused = "" if self.features else ". Every named column is used unless data.features lists some"
        return f"{unused}. If this one holds categories, list it in data.categories"
