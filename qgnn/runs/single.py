"""One fit, validation or test, in a folder of its own."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import ClusterEnvironment, LightningEnvironment

from qgnn.data import SplitDataModule
from qgnn.errors import InputError
from qgnn.runs.building import (
    attach_optimizer,
    build_callbacks,
    build_datamodule,
    build_model,
    seed_globally,
    trainer_arguments,
)
from qgnn.runs.checkpoint import LAST, SavedRun
from qgnn.runs.config import Config
from qgnn.runs.exact_resume import ExactResume
from qgnn.runs.folder import SUMMARY, RunRecord, new_folder, tensorboard_logger
from qgnn.runs.progress import FitProgress, LossCurve
from qgnn.runs.quiet import quiet_lightning
from qgnn.runs.resuming import LastCheckpoint, optimizer_changes

_PATH_SETTINGS = ("path", "root", "_dir", "_file")


@dataclass(frozen=True)
class Finished:
    folder: Path
    summary: dict[str, Any]


def restore_model(config: Config, saved: SavedRun | None) -> pl.LightningModule:
    """The config's model, with the checkpoint's weights, sizes and scaling if there is one."""
    model = build_model(config)
    if saved:
        saved.load_weights(model)
    return model


def run(stage: str, config: Config, saved: SavedRun | None = None) -> Finished | None:
    """Runs ``Trainer.fit``, ``validate`` or ``test``. Under DDP, all but the first process get None.

    A fit resumes from ``saved``, or starts from its weights if it holds no optimizer state.
    """
    config = _with_absolute_paths(config)
    with quiet_lightning():
        seed_globally(config)
        datamodule = build_datamodule(config)
        model = restore_model(config, saved)
        attach_optimizer(model, config)
        resuming = saved if saved and saved.resumable and stage == "fit" else None
        record = RunRecord(config)
        last = LastCheckpoint(config, optimizer_changes(resuming, config) if resuming else {})
        trainer = _trainer(config, [record, last] if stage == "fit" else [record])
        if stage == "validate" and isinstance(datamodule, SplitDataModule) and not datamodule.samples("val"):
            raise InputError(f"data: this {type(datamodule).__name__} has no validation split")

        root = Path(trainer.default_root_dir)
        folder = record.folder = new_folder(root) if trainer.is_global_zero else root
        last.path = folder / LAST
        if config["trainer"]["logger"] is not False and not config["trainer"]["fast_dev_run"]:
            trainer.loggers = [tensorboard_logger(folder), *trainer.loggers]
        seed_globally(config)
    start = resuming if stage == "fit" else saved
    options = {"ckpt_path": start and start.path, "weights_only": True}
    try:
        with quiet_lightning():
            getattr(trainer, stage)(
                model, datamodule=datamodule, **options, **({} if stage == "fit" else {"verbose": False})
            )
    except BaseException as error:
        if last.path.exists():
            error.add_note(f"To go on: qgnn fit --ckpt_path {shlex.quote(str(last.path))}")
        elif trainer.is_global_zero and not record.began and not last.path.parent.exists():
            # A run that was refused before it began leaves no folder behind.
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if not trainer.is_global_zero:
        return None
    return Finished(folder, json.loads((folder / SUMMARY).read_text(encoding="utf-8")))


def _trainer(config: Config, closing: list[pl.Callback]) -> pl.Trainer:
    arguments = trainer_arguments(config)
    callbacks = [LossCurve(), *build_callbacks(config, arguments["callbacks"]), *closing]
    if not any(isinstance(callback, ExactResume) for callback in callbacks):
        callbacks.append(ExactResume())
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if arguments["enable_progress_bar"] is not False and not has_bar:
        callbacks.append(FitProgress())
    loggers = arguments["logger"] if isinstance(arguments["logger"], Logger | list) else False
    # LastCheckpoint reads enable_checkpointing itself, since it also adds to other callbacks' checkpoints.
    arguments |= {"callbacks": callbacks, "logger": loggers, "enable_checkpointing": True}
    arguments["enable_autolog_hparams"] = False
    if int(os.environ.get("SLURM_NTASKS", 1)) > 1:
        arguments["plugins"] = _plugins_among_slurm_tasks(arguments)
    return pl.Trainer(**arguments)


def _plugins_among_slurm_tasks(arguments: dict[str, Any]) -> list[Any]:
    """Lightning expects every task of the job to take part, even in a fit on one device."""
    given = arguments["plugins"] or []
    plugins = given if isinstance(given, list) else [given]
    if arguments["strategy"] != "auto" or any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        return plugins
    alone = LightningEnvironment()
    hardware = {name: arguments[name] for name in ("accelerator", "devices")}
    if arguments["num_nodes"] * pl.Trainer(**hardware, plugins=[alone], logger=False).num_devices > 1:
        return plugins
    # Loggers would take the task's number for a rank, and write nothing.
    alone.set_global_rank(0)
    return [*plugins, alone]


def _with_absolute_paths(config: Config) -> Config:
    """The config with its data paths made absolute, so that its checkpoints work from any folder."""
    config = deepcopy(config)
    arguments = config["data"]["init_args"] if config["data"] else {}
    for name, value in arguments.items():
        if name.endswith(_PATH_SETTINGS) and isinstance(value, str) and value and Path(value).exists():
            arguments[name] = str(Path(value).absolute())
    return config
