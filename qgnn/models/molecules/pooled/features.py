"""What the model knows of an atom, as one category of each kind. None depends on the order of the atoms."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

Pair = tuple[int, int]
_COMMON_ELEMENTS = np.array([5, 6, 7, 8, 9, 14, 15, 16, 17, 34, 35, 53])  # B C N O F Si P S Cl Se Br I
_NOBLE_GASES = np.array([0, 2, 10, 18, 36, 54, 86, 118])
_LARGEST_RING = 8
# The lowest and the highest category of each kind. A value beyond them counts as the nearest.
KINDS = {
    "element": (0, len(_COMMON_ELEMENTS)),
    "group": (1, 18),
    "period": (1, 7),
    "degree": (0, 5),
    "hydrogens": (0, 4),
    "aromatic": (0, 1),
    "hybridisation": (0, 3),
    "charge": (-2, 3),
    "smallest ring": (2, _LARGEST_RING),
    "ring bonds": (1, 4),
}
_LOWEST, _HIGHEST = np.array([*KINDS.values()]).T
_FIRSTS = np.cumsum([0, *(_HIGHEST - _LOWEST + 1)])
CATEGORIES = int(_FIRSTS[-1])


def _by_atomic_number() -> np.ndarray:
    """(119, 3): the element's place among the common ones or after them, its group and its period."""
    numbers = np.arange(_NOBLE_GASES[-1] + 1)
    periods = _NOBLE_GASES.searchsorted(numbers)
    from_start, to_end = numbers - _NOBLE_GASES[periods - 1], _NOBLE_GASES[periods] - numbers
    groups = np.where((from_start <= 2) & (to_end > 0), from_start, np.maximum(18 - to_end, 3))
    places = np.full(len(numbers), len(_COMMON_ELEMENTS))
    places[_COMMON_ELEMENTS] = np.arange(len(_COMMON_ELEMENTS))
    return np.column_stack([places, groups, periods])


_ELEMENTS = _by_atomic_number()


def categories_of(atoms: np.ndarray, charges: np.ndarray, bonds: Iterable[Pair]) -> np.ndarray:
    """(atoms, kinds) uint8 numbers below ``CATEGORIES``, from one molecule as ``Molecules`` holds it."""
    values = np.zeros((len(atoms), len(KINDS)), np.int64)
    values[:, :3], values[:, 3:7], values[:, 7] = _ELEMENTS[atoms[:, 0]], atoms[:, 1:], charges
    rings = _ring_neighbours(len(atoms), bonds)
    for atom, neighbours in rings.items():
        values[atom, 8:] = _smallest_ring(atom, rings), len(neighbours)
    return (np.minimum(np.maximum(values, _LOWEST), _HIGHEST) + (_FIRSTS[:-1] - _LOWEST)).astype(np.uint8)


def _ring_neighbours(size: int, bonds: Iterable[Pair]) -> dict[int, set[int]]:
    """By bonds that lie in a ring: those that a spanning forest leaves out, and the paths that they close."""
    neighbours: list[list[int]] = [[] for _ in range(size)]
    for i, j in bonds:
        neighbours[i].append(j)
        neighbours[j].append(i)
    parents, depths, closing = [-1] * size, [0] * size, []
    for root in range(size):
        if depths[root]:
            continue
        depths[root], reached = 1, [root]
        for atom in reached:
            for other in neighbours[atom]:
                if not depths[other]:
                    parents[other], depths[other] = atom, depths[atom] + 1
                    reached.append(other)
                elif other != parents[atom] and atom < other:
                    closing.append((atom, other))
    rings = defaultdict(set)
    for i, j in closing:
        ring = [(i, j)]
        while i != j:
            i, j = (i, j) if depths[i] >= depths[j] else (j, i)
            ring.append((i, parents[i]))
            i = parents[i]
        for i, j in ring:
            rings[i].add(j)
            rings[j].add(i)
    return rings


def _smallest_ring(atom: int, rings: dict[int, set[int]]) -> int:
    """Searches outwards along each of the atom's bonds, until two of the searches meet."""
    origins, front = {other: other for other in rings[atom]}, [*rings[atom]]
    for distance in range(1, _LARGEST_RING // 2):
        reached: dict[int, int] = {}
        has_met = False
        for known in front:
            for other in rings[known]:
                if other in origins and origins[other] != origins[known]:
                    return 2 * distance + 1
                if other != atom and other not in origins:
                    has_met |= reached.setdefault(other, origins[known]) != origins[known]
        if has_met:
            return 2 * distance + 2
        origins, front = origins | reached, [*reached]
    return _LARGEST_RING
