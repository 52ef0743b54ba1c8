"""CSV and TSV files as people save them, read a row at a time. Imports no array library."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datamodules.cells import decimal_mark, is_number, shorten, to_number
from qgnn.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_LINES = 50
_LONGEST_LINE = 1_000_000
_INDEX_HEADING = re.compile(r"(Unnamed: \d+)?")
_SUMMARY_LABEL = re.compile(r"(((grand|sub) ?)?totals?|sum):?", re.IGNORECASE)

logger = logging.getLogger(__name__)


class Row(NamedTuple):
    number: int
    """Counted from the file's first line, as an editor or a spreadsheet does."""
    cells: list[str]


class _Heading(NamedTuple):
    """A row that may be the header. ``filled`` ends at its last name; ``width`` counts empty cells too."""

    last_line: int
    delimiter: str
    filled: list[str]
    width: int


@dataclass(frozen=True)
class FileFormat:
    """How a file is written. A delimiter or decimal mark of None is taken from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"data.delimiter must be one character; got {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"data.decimal must be '.' or ','; got {self.decimal!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(f"data.encoding is not a known text encoding: {self.encoding!r}") from None


class TableReader:
    """A file's rows, below the first line that names all of the ``required`` columns."""

    def __init__(self, path: Path, required: Sequence[str], file_format: FileFormat) -> None:
        self.path = path
        self._format = file_format
        self._header = self._find_header(required)
        self.columns = self._header.filled
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            self._positions.setdefault(_key(name), []).append(position)

    def column(self, name: str) -> int:
        """The position of a column. Letter case and spacing count only where they tell two columns apart."""
        alike = self._positions.get(_key(name), [])
        matches = [position for position in alike if self.columns[position] == name] or alike
        if len(matches) > 1:
            raise InputError(f"{self.path} has {len(matches)} columns named {name!r}; rename all but one")
        if not matches:
            raise self._missing([name], self.columns)
        return matches[0]

    def columns_except(self, name: str | None) -> list[str]:
        """The other columns, without the nameless index that pandas and R write."""
        skipped = self.column(name) if name and _key(name) in self._positions else None
        return [c for i, c in enumerate(self.columns) if i != skipped and not _INDEX_HEADING.fullmatch(c)]

    def rows(self) -> Iterator[Row]:
        """Every row that is not blank."""
        header = self._header
        lines = islice(self._lines(), header.last_line, None)
        reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        number = header.last_line + 1
        try:
            for cells in reader:
                # In a file of one column, "" is an empty cell and not a blank line.
                if any(map(str.strip, cells)) or (cells == [""] and len(self.columns) == 1):
                    yield Row(number, cells)
                number = header.last_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.place(number)}: check the quotation marks ({error})") from None

    def check(self, row: Row) -> None:
        """Raises InputError unless the row is a record whose cells line up with the header."""
        width = len(self.columns)
        if len(row.cells) not in (width, self._header.width) or any(map(str.strip, row.cells[width:])):
            hint = f"; is there an unquoted {self._header.delimiter!r} in a cell?" * (len(row.cells) > width)
            raise InputError(f"the header names {width} columns but the row has {len(row.cells)} cells{hint}")
        if _SUMMARY_LABEL.fullmatch(row.cells[0].strip()):
            raise InputError(f"{row.cells[0].strip()!r} marks a summary of other rows, not a sample")

    def numbers(self, names: Sequence[str]) -> NumberColumns:
        """A reader of the values in these columns."""
        positions = [self.column(name) for name in names]
        if len(set(positions)) < len(positions):
            raise InputError(f"the features and the target must be different columns; got {_listed(names)}")
        cells = (
            (self.place(row.number), cell)
            for row in self.rows()
            for cell in (row.cells[i] for i in positions if i < len(row.cells))
            if not cell.isdigit()
        )
        decimal = self._format.decimal or decimal_mark(cells if positions else (), self._header.delimiter)
        return NumberColumns({i: self.columns[i] for i in positions}, decimal)

    def place(self, row_number: int) -> str:
        return f"{self.path}, row {row_number}"

    def _lines(self) -> Iterator[str]:
        encoding = self._format.encoding
        if not self.path.is_file():
            raise InputError(f"{self.path} {'is not a file' if self.path.exists() else 'does not exist'}")
        try:
            with self.path.open(
                encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
            ) as file:
                for line in iter(partial(file.readline, _LONGEST_LINE), ""):
                    if len(line) == _LONGEST_LINE:
                        raise InputError(f"{self.path} has a line of over {_LONGEST_LINE:,} characters")
                    yield line
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {encoding} text. Save it as CSV in UTF-8, "
                "or set data.encoding (for example to cp1252 or utf-16)"
            ) from None
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None

    def _find_header(self, required: Sequence[str]) -> _Heading:
        lines = list(islice(self._lines(), _HEADER_LINES))
        delimiters = self._format.delimiter or _DELIMITERS
        candidates = [heading for delimiter in delimiters for heading in _headings(lines, delimiter)]
        if not candidates:
            raise InputError(f"{self.path} is empty, or has no header in its first {_HEADER_LINES} lines")
        wanted = set(map(_key, required))

        def likelihood(heading: _Heading) -> tuple[int, int, int]:
            words = sum(bool(cell) and not is_number(cell) for cell in heading.filled)
            return len(wanted.intersection(map(_key, heading.filled))), words, -heading.last_line

        header = max(candidates, key=likelihood)
        found = set(map(_key, header.filled))
        if missing := [name for name in required if _key(name) not in found]:
            raise self._missing(missing, header.filled)
        above = list(_headings(lines[: header.last_line], header.delimiter))[:-1]
        for title in above:
            if len(title.filled) >= len(header.filled) > 1 and any(map(is_number, title.filled)):
                raise InputError(
                    f"{self.place(title.last_line)} looks like data but is above the header, "
                    f"which is row {header.last_line}"
                )
        if above:
            logger.info("%s is the header; the text above it is skipped", self.place(header.last_line))
        return header

    def _missing(self, names: Sequence[str], found: Sequence[str]) -> InputError:
        return InputError(f"{self.path} has no column {_listed(names)}; its columns are {_listed(found)}")


class NumberColumns(NamedTuple):
    """The names of some columns, by position, and their decimal mark."""

    names: dict[int, str]
    decimal: str

    def of(self, row: Row) -> list[float]:
        values = []
        for position, name in self.names.items():
            try:
                values.append(to_number(row.cells[position], self.decimal))
            except ValueError as error:
                raise InputError(f"column {name!r} {error}") from None
        return values


def _headings(lines: list[str], delimiter: str) -> Iterator[_Heading]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    # A delimiter that the file does not use can make a cell that is too long for the csv module.
    with suppress(csv.Error):
        for cells in reader:
            filled = [cell.strip() for cell in cells]
            while filled and not filled[-1]:
                filled.pop()
            if filled:
                yield _Heading(reader.line_num, delimiter, filled, len(cells))


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b]+", "", name).casefold()


def _listed(names: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(shorten(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
