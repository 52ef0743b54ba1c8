"""A list of blocks as a tensor network, with every Pauli that cannot matter taken off its legs.

Block b owns the slots ``starts[b]…starts[b + 1]``, one for each of its wires. Leg s leaves slot s, and
``previous[s]`` is the leg that enters it. The last leg stands for the start of every wire and holds only I.
A leg's mask has bit p set if Pauli p can be non-zero there and can also reach an output.
"""

import numpy as np

from qgnn.engines.jit.compiling import allocating, inlined
from qgnn.engines.jit.lanes import after, at
from qgnn.engines.pauli import layout


@inlined
def block_entries(instances: np.ndarray, instance: int) -> tuple:
    """A pointer to an instance's (row, column, register) triples, and their number."""
    template = at(instances[instance, layout.TEMPLATE_ADDRESS], np.int32)
    return after(template, layout.TEMPLATE_HEADER + 4 * template[layout.TERMS]), template[layout.ENTRIES]


@inlined
def rank(mask: int, pauli: int) -> int:
    """How many of a mask's Paulis come before this one."""
    below = mask & ((1 << pauli) - 1)
    return (below & 1) + (below >> 1 & 1) + (below >> 2 & 1) + (below >> 3)


@inlined
def survives(row: int, column: int, first: int, last: int, previous: np.ndarray, masks: np.ndarray) -> bool:
    """Whether the masks allow an entry of the block with these slots."""
    allowed = 1
    for slot in range(first, last):
        shift = 2 * (last - 1 - slot)
        allowed &= masks[previous[slot]] >> (column >> shift & 3) & masks[slot] >> (row >> shift & 3)
    return allowed == 1


@inlined
def position(row: int, column: int, first: int, last: int, previous: np.ndarray, masks: np.ndarray) -> int:
    """An entry's index in its block's dense tensor, whose legs run (in, out) slot by slot."""
    index = 0
    for slot in range(first, last):
        shift, entering, leaving = 2 * (last - 1 - slot), masks[previous[slot]], masks[slot]
        index = index * rank(entering, 4) + rank(entering, column >> shift & 3)
        index = index * rank(leaving, 4) + rank(leaving, row >> shift & 3)
    return index


@allocating
def connect(starts: np.ndarray, wires: np.ndarray, final: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns ``previous`` and each leg's two blocks, and leaves each wire's last leg in ``final``."""
    origin = len(wires)
    previous = np.empty(origin, np.int64)
    ends = np.empty((origin, 2), np.int64)
    for wire in range(len(final)):
        final[wire] = origin
    for block in range(len(starts) - 1):
        for slot in range(starts[block], starts[block + 1]):
            previous[slot] = final[wires[slot]]
            final[wires[slot]] = slot
            ends[slot, 0], ends[slot, 1] = block, -1
            if previous[slot] != origin:
                ends[previous[slot], 1] = block
    return previous, ends


@allocating
def prune(
    instances: np.ndarray, chosen: np.ndarray, starts: np.ndarray, previous: np.ndarray, masks: np.ndarray
) -> np.ndarray:
    """Narrows the masks, forwards and backwards, and returns how many entries each block keeps."""
    count = len(chosen)
    kept = np.empty(count)
    seen = np.empty(len(masks), np.int64)
    for visit in range(3 * count):
        block = 2 * count - 1 - visit if count <= visit < 2 * count else visit % count
        first, last = starts[block], starts[block + 1]
        for slot in range(first, last):
            seen[slot] = seen[previous[slot]] = 0
        entries, total = block_entries(instances, chosen[block])
        kept[block] = 0
        for entry in range(total):
            row, column = np.int64(entries[3 * entry]), np.int64(entries[3 * entry + 1])
            if survives(row, column, first, last, previous, masks):
                kept[block] += 1
                for slot in range(first, last):
                    seen[slot] |= 1 << (row >> 2 * (last - 1 - slot) & 3)
                    seen[previous[slot]] |= 1 << (column >> 2 * (last - 1 - slot) & 3)
        # A block without entries makes every output zero; its legs stay, so that the tensors keep a shape.
        if kept[block]:
            for slot in range(first, last):
                masks[slot], masks[previous[slot]] = seen[slot], seen[previous[slot]]
    return kept
