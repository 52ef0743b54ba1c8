"""State preparation in gates that do not depend on the state, by the method of Möttönen et al. (2004)."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator

from qgnn.compiler.bindings import as_tensor


def preparing_gates(preparation: Operator) -> list[Operator]:
    """Of a ``BasisState`` or a ``StatePrep``. Real amplitudes need half the gates of complex ones."""
    wires, state = preparation.wires, as_tensor(preparation.data[0])
    if isinstance(preparation, qml.BasisState):
        return [*map(qml.RX, (math.pi * state.double()).unbind(-1), wires)]
    phases = state.angle().double() if state.is_complex() else None
    sizes = (state.abs() if state.is_complex() else state).double()
    turns: list[list[Operator]] = []
    for count in reversed(range(len(wires))):
        low, high = sizes.unflatten(-1, (-1, 2)).unbind(-1)
        # Where both are 0 any angle will do, and the gradients must stay finite.
        is_empty = torch.sign(low**2 + high**2).detach().neg() + 1
        sizes = torch.hypot(low + is_empty, high) * (1 - is_empty)
        gates = [*_multiplexed(qml.RY, 2 * torch.atan2(high, low + is_empty), wires[: count + 1])]
        if phases is not None:
            low, high = phases.unflatten(-1, (-1, 2)).unbind(-1)
            phases = (low + high) / 2
            gates += _multiplexed(qml.RZ, high - low, wires[: count + 1])
        turns.append(gates)
    return [gate for gates in reversed(turns) for gate in gates]


def _multiplexed(rotation: type, angles: torch.Tensor, wires: Sequence[Any]) -> Iterator[Operator]:
    """Turns the last wire by ``angles[..., k]`` where the others hold the bits of k."""
    *controls, target = wires
    numbers = np.arange(2 ** len(controls))
    gray = numbers ^ numbers >> 1
    signs = 1.0 - 2 * (np.bitwise_count(numbers[:, None] & gray) % 2)
    parts = (angles @ angles.new_tensor(signs / len(numbers))).unbind(-1)
    for angle, flipped in zip(parts, (gray ^ np.roll(gray, -1)).tolist(), strict=True):
        yield rotation(angle, target)
        if controls:
            yield qml.CNOT([controls[-flipped.bit_length()], target])
