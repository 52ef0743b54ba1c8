"""Runs a noisy tape on PennyLane's own devices."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel
from pennylane.tape import QuantumScript

from qgnn.compiler.bindings import as_tensor
from qgnn.compiler.lowering import UnsupportedError
from qgnn.compiler.outputs import Outputs
from qgnn.compiler.placement import Target, place_noise
from qgnn.compiler.shots import ShotSampler
from qgnn.engines.circuit import Location
from qgnn.engines.memory import check_memory
from qgnn.engines.pauli.basis import pauli_vector
from qgnn.errors import InputError
from qgnn.noise import Noise
from qgnn.noise.maps import is_identity, kraus_operators, superoperator

_device = cache(qml.device)
_default_dtype_lock = threading.RLock()


@contextmanager
def double_precision() -> Iterator[None]:
    """default.mixed computes RZ and other diagonal gates in torch's default dtype, whatever their angle's."""
    with _default_dtype_lock:
        before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(before)


class PennyLaneBackend:
    """default.mixed, or default.qubit if nothing is noisy."""

    compiles = False

    def run(
        self, tape: QuantumScript, target: Target, samples: int, sampler: ShotSampler | None
    ) -> tuple[torch.Tensor, list[int]]:
        noise = target.noise.first
        if noise.drift:
            raise InputError('noise.drift needs backend="fast"')
        placed, measurements, misreadings, *_ = place_noise(tape, target)
        misreadings = [error for error in misreadings if _acts(error, noise)]
        with qml.QueuingManager.stop_recording():
            operations = _with_channels(placed, noise)
            is_mixed = any(isinstance(item, Channel | qml.QubitDensityMatrix) for item in operations)
            # On default.mixed, probs takes a square root, whose gradient is NaN where a probability is 0.
            outputs = None
            if sampler or misreadings or (is_mixed and any(map(_is_plain_probs, measurements))):
                try:
                    outputs = Outputs(measurements)
                except UnsupportedError as error:
                    raise InputError(
                        f"with shots, readout error or noisy probs, no backend runs {error.what}"
                    ) from None
                measurements = [qml.density_matrix(outputs.wires)]
        noisy = QuantumScript(operations, measurements)
        check_memory(
            16.0 * samples * (4 if is_mixed else 2) ** len(noisy.wires), "one state on PennyLane's device"
        )
        device = _device("default.mixed" if is_mixed else "default.qubit")
        with double_precision():
            (results,) = qml.execute([noisy], device, diff_method="backprop", interface="torch")

        batch = noisy.batch_size or 1
        if outputs is None:
            parts = [
                as_tensor(part).reshape(batch, -1)
                for part in (results if len(measurements) > 1 else [results])
            ]
            return torch.cat(parts, 1).expand(1, samples, -1), [part.shape[1] for part in parts]
        width = len(outputs.wires)
        state = misread(as_tensor(results).reshape(batch, *(2, 2) * width), outputs.wires, misreadings, noise)
        places = outputs.words.astype(np.int64) @ 4 ** np.arange(width)[::-1]
        words = pauli_vector(state.reshape(batch, 2**width, -1))[:, places]
        return outputs(words.expand(1, samples, -1), sampler), outputs.sizes


def misread(state: Any, wires: list[Any], errors: Sequence[Location], noise: Noise) -> Any:
    """The state whose perfect readout gives the faulty one's, in any array library.

    Args:
        state: the density matrix of ``wires`` as default.mixed holds one: the batch, then an axis a bit.
    """
    for error in (error for error in errors if _acts(error, noise)):
        (wire,) = error.wires
        axes = [qml.math.ndim(state) + wires.index(wire) - side * len(wires) for side in (2, 1)]
        entries = qml.math.cast_like(
            qml.math.convert_like(superoperator(noise.matrix(error.channel)), state), state
        )
        state = qml.math.moveaxis(qml.math.tensordot(entries, state, [[2, 3], axes]), [0, 1], axes)
    return state


def _with_channels(placed: list[Any], noise: Noise) -> list[Any]:
    kraus = cache(lambda channel: list(kraus_operators(noise.matrix(channel))))  # type: ignore[arg-type]
    return [
        qml.QubitChannel(kraus(item.channel), item.wires) if isinstance(item, Location) else item
        for item in placed
        if not isinstance(item, Location) or _acts(item, noise)
    ]


def _acts(location: Location, noise: Noise) -> bool:
    is_protected = str(location.site) in (noise.protected or ())
    return not is_identity(noise.matrix(location.channel)) and not is_protected


def _is_plain_probs(measurement: Any) -> bool:
    if not isinstance(measurement, qml.measurements.ProbabilityMP) or measurement.mv is not None:
        return False
    return measurement.obs is None or qml.pauli.is_pauli_word(measurement.obs)
