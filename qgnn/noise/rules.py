"""A rule puts a channel after the gates that it matches. A readout error is a map before a measurement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgnn.errors import InputError, check_choice, check_integer, check_number
from qgnn.noise.channels import CHANNELS
from qgnn.noise.maps import kraus_operators

_FILTERS = ("gate_width", "gates", "wires", "pairs")


class Placement(NamedTuple):
    """Where a rule's channel, which is on ``width`` wires, acts. A filter of None lets every gate through.

    Attributes:
        spills: whether it acts on each of ``pairs`` that a gate touches, and not on the gate's own wires.
    """

    width: int
    gate_width: int | None
    gates: tuple[str, ...] | None
    wires: tuple[str, ...] | None
    pairs: tuple[tuple[Any, Any], ...] | None
    spills: bool

    def after(self, names: Sequence[str], wires: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The wires of each channel that follows a gate with these names."""
        is_named = self.gates is None or any(name in self.gates for name in names)
        if self.gate_width not in (None, len(wires)) or not is_named:
            return []
        chosen = [wire for wire in wires if self.wires is None or str(wire) in self.wires]
        if self.pairs is not None:
            if self.spills:
                return [pair for pair in self.pairs if any(wire in pair for wire in chosen)]
            if not any(set(map(str, pair)) == set(map(str, wires)) for pair in self.pairs):
                return []
        if self.width == 1:
            return [(wire,) for wire in chosen]
        return [tuple(chosen)] if len(chosen) == len(wires) == self.width else []


def check_rule(where: str, rule: Any, scale: float) -> None:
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
    for key in ("gates", "wires", "pairs"):
        if not isinstance(rule.get(key, []), list):
            raise InputError(f"{where}.{key} must be a list; got {rule[key]!r}")
    for pair in rule.get("pairs", ()):
        if (
            not isinstance(pair, list)
            or len(pair) != 2
            or not all(isinstance(wire, int | str) for wire in pair)
            or pair[0] == pair[1]
        ):
            raise InputError(
                f"{where}.pairs must be a list of pairs of wires, such as [[0, 1]]; got {rule['pairs']!r}"
            )
    channel.check(where, scale, dict(rule))


def rule_matrix(where: str, rule: dict[str, Any], scale: float, factor: float) -> np.ndarray:
    """The transfer matrix at ``scale``, times the factor or as much of it as is physical."""
    channel = CHANNELS[rule["channel"]]
    matrix = np.asarray(channel.scaled(scale * factor, rule), float)
    if channel.may_be_unphysical and kraus_operators(matrix) is None:
        if factor > 1:
            low, high = 1.0, factor
            while high - low > 1e-10:
                middle = (low + high) / 2
                is_physical = kraus_operators(channel.scaled(scale * middle, rule)) is not None
                low, high = (middle, high) if is_physical else (low, middle)
            return channel.scaled(scale * low, rule)
        raise InputError(
            f"at noise.scale = {scale:g}, {where} ({rule['channel']}) is not a physical channel: its "
            "matrix's first row must be (1, 0, 0, 0), and it must be completely positive"
        )
    return matrix


def placement_of(rule: dict[str, Any], matrix: np.ndarray) -> Placement:
    gates, wires = (tuple(map(str, rule[key])) if key in rule else None for key in ("gates", "wires"))
    pairs = tuple(map(tuple, rule["pairs"])) if "pairs" in rule else None
    spills = CHANNELS[rule["channel"]].spills and pairs is not None
    return Placement(len(matrix).bit_length() // 2, rule.get("gate_width"), gates, wires, pairs, spills)


def check_readout(chances: Sequence[Any], scale: float) -> None:
    for chance in chances:
        check_number("noise.readout_error", chance, 0, 1)
        check_number("noise.readout_error times noise.scale", chance * scale, 0, 1)
