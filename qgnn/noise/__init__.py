"""A description of noise, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qgnn.calibration import read_calibration
from qgnn.errors import InputError, check_choice, check_number
from qgnn.noise.channels import CHANNELS, Channel, rate_channels
from qgnn.noise.drift import Drift
from qgnn.noise.hardware import DeviceChannel, GateError, Hardware, ReadoutError, check_scale, matrix_of
from qgnn.noise.maps import is_identity
from qgnn.noise.rules import Placement, check_readout, check_rule, placement_of, rule_matrix

__all__ = ["CHANNELS", "Channel", "Noise", "NoiseStructure", "rate_channels"]


class NoiseStructure(NamedTuple):
    """Where noise acts, whatever its channels and rates. Members of a stack have one structure.

    Channels are numbered: ``Noise.channel`` is 0, then come the rules, then the readout errors.

    Attributes:
        misread: the wires that have a readout error of their own, or None if all have one.
        is_separate: whether each location has a strength of its own.
    """

    placements: tuple[Placement, ...]
    misread: tuple[str, ...] | None
    hardware: Hardware | None = None
    drifts: bool = False
    is_separate: bool = False

    def readout_channel(self, wire: Any) -> int | None:
        if self.misread is None:
            return len(self.placements)
        return len(self.placements) + self.misread.index(str(wire)) if str(wire) in self.misread else None

    @property
    def depends_on_wire(self) -> bool:
        return any(placement.wires or placement.pairs for placement in self.placements)

    @property
    def needs_whole_circuit(self) -> bool:
        """Whether a gate's noise depends on more than that gate."""
        return bool(self.hardware) or self.is_separate or any(item.spills for item in self.placements)


@dataclass(frozen=True, repr=False)
class Noise:
    """A channel of rate β after every gate, on each wire that the gate touched, and optionally more.

    Args:
        channel: depolarizing, bit_flip, phase_damping or amplitude_damping.
        beta: its rate, from 0 to 1.
        rules: further channels, applied in order. Each has a `channel` with its settings, such as `beta`,
            and may be limited by `gate_width`, `gates`, `wires` and `pairs`.
        readout_error: the chance of reading the wrong bit: one number, [P(1|0), P(0|1)], or either by wire.
        scale: multiplies every rate, reported error, gate time and readout error. 0 is noiseless.
        calibration: a device to run on: IBM's .json or .csv, a .yaml, or a Qiskit backend or Target. It is
            replaced by its figures.
        layout: the device's qubit for each wire, then any that routing may use too. None chooses good ones.
        idle: whether the device's qubits relax while they wait.
        drift: `spread` and `correlation_time`, in optimizer steps, of a Gaussian u. exp(u) multiplies scale.
        protected: locations without noise, as `qgnn.noise_locations` and `qgnn budget` name them.

    Example:
        >>> Noise("bit_flip", 0.01, readout_error=0.02, scale=2).matrices[0].diagonal()
        array([1.  , 1.  , 0.96, 0.96])
    """

    channel: str = "depolarizing"
    beta: float = 0.0
    rules: list[dict[str, Any]] | None = None
    readout_error: float | list[float] | dict[str, Any] | dict[int, Any] | None = None
    scale: float = 1.0
    calibration: Any = None
    layout: list[int] | None = None
    idle: bool = True
    drift: dict[str, float] | None = None
    protected: list[str] | None = None

    def __post_init__(self) -> None:
        check_choice("noise.channel", self.channel, rate_channels())
        check_number("noise.scale", self.scale)
        for name in ("rules", "layout", "protected"):
            if not isinstance(getattr(self, name), list | tuple | range | np.ndarray | None):
                raise InputError(f"noise.{name} must be a list; got {getattr(self, name)!r}")
        if self.calibration is not None:
            vars(self).update(calibration=read_calibration(self.calibration).as_dict())
        vars(self).update(self.as_dict())  # Copies, which the caller cannot change.
        self.structure  # noqa: B018  (checks the rest)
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

    def __repr__(self) -> str:
        settings = self.as_dict() | {"calibration": self.calibration and self.calibration["name"]}
        changed = [field.name for field in fields(self) if settings[field.name] != field.default]
        shown = [f"{name}={settings[name]!r}" for name in dict.fromkeys(["channel", "beta", *changed])]
        return f"Noise({', '.join(shown)})"

    @cached_property
    def structure(self) -> NoiseStructure:
        placements = tuple(map(placement_of, self.all_rules, self.matrices))
        misread = tuple(map(str, self.readout_error)) if isinstance(self.readout_error, dict) else None
        self.drifting  # noqa: B018
        return NoiseStructure(
            placements, misread or None, self._hardware(), self.drift is not None, self.protected is not None
        )

    @cached_property
    def matrices(self) -> list[np.ndarray]:
        """The transfer matrix of each channel that ``structure`` numbers."""
        for where, rule in self._named_rules.items():
            check_rule(where, rule, self.scale)
        for error in self._readout_errors:
            check_readout(error, self.scale)
        return self.matrices_at(1.0)

    def matrix(self, channel: int | DeviceChannel) -> np.ndarray:
        """The transfer matrix of a numbered channel, or of one of the device's."""
        if isinstance(channel, int):
            return self.matrices[channel]
        check_scale(self.scale, channel.highest_scale)
        return matrix_of(channel, self.scale)

    def error_probability(self, channel: int | DeviceChannel, factor: float = 1.0) -> float:
        """β if the channel has one, a readout error's mean chance, or else the process infidelity."""
        rules, matrix, scale = self.all_rules, self.matrix(channel), self.scale * factor
        if factor != 1:  # where drift has taken it
            matrix = (
                self.matrices_at(factor)[channel] if isinstance(channel, int) else matrix_of(channel, scale)
            )
        is_rule = isinstance(channel, int) and channel < len(rules)
        if is_rule and "beta" in (rule := rules[channel]):  # type: ignore[index]
            return min(rule["beta"] * scale, 1.0)
        if is_rule or isinstance(channel, GateError):
            return float(1 - matrix.trace() / len(matrix))
        return float(1 - matrix[3, 3]) / 2

    def matrices_at(self, factor: float) -> list[np.ndarray]:
        """As ``matrices``, with a factor on the scale. A chance that would pass 1 is held there."""
        rules = [rule_matrix(where, rule, self.scale, factor) for where, rule in self._named_rules.items()]
        return rules + [
            matrix_of(ReadoutError(*error), self.scale * factor) if any(error) else np.eye(4)
            for error in self._readout_errors
        ]

    @cached_property
    def drifting(self) -> Drift:
        return Drift(0, 0) if self.drift is None else Drift.of(self.drift)

    @property
    def all_rules(self) -> list[dict[str, Any]]:
        """``channel`` with ``beta`` as a rule, then ``rules``."""
        return [{"channel": self.channel, "beta": self.beta}, *(self.rules or ())]

    @cached_property
    def is_off(self) -> bool:
        """Whether no channel acts but the readout errors of ``readout_error``."""
        gates = self.matrices[: len(self.all_rules)]
        return not (self.calibration and self.scale) and all(map(is_identity, gates))

    @property
    def erasing_scale(self) -> float:
        """The lowest scale at which a rule or a readout error has erased what it can."""
        of_rules = [CHANNELS[rule["channel"]].erasing_scale(rule) for rule in self.all_rules]
        return min(*of_rules, *(ReadoutError(*error).erasing_scale for error in self._readout_errors))

    @property
    def is_uniform(self) -> bool:
        """Whether this is one channel at the rate β everywhere, the only noise that the theory describes."""
        others = self.rules, self.readout_error, self.calibration, self.drift, self.protected is not None
        return not any(others) and self.scale == 1

    @cached_property
    def _named_rules(self) -> dict[str, Any]:
        first, *rules = self.all_rules
        return {"noise": first} | {f"noise.rules[{number}]": rule for number, rule in enumerate(rules)}

    @cached_property
    def _readout_errors(self) -> list[Any]:
        given = self.readout_error or 0.0
        errors = given.values() if isinstance(given, dict) else [given]
        return [error if isinstance(error, list) and len(error) == 2 else [error] * 2 for error in errors]

    def _hardware(self) -> Hardware | None:
        if not isinstance(self.idle, bool):
            raise InputError(f"noise.idle must be true or false; got {self.idle!r}")
        if self.calibration is None:
            if self.layout is not None:
                raise InputError("noise.layout names a device's qubits, so it needs noise.calibration")
            return None
        hardware = Hardware(
            read_calibration(self.calibration), None if self.layout is None else tuple(self.layout), self.idle
        )
        hardware.check_layout()
        return hardware


_SETTINGS = [field.name for field in fields(Noise)]


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, float, int, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, complex) else value
