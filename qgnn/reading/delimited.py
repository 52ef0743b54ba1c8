"""CSV and TSV files as people save them, read a row at a time."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from qgnn.errors import InputError
from qgnn.reading.cells import is_number
from qgnn.reading.reader import FileFormat, Row, TableReader, name_key, text_lines

_DELIMITERS = ",;\t|"
_HEADER_LINES = 50
_SUMMARY_LABEL = re.compile(r"(((grand|sub) ?)?totals?|sum):?", re.IGNORECASE)

logger = logging.getLogger(__name__)


class _Heading(NamedTuple):
    """A row that may be the header. ``filled`` ends at its last name; ``width`` counts empty cells too."""

    last_line: int
    delimiter: str
    filled: list[str]
    width: int


class DelimitedReader(TableReader):
    """The rows below the first line that names all of the ``required`` columns."""

    def __init__(self, path: Path, required: Sequence[str], file_format: FileFormat) -> None:
        lines = list(islice(text_lines(path, file_format.encoding, file_format.errors), _HEADER_LINES))
        self._header = _find_header(path, lines, required, file_format.delimiter or _DELIMITERS)
        super().__init__(path, required, file_format, self._header.filled)
        self.usual_decimal = "," if self._header.delimiter == ";" else "."
        self._check_above(lines)

    def rows(self) -> Iterator[Row]:
        header = self._header
        text = text_lines(self.path, self.file_format.encoding, self.file_format.errors)
        lines = islice(text, header.last_line, None)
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
        width = len(self.columns)
        if len(row.cells) not in (width, self._header.width) or any(map(str.strip, row.cells[width:])):
            hint = f"; is there an unquoted {self._header.delimiter!r} in a cell?" * (len(row.cells) > width)
            raise InputError(self._misfit(row) + hint)
        if _SUMMARY_LABEL.fullmatch(row.cells[0].strip()):
            raise InputError(f"{row.cells[0].strip()!r} marks a summary of other rows, not a sample")

    def _check_above(self, lines: list[str]) -> None:
        header = self._header
        above = list(_headings(lines[: header.last_line], header.delimiter))[:-1]
        for title in above:
            if len(title.filled) >= len(header.filled) > 1 and any(map(is_number, title.filled)):
                raise InputError(
                    f"{self.place(title.last_line)} looks like data but is above the header, "
                    f"which is row {header.last_line}"
                )
        if above:
            logger.info("%s is the header; the text above it is skipped", self.place(header.last_line))


def _find_header(path: Path, lines: list[str], required: Sequence[str], delimiters: str) -> _Heading:
    candidates = [heading for delimiter in delimiters for heading in _headings(lines, delimiter)]
    if not candidates:
        raise InputError(f"{path} is empty, or has no header in its first {_HEADER_LINES} lines")
    wanted = set(map(name_key, required))

    def likelihood(heading: _Heading) -> tuple[int, int, int]:
        words = sum(bool(cell) and not is_number(cell) for cell in heading.filled)
        return len(wanted.intersection(map(name_key, heading.filled))), words, -heading.last_line

    return max(candidates, key=likelihood)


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
