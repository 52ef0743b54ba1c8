"""Several runs trained as one model, in memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.data import SPLITS, SplitDataModule
from qgnn.errors import InputError
from qgnn.models import QuantumModel, stack
from qgnn.runs.building import (
    attach_optimizer,
    build_callbacks,
    build_datamodule,
    build_model,
    seed_globally,
    trainer_arguments,
)
from qgnn.runs.checkpoint import add_config
from qgnn.runs.config import MEASUREMENTS, Config
from qgnn.runs.inspection import solo_member
from qgnn.runs.members import can_stack, member_settings, with_member
from qgnn.runs.progress import LossCurve
from qgnn.runs.quiet import quiet_lightning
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
    configs: list[Config],
    datamodule: pl.LightningDataModule | None = None,
    on_epoch: Callable[[int, int], None] | None = None,
) -> list[Outcome]:
    """Trains resolved configs that differ only in seed, β and σ, on one device, writing nothing.

    Args:
        configs: one config of any model, or several for which ``can_stack`` holds.
        datamodule: takes the place of the configs' own.
        on_epoch: called with the epochs done and the epochs planned.
    """
    config = configs[0]
    if len(configs) > 1:
        if not can_stack(config):
            raise InputError("this model, optimizer or trainer cannot be stacked; train one config at a time")
        if any(with_member(other, *member_settings(config)) != config for other in configs):
            raise InputError(
                "stacked configs may differ only in model.seed, model.noise.beta and programming.sigma"
            )
    with quiet_lightning(), isolate_rng(include_cuda=False):
        seed_globally(config)
        if datamodule is None:
            datamodule = build_datamodule(config)
        model = _stacked_model(configs, datamodule)
        attach_optimizer(model, config)
        losses = LossCurve(on_epoch)
        sigmas = [member["programming"]["sigma"] for member in configs]
        trainer = _silent_trainer(config, datamodule, losses, sigmas)
        seed_globally(config)
        trainer.fit(model, datamodule=datamodule)
        return [
            Outcome(summary, _checkpoint(trainer, member, configs[member]), _curves(trainer, losses, member))
            for member, summary in enumerate(summarise(trainer))
        ]


def _stacked_model(configs: list[Config], datamodule: pl.LightningDataModule | None) -> pl.LightningModule:
    models: list[Any] = [build_model(config) for config in configs]
    if len(models) == 1:
        return models[0]
    if datamodule is None:
        raise InputError("stacked runs need data to be set")
    # The trainer would do this, but the members must have their sizes before they can be stacked.
    datamodule.prepare_data()
    datamodule.setup("fit")
    for model in models:
        model.adapt(datamodule)
    return stack(models)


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
    model = solo_member(trainer.lightning_module, member)
    if isinstance(model, QuantumModel):
        checkpoint = model.standalone_checkpoint()
    else:
        checkpoint = trainer._checkpoint_connector.dump_checkpoint(weights_only=True)
    add_config(checkpoint, config)
    return checkpoint


def _curves(trainer: pl.Trainer, losses: LossCurve, member: int) -> dict[str, list[tuple[int, float]]]:
    curves = {"train_loss": [(step, values[member]) for step, values in losses.points]}
    for _, step, name, value in measurements(trainer, member):
        curves.setdefault(name, []).append((step, value))
    return curves
