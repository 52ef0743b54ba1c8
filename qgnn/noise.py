"""A description of noise, as plain data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from qgnn.errors import InputError, check_choice, check_integer, check_number

CHANNELS = ("depolarizing", "bit_flip", "phase_damping", "amplitude_damping")
_RULE_SETTINGS = {
    **dict.fromkeys(CHANNELS, ("beta",)),
    "thermal_relaxation": ("t1", "t2", "gate_time"),
    "kraus": ("operators",),
}
_RULE_FILTERS = ("gate_width", "gates", "wires")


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
    """

    channel: str = "depolarizing"
    beta: float = 0.0
    rules: list[dict[str, Any]] | None = None
    readout_error: float | list[float] | dict[str, Any] | dict[int, Any] | None = None

    def __post_init__(self) -> None:
        check_choice("noise.channel", self.channel, CHANNELS)
        check_number("noise.beta", self.beta, 0, 1)
        object.__setattr__(self, "beta", float(self.beta))
        if not isinstance(self.rules, list | tuple | None):
            raise InputError(f"noise.rules must be a list; got {self.rules!r}")
        for number, rule in enumerate(self.rules or ()):
            _check_rule(f"noise.rules[{number}]", rule)
        for wire in self.readout_error if isinstance(self.readout_error, Mapping) else [0]:
            self.confusion(wire)

    @classmethod
    def of(cls, value: Noise | Mapping[str, Any] | None) -> Noise:
        if isinstance(value, Noise):
            return value
        names = [field.name for field in fields(cls)]
        if not isinstance(value, Mapping | None) or not set(value or ()) <= set(names):
            raise InputError(f"noise must be a qgnn.Noise or a mapping of {', '.join(names)}; got {value!r}")
        return cls(**(value or {}))

    def as_dict(self) -> dict[str, Any]:
        """Plain data, which a checkpoint can hold."""
        return _plain(asdict(self))

    def __hash__(self) -> int:
        return hash((self.channel, self.beta, self.hardware_key))

    @cached_property
    def hardware_key(self) -> str:
        """Equal for noise that differs only in ``channel`` and ``beta``."""
        return repr(_plain([self.rules or None, self.readout_error or None]))

    @property
    def is_uniform(self) -> bool:
        """Whether this is one channel at one rate everywhere, the only noise that the theory describes."""
        return not self.rules and not self.readout_error

    @property
    def depends_on_wire(self) -> bool:
        return any("wires" in rule for rule in self.rules or ())

    def confusion(self, wire: object) -> np.ndarray:
        """P(read | true) for a wire, (2, 2)."""
        error: Any = self.readout_error or 0.0
        if isinstance(error, Mapping):
            error = {str(label): value for label, value in error.items()}.get(str(wire), 0.0)
        up, down = error if isinstance(error, list | tuple) and len(error) == 2 else (error, error)
        for chance in (up, down):
            check_number("noise.readout_error", chance, 0, 1)
        return np.array([[1 - up, down], [up, 1 - down]])


def channel_matrix(channel: str, beta: float) -> np.ndarray:
    """The channel's action on (1, x, y, z), the Bloch vector after a 1."""
    coherence = math.sqrt(1 - beta)
    factors = {
        "depolarizing": (1 - 4 * beta / 3,) * 3,
        "bit_flip": (1, 1 - 2 * beta, 1 - 2 * beta),
        "phase_damping": (coherence, coherence, 1),
        "amplitude_damping": (coherence, coherence, 1 - beta),
    }
    matrix = np.diag([1.0, *factors[channel]])
    if channel == "amplitude_damping":
        matrix[3, 0] = beta
    return matrix


def kraus_operators(rule: Mapping[str, Any]) -> np.ndarray:
    """A kraus rule's (operators, d, d) array. YAML has no complex numbers, so "0.1j" may be text."""
    return np.vectorize(complex, otypes=[complex])(np.array(rule["operators"], dtype=object))


def _check_rule(name: str, rule: Any) -> None:
    if not isinstance(rule, Mapping):
        raise InputError(f"{name} must be a mapping with a channel; got {rule!r}")
    check_choice(f"{name}.channel", rule.get("channel"), _RULE_SETTINGS)
    needed = _RULE_SETTINGS[rule["channel"]]
    if not set(needed) <= set(rule) <= {"channel", *needed, *_RULE_FILTERS}:
        raise InputError(
            f"{name} ({rule['channel']}) needs {', '.join(needed)} and may have {', '.join(_RULE_FILTERS)}; "
            f"got {', '.join(map(str, rule))}"
        )
    if "gate_width" in rule:
        check_integer(f"{name}.gate_width", rule["gate_width"])
    for key in ("gates", "wires"):
        if not isinstance(rule.get(key, []), list | tuple):
            raise InputError(f"{name}.{key} must be a list; got {rule[key]!r}")
    if rule["channel"] == "kraus":
        _check_kraus(name, rule)
    elif rule["channel"] == "thermal_relaxation":
        for key in needed:
            check_number(f"{name}.{key}", rule[key])
        if not 0 < rule["t2"] <= 2 * rule["t1"]:
            raise InputError(
                f"{name}.t2 must be above 0 and at most 2·t1; got t1={rule['t1']}, t2={rule['t2']}"
            )
    else:
        check_number(f"{name}.beta", rule["beta"], 0, 1)


def _check_kraus(name: str, rule: Mapping[str, Any]) -> None:
    try:
        operators = kraus_operators(rule)
    except (TypeError, ValueError):
        operators = np.empty(0)
    if operators.shape[1:] not in ((2, 2), (4, 4)):
        raise InputError(f"{name}.operators must be a list of 2 × 2 or of 4 × 4 matrices of numbers")
    defect = np.abs((operators.conj().mT @ operators).sum(0) - np.eye(operators.shape[1])).max()
    if not defect < 1e-8:
        raise InputError(
            f"{name}.operators do not preserve the trace: Σ K†K is {defect:.1e} from the identity"
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, complex) else value
