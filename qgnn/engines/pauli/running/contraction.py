"""One step of a plan, C[i, j] = Σₖ A[i, k] B[k, j], and its adjoint. Nearly all the time is spent here.

A panel of A, up to two lines by four entries, stays in registers while a loop runs over j. The loops are
inlined with the panel's shape as literals, so each compiles to straight vector multiply-adds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from qgnn.engines.jit.compiling import helper, inlined
from qgnn.engines.jit.lanes import address_at, after, call, clear, zero
from qgnn.engines.pauli import layout

# This many values of j at a time keep what neighbouring panels share in the first-level cache.
_TILE = 64


@inlined
def _term(index: int, count: int, panel: Any) -> Any:
    """Past ``count`` this repeats the first term, and what is made from it goes unused."""
    return after(panel, layout.PANEL_HEADER + layout.TERM_SIZE * (index if index < count else 0))


@inlined
def _operands(term: Any, a: Any, partner: Any) -> tuple:
    return after(partner, term[layout.PARTNER]), a[term[layout.ENTRY]], a[term[layout.TWIN_ENTRY]]


@inlined
def _gather(
    count: int, twin: bool, adding: bool, panel: Any, offsets: Any, span: int, tensors: tuple
) -> None:
    a, b, c = tensors
    out, twin_out = after(c, panel[layout.LINE]), after(c, panel[layout.TWIN_LINE])
    if count == 0:
        clear(out, span)
        clear(twin_out, span)
        return
    b0, p0, q0 = _operands(_term(0, count, panel), a, b)
    b1, p1, q1 = _operands(_term(1, count, panel), a, b)
    b2, p2, q2 = _operands(_term(2, count, panel), a, b)
    b3, p3, q3 = _operands(_term(3, count, panel), a, b)
    for j in range(span):
        offset = offsets[j]
        x = b0[offset]
        p, q = p0 * x, q0 * x
        if adding:
            p, q = p + out[j], q + twin_out[j]
        if count > 1:
            x = b1[offset]
            p, q = p + p1 * x, q + q1 * x
        if count > 2:
            x = b2[offset]
            p, q = p + p2 * x, q + q2 * x
        if count > 3:
            x = b3[offset]
            p, q = p + p3 * x, q + q3 * x
        out[j] = p
        if twin:
            twin_out[j] = q


@inlined
def _credit(wanted: bool, twin: bool, term: Any, a_bar: Any, total: Any, twin_total: Any) -> None:
    if wanted:
        a_bar[term[layout.ENTRY]] += total
        if twin:
            a_bar[term[layout.TWIN_ENTRY]] += twin_total


@inlined
def _scatter(
    count: int, twin: bool, adding: bool, panel: Any, offsets: Any, span: int, tensors: tuple
) -> None:
    a, b, c_bar, a_bar, b_bar = tensors
    line, twin_line = after(b, panel[layout.LINE]), after(b, panel[layout.TWIN_LINE])
    out, twin_out = after(b_bar, panel[layout.LINE]), after(b_bar, panel[layout.TWIN_LINE])
    if count == 0:
        for j in range(span):
            out[offsets[j]] = twin_out[offsets[j]] = zero(out)
        return
    t0, t1, t2, t3 = (
        _term(0, count, panel),
        _term(1, count, panel),
        _term(2, count, panel),
        _term(3, count, panel),
    )
    c0, p0, q0 = _operands(t0, a, c_bar)
    c1, p1, q1 = _operands(t1, a, c_bar)
    c2, p2, q2 = _operands(t2, a, c_bar)
    c3, p3, q3 = _operands(t3, a, c_bar)
    dp0 = dp1 = dp2 = dp3 = dq0 = dq1 = dq2 = dq3 = zero(a)
    for j in range(span):
        offset = offsets[j]
        u, v, x = line[offset], twin_line[offset], c0[j]
        p, q, dp0, dq0 = p0 * x, q0 * x, dp0 + u * x, dq0 + v * x
        if adding:
            p, q = p + out[offset], q + twin_out[offset]
        if count > 1:
            x = c1[j]
            p, q, dp1, dq1 = p + p1 * x, q + q1 * x, dp1 + u * x, dq1 + v * x
        if count > 2:
            x = c2[j]
            p, q, dp2, dq2 = p + p2 * x, q + q2 * x, dp2 + u * x, dq2 + v * x
        if count > 3:
            x = c3[j]
            p, q, dp3, dq3 = p + p3 * x, q + q3 * x, dp3 + u * x, dq3 + v * x
        out[offset] = p
        if twin:
            twin_out[offset] = q
    _credit(count > 0, twin, t0, a_bar, dp0, dq0)
    _credit(count > 1, twin, t1, a_bar, dp1, dq1)
    _credit(count > 2, twin, t2, a_bar, dp2, dq2)
    _credit(count > 3, twin, t3, a_bar, dp3, dq3)


def _over_panels(loop: Callable, first_field: int) -> Callable:
    """A step that runs ``loop`` on the panels between the step's ``first_field`` and the field after it."""

    @inlined
    def by_count(twin: bool, panel: Any, offsets: Any, span: int, tensors: tuple) -> None:
        count = panel[layout.COUNT]
        if count == 2:
            loop(_TWO, twin, _NO, panel, offsets, span, tensors)
        elif count == 1:
            loop(_ONE, twin, _NO, panel, offsets, span, tensors)
        elif count == 3:
            loop(_THREE, twin, _NO, panel, offsets, span, tensors)
        elif count == 0:
            loop(_NONE, twin, _NO, panel, offsets, span, tensors)
        elif panel[layout.ADDING]:
            loop(_FOUR, twin, _YES, panel, offsets, span, tensors)
        else:
            loop(_FOUR, twin, _NO, panel, offsets, span, tensors)

    def step(code: Any, fields: Any, a: Any, b: Any, c: Any, rest: tuple) -> None:
        width = fields[layout.J_SIZE]
        for first in range(0, width, _TILE):
            span = _TILE if first + _TILE < width else width - first
            offsets, tensors = after(code, fields[layout.OFFSETS] + first), (a, b, after(c, first)) + rest  # noqa: RUF005
            cursor = fields[first_field] + 0
            while cursor < fields[first_field + 1]:
                panel = after(code, cursor)
                if panel[layout.LINE] != panel[layout.TWIN_LINE]:
                    by_count(_YES, panel, offsets, span, tensors)
                else:
                    by_count(_NO, panel, offsets, span, tensors)
                cursor += layout.PANEL_HEADER + layout.TERM_SIZE * panel[layout.COUNT]

    # Numba names machine code after the function, and these two must not share a name in its cache.
    step.__qualname__ += loop.__name__
    by_count.py_func.__qualname__ += loop.__name__
    return helper(step)


# NumPy scalars, because Numba would compile a loop anew for each Python literal. LLVM folds either.
_NONE, _ONE, _TWO, _THREE, _FOUR = np.arange(5)
_NO, _YES = np.False_, np.True_

contract = _over_panels(_gather, layout.ROW_PANELS)
"""(code, step, A, B, C, ())"""

contract_adjoint = _over_panels(_scatter, layout.COLUMN_PANELS)
"""(code, step, A, B, C̄, (Ā, B̄)): Ā[i, k] += Σⱼ C̄[i, j] B[k, j], and B̄[k, j] = Σᵢ A[i, k] C̄[i, j]."""


@inlined
def step_of(code: Any, index: int) -> Any:
    return after(code, layout.PLAN_HEADER + index * layout.STEP_SIZE)


@helper
def contract_all(code: Any, values: Any, count: int, kind: int) -> None:
    """A plan's first ``count`` steps, at their ``KEPT`` or their ``BRIEF`` addresses."""
    for index in range(count):
        step = step_of(code, index)
        a, b = after(values, step[layout.A_KEPT + kind]), after(values, step[layout.B_KEPT + kind])
        c, routine = after(values, step[layout.C_KEPT + kind]), address_at(after(step, layout.FORWARD))
        if routine:
            call(routine, (after(code, step[layout.OFFSETS]), a, b, c))
        else:
            contract(code, step, a, b, c, ())


@helper
def contract_all_adjoint(code: Any, values: Any, adjoints: Any) -> None:
    for index in range(code[layout.STEPS] - 1, -1, -1):
        step = step_of(code, index)
        a, b = after(values, step[layout.A_KEPT]), after(values, step[layout.B_KEPT])
        a_bar, b_bar = after(adjoints, step[layout.A_BRIEF]), after(adjoints, step[layout.B_BRIEF])
        clear(a_bar, step[layout.A_DENSE])
        c_bar, routine = after(adjoints, step[layout.C_BRIEF]), address_at(after(step, layout.BACKWARD))
        if routine:
            call(routine, (after(code, step[layout.OFFSETS]), a, b, c_bar, a_bar, b_bar))
        else:
            contract_adjoint(code, step, a, b, c_bar, (a_bar, b_bar))
