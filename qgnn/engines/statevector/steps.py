"""A circuit as the few kinds of step that a statevector takes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qgnn.engines.circuit import Circuit, Columns, Location, Matrices, Probabilities, Rotation, State, Words
from qgnn.engines.interface import UnfitError
from qgnn.noise.stack import NoiseForm

_I, _X, _Y, _Z = range(4)
_HADAMARD = np.array([[1, 1], [1, -1]], complex) / np.sqrt(2)
# Each takes its Pauli to Z.
_TO_Z = {_X: _HADAMARD, _Y: _HADAMARD @ np.diag([1, -1j]), _Z: np.eye(2, dtype=complex)}
_ROUNDING = 1e-14
# The way back undoes a run's factors in turn, and each damping among them magnifies rounding.
_MOST_DAMPINGS_IN_A_RUN = 2

Channel = int | np.ndarray
"""The number of one of the noise's, or constant (operators, 2ᵏ, 2ᵏ) Kraus operators."""


class Turn(NamedTuple):
    """A run on one wire, multiplied into one matrix."""

    wires: tuple[int]
    factors: list[Rotation | Channel]


class Dense(NamedTuple):
    wires: tuple[int, ...]
    matrix: Channel | Columns


class Flip(NamedTuple):
    """A CNOT. It costs nothing, since the kernel only renames the amplitudes."""

    wires: tuple[int, int]


class Measure(NamedTuple):
    """A table of these wires' outcomes, each wire transformed by its map.

    ``outputs`` are at ``places`` in it. The first wire is a place's lowest bit.
    """

    wires: tuple[int, ...]
    outputs: np.ndarray
    places: np.ndarray


Step = Turn | Dense | Flip | Measure


class Steps:
    """A circuit's ``steps``, the last of which is a measurement.

    Attributes:
        states: the preparations, which come before the ``steps``.
        misreadings: each wire's readout errors, which act on the tables.
    """

    def __init__(self, circuit: Circuit, form: NoiseForm) -> None:
        """Unless ``form.is_sampled``, the noise's channels are left out."""
        self.steps: list[Step] = []
        self.states: list[State] = []
        self.misreadings: dict[int, list[int]] = defaultdict(list)
        self._waiting: dict[int, list[Rotation | Channel]] = defaultdict(list)
        self._dampings: Counter[int] = Counter()
        for item in (item for piece in circuit.pieces for item in piece.operations):
            if isinstance(item, Rotation):
                self._rotate(item)
            elif isinstance(item, Location) and (pattern := form.patterns[item.channel]):
                if item.gate == "readout":
                    self.misreadings[item.wires[0]].append(item.channel)
                elif form.is_sampled:
                    if any(row != column for row, column, _ in pattern.entries.cells):
                        self._count_damping(item.wires)
                    self._apply(item.wires, item.channel)
            elif isinstance(item, Matrices):
                self._matrices(item, form.is_sampled)
            elif isinstance(item, State):
                if len(item.entries.shape) > 2:
                    raise UnfitError("a density matrix")
                self.states.append(item)
        self._measure(circuit)

    def _rotate(self, rotation: Rotation) -> None:
        letters = {wire: letter for wire, letter in zip(rotation.wires, rotation.word, strict=True) if letter}
        *others, last = letters
        if not others:
            self._waiting[last].append(Rotation((last,), (letters[last],), rotation.angle))
            return
        # CNOTs gather a word of Zs on their last target, and a word of Xs on their first control.
        axis = _X if set(letters.values()) == {_X} else _Z
        changes = {wire: _TO_Z[letter] for wire, letter in letters.items() if letter != axis}
        ladder = [pair if axis == _Z else pair[::-1] for pair in pairwise(letters)]
        for wire, change in changes.items():
            self._apply((wire,), change[None])
        self._flip(ladder)
        self._waiting[last].append(Rotation((last,), (axis,), rotation.angle))
        self._flip(ladder[::-1])
        for wire, change in changes.items():
            self._apply((wire,), change.conj().T[None])

    def _matrices(self, item: Matrices, is_sampled: bool) -> None:
        wires, entries = item
        if entries.shape[0] > 1 and (isinstance(entries, Columns) or not is_sampled):
            raise UnfitError("a channel whose rates are tensors")
        if entries.shape[0] > 1:
            self._count_damping(wires)
        found = (
            None
            if isinstance(entries, Columns) or entries.shape != (1, 4, 4)
            else _as_flips(entries.tobytes())
        )
        if found is None:
            self._apply(wires, entries)
            return
        change, pairs = found
        self._apply(wires[1:], change[None])
        self._flip([(wires[control], wires[1 - control]) for control in pairs])
        self._apply(wires[1:], change.conj().T[None])

    def _apply(self, wires: tuple[int, ...], matrix: Channel | Columns) -> None:
        if len(wires) > 1 or isinstance(matrix, Columns):
            self._settle(wires)
            self.steps.append(Dense(wires, matrix))
            return
        run = self._waiting[wires[0]]
        if _is_gate(matrix) and run and _is_gate(run[-1]):
            matrix = matrix @ run.pop()  # type: ignore[operator]
        if not (_is_gate(matrix) and np.abs(matrix - np.eye(2)).max() < _ROUNDING):
            run.append(matrix)

    def _count_damping(self, wires: tuple[int, ...]) -> None:
        """Before a channel that may be more than a mixture of Paulis."""
        if self._dampings[wires[0]] == _MOST_DAMPINGS_IN_A_RUN:
            self._settle(wires)
        self._dampings[wires[0]] += 1

    def _flip(self, pairs: Sequence[tuple[int, int]]) -> None:
        for pair in pairs:
            self._settle(pair)
            self.steps.append(Flip(pair))

    def _settle(self, wires: Sequence[int]) -> None:
        self.steps += [Turn((wire,), run) for wire in wires if (run := self._waiting.pop(wire, None))]
        for wire in wires:
            del self._dampings[wire]

    def _measure(self, circuit: Circuit) -> None:
        measurement = circuit.measurement
        if isinstance(measurement, Probabilities):
            wires, every = tuple(range(measurement.n_wires)), np.arange(2**measurement.n_wires)
            groups = [(dict.fromkeys(wires[::-1], measurement.basis), every, every)]
        elif isinstance(measurement, Words):
            groups = [*_commuting(*measurement)]
        else:
            count = len(measurement.weights)
            groups = [*_commuting(tuple(range(count)), np.eye(count, dtype=np.int8) * measurement.basis)]
        for basis, outputs, places in groups:
            for wire, letter in basis.items():
                self._apply((wire,), _TO_Z[letter][None])
            self._settle([*self._waiting])
            self.steps.append(Measure(tuple(basis), outputs, places))
            for wire, letter in basis.items():
                self._apply((wire,), _TO_Z[letter].conj().T[None])


def _is_gate(factor: object) -> bool:
    return isinstance(factor, np.ndarray) and len(factor) == 1


@lru_cache(maxsize=64)
def _as_flips(entries: bytes) -> tuple[np.ndarray, tuple[int, ...]] | None:
    """For CNOT, SWAP, CZ and CY: a change of the second wire's basis, and then each CNOT's control."""
    matrix = np.frombuffer(entries, complex).reshape(4, 4)
    for change in (_TO_Z[_Z], _HADAMARD, np.diag([1, -1j])):
        turned = np.kron(np.eye(2), change) @ matrix @ np.kron(np.eye(2), change).conj().T
        for order, controls in (([0, 1, 3, 2], (0,)), ([0, 3, 2, 1], (1,)), ([0, 2, 1, 3], (0, 1, 0))):
            if np.abs(turned - np.eye(4)[order]).max() < _ROUNDING:
                return change, controls
    return None


def _commuting(
    wires: tuple[int, ...], words: np.ndarray
) -> Iterator[tuple[dict[int, int], np.ndarray, np.ndarray]]:
    """Groups of words that one basis measures: each wire's letter, the words' numbers, and their places."""
    if len(words) == 4 ** len(wires) > 64:
        raise UnfitError("a whole density matrix")
    left = np.arange(len(words))
    while len(left):
        basis, fitting = np.zeros(len(wires), np.int8), left
        while (added := ((words[fitting] != _I) & (basis == _I)).sum(1)).any():
            basis = np.where(basis, basis, words[fitting[added.argmax()]])
            fitting = fitting[((words[fitting] == basis) | (words[fitting] == _I) | (basis == _I)).all(1)]
        used = np.flatnonzero(basis)
        places = (words[fitting][:, used] != _I) @ 2 ** np.arange(len(used))
        yield {wires[column]: int(basis[column]) for column in used}, fitting, places
        left = np.setdiff1d(left, fitting, assume_unique=True)
