"""Sparse matrices whose entries are polynomials, multiplied once to give a straight-line program."""

from collections import defaultdict

import numpy as np

ONE = 0
"""The register that holds 1, and also the constant 1."""

Monomial = tuple[int, int, int]
"""(c, a, b): constant c times register a times register b, with a ≥ b."""
Matrix = dict[int, dict[int, Monomial]]
"""Row → column → entry, without the zeros."""


class Algebra:
    """Collects ``terms`` (d, c, a, b), each adding a monomial to register d.

    Constants, which hold one number for each variant, are folded here, and a sum that occurs twice gets one
    register. That is what makes noise free at run time: it only changes the constants.
    """

    def __init__(self, registers: int, variants: int, dtype: np.dtype) -> None:
        self.registers = registers
        self.constants: list[np.ndarray] = []
        self.terms: list[tuple[int, int, int, int]] = []
        self._blank = np.zeros(variants, dtype)
        self._constant_ids: dict[bytes, int] = {}
        self._products: dict[tuple[int, int], int] = {}
        self._sums: dict[tuple[Monomial, ...], int] = {}
        self.constant(1.0)
        self._zero, self._minus_one = self.constant(0.0), self.constant(-1.0)

    def constant(self, values: float | np.ndarray) -> int:
        full = self._blank + values
        identifier = self._constant_ids.setdefault(full.tobytes(), len(self.constants))
        if identifier == len(self.constants):
            self.constants.append(full)
        return identifier

    def product(self, left: Matrix, right: Matrix) -> Matrix:
        result: Matrix = {}
        for row, factors in left.items():
            sums = defaultdict(list)
            for inner, factor in factors.items():
                for column, entry in right.get(inner, {}).items():
                    sums[column].append(self._times(factor, entry))
            totals = {column: self._total(monomials) for column, monomials in sums.items()}
            result[row] = {column: total for column, total in totals.items() if total}
        return result

    def register(self, monomial: Monomial) -> int:
        constant, a, b = monomial
        return a if constant == ONE and b == ONE else self._store((monomial,))

    def _times(self, left: Monomial, right: Monomial) -> Monomial:
        constant = self._constant_product(left[0], right[0])
        if right[1] == ONE:
            return constant, left[1], left[2]
        if left[1] == ONE:
            return constant, right[1], right[2]
        a, b = self.register((ONE, *left[1:])), self.register((ONE, *right[1:]))
        return constant, max(a, b), min(a, b)

    def _constant_product(self, left: int, right: int) -> int:
        if (left, right) not in self._products:
            self._products[left, right] = self.constant(self.constants[left] * self.constants[right])
        return self._products[left, right]

    def _total(self, monomials: list[Monomial]) -> Monomial | None:
        merged: dict[tuple[int, int], int] = {}
        for constant, a, b in monomials:
            if (a, b) in merged:
                constant = self.constant(self.constants[merged[a, b]] + self.constants[constant])
            merged[a, b] = constant
        kept = [(constant, a, b) for (a, b), constant in sorted(merged.items()) if constant != self._zero]
        if len(kept) < 2:
            return kept[0] if kept else None
        sign = self._minus_one if self.constants[kept[0][0]][0].real < 0 else ONE
        return sign, self._store(tuple((self._constant_product(sign, c), a, b) for c, a, b in kept)), ONE

    def _store(self, monomials: tuple[Monomial, ...]) -> int:
        if monomials not in self._sums:
            self._sums[monomials] = self.registers
            self.terms += [(self.registers, *monomial) for monomial in monomials]
            self.registers += 1
        return self._sums[monomials]
