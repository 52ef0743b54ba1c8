"""The model, data and Trainer of a stack of runs. A fit is a stack of one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.errors import InputError
from qgnn.models import stack_on
from qgnn.runs.config.flags import as_text
from qgnn.runs.config.parser import instantiate
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.resuming.exact_resume import ExactResume
from qgnn.runs.saving.saved_run import SavedRun
from qgnn.runs.training.building import (
    build_callbacks,
    build_datamodule,
    build_model,
    build_optimizers,
    seed_globally,
)
from qgnn.runs.training.progress import FitProgress, LossCurve


def assemble_model(
    configs: Sequence[RunConfig],
    datamodule: pl.LightningDataModule | None = None,
    saved: SavedRun | None = None,
) -> tuple[pl.LightningModule, pl.LightningDataModule | None]:
    """One model with a member for each config, and its data: ``datamodule``, or else the configs' own."""
    config = configs[0]
    seed_globally(config)
    datamodule = datamodule or build_datamodule(config)
    # A stage that starts from a global generator must start as in the member's own fit.
    others: list[Any] = [isolate_rng(include_cuda=False)(build_model)(member) for member in configs[1:]]
    model: Any = build_model(config, saved)
    if others:
        if datamodule is None:
            raise InputError("stacked runs need data to be set")
        # The trainer would do this, but the members must have their sizes before they can be stacked.
        seed_globally(config)
        datamodule.prepare_data()
        datamodule.setup("fit")
        model = stack_on([model, *others], datamodule)
    if config.optimizer:
        model.configure_optimizers = partial(build_optimizers, config.optimizer, config.lr_scheduler, model)
    return model, datamodule


def assemble_trainer(configs: Sequence[RunConfig], losses: LossCurve, *closing: pl.Callback) -> pl.Trainer:
    """The configs' Trainer, with no default logger or checkpoint. ``closing`` follows their callbacks."""
    arguments = configs[0].get("trainer")
    if '"class_path"' in as_text(arguments):
        arguments = dict(vars(instantiate(pl.Trainer, "trainer", arguments)))
    callbacks = [losses, *build_callbacks(configs, as_list(arguments["callbacks"])), *closing]

    def has(kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in callbacks)

    if has(Checkpoint) and not has(ExactResume):
        callbacks.append(ExactResume())
    if arguments["enable_progress_bar"] is not False and not has(ProgressBar):
        callbacks.append(FitProgress())
    arguments |= {
        "callbacks": callbacks,
        "logger": arguments["logger"] if isinstance(arguments["logger"], Logger | list) else False,
        "plugins": _plugins(arguments),
        "enable_checkpointing": has(Checkpoint),
        "enable_autolog_hparams": False,
    }
    trainer = pl.Trainer(**arguments)
    seed_globally(configs[0])
    return trainer


def as_list(given: Any) -> list[Any]:
    """A Trainer takes None, one item or a list."""
    return given if isinstance(given, list) else [given] if given else []


def _plugins(arguments: dict[str, Any]) -> list[Any]:
    """Lightning expects every task of a Slurm or MPI job to take part, even in a fit on one device."""
    plugins, alone = as_list(arguments["plugins"]), LightningEnvironment()
    if arguments["strategy"] != "auto" or any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        return plugins
    hardware = {name: arguments[name] for name in ("accelerator", "devices")}
    if arguments["num_nodes"] * pl.Trainer(**hardware, plugins=[alone], logger=False).num_devices > 1:
        return plugins
    # Loggers would take the task's number for a rank, and write nothing.
    alone.set_global_rank(0)
    return [*plugins, alone]
