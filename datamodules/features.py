"""Which columns of a table are its features, and which of those hold categories."""

import logging
import re
from collections.abc import Iterable, Sequence

from qgnn.errors import InputError
from qgnn.reading.cells import is_number
from qgnn.reading.labels import spellings_of
from qgnn.reading.reader import TableReader, listed

MOST_CATEGORIES = 30
_NAMELESS = re.compile(r"(Unnamed: \d+)?")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|idx)|index|level_0)|.*[a-z]I[Dd]")
_COUNTER = re.compile(
    r"(row|line|sample|run|record|serial|case|obs|observation|subject|patient|entry|item|trial|experiment)?"
    r"[\W_]*(id|no|nr|num|number|index|name|names)?\.?",
    re.IGNORECASE,
)

logger = logging.getLogger(__name__)


def default_features(reader: TableReader, used: Iterable[str | None], kept: Sequence[str]) -> list[str]:
    """The columns besides those ``used`` otherwise, without an index that only numbers the rows.

    Values alone cannot tell an index from a dose of 1, 2, 3, so its name must say so too.
    """
    taken = {reader.column(name) for name in used if name and reader.has(name)}
    columns = {
        i: name for i, name in enumerate(reader.columns) if i not in taken and not _NAMELESS.fullmatch(name)
    }
    wanted = set(map(reader.column, kept))
    features = {i: name for i, name in columns.items() if i in wanted or not _is_index(reader, i)} or columns
    for position in sorted(columns.keys() - features.keys()):
        logger.info(
            "Column %r numbers the rows, so it is no feature unless data.features lists it", columns[position]
        )
    return list(features.values())


def category_columns(reader: TableReader, features: Sequence[str], named: Sequence[str]) -> tuple[str, ...]:
    """The ``named`` features, and those that hold words. Words that seldom repeat are names or free text."""
    positions, chosen = {reader.column(name): name for name in features}, set()
    for name in named:
        if reader.column(name) not in positions:
            raise InputError(f"data.categories names {name!r}, which is not among the features")
        chosen.add(positions[reader.column(name)])
    for name, counts in reader.word_columns([name for name in features if name not in chosen]).items():
        distinct = len(spellings_of(counts))
        if distinct > min(MOST_CATEGORIES, max(1, counts.total() / 2)):
            if "smiles" in name.casefold():
                raise InputError(
                    f"{reader.path}: column {name!r} holds molecules, which this model cannot read. Train "
                    "on them with -c smiles and data.smiles_column, or list other columns in data.features"
                )
            raise InputError(
                f"{reader.path}: column {name!r} holds {distinct} different texts in {counts.total()} rows, "
                f"such as {listed(list(counts)[:2])}, too many to take as categories. Every named column is "
                "used unless data.features lists some. If this one labels rows that belong together, such as "
                "a batch, give it as data.group; if it does hold categories, list it in data.categories"
            )
        chosen.add(name)
    return tuple(name for name in features if name in chosen)


def _is_index(reader: TableReader, position: int) -> bool:
    name = reader.columns[position]
    identifies = _IDENTIFIER.fullmatch(name)
    if not identifies and not _COUNTER.fullmatch(name):
        return False
    cells = [
        cell for row in reader.rows() if len(row.cells) > position and (cell := row.cells[position].strip())
    ]
    if identifies and len(set(cells)) == len(cells) > 1 and not any(map(is_number, cells)):
        return True
    # A line of totals, or a slip of the hand, is a bad row and not a reason to train on the index.
    numbers = [int(whole[1]) for cell in cells if (whole := re.fullmatch(r"(\d{1,30})([.,]0+)?", cell))]
    if len(numbers) < max(2, 0.9 * len(cells)) or len(set(numbers)) < len(numbers):
        return False
    return bool(identifies) or max(numbers) - min(numbers) < 2 * len(numbers)
