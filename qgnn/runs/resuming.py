"""Checkpoints from which a fit goes on exactly as if it had never stopped."""

from __future__ import annotations

import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint

from qgnn.errors import InputError
from qgnn.runs.checkpoint import SavedRun, add_config
from qgnn.runs.config import Config, import_class

SECONDS_BETWEEN_SAVES = 2.0
_KEY = "qgnn_resume"


class LastCheckpoint(Checkpoint):
    """Rewrites one file at the end of an epoch, at most every two seconds, and at the end of the fit.

    Every checkpoint of the fit, a ``ModelCheckpoint``'s too, gains the config and what Lightning leaves out:
    the random generators, and the plateau scheduler's step that follows the save.
    """

    def __init__(self, config: Config, optimizer_changes: dict[str, Any]) -> None:
        self.path = Path()
        self._config = config
        self._optimizer_changes = optimizer_changes
        self._saved_at = 0.0
        self._loaded: dict[str, Any] | None = None
        self._plateau_step_pending = False

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self._loaded:
            trainer.fit_loop.epoch_loop.max_steps = self._max_steps
        self._saved_at = time.monotonic()
        for group in trainer.optimizers[0].param_groups if self._optimizer_changes else ():
            group.update(self._optimizer_changes)

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded is None:
            return
        for scheduler in trainer.lr_scheduler_configs:
            if scheduler.monitor in loaded["monitored"]:
                scheduler.scheduler.step(loaded["monitored"][scheduler.monitor])
        if len(loaded["random"]) == trainer.world_size:
            _set_random_state(trainer, loaded["random"][trainer.global_rank])
        fetcher = trainer.fit_loop._data_fetcher
        if fetcher is not None and trainer.fit_loop.is_resuming:
            # Lightning opened this epoch's loader, which draws its order, before the generators were back.
            iter(fetcher)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        due = time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES
        if trainer.strategy.broadcast(due):
            self._plateau_step_pending = True
            self._save(trainer)
            self._plateau_step_pending = False

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._save(trainer)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        add_config(checkpoint, self._config)
        checkpoint[_KEY] = self._loaded or self._resume_state(trainer)

    def on_load_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._loaded = checkpoint.get(_KEY)
        if self._loaded:
            # With max_steps set, Lightning would re-enter the finished epoch, so hide it for now.
            self._max_steps, trainer.fit_loop.epoch_loop.max_steps = trainer.max_steps, -1

    def _resume_state(self, trainer: pl.Trainer) -> dict[str, Any]:
        states = [_random_state(trainer)] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(states, states[0])
        monitors = {found.monitor for found in trainer.lr_scheduler_configs if self._plateau_step_pending}
        monitored = {
            name: float(value) for name, value in trainer.callback_metrics.items() if name in monitors
        }
        return {"random": states, "monitored": monitored}

    def _save(self, trainer: pl.Trainer) -> None:
        if trainer.fast_dev_run or self._config["trainer"]["enable_checkpointing"] is False:  # type: ignore[attr-defined]
            return
        # Lightning's own save goes by way of the temporary folder, from which a move may not be atomic.
        partial = self.path.with_suffix(".partial")
        trainer.save_checkpoint(partial, weights_only=False)
        if trainer.is_global_zero:
            partial.replace(self.path)
        self._saved_at = time.monotonic()


def optimizer_changes(saved: SavedRun, config: Config) -> dict[str, Any]:
    """The optimizer settings that differ from the checkpoint's, whose state would otherwise overrule them."""
    before = saved.config
    if "optimizer" not in before:
        return {}
    old, new = before["optimizer"], config["optimizer"]
    classes = [spec and import_class(spec["class_path"]) for spec in (old, new)]
    if classes[0] is not classes[1] or before["lr_scheduler"] != config["lr_scheduler"]:
        raise InputError(f"a fit resumed from {saved.path} must keep its optimizer class and lr_scheduler")
    settings = new["init_args"] if new else {}
    return {name: value for name, value in settings.items() if value != old["init_args"].get(name)}


def _loader_generators(trainer: pl.Trainer) -> list[torch.Generator]:
    loader = trainer.train_dataloader
    found = [getattr(owner, "generator", None) for owner in (loader, getattr(loader, "sampler", None))]
    return [generator for generator in found if isinstance(generator, torch.Generator)]


def _random_state(trainer: pl.Trainer) -> dict[str, Any]:
    name, key, *rest = np.random.get_state()
    device = trainer.strategy.root_device
    return {
        "python": random.getstate(),
        "numpy": (name, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "loader": [generator.get_state() for generator in _loader_generators(trainer)],
    }


def _set_random_state(trainer: pl.Trainer, state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and trainer.strategy.root_device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"], trainer.strategy.root_device)
    for generator, saved in zip(_loader_generators(trainer), state["loader"], strict=False):
        generator.set_state(saved)
