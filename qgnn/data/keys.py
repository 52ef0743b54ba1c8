"""Digests that recognise a row wherever it stands in a file, and tell which rows belong together.

The keys of n rows are an (n, 5) int64 array: ``ROW``, ``INPUTS``, ``GROUP``, ``SCAFFOLD`` and ``PARENT``.
"""

import math
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from qgnn.reading.labels import label_key

ROW, INPUTS, GROUP, SCAFFOLD, PARENT = range(5)
"""The digests of the inputs with the target, of the inputs alone, of the group's label (0 for none), of
the molecule's scaffold (0 unless the data is split by scaffold), and of a salt's parent as ``INPUTS`` would
have it (0 for one fragment)."""
NO_KEYS = np.empty((0, 5), np.int64)
_BITS = 24
_DEVIATIONS = 3


def digest(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), "little", signed=True)


def row_keys(
    inputs: Sequence[Any], targets: Sequence[Any], groups: Sequence[str], categories: Sequence[Sequence[str]]
) -> np.ndarray:
    """The keys of canonical SMILES, or of rows' feature values in their own units and their categories.

    The targets are numbers, tuples of them, or the labels of classes.
    """
    if not len(inputs):
        return NO_KEYS
    contents = [text.encode() for text in inputs] if isinstance(inputs[0], str) else _rounded(inputs)
    contents = [own + b"".join(map(_label, labels)) for own, labels in zip(contents, categories, strict=True)]
    answers = map(_label, targets) if isinstance(targets[0], str) else _rounded(targets)
    each = (
        (digest(content + answer), digest(content), digest(b"group " + group.encode()) if group else 0, 0, 0)
        for content, answer, group in zip(contents, answers, groups, strict=True)
    )
    return np.fromiter(each, np.dtype((np.int64, 5)), len(inputs))


def _label(text: str) -> bytes:
    return label_key(text).encode() + b"\n"


def _rounded(rows: Sequence[Any]) -> list[bytes]:
    """Seven digits of a fraction: pandas and spreadsheets change the last ones when they save a file."""
    values = np.array(rows, float)
    mantissas, exponents = np.frexp(values)
    shortened = np.ldexp(np.rint(mantissas * 2**_BITS), exponents - _BITS)
    values = np.where(values == np.rint(values), values, shortened) + 0.0  # adding 0 turns -0.0 into 0.0
    values[np.isnan(values)] = np.nan  # a missing label has many bit patterns
    return [row.tobytes() for row in values.astype("<f8")]


def ties_of(keys: np.ndarray, molecules: bool) -> np.ndarray:
    """(n, 0 to 4) digests. Rows that share a molecule, group, scaffold or parent stay in one split."""
    ties = keys[:, [INPUTS] * molecules + [column for column in (GROUP, SCAFFOLD) if keys[:, column].any()]]
    return np.column_stack([ties, parents_of(keys)]) if keys[:, PARENT].any() else ties


def parents_of(keys: np.ndarray) -> np.ndarray:
    """(n,) digests. A molecule of one fragment is its own parent."""
    return np.where(keys[:, PARENT], keys[:, PARENT], keys[:, INPUTS])


def is_tied(ties: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each row shares its molecule, group or scaffold with a row of the keys ``others``."""
    return np.isin(ties, others[:, [INPUTS, GROUP, SCAFFOLD]]).sum(axis=1) > 0


def group_numbers(ties: np.ndarray) -> np.ndarray:
    """Each row's group, numbered in order of appearance. A molecule in two groups makes them one."""
    count, width = ties.shape
    if not width:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph  # slow to import, and most tables have no groups

    nodes = np.unique(ties, return_inverse=True)[1].reshape(ties.shape)
    ends = nodes[:, 0].repeat(width), nodes.ravel()
    links = coo_array((np.ones(ties.size), ends), shape=(ties.size, ties.size))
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
