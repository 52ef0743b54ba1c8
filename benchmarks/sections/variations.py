"""What a change of noise, or a small change of circuit, costs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
import torch

import qgnn
from benchmarks.problems import BETA, Batch, calibration_file, diabetes, gradient_step
from benchmarks.tables import duration, print_table, ratio
from benchmarks.timing import steady_state, warmed_up

_DEPTH, _BATCH = 4, 32


def hardware() -> None:
    problem = diabetes("bit_flip").build("fast")
    model, batches, rates = problem.model, problem.batches(), np.random.default_rng(0)
    step = partial(gradient_step, model, model)

    def at_a_new_rate(batch: Batch) -> None:
        model.noise = qgnn.Noise("bit_flip", rates.uniform(0.001, 0.1))
        step(batch)

    def slopes(batch: Batch) -> None:
        qgnn.noise_jacobian(model, batch[0])

    manila = qgnn.Noise(calibration=calibration_file("manila"))
    rows: list[list[str]] = []
    for name, noise in {"Bit flip": model.noise, "Manila": manila}.items():
        model.noise = noise
        seconds = warmed_up(step, batches)
        others = {"all the locations' slopes": warmed_up(slopes, batches)}
        if noise is manila:
            model.noise = replace(manila, drift={"spread": 0.3, "correlation_time": 50})
            others["averaged over a drift of 0.3"] = warmed_up(step, batches)
            slow = qgnn.QuantumRegressor(2, noise=manila, backend="pennylane")
            others["on `default.mixed`"] = steady_state(partial(gradient_step, slow, slow), batches)
        else:
            others["a step at a new rate"] = warmed_up(at_a_new_rate, batches)
        rows += [
            [name, duration(seconds), ""],
            *[[f"… {what}", duration(own), ratio(own / seconds)] for what, own in others.items()],
        ]
    print_table("The regressor on 40 samples", ["Work", "Time", "Against the step"], rows)


def _seconds(
    width: int,
    beta: float,
    amplitudes: bool = False,
    wrap: Callable = lambda qnode: qnode,
    dtype: Any = torch.float64,
    last: Callable | None = None,
) -> float:
    def circuit(inputs: torch.Tensor, weights: torch.Tensor) -> Any:
        embed = partial(qml.AmplitudeEmbedding, normalize=True) if amplitudes else qml.AngleEmbedding
        embed(inputs, range(width))
        qml.StronglyEntanglingLayers(weights, range(width))
        if last:
            last(weights[0, 0, 0])
        return [qml.expval(qml.Z(wire)) for wire in range(width)]

    qnode = wrap(qml.QNode(circuit, qml.device("default.qubit", wires=width)))
    layer = qgnn.NoisyTorchLayer(qnode, {"weights": (_DEPTH, width, 3)}, qgnn.Noise(beta=beta)).to(dtype)
    batches = torch.rand(4, _BATCH, 2**width if amplitudes else width, dtype=dtype)
    return warmed_up(lambda inputs: layer(inputs).square().sum().backward(), batches)


def cliffs() -> None:
    changes: dict[str, dict[str, Any]] = {
        "`AmplitudeEmbedding`": {"amplitudes": True},
        "`merge_rotations`": {"wrap": qml.transforms.merge_rotations},
        "`qml.compile`": {"wrap": qml.compile},
        "`qml.measure`": {"last": lambda angle: qml.cond(qml.measure(0), qml.RX)(angle, 1)},
        "`qml.ctrl`": {"last": lambda angle: qml.ctrl(qml.RX, [0, 1])(angle, 2)},
        "float32": {"dtype": torch.float32},
    }
    rows = (
        [
            width,
            beta,
            duration(plain),
            *[ratio(_seconds(width, beta, **change) / plain) for change in changes.values()],
        ]
        for width, beta in [(4, BETA), (6, BETA), (8, BETA), (8, 0), (12, 0)]
        for plain in [_seconds(width, beta)]
    )
    print_table("Small changes, with default settings", ["Wires", "β", "Unchanged", *changes], rows)
