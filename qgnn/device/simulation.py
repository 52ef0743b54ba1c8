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

from qgnn.compiler.gates import PREPARATIONS, takes_angles
from qgnn.compiler.lowering import UnsupportedError
from qgnn.compiler.outputs import PauliVector
from qgnn.compiler.placement import Target
from qgnn.compiler.tapes import run_tape
from qgnn.device.autograd_bridge import Bridge
from qgnn.engines.memory import check_memory
from qgnn.engines.pauli.basis import density_matrix
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise

TAKEN_WHOLE = frozenset(
    {
        *(
            qml.IsingXX,
            qml.IsingYY,
            qml.IsingZZ,
            qml.IsingXY,
            qml.MultiRZ,
            qml.PauliRot,
            qml.U1,
            qml.U2,
            qml.U3,
        ),
        *(
            qml.AngleEmbedding,
            qml.StronglyEntanglingLayers,
            qml.BasicEntanglerLayers,
            qml.SimplifiedTwoDesign,
        ),
    }
)
"""Gates and templates whose decomposition, on every call, would cost more than simulating them."""
# A dense gate on k wires has 16ᵏ entries in the Pauli basis, and only 4ᵏ as a matrix.
_WIDEST_DENSE_GATE = 3
_WIDEST_DENSITY_MATRIX = 10
_INTERFACES = (Interface.NUMPY, Interface.AUTOGRAD, Interface.TORCH)
_NOISELESS = StackNoise.of([Noise()])


class Simulation:
    """Runs a tape's operations, or raises ``UnsupportedError``.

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
        self._operations = operations
        self._device = next((tensor.device for tensor in tensors if not tensor.is_cpu), torch.device("cpu"))

    def measure(self, measurements: Sequence[MeasurementProcess], noise: StackNoise) -> list[Any]:
        """Exact expval, var and probs on stated wires, from only the Pauli words that they need."""
        words, readout = self._run(measurements, noise)
        outputs = self._export(readout(words)[0])
        results, start = [], 0
        for measurement, size in zip(measurements, readout.sizes, strict=True):
            is_vector = isinstance(measurement, qml.measurements.ProbabilityMP)
            columns = slice(start, start + size) if is_vector else start
            results.append(outputs[slice(None) if self.batch_size else 0, columns])
            start += size
        return results

    def density_matrix(self, wires: Sequence[Any]) -> Any:
        """The wires' reduced state as default.mixed holds one: the batch, then an axis for each index bit."""
        width, samples = len(wires), self.batch_size or 1
        if width > _WIDEST_DENSITY_MATRIX:
            raise UnsupportedError(f"a density matrix of more than {_WIDEST_DENSITY_MATRIX} wires")
        check_memory(3 * 16.0 * samples * 4**width, f"{samples} density matrices of {width} wires")
        state = density_matrix(self._run([PauliVector(wires=qml.wires.Wires(wires))], _NOISELESS)[0][0])
        return self._export(state.reshape((samples,) * bool(self.batch_size) + (2, 2) * width))

    def _run(self, measurements: Sequence[MeasurementProcess], noise: StackNoise) -> tuple:
        tape = QuantumScript(self._operations, measurements)
        return run_tape(tape, Target(None, noise, self._device), self.batch_size or 1)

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
        if (
            operation.data
            and len(operation.wires) > _WIDEST_DENSE_GATE
            and type(operation) not in TAKEN_WHOLE
        ):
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
