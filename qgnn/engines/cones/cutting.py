"""A circuit cut into a light cone for each measured wire."""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count

import numpy as np

from qgnn.engines.choosing import PAULI
from qgnn.engines.circuit import Circuit, Location, Matrices, Operation, Piece, Start, Words
from qgnn.engines.cones.fragments import ALL_PAULIS, ONLY_I, Channel, Fragment, Gate, Step, shifted, steps_of
from qgnn.engines.dispatch import with_own_channels
from qgnn.engines.memory import cached
from qgnn.noise.patterns import Pattern
from qgnn.noise.stack import NoiseForm

_BLOCH_VECTOR = Words((0,), np.array([[1], [2], [3]], np.int8))
Shape = tuple[tuple[Fragment, tuple[int, ...]], ...]
"""Fragments in order, each with its wires. Wire 0 is measured."""


class Cone:
    """The plan of one shape. It takes ``values`` weights, and ``rates`` rates of its own channels."""

    _numbers = count()

    def __init__(self, shape: Shape, form: NoiseForm) -> None:
        self.number, self.values, self.rates = next(self._numbers), 0, 0
        width = 1 + max((max(wires) for _, wires in shape), default=0)
        operations: list[Operation] = [Start(tuple(range(width)))]
        channels: dict[Pattern, int] = {}
        for fragment, wires in shape:
            for item in shifted(fragment, wires, self.values, self.rates):
                if isinstance(item, Channel):
                    operations.append(Location(item.wires, channels.setdefault(item.pattern, len(channels))))
                    self.rates += item.is_own * len(item.pattern.places)
                elif isinstance(item, Gate):
                    operations.append(Matrices(item.wires, item.operators(len(item.wires))))
                else:
                    operations.append(item)
                    self.values += item.angle.position >= 0
        circuit = Circuit([Piece(operations)], width, _BLOCH_VECTOR, self.values)
        self.plan = PAULI.prepare(circuit, NoiseForm(form.structure, tuple(channels), form.is_off, False))
        self.nbytes = self.plan.nbytes


class Cones:
    """Pieces on ``width`` wires, of which the first are ``measured``, ready for any values and rates.

    Attributes:
        cones: (wires,) objects, one for each measured wire.
        counts: (3, wires), each cone's ``number``, ``values`` and ``rates``.
        positions, rates: where the cones' values and own rates stand among the circuit's, cone after cone.
        channels: the circuit's own, on a device or where each location has a strength of its own.
    """

    def __init__(self, pieces: Sequence[Piece], width: int, measured: int, form: NoiseForm) -> None:
        self.channels = None
        if form.structure.hardware or form.structure.is_separate:
            circuit, self.channels = with_own_channels(Circuit(pieces, width, _BLOCH_VECTOR, 0), form, False)
            steps = steps_of(circuit.pieces[0].operations, self.channels.form, own_rates=True)
        else:
            steps = [step for piece in pieces for step in _shared_steps(piece, form)]
        last, earlier = _links(steps, width)
        positions: list[int] = []
        rates: list[int] = []
        cones = []
        for wire in range(measured):
            shape = _cut(steps, earlier, wire, last[wire], positions, rates)
            # On a device few shapes recur, and their keys would take more memory than their plans.
            cones.append(
                Cone(shape, form) if form.structure.hardware else cached((Cone, shape), Cone, shape, form)
            )
        self.cones = np.array(cones, object)
        self.counts = np.array([(cone.number, cone.values, cone.rates) for cone in cones]).T
        self.positions, self.rates = np.array(positions, np.int32), np.array(rates, np.int32)
        self.nbytes = self.positions.nbytes + self.rates.nbytes + 32 * len(cones)
        if self.channels:
            self.nbytes += 500 * len(self.channels.keys)
        if form.structure.hardware:
            self.nbytes += sum(cone.nbytes for cone in cones)


def _shared_steps(piece: Piece, form: NoiseForm) -> list[Step]:
    if (Step, form) not in piece.prepared:
        piece.prepared[Step, form] = steps_of(piece.operations, form, own_rates=False)
    return piece.prepared[Step, form]


def _links(steps: Sequence[Step], width: int) -> tuple[list[int], list[list[int]]]:
    """Each wire's last step, and for each step the one before it on each of its wires; −1 for none."""
    last, earlier = [-1] * width, []
    for number, step in enumerate(steps):
        earlier.append([last[wire] for wire in step.wires])
        for wire in step.wires:
            last[wire] = number
    return last, earlier


def _cut(
    steps: Sequence[Step],
    earlier: Sequence[Sequence[int]],
    measured: int,
    last: int,
    positions: list[int],
    rates: list[int],
) -> Shape:
    """Walks back from a wire's last step. Adds the cone's inputs to ``positions`` and ``rates``."""
    masks, numbers, depths = {measured: ALL_PAULIS}, {measured: 0}, [0]
    waiting, visited, kept = [-last], None, []
    while waiting and (number := -heappop(waiting)) >= 0:
        if number == visited:
            continue
        visited, step = number, steps[number]
        before, felt = step.fragment.felt(tuple([masks.get(wire, ONLY_I) for wire in step.wires]))
        for wire, mask, previous in zip(step.wires, before, earlier[number], strict=True):
            masks[wire] = mask
            if mask != ONLY_I:
                heappush(waiting, -previous)
        if felt:
            wires = tuple([numbers.setdefault(step.wires[wire], len(numbers)) for wire in felt.wires])
            depths += [0] * (len(numbers) - len(depths))
            depth = 1 + max([depths[wire] for wire in wires])
            for wire in wires:
                depths[wire] = depth
            kept.append((-depth, wires, felt, step))
    # Ordered by depth, cones that differ only in how their independent steps interleave are one shape.
    kept.sort()
    for _, _, felt, step in kept:
        positions += [step.positions[k] for k in felt.positions]
        rates += [step.rates[k] for k in felt.rates]
    return tuple([(felt.fragment, wires) for _, wires, felt, _ in kept])
