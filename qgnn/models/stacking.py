"""Many runs as one model, whose parameters have a leading member axis."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, TypeVar

import torch

from qgnn.data import History
from qgnn.errors import InputError
from qgnn.noise import Noise

if TYPE_CHECKING:
    from qgnn.models.base import QuantumModel

Model = TypeVar("Model", bound="QuantumModel")


def stack(models: Sequence[Model]) -> Model:
    """One model that trains copies of these side by side. They may differ in seed, channels and rates."""
    first = models[0]
    for model in models:
        differing = [name for name in first.hparams if model.hparams.get(name) != first.hparams[name]]
        if model.stacked or type(model) is not type(first) or not set(differing) <= {"seed", "noise"}:
            raise InputError(
                f"only single models that differ in seed and noise can be stacked; got {differing}"
            )
        if not all(map(torch.equal, model.buffers(), first.buffers())):
            raise InputError("stacked models share their buffers, so these must be equal")
        if any(getattr(module, "track_running_stats", False) for module in model.modules()):
            raise InputError("models that keep running statistics cannot be stacked")
        if model.noise.structure != first.noise.structure:
            raise InputError(
                "stacked models may differ in rates, but not in where noise.rules and readout errors act"
            )
    joined = {
        name: torch.stack([model.get_parameter(name).detach() for model in models])
        for name, _ in first.named_parameters()
    }
    seeds, noises = [model.seeds[0] for model in models], [model.noise for model in models]
    stacked = with_members(first, joined, seeds, noises, stacked=True)
    if histories := list(dict.fromkeys(model.qgnn_history for model in models if model.qgnn_history)):
        stacked.qgnn_history = reduce(History.followed_by, histories)
    return stacked


def with_members(
    model: Model,
    values: Mapping[str, torch.Tensor],
    seeds: Sequence[int],
    noises: Sequence[Noise],
    stacked: bool,
) -> Model:
    """A copy of a model with other parameters and members."""
    substitutes: dict[int, object] = {
        id(parameter): torch.nn.Parameter(values[name], parameter.requires_grad)
        for name, parameter in model.named_parameters()
    }
    for shared in (model.optimizer_factory, model.noises, model.stack_noise, model.circuit.sampler):
        substitutes[id(shared)] = shared
    twin = copy.deepcopy(model, substitutes)
    twin.set_members(seeds, noises, stacked)
    return twin
