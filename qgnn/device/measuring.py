"""Which measurements are read off Pauli words, and how the others are taken from a density matrix."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
from autograd.tracer import isbox
from pennylane import measurements as kinds
from pennylane.devices.qubit_mixed import apply_operation, measure, measure_final_state
from pennylane.measurements import MeasurementProcess
from pennylane.tape import QuantumScript

from qgnn.layer.recording import standard_order

_OF_OUTCOMES = (kinds.ExpectationMP, kinds.VarianceMP, kinds.ProbabilityMP)
_OF_STATE = (kinds.StateMP, kinds.DensityMatrixMP, kinds.PurityMP, kinds.VnEntropyMP, kinds.MutualInfoMP)
_LOCAL = (*_OF_OUTCOMES, *_OF_STATE, kinds.SampleMP, kinds.CountsMP)
# Past these, writing an observable or its square as Pauli words costs more than the density matrix.
_WIDEST_MATRIX, _MOST_TERMS_TO_SQUARE = 3, 200


def is_local(measurement: MeasurementProcess) -> bool:
    """Whether it names its wires, and is known to need the state of no others."""
    return type(measurement) in _LOCAL and bool(measurement.wires)


def needs_few_words(measurement: MeasurementProcess) -> bool:
    """Whether it is an expval, var or probs that is best taken straight from the Pauli vector."""
    if type(measurement) not in _OF_OUTCOMES or not measurement.wires or measurement.mv is not None:
        return False
    observable = measurement.obs
    if observable is None:
        return isinstance(measurement, kinds.ProbabilityMP)
    is_constant = not any(isbox(value) or qml.math.is_abstract(value) for value in observable.data)
    if not is_constant or observable.batch_size is not None:
        return False
    if observable.pauli_rep is None:
        return len(observable.wires) <= _WIDEST_MATRIX
    return not isinstance(measurement, kinds.VarianceMP) or len(observable.pauli_rep) <= _MOST_TERMS_TO_SQUARE


def wires_needed(circuit: QuantumScript, measurements: Sequence[MeasurementProcess]) -> list[Any]:
    """In default.mixed's order, so that measuring every wire draws the same samples from a seed."""
    wires = standard_order(circuit.wires)
    if not all(map(is_local, measurements)):
        return wires
    measured = {wire for measurement in measurements for wire in measurement.wires}
    return [wire for wire in wires if wire in measured]


def measure_state(
    measurements: Sequence[MeasurementProcess],
    state: Any,
    wires: Sequence[Any],
    readout_prob: float,
) -> list[Any]:
    """Exact results from the density matrix of ``wires``. Readout error leaves the state's own alone."""
    is_batched = _is_batched(state)
    misread = _as_read(state, readout_prob)
    return [
        measure(item, state if isinstance(item, _OF_STATE) else misread, is_batched)
        for item in _numbered(measurements, wires)
    ]


def sample_state(
    circuit: QuantumScript, state: Any, wires: Sequence[Any], readout_prob: float, **randomness: Any
) -> Any:
    """The result of a circuit with shots, from the density matrix of ``wires``."""
    sampling = QuantumScript([], _numbered(circuit.measurements, wires), shots=circuit.shots)
    return measure_final_state(sampling, _as_read(state, readout_prob), _is_batched(state), **randomness)


def _numbered(measurements: Sequence[MeasurementProcess], wires: Sequence[Any]) -> list[MeasurementProcess]:
    numbers = {wire: number for number, wire in enumerate(wires) if wire != number}
    return [measurement.map_wires(numbers) if numbers else measurement for measurement in measurements]


def _is_batched(state: Any) -> bool:
    return qml.math.ndim(state) % 2 == 1


def _as_read(state: Any, chance: float) -> Any:
    """Misreading a wire with this chance, in whatever basis, shrinks its Bloch vector by 1 − 2 · chance."""
    for wire in range(qml.math.ndim(state) // 2 if chance else 0):
        erased = apply_operation(qml.DepolarizingChannel(0.75, wire), state, _is_batched(state))
        state = (1 - 2 * chance) * state + 2 * chance * erased
    return state
