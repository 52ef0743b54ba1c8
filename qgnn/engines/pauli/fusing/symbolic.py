"""Sparse matrices whose entries are polynomials, multiplied once to give a straight-line program."""

from collections import defaultdict

from qgnn.engines.pauli.fusing.constants import ONE, Constants

Monomial = tuple[int, int, int]
"""(c, a, b): constant c times register a times register b, with a ≥ b. Register ``ONE`` holds 1."""
Matrix = dict[int, dict[int, Monomial]]
"""Row → column → entry, without the zeros."""


class Algebra:
    """Collects ``terms`` (d, c, a, b), each adding a monomial to register d.

    A sum that occurs twice gets one register. Rates are folded into the constants, which all instances of a
    template share. That is what makes noise nearly free at run time.
    """

    def __init__(self, registers: int, constants: Constants) -> None:
        self.registers, self.constants = registers, constants
        self.terms: list[tuple[int, int, int, int]] = []
        self._sums: dict[tuple[Monomial, ...], int] = {}
        self._minus_one = constants.number(-1.0)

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
        constant = self.constants.product(left[0], right[0])
        if right[1] == ONE:
            return constant, left[1], left[2]
        if left[1] == ONE:
            return constant, right[1], right[2]
        a, b = self.register((ONE, *left[1:])), self.register((ONE, *right[1:]))
        return constant, max(a, b), min(a, b)

    def _total(self, monomials: list[Monomial]) -> Monomial | None:
        merged: dict[tuple[int, int], int] = {}
        for constant, a, b in monomials:
            if (a, b) in merged:
                constant = self.constants.sum(merged[a, b], constant)
            merged[a, b] = constant
        kept = [
            (constant, a, b) for (a, b), constant in sorted(merged.items()) if constant != self.constants.zero
        ]
        if len(kept) < 2:
            return kept[0] if kept else None
        sign = self._minus_one if self.constants.is_negative(kept[0][0]) else ONE
        return sign, self._store(tuple((self.constants.product(sign, c), a, b) for c, a, b in kept)), ONE

    def _store(self, monomials: tuple[Monomial, ...]) -> int:
        if monomials not in self._sums:
            self._sums[monomials] = self.registers
            self.terms += [(self.registers, *monomial) for monomial in monomials]
            self.registers += 1
        return self._sums[monomials]
