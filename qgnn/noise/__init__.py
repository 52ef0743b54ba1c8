"""A description of noise, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qgnn.errors import InputError, check_choice, check_number
from qgnn.noise.channels import CHANNELS, Channel, rate_channels
from qgnn.noise.rules import Placement, misreading, read_rule

__all__ = ["CHANNELS", "Channel", "Noise", "NoiseStructure", "rate_channels"]


class NoiseStructure(NamedTuple):
    """Where noise acts, whatever its channels and rates. Members of a stack have one structure.

    Channels are numbered: ``Noise.channel`` is 0, then come the rules, then the readout errors.

    Attributes:
        misread: the wires that have a readout error of their own, or None if all have one.
    """

    placements: tuple[Placement, ...]
    misread: tuple[str, ...] | None

    def readout_channel(self, wire: Any) -> int | None:
        if self.misread is None:
            return len(self.placements)
        return len(self.placements) + self.misread.index(str(wire)) if str(wire) in self.misread else None

    @property
    def depends_on_wire(self) -> bool:
        return any(placement.wires is not None for placement in self.placements)


@dataclass(frozen=True)
class Noise:
    """A channel of rate β after every gate, on each wire that the gate touched, and optionally more.

    Args:
        channel: depolarizing, bit_flip, phase_damping or amplitude_damping.
        beta: its rate, from 0 to 1.
        rules: further channels, applied in order. Each has a `channel` with its settings (`beta`;
            `t1`, `t2` and `gate_time` for thermal_relaxation; `operators` for kraus), and may be limited
            by `gate_width`, `gates` and `wires`.
        readout_error: the chance of reading the wrong bit: one number, [P(1|0), P(0|1)], or either by wire.
        scale: multiplies every rate, gate time and readout error. 0 is noiseless.

    Example:
        >>> Noise("bit_flip", 0.01, readout_error=0.02, scale=2).matrices[0].diagonal()
        array([1.  , 1.  , 0.96, 0.96])
    """

    channel: str = "depolarizing"
    beta: float = 0.0
    rules: list[dict[str, Any]] | None = None
    readout_error: float | list[float] | dict[str, Any] | dict[int, Any] | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        check_choice("noise.channel", self.channel, rate_channels())
        check_number("noise.scale", self.scale)
        if not isinstance(self.rules, list | tuple | None):
            raise InputError(f"noise.rules must be a list; got {self.rules!r}")
        vars(self).update(self.as_dict())  # Copies, which the caller cannot change.
        self._read  # noqa: B018  (checks the rest)
        vars(self).update(beta=float(self.beta), scale=float(self.scale))

    @classmethod
    def of(cls, value: Noise | Mapping[str, Any] | None) -> Noise:
        if isinstance(value, Noise):
            return value
        if not isinstance(value, Mapping | None) or not set(value or ()) <= set(_SETTINGS):
            raise InputError(
                f"noise must be a qgnn.Noise or a mapping of {', '.join(_SETTINGS)}; got {value!r}"
            )
        return cls(**(value or {}))

    def as_dict(self) -> dict[str, Any]:
        """Plain data, which a checkpoint can hold."""
        return {name: _plain(getattr(self, name)) for name in _SETTINGS}

    __getstate__ = as_dict

    def __hash__(self) -> int:
        return hash((self.channel, self.beta, self.scale))

    @property
    def structure(self) -> NoiseStructure:
        return self._read[0]

    @property
    def matrices(self) -> list[np.ndarray]:
        """The transfer matrix of each channel that ``structure`` numbers."""
        return self._read[1]

    @property
    def is_uniform(self) -> bool:
        """Whether this is one channel at the rate β everywhere, the only noise that the theory describes."""
        return not self.rules and not self.readout_error and self.scale == 1

    @cached_property
    def _read(self) -> tuple[NoiseStructure, list[np.ndarray]]:
        rules = {"noise": {"channel": self.channel, "beta": self.beta}}
        rules |= {f"noise.rules[{number}]": rule for number, rule in enumerate(self.rules or ())}
        placements, matrices = zip(*[read_rule(*named, self.scale) for named in rules.items()], strict=True)
        error = self.readout_error or 0.0
        misread = tuple(map(str, error)) if isinstance(error, Mapping) else None
        errors = error.values() if isinstance(error, Mapping) else [error]
        return NoiseStructure(placements, misread), [
            *matrices,
            *[misreading(one, self.scale) for one in errors],
        ]


_SETTINGS = [field.name for field in fields(Noise)]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, complex) else value
