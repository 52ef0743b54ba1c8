"""The torch layer round a user's QNode."""

from qgnn.layer.torch_layer import NoisyTorchLayer

__all__ = ["NoisyTorchLayer"]
