"""The generators that a fit draws from, as data that a checkpoint can hold."""

import random
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.internals.of_lightning import FitLoop


def random_state(trainer: pl.Trainer) -> dict[str, Any]:
    """Python's, NumPy's and torch's global generators, and the training loaders' own."""
    name, key, *rest = np.random.get_state()
    device = trainer.strategy.root_device
    return {
        "python": random.getstate(),
        "numpy": (name, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "loader": [generator.get_state() for generator in _loader_generators(trainer)],
    }


def set_random_state(trainer: pl.Trainer, state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and trainer.strategy.root_device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"], trainer.strategy.root_device)
    for generator, saved in zip(_loader_generators(trainer), state["loader"], strict=False):
        generator.set_state(saved)


def same_draws(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether the CPU's global generators stand at the same place in two states."""
    same_torch = torch.equal(one["torch"], other["torch"])
    return same_torch and all(one[name] == other[name] for name in ("python", "numpy"))


def _loader_generators(trainer: pl.Trainer) -> list[torch.Generator]:
    owners = []
    for loader in FitLoop(trainer).loaders():
        batch_sampler = getattr(loader, "batch_sampler", None)
        owners += [loader, getattr(batch_sampler, "sampler", getattr(loader, "sampler", None)), batch_sampler]
    found = [getattr(owner, "generator", None) for owner in owners]
    return [generator for generator in found if isinstance(generator, torch.Generator)]
