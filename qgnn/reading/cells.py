"""Numbers as they are written in the cells of a table."""

import math
import re
from collections.abc import Iterable, Sequence

from qgnn.errors import InputError

LARGEST_VALUE = 1e100  # Squared errors of anything smaller stay finite.

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_PERHAPS_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_SMALL_WHOLE = re.compile(r"[+-]?\d{1,3}", re.ASCII)
_PLAIN_CHARACTERS = re.compile(r"[0-9.eE+ -]+")
_LONGEST_NUMBER = 400


class NotANumberError(InputError):
    """Text in a ``column`` of numbers."""

    column = ""


def is_number(text: str) -> bool:
    """Whether the text is a number, with either decimal mark."""
    return len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(_tidy(text)) is not None


def decimal_mark(rows: Iterable[tuple[str, Sequence[str]]], columns: Sequence[int], usual: str) -> str:
    """The decimal mark that the first telling number in these columns of the (place, cells) rows shows.

    1,234 and 1.234 tell nothing. They are trusted only with the ``usual`` mark or one that others show, and
    never in a column that makes more sense with thousands.
    """
    shown, untold = None, {column: _Untold() for column in columns}
    for place, cells in rows if columns else ():
        for column in [column for column in untold if column < len(cells)]:
            text = _tidy(cells[column])
            if _SMALL_WHOLE.fullmatch(text):
                untold[column].largest_whole = max(untold[column].largest_whole, abs(int(text)))
            elif _PERHAPS_THOUSANDS.fullmatch(text):
                untold[column].add(place, text)
            elif is_number(text) and (mark := "," if "," in text else "." if "." in text else None):
                shown = shown or mark
                del untold[column]
        if not untold:
            break
    for numbers in untold.values():
        if doubt := numbers.doubt(None if shown else usual):
            raise InputError(f"{doubt}. Set data.decimal to the decimal mark, and save without separators")
    return shown or usual


class _Untold:
    """A column in which no number has shown the decimal mark so far."""

    def __init__(self) -> None:
        self.largest_whole = 0
        self._first_with: dict[str, str] = {}
        self._smallest, self._padded = math.inf, False

    def add(self, place: str, text: str) -> None:
        self._first_with.setdefault(text[-4], f"{place}: {text!r}")
        self._smallest = min(self._smallest, abs(float(text.replace(",", "."))))
        self._padded |= text.endswith("0")

    def doubt(self, usual: str | None) -> str | None:
        # Whatever pads 1.2 to 1.200 would have padded a whole number too.
        mixed = self.largest_whole > 10 * self._smallest and (self._padded or self.largest_whole >= 100)
        for mark, first in self._first_with.items():
            if mixed or usual not in (None, mark):
                beside = f" beside {self.largest_whole}" * mixed
                return f"{first}{beside} is ambiguous: it may hold a decimal mark or a thousands separator"
        return None


def to_number(column: str, text: str, decimal: str) -> float:
    """The value of a cell. Raises InputError, naming the ``column``, if it holds none."""
    number = _tidy(text)
    if not number:
        raise InputError(f"column {column!r} is empty")
    if not is_number(number):
        error = NotANumberError(f"column {column!r} holds {shorten(text)!r}, which is not a plain number")
        error.column = column
        raise error
    if ("," if decimal == "." else ".") in number:
        fault = f"but the decimal mark of this file is {decimal!r}"
    elif abs(value := float(number.replace(",", "."))) > LARGEST_VALUE:
        fault = f"which is beyond ±{LARGEST_VALUE:g}"
    else:
        return value
    raise InputError(f"column {column!r} holds {shorten(text)!r}, {fault}")


def plain_numbers(cells: Sequence[str]) -> list[float] | None:
    """The values, quickly, if all cells are simple numbers with a point. Else ``to_number`` decides."""
    if not _PLAIN_CHARACTERS.fullmatch("".join(cells)) or max(map(len, cells)) > _LONGEST_NUMBER:
        return None
    try:
        values = [*map(float, cells)]
    except ValueError:
        return None
    return values if max(map(abs, values)) <= LARGEST_VALUE else None


def shorten(text: str) -> str:
    text = text.strip()
    return text if len(text) <= 40 else text[:40] + "…"


def _tidy(text: str) -> str:
    return text.strip().replace("\N{MINUS SIGN}", "-")
