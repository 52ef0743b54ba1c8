"""The checkpoint that a fit keeps up to date, and the settings that may change when it is resumed."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint

from qgnn.errors import InputError
from qgnn.runs.checkpoint import SavedRun, add_config
from qgnn.runs.config import Config
from qgnn.runs.importing import import_class

SECONDS_BETWEEN_SAVES = 2.0


class LastCheckpoint(Checkpoint):
    """Rewrites one file at the end of an epoch, at most every two seconds, and at the end of the fit.

    Every checkpoint of the fit, a ``ModelCheckpoint``'s too, gains the config.
    """

    def __init__(self, config: Config, optimizer_changes: dict[str, Any]) -> None:
        self.path = Path()
        self._config = config
        self._optimizer_changes = optimizer_changes
        self._saved_at = 0.0

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._saved_at = time.monotonic()
        for group in trainer.optimizers[0].param_groups if self._optimizer_changes else ():
            group.update(self._optimizer_changes)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.strategy.broadcast(time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES):
            self._save(trainer)

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._save(trainer)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        add_config(checkpoint, self._config)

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
