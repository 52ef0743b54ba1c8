"""Which measurements are read off Pauli words, and how the others are taken from a density matrix."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
from autograd.tracer import isbox
from pennylane import measurements as kinds
from pennylane.devices.qubit_mixed import apply_operation, measure, measure_final_state
from pennylane.measurements import MeasurementProcess
from pennylane.tape import QuantumScript

from qgnn.compiler.pennylane_backend import misread
from qgnn.compiler.placement import misreadings
from qgnn.compiler.wires import standard_order
from qgnn.noise import Noise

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
    wires = standard_order(circuit.operations, circuit.measurements)
    if not all(map(is_local, measurements)):
        return wires
    measured = {wire for measurement in measurements for wire in measurement.wires}
    return [wire for wire in wires if wire in measured]


def measure_state(
    measurements: Sequence[MeasurementProcess],
    state: Any,
    wires: Sequence[Any],
    noise: Noise,
) -> list[Any]:
    """Exact results from the density matrix of ``wires``. Readout error leaves the state's own alone."""
    as_read = _as_read(state, wires, noise)
    return [
        _measure(item, state if isinstance(item, _OF_STATE) else as_read)
        for item in _numbered(measurements, wires)
    ]


def sample_state(
    circuit: QuantumScript, state: Any, wires: Sequence[Any], noise: Noise, **randomness: Any
) -> Any:
    """The result of a circuit with shots, from the density matrix of ``wires``."""
    sampling = QuantumScript([], _numbered(circuit.measurements, wires), shots=circuit.shots)
    return measure_final_state(sampling, _as_read(state, wires, noise), _is_batched(state), **randomness)


def _as_read(state: Any, wires: Sequence[Any], noise: Noise) -> Any:
    return misread(state, list(wires), misreadings({wire: wire for wire in wires}, noise.structure), noise)


def _measure(measurement: MeasurementProcess, state: Any) -> Any:
    """Avoids the gradients of PennyLane's ``measure``: NaN at a probability of 0, 0 for a sparse matrix."""
    is_batched, observable = _is_batched(state), measurement.obs
    is_mean = isinstance(measurement, kinds.ExpectationMP)
    if (
        qml.math.get_interface(state) == "numpy"
        or type(measurement) not in _OF_OUTCOMES
        or not measurement.wires
        or (is_mean and isinstance(observable, qml.Hermitian))
    ):
        return measure(measurement, state, is_batched)
    if is_mean and isinstance(observable, qml.SparseHamiltonian):
        matrix = observable.sparse_matrix().tocoo()
        entries = _reduced(state, observable.wires)[..., matrix.col.astype(int), matrix.row.astype(int)]
        return qml.math.real(qml.math.sum(entries * qml.math.convert_like(matrix.data, entries), axis=-1))
    if is_mean and isinstance(observable, qml.ops.Sum):
        return sum(_measure(kinds.ExpectationMP(term), state) for term in observable)

    for gate in measurement.diagonalizing_gates():
        state = apply_operation(gate, state, is_batched)
    reduced = _reduced(state, measurement.wires)
    *batch, size, _ = qml.math.shape(reduced)
    chances = qml.math.real(qml.math.reshape(reduced, (*batch, size**2))[..., :: size + 1])
    if isinstance(measurement, kinds.ProbabilityMP):
        # Rounding can leave −1e-17.
        return chances - qml.math.detach(chances * (chances < 0))
    outcomes = qml.math.real(qml.math.convert_like(measurement.eigvals() * 1.0, chances))
    mean = qml.math.sum(chances * outcomes, axis=-1)
    return mean if is_mean else qml.math.sum(chances * outcomes**2, axis=-1) - mean**2


def _reduced(state: Any, wires: qml.wires.Wires) -> Any:
    return measure(kinds.DensityMatrixMP(wires), state, _is_batched(state))


def _numbered(measurements: Sequence[MeasurementProcess], wires: Sequence[Any]) -> list[MeasurementProcess]:
    numbers = {wire: number for number, wire in enumerate(wires) if wire != number}
    return [measurement.map_wires(numbers) if numbers else measurement for measurement in measurements]


def _is_batched(state: Any) -> bool:
    return qml.math.ndim(state) % 2 == 1
