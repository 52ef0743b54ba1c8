"""The training loss, epoch by epoch, and a progress bar; both cheap beside a millisecond step."""

import math
import sys
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

from qgnn.errors import InputError

_CURVE_POINTS = 100
_REDRAW_SECONDS = 0.2
_REDRAW_SECONDS_IN_A_LOG = 10


class LossCurve(pl.Callback):
    """Tracks ``train_loss``, the mean of an epoch's batch losses, and stops the run if it is not finite.

    Attributes:
        points: about 100 pairs of a step and each member's loss, which the loggers also get.
    """

    def __init__(self, on_epoch: Callable[[int, int], None] | None = None) -> None:
        self.points: list[tuple[int, list[float]]] = []
        self._on_epoch = on_epoch
        self._total: Any = 0.0
        self._batches = 0

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if "member_losses" in (outputs or {}):
            losses = outputs["member_losses"]
        elif "loss" in (outputs or {}):
            # Lightning has divided it by the number of accumulated batches.
            losses = outputs["loss"].detach().reshape(1) * trainer.accumulate_grad_batches
        else:
            return
        # A checkpoint's total comes back on the CPU.
        self._total = losses + (self._total.to(losses.device) if self._batches else 0)
        self._batches += 1

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        done, planned = trainer.current_epoch + 1, trainer.max_epochs or -1
        if self._batches:
            losses = trainer.strategy.reduce(self._total / self._batches).tolist()
            self._total, self._batches = 0.0, 0
            mean = sum(losses) / len(losses)
            if not math.isfinite(mean):
                raise InputError(f"the training loss is {mean} in epoch {done}; lower optimizer.lr")
            trainer.callback_metrics["train_loss"] = torch.tensor(mean, dtype=torch.float64)
            if done in (1, planned) or done % max(1, planned // _CURVE_POINTS) == 0:
                self.points.append((trainer.global_step, losses))
                for logger in trainer.loggers:
                    logger.log_metrics({"train_loss": mean, "epoch": done}, trainer.global_step)
        if self._on_epoch:
            self._on_epoch(done, planned)

    def state_dict(self) -> dict[str, Any]:
        """The unfinished epoch's part, for a scheduler that follows ``train_loss``."""
        return {"total": self._total, "batches": self._batches} if self._batches else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._total, self._batches = state_dict["total"], state_dict["batches"]


class FitProgress(ProgressBar):
    """One bar for the whole fit. Lightning's own is rebuilt every epoch, which costs more than the epoch."""

    _bar: tqdm | None = None
    _enabled = True

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            return
        steps = trainer.estimated_stepping_batches
        self._bar = tqdm(
            desc="fit",
            total=steps if 0 < steps < math.inf else None,
            initial=trainer.global_step,
            unit="step",
            mininterval=_REDRAW_SECONDS if sys.stderr.isatty() else _REDRAW_SECONDS_IN_A_LOG,
            maxinterval=math.inf,
            dynamic_ncols=True,
            disable=not self._enabled,
        )

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.update(trainer.global_step - self._bar.n)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        loss = trainer.callback_metrics.get("train_loss")
        if self._bar is not None and loss is not None:
            self._bar.postfix = f"epoch {trainer.current_epoch + 1}, loss {float(loss):.4g}"

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    on_exception = on_train_end

    def print(self, *args: Any, **kwargs: Any) -> None:
        with tqdm.external_write_mode():
            print(*args, **kwargs)
