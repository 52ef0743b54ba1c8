"""The PennyLane plugin, ``qml.device("qgnn.mixed")``."""

from qgnn.device.mixed import MixedDevice

__all__ = ["MixedDevice"]
