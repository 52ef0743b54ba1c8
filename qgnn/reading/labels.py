"""Words in the cells of a table: the labels of classes and of categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from qgnn.errors import InputError
from qgnn.reading.cells import is_number, shorten

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\ufeff\u200b]")
_MISSING = re.compile(r"#?n/a|na|<na>|nan|null|#[a-z/0]+[!?]|[-?.\u2013\u2014]*", re.IGNORECASE)
# Also quantities that cannot be read, such as $5, <0.1, 12 kg or a date. Those are no categories.
_QUANTITY = re.compile(r"([A-Z]{3} )?[\W_]*(\d|inf(inity)?$)")
ANSWERS = {
    **dict.fromkeys(["yes", "y", "true", "active", "positive"], 1.0),
    **dict.fromkeys(["no", "n", "false", "inactive", "negative"], 0.0),
}
"""The words that a yes-or-no target may hold, by their ``label_key``."""


def tidy_label(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", text).split())


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Equal for labels that differ only in letter case, width or spacing, or in how a number is written."""
    key = unicodedata.normalize("NFKC", tidy_label(label)).casefold().replace("\N{MINUS SIGN}", "-")
    # 1,000 may be one or a thousand, so it stays as it is.
    if not is_number(key) or re.search(r",\d{3}$|e[+-]?\d{3}", key):
        return key
    digits = format(Decimal(key.replace(",", ".")), "f")
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def spellings_of(counts: Mapping[str, int]) -> dict[str, list[str]]:
    """For each ``label_key``, the labels that have it, commonest first."""
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(label_key(label), []).append(label)
    return spellings


def distinct_labels(counts: Mapping[str, int]) -> list[str]:
    """Each label in its commonest spelling: numbers by size, and then words by the alphabet."""
    spellings = spellings_of(counts)
    keys = sorted(spellings, key=lambda key: (float(key.replace(",", ".") if is_number(key) else "inf"), key))
    return [spellings[key][0] for key in keys]


def holds_words(counts: Mapping[str, int]) -> bool:
    """Whether most of a column's cells, and most of its distinct ones, are words. Blanks do not count."""
    cells, distinct = Counter[bool](), Counter[bool]()
    for text, count in counts.items():
        if text in ("+", "-") or not _MISSING.fullmatch(text):
            is_word = not _QUANTITY.match(text)
            cells[is_word] += count
            distinct[is_word] += 1
    return cells[True] > cells[False] and distinct[True] > distinct[False]


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds a mark such as N/A."""
    return _MISSING.fullmatch(tidy_label(text)) is not None


def to_label(column: str, text: str, is_class: bool) -> str:
    """The label in a cell. A mark such as N/A can be a category, but not a class."""
    if not (label := tidy_label(text)):
        raise InputError(f"column {column!r} is empty")
    if is_class and label != "-" and _MISSING.fullmatch(label):
        raise InputError(f"column {column!r} holds {shorten(label)!r}, which marks a missing label")
    return label
