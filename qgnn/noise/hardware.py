"""The channels that a calibration's figures stand for. They are Qiskit Aer's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qgnn.calibration import Calibration
from qgnn.errors import InputError, check_integer
from qgnn.noise.maps import relaxation


class Hardware(NamedTuple):
    """A device, the qubits to use if the user names them, and whether qubits relax while they wait."""

    calibration: Calibration
    layout: tuple[int, ...] | None
    idle: bool

    def check_layout(self) -> None:
        if self.layout is None:
            return
        device, chosen = self.calibration, list(self.layout)
        for qubit in chosen:
            check_integer("each qubit of noise.layout", qubit, 0)
            if qubit not in device.qubits:
                raise InputError(f"noise.layout names qubit {qubit}, which {device.name} lacks")
        if not chosen or len(set(chosen)) < len(chosen):
            raise InputError(f"noise.layout must name each of its qubits once; got {chosen}")
        for kind, qubits in device.dead:
            if set(qubits) <= set(chosen):
                raise InputError(
                    f"noise.layout includes {kind} on {list(qubits)}, which is dead on {device.name}"
                )


class GateError(NamedTuple):
    """Joint depolarizing, then each qubit's relaxation, with the reported infidelity in all. A wait has none.

    Attributes:
        times: T1 and T2 of each qubit in turn, in the unit of ``length``.
    """

    error: float
    length: float
    times: tuple[float, ...]

    @property
    def figures(self) -> tuple[float, ...]:
        return self.error, self.length, *self.times

    @property
    def highest_scale(self) -> float:
        size = len(self.times)
        return max(1, size / (size + 1) / self.error) if self.error else math.inf

    @property
    def erasing_scale(self) -> float:
        return self.highest_scale

    @staticmethod
    def matrices(figures: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """(variants, n, 4ᵏ, 4ᵏ) from n channels' ``figures``, and (variants, n) scales."""
        size = figures.shape[1] - 2  # 2ᵏ, for one qubit or two
        kept = np.exp(-(scales * figures[:, 1])[..., None] / figures[:, 2:])
        populations, coherences = kept[..., ::2], kept[..., 1::2]
        relaxations = relaxation(coherences, 1 - populations)
        matrices = relaxations[:, :, 0]
        if size == 4:
            matrices = np.einsum("vnab,vncd->vnacbd", matrices, relaxations[:, :, 1]).reshape(
                *scales.shape, 16, 16
            )

        fidelity = (size * ((1 + 2 * coherences + populations) / 4).prod(-1) + 1) / (size + 1)
        excess = np.minimum(scales * figures[:, 0], size / (size + 1)) - (1 - fidelity)
        mixed = size * excess / np.maximum(size * fidelity - 1, 1e-300)
        matrices[..., 1:] *= 1 - mixed.clip(0, size**2 / (size**2 - 1))[..., None, None]
        return matrices


class ReadoutError(NamedTuple):
    """P(1|0) and P(0|1)."""

    up: float
    down: float

    @property
    def figures(self) -> tuple[float, ...]:
        return tuple(self)

    @property
    def highest_scale(self) -> float:
        return 1 / max(self) if max(self) else math.inf

    @property
    def erasing_scale(self) -> float:
        """At which a reading is pure chance."""
        return 1 / sum(self) if any(self) else math.inf

    @staticmethod
    def matrices(figures: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Each takes ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ to the mean of the ±1 that is read in that basis."""
        up, down = np.minimum(scales * figures.T[:, None], 1)
        matrices = np.eye(4) * (1 - up - down)[..., None, None]
        matrices[..., 0, 0], matrices[..., 1:, 0] = 1, (down - up)[..., None]
        return matrices


DeviceChannel = GateError | ReadoutError


def matrix_of(channel: DeviceChannel, scale: float) -> np.ndarray:
    return channel.matrices(np.array([channel.figures]), np.array([[scale]]))[0, 0]


def check_scale(scale: float, highest: float) -> None:
    if scale > highest:
        raise InputError(
            f"noise.scale = {scale:g} makes the errors of the qubits in use unphysical; "
            f"it may be up to {math.floor(100 * highest) / 100:g}"
        )
