"""Several runs trained as one model, in memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.data import SPLITS, SplitDataModule
from qgnn.errors import InputError
from qgnn.models import QuantumModel, members_of, stack_on
from qgnn.runs.building import (
    as_plain,
    attach_optimizer,
    build_callbacks,
    build_datamodule,
    build_model,
    seed_globally,
    trainer_arguments,
)
from qgnn.runs.checkpoint import add_config
from qgnn.runs.config import MEASUREMENTS, Config, import_class
from qgnn.runs.members import can_stack
from qgnn.runs.progress import LossCurve
from qgnn.runs.quiet import quiet_lightning
from qgnn.runs.run_config import RunConfig
from qgnn.runs.summary import measurements, summarise

_MEASURING_SHARE = 0.02
_PREDICTIONS_IN_A_GRADIENT = 3


@dataclass(frozen=True)
class Outcome:
    """One finished run.

    summary: what ``qgnn fit`` writes to summary.json.
    checkpoint: for ``torch.save``; it opens with ``load_from_checkpoint`` and ``--ckpt_path``.
    curves: the (step, value) pairs of the training loss and of each measurement.
    """

    summary: dict[str, Any]
    checkpoint: dict[str, Any]
    curves: dict[str, list[tuple[int, float]]]


def train_stack(
    configs: list[Any],
    datamodule: pl.LightningDataModule | None = None,
    on_epoch: Callable[[int, int], None] | None = None,
) -> list[Outcome]:
    """Trains resolved configs that differ only in seed, β and σ, on one device, writing nothing.

    Args:
        configs: one config of any model, or several for which ``can_stack`` holds.
        datamodule: takes the place of the configs' own.
        on_epoch: called with the epochs done and the epochs planned.
    """
    configs = list(map(as_plain, configs))
    if len(configs) > 1:
        keys = {RunConfig.from_dict(config).stack_key for config in configs}
        if None in keys:
            raise InputError("this model, optimizer or trainer cannot be stacked; train one config at a time")
        if len(keys) > 1:
            raise InputError(
                "stacked configs may differ only in model.seed, programming.sigma and noise rates"
            )
    with quiet_lightning(), isolate_rng(include_cuda=False):
        outcomes: dict[int, Outcome] = {}
        stacks = _equal_sized(len(configs), datamodule)
        for index, members in enumerate(stacks):
            progress = on_epoch and partial(_share_of_epochs, on_epoch, index, len(stacks))
            trained = _train([configs[m] for m in members], _of_members(datamodule, members), progress)
            outcomes.update(zip(members, trained, strict=True))
        return [outcomes[member] for member in range(len(configs))]


def _equal_sized(count: int, datamodule: pl.LightningDataModule | None) -> list[list[int]]:
    """Members step together, so those whose own rows differ in number train one stack after another."""
    stacks: dict[tuple[int, ...], list[int]] = {}
    for member in range(count):
        own: Any = _of_members(datamodule, [member])
        rows = [] if own is datamodule else [own.member_rows(split) for split in SPLITS]
        stacks.setdefault(tuple(np.size(part) for part in rows), []).append(member)
    return list(stacks.values())


def _of_members(datamodule: Any, members: list[int]) -> Any:
    return datamodule.of_members(members) if isinstance(datamodule, SplitDataModule) else datamodule


def _share_of_epochs(
    on_epoch: Callable[[int, int], None], index: int, count: int, done: int, planned: int
) -> None:
    on_epoch(index * planned + done, count * planned)


def _train(
    configs: list[Config],
    datamodule: pl.LightningDataModule | None,
    on_epoch: Callable[[int, int], None] | None,
) -> list[Outcome]:
    config = configs[0]
    seed_globally(config)
    if datamodule is None:
        datamodule = build_datamodule(config)
    members = [build_model(member) for member in configs]
    model = members[0] if len(members) == 1 else _stacked(members, datamodule)
    attach_optimizer(model, config)
    losses = LossCurve(on_epoch)
    trainer = _silent_trainer(config, datamodule, losses, [own["programming"]["sigma"] for own in configs])
    seed_globally(config)
    trainer.fit(model, datamodule=datamodule)
    return [
        Outcome(
            summary,
            _checkpoint(trainer, index, configs[index]),
            _curves(trainer, losses, index),
        )
        for index, summary in enumerate(summarise(trainer))
    ]


def _stacked(models: list[Any], datamodule: pl.LightningDataModule | None) -> QuantumModel:
    if datamodule is None:
        raise InputError("stacked runs need data to be set")
    # The trainer would do this, but the members must have their sizes before they can be stacked.
    datamodule.prepare_data()
    datamodule.setup("fit")
    return stack_on(models, datamodule)


def _sparsely_measured(config: Config, datamodule: pl.LightningDataModule | None) -> Config:
    """Measurements with no schedule of their own wait for the end, but for a few cheap points of the gap."""
    intervals = dict.fromkeys(MEASUREMENTS, 0)
    if isinstance(datamodule, SplitDataModule):
        sizes = [len(datamodule.samples(split) or ()) for split in SPLITS]
        epoch_cost = _PREDICTIONS_IN_A_GRADIENT * max(1, sizes[0])
        intervals["gap"] = math.ceil(sum(sizes) / epoch_cost / _MEASURING_SHARE)
    return config | {
        group: config[group] | {"every_n_epochs": interval}
        for group, interval in intervals.items()
        if config[group]["every_n_epochs"] is None and not config[group]["epochs"]
    }


def _silent_trainer(
    config: Config, datamodule: pl.LightningDataModule | None, losses: LossCurve, sigmas: list[float]
) -> pl.Trainer:
    arguments = trainer_arguments(config)
    own = [found for found in arguments["callbacks"] if not isinstance(found, Checkpoint | ProgressBar)]
    callbacks = [losses, *build_callbacks(_sparsely_measured(config, datamodule), own, sigmas)]
    if can_stack(config) and isinstance(datamodule, SplitDataModule):
        # Nothing reads the validation loop's result; the gap measures that split too.
        arguments["limit_val_batches"] = 0
    arguments |= {"callbacks": callbacks, "logger": False, "profiler": None}
    arguments |= dict.fromkeys(["enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    # A worker inside a Slurm or MPI job is still a single process.
    arguments |= {"devices": 1, "num_nodes": 1, "strategy": "auto", "plugins": [LightningEnvironment()]}
    return pl.Trainer(**arguments)


def _checkpoint(trainer: pl.Trainer, member: int, config: Config) -> dict[str, Any]:
    model = members_of(trainer.lightning_module).solo(member).module
    if isinstance(model, QuantumModel):
        checkpoint = model.standalone_checkpoint()
    else:
        checkpoint = trainer._checkpoint_connector.dump_checkpoint(weights_only=True)
        # Lightning files a datamodule's state by its class, and this one stands in for the config's.
        stand_in = type(getattr(trainer, "datamodule", None)).__qualname__
        if config["data"] and stand_in in checkpoint:
            checkpoint[import_class(config["data"]["class_path"]).__qualname__] = checkpoint.pop(stand_in)
    add_config(checkpoint, config)
    return checkpoint


def _curves(trainer: pl.Trainer, losses: LossCurve, member: int) -> dict[str, list[tuple[int, float]]]:
    curves = {"train_loss": [(step, values[member]) for step, values in losses.points]}
    for _, step, name, value in measurements(trainer, member):
        curves.setdefault(name, []).append((step, value))
    return curves
