"""Numbers as they are written in the cells of a table."""

from __future__ import annotations

import re
from collections.abc import Iterable

from qgnn.errors import InputError

LARGEST_VALUE = 1e100  # Squared errors of anything smaller stay finite.

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_PERHAPS_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LONGEST_NUMBER = 400


def is_number(text: str) -> bool:
    """Whether the text is a number, with either decimal mark."""
    return len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(_tidy(text)) is not None


def decimal_mark(cells: Iterable[tuple[str, str]], delimiter: str) -> str:
    """The decimal mark that the first telling one of the (place, text) cells shows.

    1,234 and 1.234 tell nothing, and are trusted only where they follow the delimiter's custom.
    """
    customary = "," if delimiter == ";" else "."
    doubtful = None
    for place, text in cells:
        mark = "," if "," in text else "." if "." in text else None
        if mark and is_number(text):
            if not _PERHAPS_THOUSANDS.fullmatch(_tidy(text)):
                return mark
            if mark != customary and not doubtful:
                doubtful = f"{place}: {text.strip()!r} may hold a decimal mark or a thousands separator"
    if doubtful:
        raise InputError(f"{doubtful}. Set data.decimal to the decimal mark, and save without separators")
    return customary


def to_number(text: str, decimal: str) -> float:
    """The cell's value. Raises ValueError with a phrase that says what is wrong with the cell."""
    number = _tidy(text)
    if not number:
        raise ValueError("is empty")
    if not is_number(number):
        raise ValueError(f"holds {shorten(text)!r}, which is not a plain number")
    if ("," if decimal == "." else ".") in number:
        raise ValueError(f"holds {text.strip()!r}, but the decimal mark of this file is {decimal!r}")
    value = float(number.replace(",", "."))
    if abs(value) > LARGEST_VALUE:
        raise ValueError(f"holds {shorten(text)!r}, which is beyond ±{LARGEST_VALUE:g}")
    return value


def shorten(text: str) -> str:
    text = text.strip()
    return text if len(text) <= 40 else text[:40] + "…"


def _tidy(text: str) -> str:
    return text.strip().replace("\N{MINUS SIGN}", "-")
