"""The optimizer settings that may change when a fit is resumed."""

import pytorch_lightning as pl

from qgnn.errors import InputError
from qgnn.runs.config.run_config import RunConfig


class OptimizerChanges(pl.Callback):
    """Applies the settings that differ from the checkpoint's, whose state would otherwise overrule them."""

    def __init__(self, before: RunConfig, now: RunConfig) -> None:
        classes = {config.optimizer and config.optimizer.imported() for config in (before, now)}
        if len(classes) > 1 or before.lr_scheduler != now.lr_scheduler:
            raise InputError("a resumed fit must keep its checkpoint's optimizer class and lr_scheduler")
        old, new = (config.get("optimizer.init_args") or {} for config in (before, now))
        self._changes = {name: value for name, value in new.items() if value != old.get(name)}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for group in trainer.optimizers[0].param_groups if self._changes else ():
            group.update(self._changes)
        for found in trainer.lr_scheduler_configs if "lr" in self._changes else ():
            # Some schedulers compute each rate afresh from the first one.
            if hasattr(found.scheduler, "base_lrs"):
                found.scheduler.base_lrs = [self._changes["lr"]] * len(found.scheduler.base_lrs)
