"""Runs a noisy tape on PennyLane's own devices."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Channel
from pennylane.tape import QuantumScript

from qgnn.layer.bindings import as_tensor
from qgnn.layer.placement import PENNYLANE_CHANNELS, Location
from qgnn.layer.readout import Readout
from qgnn.layer.recording import Target, noisy_circuit
from qgnn.layer.shots import ShotSampler
from qgnn.simulator.pauli import pauli_vector
from qgnn.simulator.program import check_memory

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


def run_on_pennylane(
    tape: QuantumScript, target: Target, batch: int, sampler: ShotSampler | None
) -> list[torch.Tensor]:
    """Each measurement's (batch, outputs), from default.mixed, or default.qubit if nothing is noisy."""
    placed, measurements = noisy_circuit(tape, target)
    noise = target.noise.noises[target.noise.variants[0]]
    with qml.QueuingManager.stop_recording():
        operations = [
            PENNYLANE_CHANNELS[noise.channel](noise.beta, item.wire) if isinstance(item, Location) else item
            for item in placed
            if noise.beta or not isinstance(item, Location)
        ]
        is_mixed = any(isinstance(operation, Channel | qml.QubitDensityMatrix) for operation in operations)
        # On default.mixed, probs takes a square root, whose gradient is NaN where a probability is 0.
        readout = None
        if sampler or noise.readout_error or (is_mixed and any(map(_is_plain_probs, measurements))):
            readout = Readout(measurements, noise)
            measurements = [qml.density_matrix(readout.wires)]
    noisy = QuantumScript(operations, measurements)
    check_memory(16.0 * batch * (4 if is_mixed else 2) ** len(noisy.wires), "one state on PennyLane's device")
    device = _device("default.mixed" if is_mixed else "default.qubit")
    with double_precision():
        (results,) = qml.execute([noisy], device, diff_method="backprop", interface="torch")

    samples = noisy.batch_size or 1
    if readout is None:
        results = results if len(measurements) > 1 else [results]
        return [as_tensor(result).reshape(samples, -1).expand(batch, -1) for result in results]
    places = readout.words.astype(np.int64) @ 4 ** np.arange(len(readout.wires))[::-1]
    words = pauli_vector(as_tensor(results)).reshape(samples, -1)[:, places].expand(batch, -1)
    return list(readout(words[None], sampler)[0].split(readout.sizes, -1))


def _is_plain_probs(measurement: Any) -> bool:
    if not isinstance(measurement, qml.measurements.ProbabilityMP) or measurement.mv is not None:
        return False
    return measurement.obs is None or qml.pauli.is_pauli_word(measurement.obs)
