"""Which columns of a table are its features, when the user does not list them."""

import logging
import re
from collections.abc import Iterable

from qgnn.reading.reader import TableReader

_NAMELESS = re.compile(r"(Unnamed: \d+)?")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|idx)|index|level_0)|.*[a-z]I[Dd]")
_COUNTER = re.compile(
    r"(row|line|sample|run|record|serial|case|obs|observation|subject|patient|entry|item|trial|experiment)?"
    r"[\W_]*(id|no|nr|num|number|index|name|names)?\.?",
    re.IGNORECASE,
)

logger = logging.getLogger(__name__)


def default_features(reader: TableReader, used: Iterable[str | None]) -> list[str]:
    """The columns besides those ``used`` otherwise, without an index that only numbers the rows.

    Values alone cannot tell an index from a dose of 1, 2, 3, so its name must say so too.
    """
    taken = {reader.column(name) for name in used if name and reader.has(name)}
    columns = {
        i: name for i, name in enumerate(reader.columns) if i not in taken and not _NAMELESS.fullmatch(name)
    }
    features = {i: name for i, name in columns.items() if not _is_index(reader, i)} or columns
    for position in sorted(columns.keys() - features.keys()):
        logger.info(
            "Column %r numbers the rows, so it is no feature unless data.features lists it", columns[position]
        )
    return list(features.values())


def _is_index(reader: TableReader, position: int) -> bool:
    name = reader.columns[position]
    identifies = _IDENTIFIER.fullmatch(name)
    if not identifies and not _COUNTER.fullmatch(name):
        return False
    cells = [
        cell for row in reader.rows() if len(row.cells) > position and (cell := row.cells[position].strip())
    ]
    # A line of totals, or a slip of the hand, is a bad row and not a reason to train on the index.
    numbers = [int(whole[1]) for cell in cells if (whole := re.fullmatch(r"(\d{1,30})([.,]0+)?", cell))]
    if len(numbers) < max(2, 0.9 * len(cells)) or len(set(numbers)) < len(numbers):
        return False
    return bool(identifies) or max(numbers) - min(numbers) < 2 * len(numbers)
