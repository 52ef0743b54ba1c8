"""IBM's backend properties, and Qiskit's ``Target``."""

from collections.abc import Mapping, Sequence
from typing import Any

from qgnn.calibration.figures import GATE_WIDTHS, Calibration, Gate, Qubit, nanoseconds

# The files also list fractional gates, which a job gets only by asking for them.
_BASIS = ("rz", "sx", "x", "u1", "u2", "u3", "cx", "ecr", "cz")


def from_properties(properties: Mapping[str, Any], name: str) -> Calibration:
    qubits, broken = {}, set()
    for number, entries in enumerate(properties["qubits"]):
        values = _values(entries, f"qubit {number}")
        either = values.get("readout_error", 0.0)
        chances = values.get("prob_meas1_prep0", either), values.get("prob_meas0_prep1", either)
        qubits[number] = Qubit(values.get("T1"), values.get("T2"), *chances)
        if not values.get("operational", True):
            broken.add(number)
    gates = {}
    for gate in properties["gates"]:
        if gate["gate"] in _BASIS:
            values = _values(gate["parameters"], f"{gate['gate']} on {gate['qubits']}")
            works = values.get("operational", True) and broken.isdisjoint(gate["qubits"])
            error = values.get("gate_error", 0.0) if works else 1.0
            gates[gate["gate"], tuple(gate["qubits"])] = Gate(error, values.get("gate_length", 0.0))
    return Calibration.of(str(properties.get("backend_name", name)), qubits, gates)


def _values(entries: Sequence[Mapping[str, Any]], owner: str) -> dict[str, Any]:
    return {
        entry["name"]: nanoseconds(entry["value"], entry["unit"], f"{entry['name']} of {owner}")
        if entry["name"] in ("T1", "T2", "gate_length")
        else entry["value"]
        for entry in entries
    }


def from_target(target: Any, name: str) -> Calibration:
    def figure(properties: Any, which: str) -> float:
        value = float(getattr(properties, which, None) or 0.0)
        return value if which == "error" else nanoseconds(value, "s", which)

    readings = target.get("measure", {})
    qubits = {}
    for number, own in enumerate(target.qubit_properties or [None] * target.num_qubits):
        chance = figure(readings.get((number,)), "error")
        qubits[number] = Qubit(figure(own, "t1") or None, figure(own, "t2") or None, chance, chance)
    gates = {
        (kind, on): Gate(figure(own, "error"), figure(own, "duration"))
        for kind in GATE_WIDTHS
        for on, own in target.get(kind, {}).items()
        if on is not None
    }
    return Calibration.of(name, qubits, gates)
