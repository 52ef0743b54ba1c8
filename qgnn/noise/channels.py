"""The channels that noise can name. Each is defined by its transfer matrix, from which all else follows."""

from __future__ import annotations

import math
import re
from typing import Any, ClassVar

import numpy as np

from qgnn.errors import InputError, check_number
from qgnn.noise.maps import LETTERS, relaxation, rotation_generator, transfer_matrix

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
    strength: ClassVar[str] = "beta"
    """The setting that ``strongest`` limits."""
    strongest: ClassVar[float] = 0.5
    """The highest rate worth trying: one at which the channel has erased what it can."""
    spills: ClassVar[bool] = False
    """Whether a rule's ``pairs`` are where it acts, after any gate that touches them."""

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

    def check(self, where: str, scale: float, settings: dict[str, Any]) -> None:
        """Refuses bad settings, naming them as ``where``'s."""
        for name in self.settings:
            check_number(f"{where}.{name}", settings[name], 0, 1)
            check_number(f"{where}.{name} times noise.scale", settings[name] * scale, 0, 1)

    def scaled(self, scale: float, settings: dict[str, Any]) -> np.ndarray:
        """The transfer matrix at ``scale`` times the strength."""
        return self.matrix(min(1, scale * settings[self.settings[0]]))

    def erasing_scale(self, settings: dict[str, Any]) -> float:
        """Past this scale the channel would give information back, as a flip does that always happens."""
        return self.strongest / abs(settings[self.strength]) if settings.get(self.strength) else math.inf

    @property
    def may_be_unphysical(self) -> bool:
        return type(self).__module__ != __name__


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
        return relaxation(math.sqrt(1 - beta), 0)


class AmplitudeDamping(_Damping, name="amplitude_damping"):
    def matrix(self, beta: float) -> np.ndarray:
        return relaxation(math.sqrt(1 - beta), beta)


class JointDepolarizing(Channel, name="joint_depolarizing"):
    """(1 − p) ρ + p I/4 on both wires of a gate."""

    settings = ("p",)
    strength, strongest = "p", 1.0

    def matrix(self, p: float) -> np.ndarray:
        return np.diag([1.0, *[1 - p] * 15])


class ThermalRelaxation(Channel, name="thermal_relaxation"):
    settings = ("t1", "t2", "gate_time")

    def check(self, where: str, scale: float, settings: dict[str, Any]) -> None:
        for name in self.settings:
            check_number(f"{where}.{name}", settings[name])
        t1, t2 = settings["t1"], settings["t2"]
        if not 0 < t2 <= 2 * t1:
            raise InputError(f"{where}.t2 must be above 0 and at most 2·t1; got t1={t1}, t2={t2}")

    def scaled(self, scale: float, settings: dict[str, Any]) -> np.ndarray:
        time = scale * settings["gate_time"]
        return relaxation(math.exp(-time / settings["t2"]), -math.expm1(-time / settings["t1"]))


class OverRotation(Channel, name="over_rotation"):
    """exp(−i · angle · P / 2), where the Pauli word P, on one wire or two, is the ``axis``."""

    settings: ClassVar[tuple[str, ...]] = ("angle", "axis")
    strength, strongest = "angle", math.pi / 2

    def check(self, where: str, scale: float, settings: dict[str, Any]) -> None:
        check_number(f"{where}.angle", settings["angle"], -math.pi, math.pi)
        if not re.fullmatch("[XYZ]{1,2}", str(axis := settings.get("axis", "ZZ"))):
            raise InputError(f"{where}.axis must be one or two of X, Y and Z, such as X or ZX; got {axis!r}")

    def scaled(self, scale: float, settings: dict[str, Any]) -> np.ndarray:
        word = [LETTERS.index(letter) for letter in settings.get("axis", "ZZ")]
        angle = scale * settings["angle"]
        generator = rotation_generator(tuple(word))
        turned = np.diag(generator.any(1))
        return np.where(turned, math.cos(angle), np.eye(len(turned))) + math.sin(angle) * generator


class Crosstalk(OverRotation, name="zz_crosstalk"):
    settings = ("angle",)
    spills = True


class Kraus(Channel, name="kraus"):
    """Any channel on one or two wires. Scaling multiplies its distance from the identity."""

    settings = ("operators",)
    may_be_unphysical = True

    def check(self, where: str, scale: float, settings: dict[str, Any]) -> None:
        operators = self._operators(settings)
        if operators.shape[1:] not in ((2, 2), (4, 4)):
            raise InputError(f"{where}.operators must be a list of 2 × 2 or of 4 × 4 matrices of numbers")
        defect = np.abs((operators.conj().mT @ operators).sum(0) - np.eye(operators.shape[1])).max()
        if not defect < 1e-8:
            raise InputError(
                f"{where}.operators do not preserve the trace: Σ K†K is {defect:.1e} from the identity"
            )

    def scaled(self, scale: float, settings: dict[str, Any]) -> np.ndarray:
        matrix = transfer_matrix(self._operators(settings))
        return np.eye(len(matrix)) + scale * (matrix - np.eye(len(matrix)))

    @staticmethod
    def _operators(settings: dict[str, Any]) -> np.ndarray:
        try:  # YAML has no complex numbers, so "0.1j" may be text.
            return np.vectorize(complex, otypes=[complex])(np.array(settings["operators"], dtype=object))
        except (TypeError, ValueError):
            return np.empty(0)


def rate_channels() -> list[str]:
    """The names of the channels that have one rate β, and so can be ``Noise.channel``."""
    return [name for name, channel in CHANNELS.items() if channel.settings == ("beta",)]
