"""A user's files as a source of records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from datamodules.formats import check_size, open_table
from datamodules.records import Columns, Contents, Record, Source, valid_records, valid_rows, with_a_label
from qgnn.errors import InputError
from qgnn.reading.cells import NotANumberError
from qgnn.reading.labels import ANSWERS, label_key
from qgnn.reading.reader import FileFormat, Row, TableReader, listed

LARGEST_LABELLED_FILE = 100 * 10**6

RowParser = Callable[[Row], tuple[Any, list[float]]]


@dataclass(frozen=True)
class FileSource(Source):
    """Reads ``path``, and ``test_path`` if there is one. A subclass says what the inputs are."""

    input_kind: ClassVar[str]
    path: str | None = None
    target: str | list[str] | None = None
    test_path: str | None = None
    group: str | None = None
    file_format: FileFormat = field(default_factory=FileFormat)
    drop_invalid: bool = False

    def input_columns(self, columns: Columns) -> Sequence[str]:
        """Those that are known before the file is read, given the ``columns`` that a model takes."""
        raise NotImplementedError

    def choose_inputs(self, reader: TableReader, columns: Columns) -> Columns:
        return columns

    def row_parser(self, reader: TableReader, columns: Columns, targets: Sequence[str] | None) -> RowParser:
        """From a row to its input and the numbers in ``targets``, which is None for unlabelled rows."""
        raise NotImplementedError

    def advice(self) -> str:
        """What to do about text in an input column of numbers."""
        return ""

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) and self.target else tuple(self.target or ())

    def files(self) -> list[Path]:
        if not self.path:
            raise InputError("data.path is not set; give the CSV or TSV file to read")
        return [Path(path).expanduser() for path in (self.path, self.test_path) if path]

    def open(self, path: Path, columns: Columns, others: Sequence[str] = ()) -> TableReader:
        """The file, which must have the input columns and the ``others``."""
        required = [*self.input_columns(columns), *others]
        return open_table(path, required, self.file_format, self.input_kind == "molecules")

    def read(self, columns: Columns) -> Contents:
        paths, parts = self.files(), list[list[Record]]()
        header: list[str] = []
        if not self.targets:
            raise InputError(f"data.target is not set; give the column of {paths[0]} to predict")
        for path in paths:
            check_size(path, LARGEST_LABELLED_FILE)
            reader = self.open(path, columns, [*self.targets, *filter(None, [self.group])])
            if not parts:
                columns, in_words = self._choose_target_kind(reader, self.choose_inputs(reader, columns))
            parts.append(self._labelled(reader, columns))
            header += reader.columns
        return Contents(
            parts[0], columns, parts[1] if self.test_path else None, self.targets, header, in_words
        )

    def input_parser(self, reader: TableReader, columns: Columns) -> Callable[[Row], Record]:
        """From a row that needs no target to its record."""
        parse, categories = self.row_parser(reader, columns, None), reader.labels(columns.categories)
        return lambda row: Record("", parse(row)[0], None, "", categories(row))

    def unlabelled(self, columns: Columns) -> list[Record]:
        """Every row of ``path``."""
        reader = self.open(self.files()[0], columns)
        parse = self.input_parser(reader, self.choose_inputs(reader, columns))
        records = valid_rows(((reader.place(row.number), row) for row in reader.rows()), parse)
        if not records:
            raise InputError(f"{reader.path} has a header but no rows")
        return records

    def _choose_target_kind(self, reader: TableReader, columns: Columns) -> tuple[Columns, bool]:
        """The columns with their ``labels`` settled, and whether several targets say yes or no in words."""
        names = [*self.input_columns(columns), *self.targets]
        if len({reader.column(name) for name in names}) < len(names):
            raise InputError(f"the features and the target must be different columns; got {listed(names)}")
        words = {} if columns.labels else reader.word_columns(self.targets)
        if len(self.targets) == 1:
            return columns._replace(labels=bool(words) if columns.labels is None else columns.labels), False
        if columns.labels or any(ANSWERS.keys().isdisjoint(map(label_key, own)) for own in words.values()):
            raise InputError(
                "several targets must all be numbers, or all yes or no, and other classes need a target of "
                f"their own; got {listed(self.targets)}"
            )
        return columns._replace(labels=False), bool(words)

    def _labelled(self, reader: TableReader, columns: Columns) -> list[Record]:
        parse = self.row_parser(reader, columns, () if columns.labels else self.targets)
        classes = reader.labels(self.targets if columns.labels else (), are_classes=True)
        categories = reader.labels(columns.categories)
        group = reader.column(self.group) if self.group else None

        def convert(row: Row) -> tuple[Any, ...]:
            try:
                inputs, numbers = parse(row)
            except NotANumberError as error:
                raise InputError(f"{error}{self._advice_on(reader, error.column)}") from None
            label = "" if group is None else row.cells[group].strip().casefold()
            if group is not None and not label:
                raise InputError(f"column {reader.columns[group]!r} is empty")
            values: tuple[Any, ...] = classes(row) or tuple(numbers)
            return inputs, values if len(values) > 1 else values[0], label, categories(row)

        rows = ((reader.place(row.number), row) for row in reader.rows())
        records = valid_records(rows, convert, self.drop_invalid)
        if not records:
            raise InputError(f"{reader.path} has a header but no rows")
        return with_a_label(records, self.targets, str(reader.path))

    def _advice_on(self, reader: TableReader, column: str) -> str:
        if column not in [reader.columns[reader.column(name)] for name in self.targets]:
            return self.advice()
        return ". If it holds classes, set data.task to classification" * (len(self.targets) == 1)
