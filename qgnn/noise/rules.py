"""A rule puts a channel after the gates that it matches. A readout error is a map before a measurement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgnn.errors import InputError, check_choice, check_integer, check_number
from qgnn.noise.channels import CHANNELS, Channel
from qgnn.noise.maps import kraus_operators

_FILTERS = ("gate_width", "gates", "wires")


class Placement(NamedTuple):
    """Where a rule's channel, which is on ``width`` wires, acts. A filter of None lets every gate through."""

    width: int
    gate_width: int | None
    gates: tuple[str, ...] | None
    wires: tuple[str, ...] | None

    def after(self, names: Sequence[str], wires: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The wires of each channel that follows a gate with these names."""
        is_named = self.gates is None or any(name in self.gates for name in names)
        if self.gate_width not in (None, len(wires)) or not is_named:
            return []
        chosen = [wire for wire in wires if self.wires is None or str(wire) in self.wires]
        if self.width == 1:
            return [(wire,) for wire in chosen]
        return [tuple(chosen)] if len(chosen) == len(wires) == self.width else []


def read_rule(where: str, rule: Any, scale: float) -> tuple[Placement, np.ndarray]:
    """A rule's placement and transfer matrix."""
    if not isinstance(rule, Mapping):
        raise InputError(f"{where} must be a mapping with a channel; got {rule!r}")
    check_choice(f"{where}.channel", rule.get("channel"), CHANNELS)
    channel = CHANNELS[rule["channel"]]
    if not set(channel.settings) <= set(rule) <= {"channel", *channel.settings, *_FILTERS}:
        raise InputError(
            f"{where} ({rule['channel']}) needs {', '.join(channel.settings)} "
            f"and may have {', '.join(_FILTERS)}; got {', '.join(map(str, rule))}"
        )
    if "gate_width" in rule:
        check_integer(f"{where}.gate_width", rule["gate_width"])
    for key in ("gates", "wires"):
        if not isinstance(rule.get(key, []), list | tuple):
            raise InputError(f"{where}.{key} must be a list; got {rule[key]!r}")
    matrix = np.asarray(channel.scaled(where, scale, dict(rule)), float)
    if type(channel).__module__ != Channel.__module__ and kraus_operators(matrix) is None:
        raise InputError(
            f"{where}: the matrix of {rule['channel']} is not a physical channel's; "
            "its first row must be (1, 0, 0, 0), and it must be completely positive"
        )
    gates, wires = (tuple(map(str, rule[key])) if key in rule else None for key in ("gates", "wires"))
    return Placement(len(matrix).bit_length() // 2, rule.get("gate_width"), gates, wires), matrix


def misreading(error: Any, scale: float) -> np.ndarray:
    """Takes each of ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ to the mean of the ±1 that is read in that basis.

    Args:
        error: one chance, or [P(1|0), P(0|1)].
    """
    up, down = error if isinstance(error, list | tuple) and len(error) == 2 else (error, error)
    for chance in (up, down):
        check_number("noise.readout_error", chance, 0, 1)
        check_number("noise.readout_error times noise.scale", chance * scale, 0, 1)
    matrix = np.eye(4) * (1 - scale * (up + down))
    matrix[:, 0] = 1, *[scale * (down - up)] * 3
    return matrix
