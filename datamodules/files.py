"""What the datamodules over a user's CSV or TSV files share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from datamodules.predictions import write_predictions
from datamodules.reader import FileFormat, Row, TableReader
from datamodules.user_data import Record, UserDataModule
from qgnn.errors import InputError

LARGEST_LABELLED_FILE = 100 * 10**6
_KINDS = {"table": "a table of numbers", "molecules": "molecules"}


class FileDataModule(UserDataModule):
    """Reads ``path``, and ``test_path`` if there is one."""

    input_kind: str

    def __init__(
        self,
        path: str | None,
        target: str | None,
        test_path: str | None,
        file_format: FileFormat,
        **splits: Any,
    ) -> None:
        super().__init__(**splits)
        self.path, self.target, self.test_path = path, target, test_path
        self.file_format = file_format

    def row_parser(self, reader: TableReader, targets: list[str]) -> Callable[[Row], tuple[Any, list[float]]]:
        """From a row to its input and the values in ``targets``, which is empty for unlabelled rows."""
        raise NotImplementedError

    def required_columns(self) -> Sequence[str]:
        """The input columns that are known before the file is read."""
        raise NotImplementedError

    def predict(self, model: Any, inputs: list[Any]) -> list[float | str]:
        """For each input, the model's scaled output or the reason why there is none."""
        raise NotImplementedError

    def source_files(self) -> list[Path]:
        if not self.path:
            raise InputError("data.path is not set; give the CSV or TSV file to read")
        return [Path(path).expanduser() for path in (self.path, self.test_path) if path]

    def read(self) -> tuple[list[Record], list[Record] | None]:
        records, *test = map(self._labelled, self.source_files())
        return records, test[0] if test else None

    def write_predictions(self, model: Any, out: Path) -> tuple[int, int]:
        """Copies the rows of ``path`` to the CSV ``out``, each with its prediction or the reason for none.

        Returns:
            The numbers of rows predicted and refused.
        """
        if model.input_kind != self.input_kind:
            raise InputError(
                f"the model was trained on {_KINDS[model.input_kind]}, "
                f"but {type(self).__name__} reads {_KINDS[self.input_kind]}"
            )
        self.scaling = scaling = model.scaling
        reader = TableReader(self.source_files()[0], self.required_columns(), self.file_format)
        parse = self.row_parser(reader, [])

        def predict(inputs: list[Any]) -> list[float | str]:
            with torch.no_grad():
                results = self.predict(model, inputs)
            if scaling is None:
                return results
            return [r if isinstance(r, str) else float(scaling.unscale_targets(r)) for r in results]

        was_training = model.training
        try:
            model.eval()
            return write_predictions(reader, lambda row: parse(row)[0], predict, Path(out))
        finally:
            model.train(was_training)

    def _labelled(self, path: Path) -> list[Record]:
        if not self.target:
            raise InputError(f"data.target is not set; give the column of {path} to predict")
        reader = TableReader(path, [*self.required_columns(), self.target], self.file_format)
        if path.stat().st_size > LARGEST_LABELLED_FILE:
            raise InputError(
                f"{path} is over {LARGEST_LABELLED_FILE // 10**6} MB, too large to train or test on"
            )
        parse = self.row_parser(reader, [self.target])

        def convert(row: Row) -> tuple[Any, float]:
            reader.check(row)
            inputs, (target,) = parse(row)
            return inputs, target

        records = self.valid_records(((reader.place(row.number), row) for row in reader.rows()), convert)
        if not records:
            raise InputError(f"{path} has a header but no rows")
        return records
