"""Digests that recognise a row wherever it stands in a file, and tell which rows belong together.

The keys of n rows are an (n, 3) int64 array, whose columns are ``ROW``, ``INPUTS`` and ``GROUP``.
"""

import math
import struct
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from qgnn.reading.labels import label_key

ROW, INPUTS, GROUP = range(3)
"""The digests of the inputs with the target, of the inputs alone, and of the group's label (0 for none)."""
NO_KEYS = np.empty((0, 3), np.int64)
_BITS = 24
_DEVIATIONS = 3


def digest(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), "little", signed=True)


def row_key(
    inputs: str | np.ndarray, target: Any, group: str = "", categories: Sequence[str] = ()
) -> tuple[int, int, int]:
    """The key of a canonical SMILES, or of a row's feature values in their own units and its categories.

    The target is a number, a tuple of them, or the label of a class.
    """
    content = inputs.encode() if isinstance(inputs, str) else b"".join(map(_rounded, inputs.tolist()))
    content += b"".join(map(_label, categories))
    values = target if isinstance(target, tuple) else (target,)
    answer = _label(target) if isinstance(target, str) else b"".join(map(_rounded, values))
    label = digest(b"group " + group.encode()) if group else 0
    return digest(content + answer), digest(content), label


def _label(text: str) -> bytes:
    return label_key(text).encode() + b"\n"


def _rounded(value: float) -> bytes:
    """Seven digits of a fraction: pandas and spreadsheets change the last ones when they save a file."""
    if not float(value).is_integer():
        mantissa, exponent = math.frexp(value)
        value = math.ldexp(round(mantissa * 2**_BITS), exponent - _BITS)
    return struct.pack("<d", value + 0.0)  # adding 0 turns -0.0 into 0.0


def ties_of(keys: np.ndarray, molecules: bool) -> np.ndarray:
    """(n, 0 to 2) digests. Rows that share one, a molecule or a group, must stay on one side of a split."""
    return keys[:, [INPUTS] * molecules + [GROUP] * bool(keys[:, GROUP].any())]


def is_tied(ties: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each row shares its molecule or its group with a row of the keys ``others``."""
    return np.isin(ties, others[:, [INPUTS, GROUP]]).sum(axis=1) > 0


def group_numbers(ties: np.ndarray) -> np.ndarray:
    """Each row's group, numbered in order of appearance. A molecule in two groups makes them one."""
    count, width = ties.shape
    if not width:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph  # slow to import, and most tables have no groups

    nodes = np.unique(ties, return_inverse=True)[1].reshape(ties.shape)
    links = coo_array((np.ones(count), (nodes[:, 0], nodes[:, -1])), shape=(ties.size, ties.size))
    parts = csgraph.connected_components(links, directed=False)[1][nodes[:, 0]]
    _, first_rows, numbers = np.unique(parts, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[numbers]


def pair_off(digests: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each digest, the position of an equal one in ``known``, or -1. No position is given twice."""
    order, own_order = known.argsort(kind="stable"), digests.argsort(kind="stable")
    known, ranked = known[order], digests[own_order]
    earlier_copies = np.arange(len(ranked)) - ranked.searchsorted(ranked)
    slots = known.searchsorted(ranked) + earlier_copies
    found = slots < known.searchsorted(ranked, "right")
    positions = np.full(len(digests), -1)
    positions[own_order[found]] = order[slots[found]]
    return positions


def repeat_by_chance(rows: np.ndarray, training: np.ndarray) -> bool:
    """Whether the digests ``rows`` repeat those of ``training`` no more than a fresh sample would.

    A fresh row repeats a training row about as often as a training row repeats another (Good and Turing).
    """
    own, counts = Counter(rows.tolist()), Counter(training.tolist())
    chance = sum(count for count in counts.values() if count > 1) / max(len(training), 1)
    repeats = sum(count for row, count in own.items() if row in counts)
    variance = len(rows) * chance * (1 - chance) * (1 + 2 * len(rows) / max(len(training), 1))
    return own != counts and repeats <= len(rows) * chance + _DEVIATIONS * math.sqrt(variance)
