"""Several runs trained as one model, on one device, writing nothing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.data import SPLITS, SplitDataModule
from qgnn.errors import InputError
from qgnn.models import CannotStack, members_of
from qgnn.runs.config.importing import import_class
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.config.schema import MEASUREMENTS
from qgnn.runs.saving.writing import checkpoint_of
from qgnn.runs.training.assembly import as_list, assemble_model, assemble_trainer
from qgnn.runs.training.logged import add_logged, logged_values, tested_values
from qgnn.runs.training.progress import LossCurve
from qgnn.runs.training.quiet import quiet_lightning
from qgnn.runs.training.summary import measurements, summarise
from qgnn.tasks.scoring import logged_name

_MEASURING_SHARE = 0.02
_PREDICTIONS_IN_A_GRADIENT = 3
_ALONE = {"devices": 1, "num_nodes": 1, "strategy": "auto", "plugins": None}
_SILENT = {"logger": False, "profiler": None, "enable_progress_bar": False, "enable_model_summary": False}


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
    configs: Sequence[RunConfig],
    datamodule: pl.LightningDataModule | None = None,
    on_epoch: Callable[[int, int], None] | None = None,
) -> list[Outcome]:
    """An outcome for each config, equal to that of its own fit.

    Args:
        configs: one config of any model, or several of one ``stack_key``.
        datamodule: takes the place of the configs' own.
        on_epoch: called with the epochs done and the epochs planned.

    Example:
        >>> from qgnn.runs import load_config
        >>> config = load_config("diabetes", {"trainer.max_epochs": 2})
        >>> len(train_stack([config.with_settings({"model.noise.scale": scale}) for scale in (1, 2)]))
        2
    """
    keys = {config.stack_key for config in configs}
    if len(configs) > 1 and None in keys:
        raise InputError("this model, optimizer or trainer cannot be stacked; train one config at a time")
    if len(keys) > 1:
        raise InputError("stacked configs may differ only in model.seed, programming.sigma and noise rates")

    def progress(index: int, done: int, planned: int) -> None:
        if on_epoch:
            on_epoch(index * planned + done, len(stacks) * planned)

    outcomes: dict[int, Outcome] = {}
    with quiet_lightning(), isolate_rng(include_cuda=False):
        stacks, index = _equal_sized(len(configs), datamodule), 0
        while index < len(stacks):
            members, losses = stacks[index], LossCurve(partial(progress, index))
            own = datamodule.of_members(members) if isinstance(datamodule, SplitDataModule) else datamodule
            try:
                trained = _train([configs[member] for member in members], own, losses)
            except CannotStack:  # Only the built models show it, as with a user's encoder that has BatchNorm.
                if len(members) == 1:
                    raise
                stacks[index : index + 1] = [[member] for member in members]
                continue
            outcomes.update(zip(members, trained, strict=True))
            index += 1
    return [outcomes[member] for member in range(len(configs))]


def _equal_sized(count: int, datamodule: Any) -> list[list[int]]:
    """Members step together, so those whose own rows differ in number train one stack after another."""
    stacks: dict[tuple[int, ...], list[int]] = {}
    for member in range(count):
        own: Any = datamodule.of_members([member]) if isinstance(datamodule, SplitDataModule) else datamodule
        rows = [] if own is datamodule else [own.member_rows(split) for split in SPLITS]
        stacks.setdefault(tuple(np.size(part) for part in rows), []).append(member)
    return list(stacks.values())


def _train(
    configs: list[RunConfig], datamodule: pl.LightningDataModule | None, losses: LossCurve
) -> list[Outcome]:
    model, datamodule = assemble_model(configs, datamodule)
    trainer = assemble_trainer([_frugal(configs[0], datamodule), *configs[1:]], losses)
    trainer.fit(model, datamodule=datamodule)
    outcomes = []
    for member, summary in enumerate(summarise(trainer)):
        curves = {"train_loss": [(step, values[member]) for step, values in losses.points]}
        for _, step, name, value in measurements(trainer, member):
            curves.setdefault(logged_name(name), []).append((step, value))
        solo = members_of(model).solo(member).module
        checkpoint = checkpoint_of(trainer, solo, configs[member], resumable=False)
        outcomes.append(Outcome(summary, checkpoint, curves))
    if len(outcomes) == 1:  # A model that logs has no stack_key.
        add_logged(outcomes[0].summary, logged_values(trainer), trainer)
        add_logged(outcomes[0].summary, tested_values(trainer), trainer)
    return outcomes


def _frugal(config: RunConfig, datamodule: pl.LightningDataModule | None) -> RunConfig:
    """The config less all that writes. Unscheduled measurements wait for the end, but for a few gaps."""
    callbacks = [
        spec
        for spec in as_list(config.trainer["callbacks"])
        if not issubclass(import_class(spec["class_path"]), Checkpoint | ProgressBar)
    ]
    trainer = config.trainer | _ALONE | _SILENT | {"callbacks": callbacks}
    intervals = dict.fromkeys(MEASUREMENTS, 0)
    if isinstance(datamodule, SplitDataModule):
        sizes = [len(datamodule.samples(split) or ()) for split in SPLITS]
        epoch_cost = _PREDICTIONS_IN_A_GRADIENT * max(1, sizes[0])
        intervals["gap"] = math.ceil(sum(sizes) / epoch_cost / _MEASURING_SHARE)
        if config.stack_key:
            # Nothing reads the validation loop's result; the gap measures that split too.
            trainer["limit_val_batches"] = 0
    schedules = {
        group: config.get(group) | {"every_n_epochs": interval}
        for group, interval in intervals.items()
        if config.get(f"{group}.every_n_epochs") is None and not config.get(f"{group}.epochs")
    }
    return replace(config, trainer=trainer, **schedules)
