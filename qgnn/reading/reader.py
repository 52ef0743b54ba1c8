"""What the readers of all formats share: rows, columns by name, and numbers. Imports no array library."""

import gzip
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from qgnn.errors import InputError
from qgnn.reading.cells import decimal_mark, is_number, plain_numbers, shorten, to_number
from qgnn.reading.labels import ANSWERS, holds_words, is_missing, label_key, tidy_label, to_label

_LONGEST_LINE = 1_000_000
_TELLING_ROWS = 200
"""A column that starts with so many numbers is one of numbers, and is not read again to find out."""


class Row(NamedTuple):
    number: int
    """Counted from the file's first line, as an editor or a spreadsheet does."""
    cells: list[str]


@dataclass(frozen=True)
class FileFormat:
    """How a file is written. A delimiter or decimal mark of None is taken from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    errors: str = "strict"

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
    """A file's rows under its ``columns``, among which must be the ``required`` ones."""

    usual_decimal = "."

    def __init__(
        self, path: Path, required: Sequence[str], file_format: FileFormat, columns: list[str]
    ) -> None:
        self.path, self.file_format, self.columns = path, file_format, columns
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            self._positions.setdefault(name_key(name), []).append(position)
        if missing := [name for name in required if not self.has(name)]:
            raise self._missing(missing)

    def has(self, name: str) -> bool:
        return name_key(name) in self._positions

    def column(self, name: str) -> int:
        """The position of a column. Letter case and spacing count only where they tell two columns apart."""
        alike = self._positions.get(name_key(name), [])
        matches = [position for position in alike if self.columns[position] == name] or alike
        if len(matches) > 1:
            raise InputError(f"{self.path} has {len(matches)} columns named {name!r}; rename all but one")
        if not matches:
            raise self._missing([name])
        return matches[0]

    def rows(self) -> Iterator[Row]:
        """Every row that is not blank."""
        raise NotImplementedError

    def check(self, row: Row) -> None:
        """Raises InputError unless the row is a record whose cells line up with the header."""
        if len(row.cells) != len(self.columns):
            raise InputError(self._misfit(row))

    def numbers(self, names: Sequence[str], targets: Sequence[str] = ()) -> Callable[[Row], list[float]]:
        """A function that checks a row and gives its values in these columns, and then in the ``targets``.

        If there are several targets, one that the row lacks is NaN, and a column of yes and no gives 1 and 0.
        """
        positions = [self.column(name) for name in (*names, *targets)]
        optional = positions[len(names) :] if len(targets) > 1 else []
        worded = [self.column(name) for name in self.word_columns(targets)] if optional else []
        rows = ((self.place(row.number), row.cells) for row in self.rows())
        decimal = self.file_format.decimal or decimal_mark(rows, positions, self.usual_decimal)

        def value(position: int, text: str) -> float:
            if position in optional and is_missing(text):
                return math.nan
            if position in worded and label_key(text) in ANSWERS:
                return ANSWERS[label_key(text)]
            return to_number(self.columns[position], text, decimal)

        def values(row: Row) -> list[float]:
            self.check(row)
            plain = decimal == "." and plain_numbers([row.cells[i] for i in positions])
            return plain or [value(i, row.cells[i]) for i in positions]

        return values

    def labels(self, names: Sequence[str], are_classes: bool = False) -> Callable[[Row], tuple[str, ...]]:
        """A function that gives a checked row's labels in these columns."""
        positions = [self.column(name) for name in names]
        return lambda row: tuple(to_label(self.columns[i], row.cells[i], are_classes) for i in positions)

    def word_columns(self, names: Sequence[str]) -> dict[str, Counter[str]]:
        """Those of these columns that hold words and not numbers, with how often each cell occurs."""
        first = list(islice(self.rows(), _TELLING_ROWS))
        positions = {name: self.column(name) for name in names}
        counts = {
            name: Counter[str]()
            for name, i in positions.items()
            if not all(is_number(row.cells[i]) for row in first if i < len(row.cells))
        }
        for row in self.rows() if counts else ():
            for name, own in counts.items():
                if positions[name] < len(row.cells):
                    own[tidy_label(row.cells[positions[name]])] += 1
        return {name: own for name, own in counts.items() if holds_words(own)}

    def place(self, row_number: int) -> str:
        return f"{self.path}, row {row_number}"

    def _misfit(self, row: Row) -> str:
        return f"the header names {len(self.columns)} columns but the row has {len(row.cells)} cells"

    def _missing(self, names: Sequence[str]) -> InputError:
        lists = [name for name in names if all(map(self.has, name.split(",")))]
        advice = f". Several columns go in brackets, as in [{lists[0]}]" if lists else ""
        return InputError(
            f"{self.path} has no column {listed(names)}; its columns are {listed(self.columns)}{advice}"
        )


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if its name ends in .gz."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or is not a gzip file ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def text_lines(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with (
            opened(path) as raw,
            io.TextIOWrapper(raw, codec, errors, newline="") as file,
        ):
            for line in iter(partial(file.readline, _LONGEST_LINE), ""):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {_LONGEST_LINE:,} characters")
                yield line
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, "
            "or set data.encoding (for example to cp1252 or utf-16)"
        ) from None


def name_key(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b]+", "", name).casefold()


def listed(names: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(shorten(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
