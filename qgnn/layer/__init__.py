"""The torch layer round a user's QNode."""

from qgnn.layer.torch_layer import NoisyTorchLayer
from qgnn.noise.stack import StackNoise

__all__ = ["NoisyTorchLayer", "StackNoise"]
