"""Any device, as docs/hardware.md describes it in YAML."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from qgnn.calibration.figures import GATE_WIDTHS, Calibration, Gate, GateOn, Qubit, nanoseconds
from qgnn.errors import InputError, check_choice

_TIME = re.compile(r"\s*([\d.]+(?:[eE][-+]?\d+)?)\s*([^\s\d.]+)\s*")


def from_plain(device: Mapping[str, Any], name: str) -> Calibration:
    _check_keys("the device", device, ("name", "qubits", "gates"))
    listed = device["qubits"]
    qubits = {}
    for number, own in listed.items() if isinstance(listed, Mapping) else enumerate(listed):
        _check_keys(f"qubit {number}", own, ("t1", "t2", "readout_error"))
        t1, t2 = [_time(own[key], f"{key} of qubit {number}") if key in own else None for key in ("t1", "t2")]
        chances = own.get("readout_error", 0.0)
        qubits[int(number)] = Qubit(t1, t2, *(chances if isinstance(chances, list) else [chances] * 2))
    gates: dict[GateOn, Gate] = {}
    for number, own in enumerate(device["gates"]):
        where = f"gates[{number}]"
        _check_keys(where, own, ("gate", "qubits", "error", "length"))
        check_choice(f"{where}.gate", kind := str(own.get("gate")).lower(), GATE_WIDTHS)
        gate = Gate(own.get("error", 0.0), _time(own.get("length", "0 ns"), f"{where}.length"))
        gates |= {
            (kind, on): gate for on in _places(own.get("qubits"), GATE_WIDTHS[kind], list(qubits), where)
        }
    return Calibration.of(str(device.get("name", name)), qubits, gates)


def _places(given: Any, width: int, qubits: Sequence[int], where: str) -> list[tuple[int, ...]]:
    if width == 1:
        return [(qubit,) for qubit in (qubits if given is None else given)]
    if not given:
        raise InputError(f"{where}.qubits must give a pair, or a list of pairs")
    return [tuple(pair) for pair in (given if isinstance(given[0], list | tuple) else [given])]


def _time(value: Any, what: str) -> float:
    if not (match := _TIME.fullmatch(value) if isinstance(value, str) else None):
        raise InputError(f"{what} needs a number and a unit, as in '35 ns'; got {value!r}")
    return nanoseconds(float(match[1]), match[2], what)


def _check_keys(what: str, given: Any, keys: Sequence[str]) -> None:
    if not isinstance(given, Mapping) or not set(given) <= set(keys):
        raise InputError(f"{what} must be a mapping of {', '.join(keys)}; got {str(given)[:200]}")
