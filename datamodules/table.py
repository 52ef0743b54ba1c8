"""A user's table of numbers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.assembled import MinMax
from datamodules.features import default_features
from datamodules.file_source import FileSource, RowParser
from datamodules.fraction_split import FractionSplit
from datamodules.predictions import FileDataModule
from qgnn.errors import InputError
from qgnn.reading.reader import FileFormat, Row, TableReader, listed

_TEXT_ADVICE = (
    ". Every named column is used unless data.features lists some. "
    "If this one labels rows that belong together, such as a batch, give it as data.group"
)

logger = logging.getLogger(__name__)


class TableDataModule(FileDataModule):
    """Numeric features and a target from a CSV or TSV file, scaled by the training rows' ranges.

    A batch is (samples, features) angles in [0, π] with (samples,) targets. docs/data.md has an example.

    Args:
        path: the file.
        target: the column to predict.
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
        task: the name of a ``qgnn.tasks.Task``. None for regression, or a trained model's own.
    """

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
        group: str | None = None,
        task: str | None = None,
    ) -> None:
        if features is not None and (not features or isinstance(features, str)):
            raise InputError(f"data.features must be a list of at least one column name; got {features!r}")
        file_format = FileFormat(delimiter, decimal, encoding)
        super().__init__(
            _TableFile(path, target, test_path, group, file_format, drop_invalid, tuple(features or ())),
            FractionSplit(val_fraction, test_fraction, split_seed, n_train, drop_invalid),
            MinMax(clip=True),
            batch_size,
            task,
        )


@dataclass(frozen=True)
class _TableFile(FileSource):
    input_kind = "table"
    features: tuple[str, ...]

    def input_columns(self, features: Sequence[str]) -> Sequence[str]:
        return features or self.features

    def choose_features(self, reader: TableReader, features: Sequence[str]) -> tuple[str, ...]:
        names = self.input_columns(features) or default_features(reader, [self.target, self.group])
        if not names:
            raise InputError(f"{reader.path} has no column besides the target")
        logger.info("Features: %s", listed(names))
        return tuple(names)

    def row_parser(self, reader: TableReader, features: Sequence[str], targets: list[str]) -> RowParser:
        numbers = reader.numbers([*features, *targets])

        def parse(row: Row) -> tuple[np.ndarray, list[float]]:
            try:
                values = numbers(row)
            except InputError as error:
                is_text = targets and not self.features and "not a plain number" in str(error)
                raise InputError(f"{error}{_TEXT_ADVICE if is_text else ''}") from None
            return np.array(values[: len(features)]), values[len(features) :]

        return parse
