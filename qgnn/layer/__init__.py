"""From PennyLane circuits to the simulator."""

from qgnn.layer.placement import StackNoise
from qgnn.layer.torch_layer import NoisyTorchLayer

__all__ = ["NoisyTorchLayer", "StackNoise"]
