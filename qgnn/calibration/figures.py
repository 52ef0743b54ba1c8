"""The one form of a calibration. Times are in nanoseconds."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from qgnn.errors import InputError, check_choice, check_integer, check_number

FORMAT = 1
MOST_QUBITS = 10_000
GATE_WIDTHS = dict.fromkeys(["rz", "sx", "x", "rx", "ry", "h", "p", "u1", "u2", "u3"], 1)
GATE_WIDTHS |= dict.fromkeys(["cx", "ecr", "cz", "iswap", "rxx", "ryy", "rzz"], 2)
"""The native gates that a device may have, by Qiskit's names."""
SYMMETRIC = ("cz", "iswap", "rxx", "ryy", "rzz")
_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "μs": 1e3, "ns": 1.0}

GateOn = tuple[str, tuple[int, ...]]


class Qubit(NamedTuple):
    """A time of None was not measured. ``up`` is the chance P(1|0) of a wrong reading, ``down`` P(0|1)."""

    t1: float | None
    t2: float | None
    up: float
    down: float

    @property
    def readout_error(self) -> float:
        return (self.up + self.down) / 2

    @property
    def times(self) -> tuple[float, float]:
        """T1 and T2 as relaxation takes them."""
        t1 = self.t1 or math.inf
        return t1, min(self.t2 or math.inf, 2 * t1)


class Gate(NamedTuple):
    """The average infidelity, which is 1 for a gate that does not work."""

    error: float
    length: float

    @property
    def is_dead(self) -> bool:
        return self.error == 1


@dataclass(frozen=True, repr=False)
class Calibration:
    """``figures`` is JSON, so that a config of any device is short to copy, compare and store."""

    name: str
    figures: str

    @classmethod
    def of(cls, name: str, qubits: Mapping[int, Qubit], gates: Mapping[GateOn, Gate]) -> Calibration:
        """A symmetric gate that is given in one direction acts in both."""
        _check(qubits, gates)
        # JSON may spell a qubit's number as 1.0, which equals 1 but is no wire's name.
        gates = {(kind, tuple(map(int, on))): gate for (kind, on), gate in gates.items()}
        turned = {(kind, on[::-1]): gate for (kind, on), gate in gates.items() if kind in SYMMETRIC}
        rows = {
            "format": FORMAT,
            "qubits": [[number, *_floats(qubit)] for number, qubit in sorted(qubits.items())],
            "gates": [[*where, *_floats(gate)] for where, gate in sorted({**turned, **gates}.items())],
        }
        return stored(name, json.dumps(rows, separators=(",", ":")))

    def as_dict(self) -> dict[str, str]:
        return {"name": self.name, "figures": self.figures}

    @property
    def qubits(self) -> dict[int, Qubit]:
        return self._parsed[0]

    @property
    def gates(self) -> dict[GateOn, Gate]:
        return self._parsed[1]

    @cached_property
    def dead(self) -> list[GateOn]:
        """The gates that rule out their qubit or their pair. A pair that works in one direction is usable."""
        coupled = {frozenset(on) for (_, on), gate in self.gates.items() if len(on) == 2 and not gate.is_dead}
        return [
            where for where, gate in self.gates.items() if gate.is_dead and frozenset(where[1]) not in coupled
        ]

    @cached_property
    def working(self) -> dict[GateOn, Gate]:
        """The gates that work, on qubits all of whose own gates do."""
        broken = {on[0] for _, on in self.dead if len(on) == 1}
        return {
            where: gate
            for where, gate in self.gates.items()
            if not gate.is_dead and broken.isdisjoint(where[1])
        }

    def __repr__(self) -> str:
        return f"Calibration({self.name!r}, {hashlib.sha256(self.figures.encode()).hexdigest()[:16]})"

    @cached_property
    def _parsed(self) -> tuple[dict[int, Qubit], dict[GateOn, Gate]]:
        rows = json.loads(self.figures)
        if rows["format"] != FORMAT:
            raise InputError(f"its figures have format {rows['format']}, and this qgnn reads format {FORMAT}")
        qubits = {number: Qubit(*figures) for number, *figures in rows["qubits"]}
        gates = {(kind, tuple(on)): Gate(*figures) for kind, on, *figures in rows["gates"]}
        _check(qubits, gates)
        return qubits, gates


@lru_cache(maxsize=64)
def stored(name: str, figures: str) -> Calibration:
    """The calibration of ``as_dict``'s values, checked."""
    calibration = Calibration(name, figures)
    calibration.gates  # noqa: B018
    return calibration


def nanoseconds(value: float, unit: Any, what: str) -> float:
    factor = _NANOSECONDS.get(str(unit).strip().casefold())
    if factor is None:
        raise InputError(f"{what} has the unknown unit {unit!r}; use s, ms, us or ns")
    check_number(what, value)
    return float(f"{value * factor:.15g}")  # The same whichever unit it came in.


def _floats(figures: Iterable[float | None]) -> list[float | None]:
    return [None if figure is None else float(figure) for figure in figures]


def _check(qubits: Mapping[int, Qubit], gates: Mapping[GateOn, Gate]) -> None:
    if not qubits or not gates:
        raise InputError(f"it lists no {'gates that qgnn knows' if qubits else 'qubits'}")
    for number, qubit in qubits.items():
        check_integer("a qubit's number", number, 0, MOST_QUBITS)
        for name, time in (("T1", qubit.t1), ("T2", qubit.t2)):
            if time is not None:
                check_number(f"{name} of qubit {number}, in ns,", time, 1e-3)
        for chance in (qubit.up, qubit.down):
            check_number(f"the readout error of qubit {number}", chance, 0, 1)
    for (kind, on), gate in gates.items():
        check_choice("a gate", kind, GATE_WIDTHS)
        if len(set(on) & set(qubits)) != GATE_WIDTHS[kind] or len(on) != GATE_WIDTHS[kind]:
            raise InputError(f"{kind} needs {GATE_WIDTHS[kind]} of the listed qubits; got {list(on)}")
        check_number(f"the error of {kind} on {list(on)}", gate.error, 0, 1)
        check_number(f"the length of {kind} on {list(on)}", gate.length)
