"""Checkpoints from which a fit goes on as if it had never stopped, even within an epoch."""

import logging
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch.utils.data import IterableDataset

from qgnn.errors import InputError
from qgnn.internals.of_lightning import FitLoop, Position, is_mid_epoch
from qgnn.runs.resuming.random_state import random_state, same_draws, set_random_state

_KEY = "qgnn_resume"
State = dict[str, Any]


class ExactResume(pl.Callback):
    """Adds to every checkpoint of a fit what Lightning leaves out, so that resuming ends at the same weights.

    Between epochs, that is the random generators and a plateau scheduler's coming step. Within an epoch it
    is also the position, and the generators as the epoch opened: the loader is opened as it was then, and
    the batches already trained are read and dropped. ``qgnn fit`` adds this callback itself.

    Example:
        >>> trainer = pl.Trainer(callbacks=[ExactResume()], logger=False)
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._checkpoint: State | None = None
        self._loaded: State | None = None
        self._fit_opening: State | None = None
        self._epoch_opening: State | None = None
        self._at_stop: State | None = None
        self._batch_closed = self._failed = False

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if stage == "fit":
            self._clear()

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        FitLoop(trainer).unwatch()

    # Saving

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self._batch_closed = False

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, error: BaseException) -> None:
        # Lightning raises this one only between batches.
        self._failed = not isinstance(error, SIGTERMException)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: State
    ) -> None:
        if "loops" in checkpoint:
            checkpoint[_KEY] = self._loaded or self._state(trainer)

    def _state(self, trainer: pl.Trainer) -> State:
        loop = FitLoop(trainer)
        if self._failed or (loop.in_epoch and loop.in_step):
            return {}
        if self._at_stop or loop.in_epoch:
            return {"mid_epoch": _from_every_process(trainer, self._at_stop or self._mid_epoch(trainer))}
        monitors = {
            found.monitor
            for found in trainer.lr_scheduler_configs
            if loop.in_epoch_end_hooks
            and found.interval == "epoch"
            and (trainer.current_epoch + 1) % found.frequency == 0
        }
        monitored = {
            name: float(value) for name, value in trainer.callback_metrics.items() if name in monitors
        }
        return {"random": _from_every_process(trainer, random_state(trainer)), "monitored": monitored}

    def _mid_epoch(self, trainer: pl.Trainer) -> State:
        loop, parameters = FitLoop(trainer), trainer.lightning_module.named_parameters()
        return {
            "position": asdict(loop.position(self._batch_closed)),
            "fit_opening": self._fit_opening if trainer.current_epoch == 0 else None,
            "epoch_opening": self._epoch_opening,
            "random": random_state(trainer),
            "gradients": {name: _copy(value.grad) for name, value in parameters if value.grad is not None},
            "metrics": {name: _copy(value) for name, value in trainer.callback_metrics.items()},
            "averages": loop.epoch_averages(),
            # A stop is followed by a validation and an end of the epoch that an unbroken fit would not have.
            "callbacks": deepcopy({found.state_key: found.state_dict() for found in _rewound(trainer)}),
            "schedulers": deepcopy([found.scheduler.state_dict() for found in trainer.lr_scheduler_configs]),
            "rates": [[group.get("lr") for group in found.param_groups] for found in trainer.optimizers],
        }

    def _close_batch(self, trainer: pl.Trainer, loop: FitLoop, close: Callable[[], None]) -> None:
        if loop.stops_early:
            self._at_stop = self._mid_epoch(trainer)
        try:
            close()
        finally:
            self._batch_closed = True
        if not self._at_stop and loop.stops_early:
            self._at_stop = self._mid_epoch(trainer)

    # Resuming

    def on_load_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: State
    ) -> None:
        if trainer.state.fn != "fit":
            return
        state = checkpoint.get(_KEY)
        if state == {}:
            _warn(f"{trainer.ckpt_path} was saved in the middle of a step")
        elif is_mid_epoch(checkpoint) and "mid_epoch" not in (state or {}):
            _warn(f"{trainer.ckpt_path} was saved within an epoch and does not say where")
        elif state:
            self._checkpoint, self._loaded = checkpoint, state
            if len(state.get("mid_epoch") or state["random"]) != trainer.world_size:
                _warn("the number of processes has changed")

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint:
            out_of_time = trainer.should_stop and not (trainer.min_epochs or trainer.min_steps)
            finished = out_of_time or 0 <= trainer.max_steps <= checkpoint["global_step"]
            saved = None if finished else self._own(trainer, "mid_epoch")
            FitLoop(trainer).start_epoch(checkpoint, saved and saved["position"]["epoch"])
            if saved:
                _rewind(trainer, checkpoint, saved)
        # The first epoch's loader is opened before any hook of that epoch.
        self._fit_opening = random_state(trainer)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        loop = FitLoop(trainer)
        if self._loaded:
            loop.keep_reload_schedule()
            loaders = [*loop.loaders(), *loop.validation_loaders()]
            if any(getattr(loader, "persistent_workers", False) for loader in loaders):
                raise InputError(
                    "a fit cannot be resumed exactly with a DataLoader's persistent_workers, whose random "
                    "state no checkpoint holds; set persistent_workers=False to go on with new workers"
                )
        hooks = (self._open_epoch, self._go_on, self._close_batch)
        loop.watch(*(partial(hook, trainer, loop) for hook in hooks))

    def _open_epoch(self, trainer: pl.Trainer, loop: FitLoop) -> None:
        if saved := self._own(trainer, "mid_epoch"):
            set_random_state(trainer, saved["epoch_opening"])
        elif self._loaded:
            set_random_state(trainer, self._own(trainer, "random"))
            for found in trainer.lr_scheduler_configs:
                if found.monitor in self._loaded["monitored"]:
                    found.scheduler.step(self._loaded["monitored"][found.monitor])
            self._loaded = None
        self._epoch_opening, self._at_stop, self._batch_closed = random_state(trainer), None, True

    def _go_on(self, trainer: pl.Trainer, loop: FitLoop) -> None:
        saved, self._loaded = self._own(trainer, "mid_epoch"), None
        if not saved:
            return
        position = Position(**saved["position"])
        if position.length != trainer.num_training_batches:
            _warn("an epoch has another number of batches now, so the unfinished one starts again")
            return
        for found in trainer.lr_scheduler_configs:
            if found.monitor in saved["averages"]:
                _warn(
                    f"the scheduler follows {found.monitor}, which will average only the rest of this epoch"
                )
        opened = random_state(trainer)
        loop.skip_to(position)
        if any(isinstance(getattr(found, "dataset", None), IterableDataset) for found in loop.loaders()):
            # A stream's later samples may depend on what it drew for earlier ones, between training's draws.
            skipped = random_state(trainer)
            if not same_draws(skipped, opened) and not same_draws(skipped, saved["random"]):
                _warn("an IterableDataset shares a global random generator with the training step")
        set_random_state(trainer, saved["random"])
        for name, parameter in trainer.lightning_module.named_parameters():
            if name in saved["gradients"]:
                parameter.grad = saved["gradients"][name].to(parameter)
        trainer.callback_metrics.update(saved["metrics"])
        self._batch_closed = position.closed
        loop.close_batch(position)

    def _own(self, trainer: pl.Trainer, key: str) -> Any:
        """This process's part of the loaded state, or None."""
        parts = (self._loaded or {}).get(key)
        return parts[trainer.global_rank % len(parts)] if parts else None


def _rewind(trainer: pl.Trainer, checkpoint: State, saved: State) -> None:
    """Lightning has loaded the callbacks by now, but not yet the optimizers."""
    for callback in _rewound(trainer):
        if saved["callbacks"].get(callback.state_key):
            callback.load_state_dict(saved["callbacks"][callback.state_key])
    checkpoint["lr_schedulers"] = saved["schedulers"]
    for optimizer, rates in zip(checkpoint["optimizer_states"], saved["rates"], strict=True):
        for group, rate in zip(optimizer["param_groups"], rates, strict=True):
            group["lr"] = rate
    if saved["fit_opening"]:
        set_random_state(trainer, saved["fit_opening"])


def _rewound(trainer: pl.Trainer) -> list[pl.Callback]:
    return [found for found in trainer.callbacks if not isinstance(found, Checkpoint)]  # type: ignore[attr-defined]


def _from_every_process(trainer: pl.Trainer, state: State) -> list[State]:
    states = [state] * trainer.world_size
    if trainer.world_size > 1:
        torch.distributed.all_gather_object(states, state)
    return states


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True)


@rank_zero_only
def _warn(reason: str) -> None:
    logging.getLogger(__name__).warning(
        "This fit may not end exactly where an unbroken one would: %s.", reason
    )
