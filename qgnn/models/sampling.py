"""The layers of any module that sample their noise by trajectories."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from qgnn.layer import NoisyTorchLayer


def sampling_layers(model: torch.nn.Module) -> list[NoisyTorchLayer]:
    return [layer for layer in model.modules() if isinstance(layer, NoisyTorchLayer) and layer.trajectories]


@contextmanager
def sampling_aside(model: torch.nn.Module, least: int) -> Iterator[None]:
    """Calls within the block take at ``least`` this many trajectories, and change no later call's draws."""
    with ExitStack() as layers:
        for layer in sampling_layers(model):
            layers.enter_context(layer.sampling_aside(least))
        yield
