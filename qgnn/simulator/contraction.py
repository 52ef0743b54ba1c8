"""One step of a plan, C[i, j] = Σₖ A[i, k] B[k, j], and its adjoint. Nearly all the time is spent here.

Up to four entries of A stay in registers while a loop runs over j. The loops are inlined with their number
of entries as a literal, so each compiles to straight vector multiply-adds.
"""

from typing import Any

from qgnn.simulator import layout
from qgnn.simulator.compiling import helper, inlined
from qgnn.simulator.lanes import after, zero

# This many values of j at a time keep what neighbouring rows share in the first-level cache.
_TILE = 64


@helper
def contract(code: Any, step: Any, a: Any, b: Any, c: Any) -> None:
    rows, width = step[layout.I_SIZE], step[layout.J_SIZE]
    offsets = after(code, step[layout.TABLES])
    starts = after(offsets, width)
    terms = after(starts, rows + 1)
    for first in range(0, width, _TILE):
        span = _TILE if first + _TILE < width else width - first
        tile = after(offsets, first)
        for row in range(rows):
            out = after(c, row * width + first)
            term, end = starts[row] + 0, starts[row + 1] + 0
            # The first pass takes what is left over by fours, and writes; the others add.
            count = (end - term - 1) % 4 + 1 if end > term else 0
            line = after(terms, 2 * term)
            if count == 1:
                _gather(1, False, line, a, b, out, tile, span)
            elif count == 2:
                _gather(2, False, line, a, b, out, tile, span)
            elif count == 3:
                _gather(3, False, line, a, b, out, tile, span)
            elif count == 4:
                _gather(4, False, line, a, b, out, tile, span)
            else:
                clear(out, span)
            for later in range(term + count, end, 4):
                _gather(4, True, after(terms, 2 * later), a, b, out, tile, span)


@helper
def contract_adjoint(code: Any, step: Any, a: Any, b: Any, a_bar: Any, b_bar: Any, c_bar: Any) -> None:
    """Ā[i, k] += Σⱼ C̄[i, j] B[k, j] and B̄[k, j] = Σᵢ A[i, k] C̄[i, j], in one pass over C̄."""
    rows, width, columns = step[layout.I_SIZE], step[layout.J_SIZE], step[layout.K_SIZE]
    offsets = after(code, step[layout.TABLES])
    column_offsets = after(offsets, width + rows + 1 + 2 * offsets[width + rows])
    starts = after(column_offsets, columns)
    terms = after(starts, columns + 1)
    for first in range(0, width, _TILE):
        span = _TILE if first + _TILE < width else width - first
        tile, seeds = after(offsets, first), after(c_bar, first)
        for column in range(columns):
            values, out = after(b, column_offsets[column]), after(b_bar, column_offsets[column])
            term, end = starts[column] + 0, starts[column + 1] + 0
            count = (end - term - 1) % 4 + 1 if end > term else 0
            line = after(terms, 2 * term)
            if count == 1:
                _scatter(1, False, line, a, a_bar, values, out, seeds, tile, span)
            elif count == 2:
                _scatter(2, False, line, a, a_bar, values, out, seeds, tile, span)
            elif count == 3:
                _scatter(3, False, line, a, a_bar, values, out, seeds, tile, span)
            elif count == 4:
                _scatter(4, False, line, a, a_bar, values, out, seeds, tile, span)
            else:
                for j in range(span):
                    out[tile[j]] = zero(out)
            for later in range(term + count, end, 4):
                _scatter(4, True, after(terms, 2 * later), a, a_bar, values, out, seeds, tile, span)


@inlined
def clear(memory: Any, count: int) -> None:
    for index in range(count):
        memory[index] = zero(memory)


@inlined
def _term(index: int, count: int, line: Any, a: Any, partner: Any) -> tuple:
    """A term's entry of A and its partner's line. Past ``count`` it repeats the first, and goes unused."""
    place = 2 * index if index < count else 0
    return a[line[place]], after(partner, line[place + 1])


@inlined
def _gather(count: int, adding: bool, line: Any, a: Any, b: Any, out: Any, offsets: Any, span: int) -> None:
    a0, b0 = _term(0, count, line, a, b)
    a1, b1 = _term(1, count, line, a, b)
    a2, b2 = _term(2, count, line, a, b)
    a3, b3 = _term(3, count, line, a, b)
    for j in range(span):
        offset = offsets[j]
        total = a0 * b0[offset]
        if adding:
            total += out[j]
        if count > 1:
            total += a1 * b1[offset]
        if count > 2:
            total += a2 * b2[offset]
        if count > 3:
            total += a3 * b3[offset]
        out[j] = total


@inlined
def _scatter(
    count: int,
    adding: bool,
    line: Any,
    a: Any,
    a_bar: Any,
    b: Any,
    out: Any,
    c_bar: Any,
    offsets: Any,
    span: int,
) -> None:
    a0, c0 = _term(0, count, line, a, c_bar)
    a1, c1 = _term(1, count, line, a, c_bar)
    a2, c2 = _term(2, count, line, a, c_bar)
    a3, c3 = _term(3, count, line, a, c_bar)
    sum0 = sum1 = sum2 = sum3 = zero(a)
    for j in range(span):
        offset = offsets[j]
        value = b[offset]
        total = a0 * c0[j]
        sum0 += value * c0[j]
        if adding:
            total += out[offset]
        if count > 1:
            total += a1 * c1[j]
            sum1 += value * c1[j]
        if count > 2:
            total += a2 * c2[j]
            sum2 += value * c2[j]
        if count > 3:
            total += a3 * c3[j]
            sum3 += value * c3[j]
        out[offset] = total
    a_bar[line[0]] += sum0
    if count > 1:
        a_bar[line[2]] += sum1
    if count > 2:
        a_bar[line[4]] += sum2
    if count > 3:
        a_bar[line[6]] += sum3
