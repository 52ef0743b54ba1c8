"""The table that IBM's site offers for download: a row for each qubit, with its pairs listed in cells."""

import json
import logging
import re
from pathlib import Path

from qgnn.calibration.figures import SYMMETRIC, Calibration, Gate, GateOn, Qubit, nanoseconds
from qgnn.errors import InputError
from qgnn.reading.cells import to_number
from qgnn.reading.delimited import DelimitedReader
from qgnn.reading.reader import FileFormat, Row, name_key

_COLUMNS = {
    "T1": r"t1\((.*)\)",
    "T2": r"t2\((.*)\)",
    "Readout assignment error": "readout(?:assignment)?error",
    "Prob meas1 prep0": "probmeas1prep0",
    "Prob meas0 prep1": "probmeas0prep1",
    "Single-qubit gate length": r"single-?qubitgatelength\((.*)\)",
    "√x (sx) error": r".*\(sx\)error",
    "Pauli-X error": "(?:single-?qubit)?pauli-?xerror",
    "CZ error": "czerror",
    "ECR error": "ecrerror",
    "CNOT error": "(?:cnot|cx)error",
    "Gate length": r"gate(?:length|time)\((.*)\)",
    "Operational": "operational",
}
_NEEDED = ("T1", "T2", "√x (sx) error")
_PAIR_GATES = {"CZ error": "cz", "ECR error": "ecr", "CNOT error": "cx"}
_PAIR = re.compile(r"(?:(\d+)_)?(\d+):([^:]+)")
# A spreadsheet takes a lone 1:0.005 or 1:68 for a time of day, and saves 01:00.0 or 0.0888.
_TIME_OF_DAY = re.compile(r"\d+:0\d([.,]\d+)?|\d+:\d+:.*|[^:]+")

logger = logging.getLogger(__name__)


def from_csv(path: Path) -> Calibration:
    table = _Table(path)
    qubits: dict[int, Qubit] = {}
    gates: dict[GateOn, Gate] = {}
    lost: dict[int, str] = {}
    broken = set()
    for row in table.reader.rows():
        try:
            table.reader.check(row)
            number = table.qubit_number(row)
            if number in qubits:
                raise InputError(f"qubit {number} is listed twice")
            qubits[number] = table.qubit(row)
            gates |= table.one_qubit_gates(row, number)
            if (pairs := table.pair_gates(row, number)) is None:
                lost[number] = table.reader.place(row.number)
            gates |= pairs or {}
            if table.text(row, "Operational").casefold() in ("false", "no", "0"):
                broken.add(number)
        except InputError as error:
            raise InputError(f"{table.reader.place(row.number)}: {error}") from None
    for number, place in lost.items():
        # A symmetric gate stands in its other qubit's row too.
        if not any(kind in SYMMETRIC and number in on for kind, on in gates):
            raise InputError(
                f"{place}: a cell of pairs, such as 1:0.005, has been turned into a time or a number. "
                "Use the file as downloaded, or import those columns into the spreadsheet as text"
            )
    gates |= {where: gate._replace(error=1.0) for where, gate in gates.items() if broken & set(where[1])}
    return Calibration.of(path.stem, qubits, gates)


class _Table:
    def __init__(self, path: Path) -> None:
        # All that is read is ASCII, but for the µ of µs, so only a byte order mark matters.
        file_format = FileFormat(encoding=json.detect_encoding(path.read_bytes()), errors="replace")
        self.reader = DelimitedReader(path, ["Qubit"], file_format)
        self._found = {
            name: (position, match)
            for name, pattern in _COLUMNS.items()
            for position, column in enumerate(self.reader.columns)
            if (match := re.fullmatch(pattern, name_key(column).replace("(\ufffds)", "(us)")))
        }
        if missing := [name for name in _NEEDED if name not in self._found]:
            raise InputError(f"it has no column like {missing[0]!r}, so it is not IBM's calibration table")
        for name in {"Single-qubit gate length", "Gate length"} - set(self._found):
            logger.warning("%s has no column %r; those gates keep their errors and take no time", path, name)
        # Errors are below 1, so they show the decimal mark, where a time such as 1,234 does not.
        errors = (row.cells[self._found["√x (sx) error"][0] :][:1] for row in self.reader.rows())
        marks = (mark for cells in errors for mark in ",." if mark in "".join(cells))
        self._decimal = next(marks, self.reader.usual_decimal)

    def text(self, row: Row, name: str) -> str:
        return row.cells[self._found[name][0]].strip() if name in self._found else ""

    def qubit_number(self, row: Row) -> int:
        text = row.cells[self.reader.column("Qubit")].strip()
        if not (match := re.fullmatch(r"[qQ]?(\d{1,9})(?:[.,]0+)?", text)):
            raise InputError(f"{text[:40]!r} is not a qubit's number")
        return int(match[1])

    def qubit(self, row: Row) -> Qubit:
        either = self._figure(row, "Readout assignment error") or 0.0
        up, down = (self._figure(row, name) for name in ("Prob meas1 prep0", "Prob meas0 prep1"))
        times = self._figure(row, "T1"), self._figure(row, "T2")
        return Qubit(*times, either if up is None else up, either if down is None else down)

    def one_qubit_gates(self, row: Row, number: int) -> dict[GateOn, Gate]:
        """A gate without an error was not calibrated."""
        length, half = (
            self._figure(row, "Single-qubit gate length") or 0.0,
            self._figure(row, "√x (sx) error"),
        )
        whole = self._figure(row, "Pauli-X error") if "Pauli-X error" in self._found else half
        gates = {"sx": Gate(1.0 if half is None else half, length), "rz": Gate(0.0, 0.0)}
        gates["x"] = Gate(1.0 if whole is None else whole, length)
        return {(kind, (number,)): gate for kind, gate in gates.items()}

    def pair_gates(self, row: Row, number: int) -> dict[GateOn, Gate] | None:
        """None if a spreadsheet has changed one of the cells."""
        if any(_TIME_OF_DAY.fullmatch(self.text(row, name)) for name in (*_PAIR_GATES, "Gate length")):
            return None
        lengths, gates = self._pairs(row, "Gate length", number), {}
        for name, kind in _PAIR_GATES.items():
            for pair, error in self._pairs(row, name, number).items():
                if pair not in lengths and error < 1 and "Gate length" in self._found:
                    raise InputError(f"the pair {list(pair)} has an error but no gate length")
                gates[kind, pair] = Gate(error, lengths.get(pair, 0.0))
        return gates

    def _pairs(self, row: Row, name: str, number: int) -> dict[tuple[int, ...], float]:
        pairs: dict[tuple[int, ...], float] = {}
        for item in filter(None, map(str.strip, self.text(row, name).split(";"))):
            if not (match := _PAIR.fullmatch(item)):
                raise InputError(f"{name} holds {item[:40]!r}, which is not like 1:0.005 or 0_1:0.005")
            # A spreadsheet leaves these cells as text, with the decimal mark that they had.
            mark = "." if "." in match[3] else self._decimal
            pairs[int(match[1] or number), int(match[2])] = self._number(match[3], name, mark)
        return pairs

    def _figure(self, row: Row, name: str) -> float | None:
        return self._number(text, name, self._decimal) if (text := self.text(row, name)) else None

    def _number(self, text: str, name: str, decimal: str) -> float:
        value = to_number(name, text, decimal)
        units = self._found[name][1].groups()
        return nanoseconds(value, units[0], name) if units else value
