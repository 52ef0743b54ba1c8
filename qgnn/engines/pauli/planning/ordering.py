"""The order in which a network's tensors are contracted, pair by pair.

Tensors 0…n−1 are the blocks and step s makes tensor n + s. Leg l has ``dims[l]`` values and joins the blocks
``ends[l]``, the second being −1 for an output. ``entries`` counts each block's non-zeros.
"""

import numpy as np

from qgnn.engines.jit.compiling import allocating, helper
from qgnn.engines.pauli import layout

_MOST_SEARCHED_BLOCKS = 600
_FEWEST_TRIALS, _MOST_TRIALS = 4, 400
# Reading a sparse entry from the tables costs about as much as this many multiply-adds.
_ENTRY_COST = 4.0


@allocating
def choose_order(dims: np.ndarray, ends: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The cheapest of circuit order and some seeded greedy orders.

    Returns (steps, 2) pairs (A, B), the numbers that its tensors hold in all, and the length of its tables.
    """
    count = len(entries)
    sizes = np.ones(2 * count)
    for leg in range(len(dims)):
        for side in range(2):
            if ends[leg, side] >= 0:
                sizes[ends[leg, side]] *= dims[leg]

    best = np.empty((count - 1, 2), np.int64)
    for step in range(count - 1):
        best[step, 0] = step + 1
        best[step, 1] = count + step - 1 if step else 0
    cost, numbers, tables = _assess(best, dims, ends, entries, sizes)

    trial = 0
    # Searching goes on while it has cost less than one run of the best plan.
    while count <= _MOST_SEARCHED_BLOCKS and trial < _MOST_TRIALS:
        if trial >= _FEWEST_TRIALS and 4 * trial * count * len(dims) > cost:
            break
        pairs = _greedy(dims, ends, sizes, trial)
        found = _assess(pairs, dims, ends, entries, sizes)
        if found[0] < cost:
            best = pairs
            cost, numbers, tables = found
        trial += 1
    return best, numbers, tables


@allocating
def _assess(
    pairs: np.ndarray, dims: np.ndarray, ends: np.ndarray, entries: np.ndarray, sizes: np.ndarray
) -> tuple[float, float, float]:
    """An order's cost, numbers and table length. Puts each step's A first, and fills ``sizes``."""
    count = len(entries)
    owners = ends.copy()
    cost, numbers, tables = 0.0, 0.0, 0.0
    for step in range(len(pairs)):
        a, b = pairs[step, 0], pairs[step, 1]
        shared = 1.0
        for leg in range(len(dims)):
            touching = 0
            for side in range(2):
                if owners[leg, side] == a or owners[leg, side] == b:
                    owners[leg, side] = count + step
                    touching += 1
            if touching == 2:
                shared *= dims[leg]
                owners[leg, 0] = owners[leg, 1] = -1
        # A block stays sparse where it can; of two tensors the smaller is listed entry by entry.
        if (
            (sizes[a] < sizes[b] if b < count else sizes[a] > sizes[b])
            if (a < count) == (b < count)
            else b < count
        ):
            a, b = b, a
        pairs[step, 0], pairs[step, 1] = a, b
        if b < count:
            cost += _ENTRY_COST * entries[b] + sizes[b]
            numbers += sizes[b]
            tables += table_length(sizes[b], 1.0, 1.0, entries[b])
        listed = entries[a] if a < count else sizes[a]
        rows, columns = sizes[a] / shared, sizes[b] / shared
        sizes[count + step] = rows * columns
        cost += listed * (columns + _ENTRY_COST) + rows * columns + sizes[b]
        numbers += rows * columns
        tables += table_length(rows, shared, columns, listed)
    if count == 1:
        return 0.0, sizes[0], table_length(sizes[0], 1.0, 1.0, entries[0])
    return cost, numbers, tables


@helper
def table_length(i: float, k: float, j: float, entries: float) -> float:
    """At most this many: as if no line had a twin."""
    return j + layout.PANEL_HEADER * (i + k + entries / 2) + 2 * layout.TERM_SIZE * entries


@allocating
def _greedy(dims: np.ndarray, ends: np.ndarray, block_sizes: np.ndarray, trial: int) -> np.ndarray:
    """Always joins the neighbours whose product grows least, with some chance in it after the first trial."""
    count = len(block_sizes) // 2
    sizes = block_sizes.copy()
    shared = np.ones(count * count)
    owners = ends.copy()
    for leg in range(len(dims)):
        if ends[leg, 1] >= 0:
            shared[ends[leg, 0] * count + ends[leg, 1]] *= dims[leg]
            shared[ends[leg, 1] * count + ends[leg, 0]] *= dims[leg]
    # A product takes its first operand's slot; ``names`` says which tensor is there, or −1.
    names = np.empty(count, np.int64)
    for slot in range(count):
        names[slot] = slot
    pairs = np.empty((count - 1, 2), np.int64)
    state = trial * 7919 + 1
    reward = (1.0, 0.5, 2.0, 0.0)[trial % 4]
    chance = 0.0 if trial == 0 else 1.0 + trial % 3
    for step in range(count - 1):
        a, b, lowest = -1, -1, np.inf
        for leg in range(len(dims)):
            left, right = owners[leg, 0], owners[leg, 1]
            if right < 0 or left == right or dims[leg] == 1:
                continue
            state = (state * 1103515245 + 12345) & 0x7FFFFFFF
            common = shared[left * count + right]
            product = sizes[left] * sizes[right] / (common * common)
            score = product * (1 + chance * state / 0x7FFFFFFF) - reward * (sizes[left] + sizes[right])
            if score < lowest:
                a, b, lowest = left, right, score
        if a < 0:
            for slot in range(count):
                if names[slot] >= 0 and (a < 0 or sizes[slot] < sizes[a]):
                    a, b = slot, a
                elif names[slot] >= 0 and (b < 0 or sizes[slot] < sizes[b]):
                    b = slot
        pairs[step, 0], pairs[step, 1] = names[a], names[b]
        names[a], names[b] = count + step, -1
        sizes[a] *= sizes[b] / (shared[a * count + b] * shared[a * count + b])
        for slot in range(count):
            shared[a * count + slot] *= shared[b * count + slot]
            shared[slot * count + a] = shared[a * count + slot]
        for leg in range(len(dims)):
            for side in range(2):
                if owners[leg, side] == b:
                    owners[leg, side] = a
    return pairs
