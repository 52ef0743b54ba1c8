"""Answers from PennyLane's default.mixed, with the noise written out here and not by qgnn."""

import json
from pathlib import Path

import pennylane as qml
import torch

from qgnn.compiler.pennylane_backend import double_precision

CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "bit_flip": qml.BitFlip,
    "phase_damping": qml.PhaseDamping,
    "amplitude_damping": qml.AmplitudeDamping,
}
NOISELESS = (qml.operation.Channel, qml.Identity, qml.Barrier, qml.GlobalPhase)


def reference_values(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


@double_precision()
def default_mixed(circuit, wires, inputs, weights, channel="depolarizing", beta=0.0):
    """(samples, outputs), one sample at a time, so that PennyLane's own batching is not relied on."""

    @qml.qnode(qml.device("default.mixed", wires=wires), interface="torch", diff_method="backprop")
    def noisy(sample):
        with qml.QueuingManager.stop_recording():
            tape = qml.tape.make_qscript(circuit)(sample, **weights)
        for gate in tape.operations:
            qml.apply(gate)
            for wire in gate.wires if beta and not isinstance(gate, NOISELESS) else ():
                CHANNELS[channel](beta, wire)
        return [qml.apply(measurement) for measurement in tape.measurements]

    return torch.stack([torch.cat([part.reshape(-1) for part in noisy(sample)]) for sample in inputs])


def assert_same(got, expected, tolerance=1e-9):
    torch.testing.assert_close(got, torch.as_tensor(expected, dtype=got.dtype), atol=tolerance, rtol=0)


def assert_same_with_gradients(got, expected, leaves, tolerance=1e-9):
    assert_same(got, expected, tolerance)
    direction = torch.randn(got.shape, dtype=got.dtype, generator=torch.Generator().manual_seed(1))
    ours, theirs = (
        torch.autograd.grad((side * direction).sum(), leaves, materialize_grads=True)
        for side in (got, expected)
    )
    for one, other in zip(ours, theirs, strict=True):
        assert_same(one, other, tolerance)
