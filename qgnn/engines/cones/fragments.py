"""Runs of operations apart from their wires and inputs, and what of them a measurement can feel.

A wire's mask has bit p set if Pauli p on that wire can reach the measurement. It always holds I.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qgnn.engines.circuit import Location, Matrices, Rotation, Source, Start, digit_strings
from qgnn.engines.pauli.basis import rotation_entries
from qgnn.noise.maps import transfer_matrix
from qgnn.noise.patterns import UNIT, Pattern
from qgnn.noise.stack import NoiseForm

ONLY_I, ALL_PAULIS = 0b0001, 0b1111
_WIDEST_FRAGMENT = 2
Masks = tuple[int, ...]


class Gate(NamedTuple):
    """Constant ``Matrices`` as bytes, which can be compared."""

    wires: tuple[int, ...]
    kraus: bytes

    def operators(self, width: int) -> np.ndarray:
        return np.frombuffer(self.kraus, np.complex128).reshape(-1, 2**width, 2**width)


class Channel(NamedTuple):
    """A noisy location. With ``is_own``, its rates are an input of its step, as an angle is."""

    wires: tuple[int, ...]
    pattern: Pattern
    is_own: bool


Item = Rotation | Gate | Channel


class Step(NamedTuple):
    """A fragment in its place: its k-th wire, value and own rate are the k-th of these."""

    fragment: Fragment
    wires: tuple[int, ...]
    positions: tuple[int, ...]
    rates: tuple[int, ...]


class Fragment:
    """Items whose wires, values and own rates are numbered from 0 as they are met."""

    def __init__(self, items: tuple[Item, ...]) -> None:
        self.items = items
        self._felt: dict[Masks, tuple[Masks, Step | None]] = {}

    def felt(self, after: Masks) -> tuple[Masks, Step | None]:
        """The masks before the fragment, and the items that change what the masks ``after`` it allow."""
        if after not in self._felt:
            masks, kept = list(after), []
            for item in reversed(self.items):
                if before := _masks_before(
                    item._replace(wires=()), tuple(masks[wire] for wire in item.wires)
                ):
                    kept.append(item)
                    for wire, mask in zip(item.wires, before, strict=True):
                        masks[wire] = mask
            self._felt[after] = tuple(masks), step_of(reversed(kept)) if kept else None
        return self._felt[after]


_fragment = lru_cache(maxsize=2**14)(Fragment)


def step_of(items: Iterable[Item]) -> Step:
    wires: dict[int, int] = {}
    positions: list[int] = []
    rates: list[int] = []
    renumbered = []
    for item in items:
        if isinstance(item, Rotation) and item.angle.position >= 0:
            positions.append(item.angle.position)
            item = Rotation(item.wires, item.word, Source(len(positions) - 1, *item.angle[1:]))
        elif isinstance(item, Channel) and item.is_own:
            (entries, first), own = item.pattern, len(rates)
            rates += range(first, first + len(item.pattern.places))
            item = Channel(item.wires, Pattern(entries, own), True)
        renumbered.append(
            item._replace(wires=tuple(wires.setdefault(wire, len(wires)) for wire in item.wires))
        )
    return Step(_fragment(tuple(renumbered)), tuple(wires), tuple(positions), tuple(rates))


def shifted(fragment: Fragment, wires: Sequence[int], position: int, rate: int) -> Iterator[Item]:
    """Its items on these wires, with their values and own rates numbered from these on."""
    for item in fragment.items:
        if isinstance(item, Rotation) and item.angle.position >= 0:
            item = item._replace(angle=item.angle._replace(position=position + item.angle.position))
        elif isinstance(item, Channel) and item.is_own:
            item = item._replace(pattern=item.pattern._replace(first=rate + item.pattern.first))
        yield item._replace(wires=tuple(wires[wire] for wire in item.wires))


def steps_of(operations: Iterable[Any], form: NoiseForm, own_rates: bool) -> list[Step]:
    """Rotations, constant matrices and locations, cut wherever a run would take in a third wire."""
    runs: list[list[Item]] = []
    wires: set[int] = set()
    item: Item
    for operation in operations:
        if isinstance(operation, Start):
            continue
        if isinstance(operation, Location):
            if not (pattern := form.patterns[operation.channel]):
                continue
            item = Channel(operation.wires, pattern, own_rates)
        elif isinstance(operation, Matrices):
            item = Gate(operation.wires, np.asarray(operation.entries, np.complex128).tobytes())
        else:
            item = operation
        if wires.isdisjoint(item.wires) or len(wires.union(item.wires)) > _WIDEST_FRAGMENT:
            runs.append([])
            wires = set()
        runs[-1].append(item)
        wires.update(item.wires)
    return [*map(step_of, runs)]


@lru_cache(maxsize=2**14)
def _masks_before(item: Item, after: Masks) -> Masks | None:
    """None if the item leaves alone every word that the masks allow, as any that keeps the trace does I."""
    if set(after) == {ONLY_I}:
        return None
    words = digit_strings(4, len(after))
    allowed = (np.array(after) >> words & 1).all(1)
    matrix = _outline(item, len(after))
    if (matrix == np.eye(len(words)))[allowed].all():
        return None
    return tuple((np.bitwise_or.reduce(1 << words[matrix[allowed].any(0)]) | ONLY_I).tolist())


def _outline(item: Item, width: int) -> np.ndarray:
    """The transfer matrix, with ½ for each entry that depends on an angle or a rate."""
    if isinstance(item, Gate):
        return transfer_matrix(item.operators(width))
    matrix = np.zeros((4**width, 4**width))
    if isinstance(item, Rotation):
        fixed, turned = rotation_entries(item.word)
        matrix[fixed, fixed] = 1
        for row, column, _ in turned:
            matrix[row, [row, column]] = 0.5
    else:
        for row, column, k in item.pattern.entries.cells:
            matrix[row, column] = 1 if k == UNIT else 0.5
    return matrix
