"""A tape's operations on the simulator, with results in the caller's array library."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pennylane as qml
import torch
from autograd.tracer import isbox
from pennylane.math import Interface
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Channel, Operator
from pennylane.tape import QuantumScript

from qgnn.device.autograd_bridge import Bridge
from qgnn.layer.bindings import Bindings, join_columns
from qgnn.layer.lowering import Lowering, UnsupportedError
from qgnn.layer.placement import PREPARATIONS, elementary, takes_angles
from qgnn.layer.readout import Readout
from qgnn.layer.recording import plan
from qgnn.noise import Noise
from qgnn.simulator import Jobs, simulate
from qgnn.simulator.pauli import MATRICES
from qgnn.simulator.program import check_memory

# A dense gate on k wires has 16ᵏ entries in the Pauli basis, and only 4ᵏ as a matrix.
_WIDEST_DENSE_GATE = 3
_WIDEST_DENSITY_MATRIX = 10
_INTERFACES = (Interface.NUMPY, Interface.AUTOGRAD, Interface.TORCH)
_ONLY_VARIANT = np.zeros(1, np.int64)


class Simulation:
    """Lowers a tape's operations, or raises ``UnsupportedError``.

    Attributes:
        batch_size: None if no parameter has a batch axis.
    """

    def __init__(self, operations: Sequence[Operator], interface: Interface) -> None:
        values = [value for operation in operations for value in operation.data]
        _check_supported(operations, values, interface)
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        self._interface = Interface.TORCH if tensors else interface
        self._bridge = None
        if boxes := [value for value in values if isbox(value)]:
            self._bridge = Bridge(boxes)
            operations = _with_tensors(operations, self._bridge.tensors)

        # Asking every gate for its batch size would cost more than a small simulation.
        with_axes = [item for item in operations if any(getattr(value, "ndim", 0) for value in item.data)]
        self.batch_size = QuantumScript(with_axes).batch_size
        if self.batch_size == 0:
            raise UnsupportedError("an empty batch")
        samples = self.batch_size or 1
        bindings = Bindings(samples)
        self._lowering = Lowering(bindings)
        self._primitives = list(self._lowering.primitives(elementary(operations)))
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), torch.device("cpu"))
        self._features = join_columns(bindings.columns, samples, device)

    def measure(self, measurements: Sequence[MeasurementProcess], noise: Noise) -> list[Any]:
        """Exact expval, var and probs on stated wires, from only the Pauli words that they need."""
        readout = Readout(measurements, noise)
        if not len(readout.words):
            raise UnsupportedError("an observable without terms")
        outputs = self._export(readout(self._pauli_values(readout.wires, readout.words)))
        results, start = [], 0
        for measurement, size in zip(measurements, readout.sizes, strict=True):
            is_vector = isinstance(measurement, qml.measurements.ProbabilityMP)
            columns = slice(start, start + size) if is_vector else start
            results.append(outputs[slice(None) if self.batch_size else 0, columns])
            start += size
        return results

    def density_matrix(self, wires: Sequence[Any]) -> Any:
        """The wires' reduced state as default.mixed holds one: the batch, then an axis for each index bit."""
        width, samples = len(wires), len(self._features)
        if width > _WIDEST_DENSITY_MATRIX:
            raise UnsupportedError(f"a density matrix of more than {_WIDEST_DENSITY_MATRIX} wires")
        check_memory(3 * 16.0 * samples * 4**width, f"{samples} density matrices of {width} wires")
        words = np.indices((4,) * width, np.int8).reshape(width, -1).T.copy()
        state = self._pauli_values(wires, words).to(torch.complex128)
        halves = torch.as_tensor(MATRICES / 2, device=state.device)
        for done in reversed(range(width)):
            size = 2 ** (width - done - 1)
            state = torch.einsum("pab,npst->nasbt", halves, state.reshape(-1, 4, size, size))
        return self._export(state.reshape((samples,) * bool(self.batch_size) + (2, 2) * width))

    def _pauli_values(self, wires: Sequence[Any], words: np.ndarray) -> torch.Tensor:
        program = plan(self._lowering, self._primitives, wires, words)
        jobs = Jobs([program], np.arange(len(self._features))[None], _ONLY_VARIANT)
        return simulate(jobs, [], self._features)[0]

    def _export(self, tensor: torch.Tensor) -> Any:
        if self._bridge:
            return self._bridge.traced(tensor)
        if self._interface == Interface.TORCH:
            return tensor
        array = tensor.numpy()
        return qml.numpy.tensor(array) if self._interface == Interface.AUTOGRAD else array


def _check_supported(operations: Sequence[Operator], values: Sequence[Any], interface: Interface) -> None:
    if interface not in _INTERFACES:
        raise UnsupportedError(f"for the {interface.value} interface")
    for value in values:
        if not isinstance(value, float | torch.Tensor | np.ndarray | Number) and not isbox(value):
            raise UnsupportedError(f"a parameter of type {type(value).__name__}")
    for operation in operations:
        if operation.data and len(operation.wires) > _WIDEST_DENSE_GATE:
            is_dense = isinstance(operation, Channel) or not takes_angles(operation)
            if is_dense and not isinstance(operation, PREPARATIONS):
                raise UnsupportedError(f"{operation.name} on more than {_WIDEST_DENSE_GATE} wires")


def _with_tensors(operations: Sequence[Operator], tensors: Sequence[torch.Tensor]) -> list[Operator]:
    """The operations with the tensors, in order, in place of autograd's boxes."""
    remaining = iter(tensors)

    def rebound(operation: Operator) -> Operator:
        data = [next(remaining) if isbox(value) else value for value in operation.data]
        return qml.ops.functions.bind_new_parameters(operation, data)

    return [rebound(item) if any(map(isbox, item.data)) else item for item in operations]
