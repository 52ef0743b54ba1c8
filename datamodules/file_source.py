"""A user's files as a source of records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from datamodules.formats import check_size, open_table
from datamodules.records import Contents, Record, Source, valid_records
from qgnn.errors import InputError
from qgnn.reading.reader import FileFormat, Row, TableReader

LARGEST_LABELLED_FILE = 100 * 10**6

RowParser = Callable[[Row], tuple[Any, list[float]]]


@dataclass(frozen=True)
class FileSource(Source):
    """Reads ``path``, and ``test_path`` if there is one. A subclass says what the inputs are."""

    input_kind: ClassVar[str]
    path: str | None
    target: str | None
    test_path: str | None
    group: str | None
    file_format: FileFormat
    drop_invalid: bool

    def input_columns(self, features: Sequence[str]) -> Sequence[str]:
        """Those that are known before the file is read, given the ``features`` that a model takes."""
        raise NotImplementedError

    def choose_features(self, reader: TableReader, features: Sequence[str]) -> tuple[str, ...]:
        return ()

    def row_parser(self, reader: TableReader, features: Sequence[str], targets: list[str]) -> RowParser:
        """From a row to its input and the values in ``targets``, which is empty for unlabelled rows."""
        raise NotImplementedError

    def files(self) -> list[Path]:
        if not self.path:
            raise InputError("data.path is not set; give the CSV or TSV file to read")
        return [Path(path).expanduser() for path in (self.path, self.test_path) if path]

    def open(self, path: Path, features: Sequence[str], others: Sequence[str] = ()) -> TableReader:
        """The file, which must have the input columns and the ``others``."""
        required = [*self.input_columns(features), *others]
        return open_table(path, required, self.file_format, self.input_kind == "molecules")

    def read(self, features: tuple[str, ...]) -> Contents:
        paths, parts = self.files(), list[list[Record]]()
        columns: list[str] = []
        if not self.target:
            raise InputError(f"data.target is not set; give the column of {paths[0]} to predict")
        for path in paths:
            check_size(path, LARGEST_LABELLED_FILE)
            reader = self.open(path, features, [self.target, *filter(None, [self.group])])
            if not parts:
                features = self.choose_features(reader, features)
            parts.append(self._labelled(reader, features, self.target))
            columns += reader.columns
        return Contents(parts[0], features, parts[1] if self.test_path else None, self.target, columns)

    def unlabelled(self, features: Sequence[str]) -> list[Any]:
        """The input of every row of ``path``. None is dropped, since positions would shift."""
        reader = self.open(self.files()[0], features)
        parse, inputs = self.row_parser(reader, self.choose_features(reader, features), []), []
        for row in reader.rows():
            try:
                inputs.append(parse(row)[0])
            except InputError as error:
                raise InputError(f"{reader.place(row.number)}: {error}") from None
        if not inputs:
            raise InputError(f"{reader.path} has a header but no rows")
        return inputs

    def _labelled(self, reader: TableReader, features: Sequence[str], target: str) -> list[Record]:
        parse = self.row_parser(reader, features, [target])
        group = reader.column(self.group) if self.group else None

        def convert(row: Row) -> tuple[Any, float, str]:
            inputs, (value,) = parse(row)
            label = "" if group is None else row.cells[group].strip().casefold()
            if group is not None and not label:
                raise InputError(f"column {reader.columns[group]!r} is empty")
            return inputs, value, label

        rows = ((reader.place(row.number), row) for row in reader.rows())
        records = valid_records(rows, convert, self.drop_invalid)
        if not records:
            raise InputError(f"{reader.path} has a header but no rows")
        return records
