"""The one form in which circuits reach the engines. Wires are numbered from 0."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Source(NamedTuple):
    """The number ``scale · values[position] + offset``; a job's values are its weights, then its features."""

    position: int = -1
    scale: float = 0.0
    offset: float = 0.0


class Columns(NamedTuple):
    """A complex array among a job's features, from ``first`` on, real and imaginary parts in turn."""

    first: int
    shape: tuple[int, ...]
    is_real: bool = False  # The imaginary parts are then left out.


class Start(NamedTuple):
    """Puts new wires in |0⟩."""

    wires: tuple[int, ...]


class State(NamedTuple):
    """Puts wires that are still in |0⟩ in a state: (1, 2ᵏ) amplitudes, or a (1, 2ᵏ, 2ᵏ) density matrix."""

    wires: tuple[int, ...]
    entries: np.ndarray | Columns


class Rotation(NamedTuple):
    """exp(−iθP/2) for the Pauli word P."""

    wires: tuple[int, ...]
    word: tuple[int, ...]
    angle: Source


class Matrices(NamedTuple):
    """A channel by its (operators, 2ᵏ, 2ᵏ) Kraus operators. With one operator, it is a gate."""

    wires: tuple[int, ...]
    entries: np.ndarray | Columns


class Location(NamedTuple):
    """This channel acts here, at the rates that each job carries. An engine meets only numbered ones.

    Attributes:
        gate: the name of the one that it follows, or "idle" or "readout".
        site: its description, if each location has a strength of its own.
    """

    wires: tuple[Any, ...]
    channel: Any
    gate: str = ""
    site: Any = None


Operation = Start | State | Rotation | Matrices | Location


@dataclass(frozen=True, eq=False)
class Piece:
    """Operations that many circuits may share. An engine keeps what it made of them in ``prepared``."""

    operations: Sequence[Operation]
    prepared: dict[Any, Any] = field(default_factory=dict)


class Words(NamedTuple):
    """An output for each row of (outputs, wires) int8 ``words``: the mean of that Pauli word."""

    wires: tuple[int, ...]
    words: np.ndarray


class Probabilities(NamedTuple):
    """The chance of each outcome of wires 0…n−1, wire 0 the highest bit. ``basis`` is a Pauli's digit."""

    n_wires: int
    basis: int


class WeightedSum(NamedTuple):
    """One output: the sum over all wires of a weight times the mean of the Pauli ``basis``."""

    weights: Sequence[Source]
    basis: int


class Circuit(NamedTuple):
    """Pieces that run in order, and what is measured after them.

    Attributes:
        width: the number of wires that the pieces start.
        measurement: it follows the readout errors, which are among the pieces.
        values: the number of a job's weights and features.
    """

    pieces: Sequence[Piece]
    width: int
    measurement: Words | Probabilities | WeightedSum
    values: int


def digit_strings(base: int, width: int) -> np.ndarray:
    """(base^width, width) int8, counting upwards."""
    return np.indices((base,) * width, np.int8).reshape(width, -1).T.copy()


def count_locations(operations: Iterable[object]) -> int:
    """g: the places at which ``Noise.channel`` acts, or on a device those of its gates' and waits' errors."""
    channels = [item.channel for item in operations if isinstance(item, Location) and item.gate != "readout"]
    return sum(not isinstance(channel, int) for channel in channels) or channels.count(0)
