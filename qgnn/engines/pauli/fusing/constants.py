"""The numbers in a block that depend on a job's rates alone, and the program that computes them."""

ONE = 0


class Constants:
    """Each constant is a coefficient times a product of factors, which are rates or sums of constants.

    Equal products are one constant however they were reached, so that sums of them cancel exactly.
    """

    def __init__(self, rates: int) -> None:
        self._rates = rates
        self._forms: list[tuple[float, tuple[int, ...]]] = [
            (1.0, ()),
            *[(1.0, (k + 1,)) for k in range(rates)],
        ]
        self._numbers = {form: number for number, form in enumerate(self._forms)}
        # A constant is the sum of its recipe's terms (x, a, b): the number x times constants a and b.
        self._recipes: list[list[tuple[float, int, int]]] = [[] for _ in self._forms]
        self._products: dict[tuple[int, int], int] = {}
        self._sums: dict[frozenset[int], int] = {}
        self.zero = self.number(0.0)

    def number(self, value: float) -> int:
        return self._add(value, (), [])

    def rate(self, index: int) -> int:
        return 1 + index

    def is_negative(self, constant: int) -> bool:
        return self._forms[constant][0] < 0

    def product(self, left: int, right: int) -> int:
        if (left, right) not in self._products:
            (x, these), (y, those) = self._forms[left], self._forms[right]
            recipe = (1.0, left, right) if these and those else (y, left, ONE) if these else (x, right, ONE)
            self._products[left, right] = self._add(x * y, tuple(sorted(these + those)), [recipe])
        return self._products[left, right]

    def sum(self, left: int, right: int) -> int:
        (x, these), (y, those) = self._forms[left], self._forms[right]
        recipe = [(1.0, left, ONE), (1.0, right, ONE)]
        if these == those:
            return self._add(x + y, these, recipe)
        factor = self._sums.setdefault(frozenset((left, right)), len(self._forms))
        return self._add(1.0, (factor,), recipe)

    def program(self, wanted: set[int]) -> tuple[dict[int, int], list[tuple[int, float, int, int]]]:
        """The place of each constant that the wanted ones need, and the terms (d, x, a, b) that fill them."""
        needed = wanted | set(range(1 + self._rates))
        for constant in reversed(range(len(self._forms))):
            if constant in needed:
                needed.update(operand for _, *operands in self._recipes[constant] for operand in operands)
        places = {constant: place for place, constant in enumerate(sorted(needed))}
        return places, [
            (place, x, places[a], places[b])
            for constant, place in places.items()
            for x, a, b in self._recipes[constant]
        ]

    def _add(self, coefficient: float, factors: tuple[int, ...], recipe: list[tuple[float, int, int]]) -> int:
        form = coefficient, factors if coefficient else ()
        if form not in self._numbers:
            self._numbers[form] = len(self._forms)
            self._forms.append(form)
            self._recipes.append(recipe if form[1] else [(coefficient, ONE, ONE)])
        return self._numbers[form]
