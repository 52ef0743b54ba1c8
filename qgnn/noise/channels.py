"""The channels that noise can name. Each is defined by its transfer matrix, from which all else follows."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from qgnn.errors import InputError, check_number
from qgnn.noise.maps import kraus_operators, transfer_matrix

CHANNELS: dict[str, Channel] = {}
"""Every channel, by the name that ``Noise.channel`` or a rule gives it."""


class Channel:
    """A one-wire channel of rate β. A subclass that is given a ``name`` can be used in ``qgnn.Noise``.

    Example:
        >>> class PhaseFlip(Channel, name="phase_flip"):
        ...     def matrix(self, beta):
        ...         return np.diag([1, 1 - 2 * beta, 1 - 2 * beta, 1])
    """

    settings: ClassVar[tuple[str, ...]] = ("beta",)
    strongest: ClassVar[float] = 0.5
    """The highest rate worth trying: one at which the channel has erased what it can."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            CHANNELS[name] = cls()

    def matrix(self, beta: float) -> np.ndarray:
        """(4, 4): what the channel does to (1, x, y, z), the Bloch vector after a 1."""
        raise NotImplementedError

    def error_map(self, beta: float) -> np.ndarray:
        """(4, 4): the surrogate's N, such that the channel is (1 − β) Id + β N."""
        beta = beta or 1e-8  # for the limit
        return np.eye(4) + (self.matrix(beta) - np.eye(4)) / beta

    def scaled(self, where: str, scale: float, settings: dict[str, Any]) -> np.ndarray:
        """The transfer matrix at ``scale`` times the strength. Errors name the settings as ``where``'s."""
        check_number(f"{where}.beta", settings["beta"], 0, 1)
        check_number(f"{where}.beta times noise.scale", settings["beta"] * scale, 0, 1)
        return self.matrix(settings["beta"] * scale)


class _Mixture(Channel):
    """N acts with probability β, and does not depend on it."""

    def error_map(self, beta: float) -> np.ndarray:
        return self.matrix(1)


class Depolarizing(_Mixture, name="depolarizing"):
    def matrix(self, beta: float) -> np.ndarray:
        return np.diag([1.0, *[1 - 4 * beta / 3] * 3])


class BitFlip(_Mixture, name="bit_flip"):
    def matrix(self, beta: float) -> np.ndarray:
        return np.diag([1.0, 1, 1 - 2 * beta, 1 - 2 * beta])


class _Damping(Channel):
    strongest = 1.0

    def error_map(self, beta: float) -> np.ndarray:
        coherence = math.sqrt(1 - beta)  # In this form nothing cancels as β → 0.
        return self.matrix(1) + np.diag([0, 1, 1, 0]) * coherence / (1 + coherence)


class PhaseDamping(_Damping, name="phase_damping"):
    def matrix(self, beta: float) -> np.ndarray:
        return _relaxation(math.sqrt(1 - beta), 0)


class AmplitudeDamping(_Damping, name="amplitude_damping"):
    def matrix(self, beta: float) -> np.ndarray:
        return _relaxation(math.sqrt(1 - beta), beta)


class ThermalRelaxation(Channel, name="thermal_relaxation"):
    settings = ("t1", "t2", "gate_time")

    def scaled(self, where: str, scale: float, settings: dict[str, Any]) -> np.ndarray:
        for name in self.settings:
            check_number(f"{where}.{name}", settings[name])
        t1, t2, time = (settings[name] for name in self.settings)
        if not 0 < t2 <= 2 * t1:
            raise InputError(f"{where}.t2 must be above 0 and at most 2·t1; got t1={t1}, t2={t2}")
        return _relaxation(math.exp(-scale * time / t2), -math.expm1(-scale * time / t1))


class Kraus(Channel, name="kraus"):
    """Any channel on one or two wires. Scaling multiplies its distance from the identity."""

    settings = ("operators",)

    def scaled(self, where: str, scale: float, settings: dict[str, Any]) -> np.ndarray:
        try:  # YAML has no complex numbers, so "0.1j" may be text.
            operators = np.vectorize(complex, otypes=[complex])(np.array(settings["operators"], dtype=object))
        except (TypeError, ValueError):
            operators = np.empty(0)
        if operators.shape[1:] not in ((2, 2), (4, 4)):
            raise InputError(f"{where}.operators must be a list of 2 × 2 or of 4 × 4 matrices of numbers")
        defect = np.abs((operators.conj().mT @ operators).sum(0) - np.eye(operators.shape[1])).max()
        if not defect < 1e-8:
            raise InputError(
                f"{where}.operators do not preserve the trace: Σ K†K is {defect:.1e} from the identity"
            )
        matrix = transfer_matrix(operators)
        matrix += (scale - 1) * (matrix - np.eye(len(matrix)))
        if scale > 1 and kraus_operators(matrix) is None:
            raise InputError(f"noise.scale = {scale:g} makes {where} unphysical")
        return matrix


def _relaxation(coherence: float, decay: float) -> np.ndarray:
    return np.array(
        [[1, 0, 0, 0], [0, coherence, 0, 0], [0, 0, coherence, 0], [decay, 0, 0, 1 - decay]], float
    )


def rate_channels() -> list[str]:
    """The names of the channels that have one rate β, and so can be ``Noise.channel``."""
    return [name for name, channel in CHANNELS.items() if channel.settings == ("beta",)]
