"""A device of fixed noise: which multiples of that noise to try, and where it stands among them."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from qgnn.data import sample_count, take
from qgnn.errors import InputError
from qgnn.models import QuantumModel
from qgnn.models.inspection import circuits_of
from qgnn.noise import Noise
from qgnn.noise.hardware import DeviceChannel
from qgnn.noise.maps import is_identity
from qgnn.runs import build_model
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.tune.choosing import beats, chosen, erases_circuit
from qgnn.studies.validation.cross_validation import Scan

FACTORS = (1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 64, 256, 1024)
_WORTH_A_STEP = 1.25  # the least ratio of the limit to the last factor below it


@dataclass(frozen=True)
class Standing:
    """Where a device, at its ``own`` scale, stands against the ``best`` of a scan.

    Attributes:
        position: "below", "at" or "past" the optimum; "unknown" if the best scale erases the circuit.
        factor: by which the two scales differ; 1 at the optimum, and None if there is no such factor.
        at_end: whether the best is the lowest or highest scale above 0 that was scored, or 0 itself.
        tied: the scales that the best does not beat by both 1% and one standard error.
    """

    own: float
    best: float
    position: str
    factor: float | None
    at_end: bool
    tied: list[float]


def standing(scan: Scan, own: float) -> Standing:
    best, scored = chosen(scan), [value for value in scan.values if np.isfinite(scan.score(value))]
    if not beats(scan, best, own) and beats(scan, scan.best, own):
        best = scan.best  # 0 is as good as the best, and the device as good as 0, but not as the best.
    tied = [one for one in scored if not (beats(scan, best, one) and np.greater(*scan.gain(best, one)))]
    at_end = not scored[1] < best < scored[-1]
    if erases_circuit(scan, best):
        return Standing(own, best, "unknown", None, at_end, tied)
    if not beats(scan, best, own):
        return Standing(own, best, "at", 1.0, at_end, tied)
    factor = max(best / own, own / best) if best else None
    return Standing(own, best, "below" if best > own else "past", factor, at_end, tied)


def has_noise(noise: Noise | None) -> bool:
    """Whether there is anything for a scale to multiply."""
    return noise is not None and not (noise.is_off and all(map(is_identity, noise.matrices)))


def scales(noise: Noise, channels: set[DeviceChannel]) -> list[float]:
    """Multiples of the noise's own scale, up to where some channel has erased what it can."""
    highest = min([noise.erasing_scale, *(channel.erasing_scale for channel in channels)])
    values = [noise.scale * factor for factor in FACTORS if factor <= 1 or noise.scale * factor <= highest]
    if _WORTH_A_STEP * values[-1] <= highest < noise.scale * FACTORS[-1]:
        digits = 1 - math.floor(math.log10(highest))
        values.append(math.floor(highest * 10**digits) / 10**digits)
    return [value for value in values if _is_physical(noise, value)]


def device_channels(runner: Runner, given: Trial) -> set[DeviceChannel]:
    """Those of the qubits and gates that the training samples use. None without a calibration."""
    if not given.config.get("model.noise.calibration"):
        return set()
    with given.group.user_code.running():
        inputs, model = runner.data.training_set(given.group).inputs, build_model(given.config)
        if isinstance(model, QuantumModel):
            model.adapt(runner.data.datamodule(given.group))
        rows = range(sample_count(inputs))
        if isinstance(inputs, torch.Tensor):  # every row runs the same circuit
            model, rows = model.to(inputs.dtype) if inputs.is_floating_point() else model, range(1)
        circuits = [placed for row in rows for placed in circuits_of(model, take(inputs, np.array([row])))]
    keys = {location.channel for placed in circuits for location in placed.locations}
    return {key for key in keys if not isinstance(key, int)}


def _is_physical(noise: Noise, scale: float) -> bool:
    """Kraus operators and users' channels have limits that only ``Noise`` can find."""
    try:
        replace(noise, scale=scale)
    except InputError:
        return False
    return True
