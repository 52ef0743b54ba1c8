"""Cuts a step's sparse matrix into the panels that the kernel keeps in registers."""

import numpy as np

from qgnn.engines.jit.compiling import helper
from qgnn.engines.pauli import layout

_TWIN_SEARCH = 16


@helper
def write_panels(
    code: np.ndarray,
    cursor: int,
    places: np.ndarray,
    line_stride: int,
    partner_stride: int,
    line_offsets: np.ndarray,
    partner_offsets: np.ndarray,
    taken: np.ndarray,
) -> int:
    """Writes the panels of a matrix's rows, or with swapped strides its columns, and returns their end.

    ``places`` has where each entry lies in memory, or −1 for a zero. ``taken`` is room for a flag a line.
    Rotations mix lines in pairs, so most lines have a twin with the same partners, which halves the loads.
    """
    lines, partners = len(line_offsets), len(partner_offsets)
    for line in range(lines):
        taken[line] = False
    for line in range(lines):
        if taken[line]:
            continue
        twin = line
        for other in range(line + 1, lines if lines < line + _TWIN_SEARCH else line + _TWIN_SEARCH):
            same = not taken[other]
            for partner in range(partners):
                at = partner * partner_stride
                if not same or (places[line * line_stride + at] < 0) != (
                    places[other * line_stride + at] < 0
                ):
                    same = False
                    break
            if same:
                twin = other
                break
        taken[twin] = True
        left = 0
        for partner in range(partners):
            left += places[line * line_stride + partner * partner_stride] >= 0

        # The first panel takes what is left over by fours, and writes; the others add.
        count, adding, partner = (left - 1) % 4 + 1 if left else 0, 0, 0
        while left or not adding:
            code[cursor + layout.COUNT], code[cursor + layout.ADDING] = count, adding
            code[cursor + layout.LINE], code[cursor + layout.TWIN_LINE] = (
                line_offsets[line],
                line_offsets[twin],
            )
            cursor += layout.PANEL_HEADER
            for _ in range(count):
                while places[line * line_stride + partner * partner_stride] < 0:
                    partner += 1
                code[cursor + layout.PARTNER] = partner_offsets[partner]
                code[cursor + layout.ENTRY] = places[line * line_stride + partner * partner_stride]
                code[cursor + layout.TWIN_ENTRY] = places[twin * line_stride + partner * partner_stride]
                cursor += layout.TERM_SIZE
                partner += 1
            left, count, adding = left - count, 4, 1
    return cursor
