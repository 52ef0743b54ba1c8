"""The checkpoint of a fit, or of a member of a stack."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint

from qgnn.files import atomic_write
from qgnn.internals.of_lightning import dump_checkpoint
from qgnn.models import add_code
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.saving.saved_run import FORMAT, RUN_KEY
from qgnn.user_code import UserCode, names_in

SECONDS_BETWEEN_SAVES = 2.0


def checkpoint_of(
    trainer: pl.Trainer, model: pl.LightningModule, config: RunConfig, resumable: bool
) -> dict[str, Any]:
    """The checkpoint, for ``torch.save``, of the trainer's own model or of one of its members."""
    checkpoint = dump_checkpoint(trainer, model, weights_only=not resumable)
    # Lightning files a datamodule's state by its class, and a study's stands in for the config's.
    if config.data and (stand_in := type(trainer.datamodule).__qualname__) in checkpoint:  # type: ignore[attr-defined]
        checkpoint[config.data.imported().__qualname__] = checkpoint.pop(stand_in)
    _add_config(checkpoint, config)
    return checkpoint


class LastCheckpoint(Checkpoint):
    """Rewrites one file at the end of an epoch, at most every two seconds, and at the end of the fit.

    Every checkpoint of the fit, a ``ModelCheckpoint``'s too, gains the config.
    """

    def __init__(self, config: RunConfig) -> None:
        self.path, self._config, self._saved_at = Path(), config, time.monotonic()

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.strategy.broadcast(time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES):
            self.on_fit_end(trainer, pl_module)

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self._config.trainer["fast_dev_run"] or self._config.trainer["enable_checkpointing"] is False:
            return
        checkpoint = checkpoint_of(trainer, pl_module, self._config, resumable=True)
        # Lightning's own save goes by way of the temporary folder, from which a move may not be atomic.
        with atomic_write(self.path) if trainer.is_global_zero else nullcontext(self.path) as draft:
            trainer.strategy.save_checkpoint(checkpoint, draft)
        self._saved_at = time.monotonic()

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict
    ) -> None:
        _add_config(checkpoint, self._config)


def _add_config(checkpoint: dict[str, Any], config: RunConfig) -> None:
    """Adds the run's config, and a record of the user's code that it names."""
    predicts = hasattr(config.data and config.data.imported(), "write_predictions")
    checkpoint[RUN_KEY] = {"format": FORMAT, "config": config.as_dict(), "data_predicts": predicts}
    names = names_in(checkpoint[RUN_KEY]["config"])
    add_code(checkpoint, names, UserCode.find(names))
