"""Many runs as one model, whose parameters have a leading member axis."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.data import History, SplitDataModule
from qgnn.errors import InputError
from qgnn.models.base import QuantumModel

Model = TypeVar("Model", bound=QuantumModel)
_DROPOUTS = (
    torch.nn.Dropout,
    torch.nn.Dropout1d,
    torch.nn.Dropout2d,
    torch.nn.Dropout3d,
    torch.nn.AlphaDropout,
    torch.nn.FeatureAlphaDropout,
)


class CannotStack(InputError):
    """The models have state that members would have to share, so each must train alone."""


def stack(models: Sequence[Model]) -> Model:
    """One model that trains copies of these side by side. They may differ in seed, channels and rates.

    Its parameters and predictions have a leading member axis, and ``member(i)`` copies one out again.

    Example:
        >>> from qgnn import QuantumRegressor
        >>> stack([QuantumRegressor(seed=seed) for seed in range(3)])(torch.zeros(5, 2)).shape
        torch.Size([3, 5])
    """
    return _stack(models, {"seed", "noise"})


def stack_on(models: Sequence[Model], datamodule: pl.LightningDataModule) -> Model:
    """``stack``, once each model has adapted to its own part of a datamodule that is set up.

    Each member must train as it would alone, so models with dropout raise ``CannotStack``.
    """
    for index, model in enumerate(models):
        own = datamodule.of_members([index]) if isinstance(datamodule, SplitDataModule) else datamodule
        with isolate_rng(include_cuda=False):  # a stage that is resized starts as it would alone
            model.adapt(own)
    if any(isinstance(module, _DROPOUTS) and module.p for module in models[0].modules()):
        raise CannotStack("in a stack, dropout would draw other masks than in each model's own fit")
    return _stack(models, {"seed", "noise", "scaling"})


def _stack(models: Sequence[Model], free: set[str]) -> Model:
    first = models[0]
    for model in models:
        differing = [name for name in first.hparams if model.hparams.get(name) != first.hparams[name]]
        differing += ["task"] * (model.task.as_dict() != first.task.as_dict())
        if model.stacked or type(model) is not type(first) or not set(differing) <= free:
            raise InputError(
                f"only single models that differ in seed and noise can be stacked; got {differing}"
            )
        if not all(map(torch.equal, model.buffers(), first.buffers())):
            raise CannotStack("stacked models share their buffers, so these must be equal")
        if any(getattr(module, "track_running_stats", False) for module in model.modules()):
            raise CannotStack("models that keep running statistics cannot be stacked")
    joined = {
        name: torch.stack([model.get_parameter(name).detach() for model in models])
        for name, _ in first.named_parameters()
    }
    seeds, noises = [model.seeds[0] for model in models], [model.noise for model in models]
    stacked = first.with_members(joined, seeds, noises, stacked=True)
    stacked.member_histories = tuple(model.qgnn_history for model in models)
    if histories := list(dict.fromkeys(filter(None, stacked.member_histories))):
        stacked.qgnn_history = reduce(History.followed_by, histories)
    return stacked
