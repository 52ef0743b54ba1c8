"""The layers of any module that sample their noise by trajectories."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch

from qgnn.engines.circuit import Location
from qgnn.layer import NoisyTorchLayer
from qgnn.layer.inspection import placed_circuits

_SECONDS_AN_AMPLITUDE, _SECONDS_AN_OPERATION = 5e-10, 5e-8


def sampling_layers(model: torch.nn.Module) -> list[NoisyTorchLayer]:
    return [layer for layer in model.modules() if isinstance(layer, NoisyTorchLayer) and layer.trajectories]


def trajectory_seconds(model: torch.nn.Module, call: Callable[[], object]) -> float:
    """Roughly what a trajectory of each circuit in ``call`` takes on one core, with its gradient."""
    seconds = 0.0
    for placed in placed_circuits(model, call):
        gates = [item for item in placed.operations if not isinstance(item, Location)]
        width = len({wire for gate in gates for wire in gate.wires})
        seconds += (
            len(gates) * 2**width * _SECONDS_AN_AMPLITUDE + len(placed.operations) * _SECONDS_AN_OPERATION
        )
    return seconds


@contextmanager
def sampling_aside(model: torch.nn.Module, least: int) -> Iterator[None]:
    """Calls within the block take at ``least`` this many trajectories, and change no later call's draws."""
    with ExitStack() as layers:
        for layer in sampling_layers(model):
            layers.enter_context(layer.sampling_aside(least))
        yield
