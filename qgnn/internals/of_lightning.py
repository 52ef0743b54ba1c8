"""Lightning's private members."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.core.mixins.hparams_mixin import _given_hyperparameters
from pytorch_lightning.utilities.model_helpers import _restricted_classmethod


def cli_class_keys() -> dict[str, str]:
    """What LightningCLI wants among the hyperparameters of the module that it is building by class path."""
    given = _given_hyperparameters.get() or {}
    return {key: given[key] for key in ("_class_path", "_instantiator")} if "_class_path" in given else {}


def dump_checkpoint(trainer: pl.Trainer, module: pl.LightningModule, weights_only: bool) -> dict[str, Any]:
    """What ``save_checkpoint`` would write if the trainer had trained this module."""
    own = trainer.lightning_module
    if module is own:
        return trainer._checkpoint_connector.dump_checkpoint(weights_only)
    trainer.strategy.connect(module)
    try:
        return dump_checkpoint(trainer, module, weights_only)
    finally:
        trainer.strategy.connect(own)


@dataclass(frozen=True)
class Position:
    """How far into an epoch a fit is: ``batches`` of ``length`` are trained.

    ``validated`` and ``closed`` tell of what follows the last of them: validation, then the schedulers.
    """

    epoch: int
    batches: int
    length: float
    last: bool
    validated: bool
    closed: bool
    logged_steps: int


def is_mid_epoch(checkpoint: dict[str, Any]) -> bool:
    """Whether the checkpoint was saved before the end of an epoch, or after one that was cut short."""
    loop = checkpoint.get("loops", {}).get("fit_loop")
    if not loop:
        return False
    epochs, batches = loop["epoch_progress"]["current"], loop["epoch_loop.batch_progress"]
    cut_short = batches["current"]["ready"] > 0 and not batches["is_last_batch"]
    return cut_short or epochs["started"] > epochs["processed"]


class FitLoop:
    """Where a trainer's fit stands, and the means to put it back there."""

    def __init__(self, trainer: pl.Trainer) -> None:
        self._trainer = trainer
        self._fit: Any = trainer.fit_loop
        self._epoch: Any = self._fit.epoch_loop

    @property
    def in_epoch(self) -> bool:
        return self._fit.epoch_progress.current.started > self._fit.epoch_progress.current.processed

    @property
    def in_epoch_end_hooks(self) -> bool:
        return self._fit.epoch_progress.current.processed > self._fit.epoch_progress.current.completed

    @property
    def in_step(self) -> bool:
        return self._epoch.batch_progress.current.ready > self._epoch.batch_progress.current.processed

    @property
    def stops_early(self) -> bool:
        """Whether the fit is about to end with batches of this epoch left."""
        return self._epoch.done and not self._epoch._num_ready_batches_reached()

    def position(self, closed: bool) -> Position:
        batches = self._epoch.batch_progress
        return Position(
            epoch=self._trainer.current_epoch,
            batches=batches.current.processed,
            length=self._trainer.num_training_batches,
            last=batches.is_last_batch,
            validated=self._trainer.validating,
            closed=closed,
            logged_steps=self._epoch._batches_that_stepped,
        )

    def loaders(self) -> list[Any]:
        """The training loaders."""
        return _flattened(self._fit)

    def validation_loaders(self) -> list[Any]:
        self._trainer.validating = True
        self._epoch.val_loop.setup_data()
        self._trainer.training = True
        return _flattened(self._epoch.val_loop)

    def epoch_averages(self) -> list[str]:
        """The names that the module logs with ``on_epoch=True`` in its training step."""
        return [
            found.meta.forked_name(False) for found in self._epoch._results.values() if found.meta.on_epoch
        ]

    def watch(
        self,
        epoch_opens: Callable[[], None],
        loader_opened: Callable[[], None],
        batch_closes: Callable[..., None],
    ) -> None:
        """Adds hooks where Lightning has none. ``batch_closes`` is given the call that it stands in for."""
        fit, epoch = self._fit, self._epoch

        def on_advance_start() -> None:
            epoch_opens()
            type(fit).on_advance_start(fit)

        def on_run_start(fetcher: Any) -> None:
            type(epoch).on_run_start(epoch, fetcher)
            loader_opened()

        fit.on_advance_start, epoch.on_run_start = on_advance_start, on_run_start
        epoch.on_advance_end = lambda fetcher: batch_closes(
            lambda: type(epoch).on_advance_end(epoch, fetcher)
        )

    def unwatch(self) -> None:
        vars(self._fit).pop("on_advance_start", None)
        for name in ("on_run_start", "on_advance_end"):
            vars(self._epoch).pop(name, None)

    def start_epoch(self, checkpoint: dict[str, Any], epoch: int | None) -> None:
        """Takes over the checkpoint's counters, to begin that epoch, or else the next, as a fit usually does.

        Lightning's own restart neither skips the batches already trained nor reopens the loader in order.
        """
        self._fit.load_state_dict(checkpoint.pop("loops")["fit_loop"])
        epochs, batches = self._fit.epoch_progress, self._epoch.batch_progress
        epoch = epochs.current.processed if epoch is None else epoch
        epochs.reset()
        epochs.increment_by(epoch)
        batches.total.completed = batches.total.processed
        for loop in (self._fit, self._epoch, self._epoch.val_loop):
            loop.on_iteration_done()

    def keep_reload_schedule(self) -> None:
        interval, epoch = self._fit.trainer.reload_dataloaders_every_n_epochs, self._trainer.current_epoch
        if interval and epoch:
            self._fit._last_train_dl_reload_epoch = (epoch - 1) // interval * interval

    def skip_to(self, position: Position) -> None:
        """Moves the newly opened loaders past the batches already trained."""
        fetcher, states = self._fit._data_fetcher, self._fit._combined_loader_states_to_load
        if len(states) == len(self.loaders()):
            self._fit._combined_loader._load_state_dicts(states)
            iter(fetcher).fetched += position.batches
        else:
            for _ in range(position.batches):
                next(fetcher, None)
        self._epoch.batch_progress.current.increment_by(position.batches)
        self._epoch.batch_progress.is_last_batch = position.last
        self._epoch._batches_that_stepped = position.logged_steps

    def close_batch(self, position: Position) -> None:
        if not position.closed:
            self._epoch._skip_next_val = position.validated
            self._epoch.on_advance_end(self._fit._data_fetcher)


def _flattened(loop: Any) -> list[Any]:
    return [] if loop._combined_loader is None else loop._combined_loader.flattened


def record_hyperparameters(module: Any, settings: dict[str, Any]) -> None:
    """Also among the initial ones, which loggers read."""
    module.hparams.update(settings)
    module._hparams_initial.update(settings)


def cli_optimizer(module: pl.LightningModule) -> Any:
    """The optimizer that LightningCLI has made for the module before its ``setup``, if it has."""
    bound = getattr(vars(module).get("configure_optimizers"), "__func__", None)
    return getattr(bound, "keywords", {}).get("optimizer")


def epochs_done(trainer: pl.Trainer) -> int:
    """Unlike ``current_epoch``, it counts an epoch in its closing hooks."""
    return trainer.fit_loop.epoch_progress.current.processed  # type: ignore[attr-defined]


def is_in_a_run(module: pl.LightningModule) -> bool:
    return module._trainer is not None and module._trainer.state.status == "running"


def attach(trainer: pl.Trainer, module: pl.LightningModule, datamodule: pl.LightningDataModule) -> None:
    """Joins the three as a fit would, without running anything."""
    trainer.strategy.connect(module)
    trainer._data_connector.attach_data(module, datamodule=datamodule)


def to_model_device(trainer: pl.Trainer, batch: Any) -> Any:
    """The batch as a step would get it, through the precision plugin and the transfer hooks."""
    module = trainer.lightning_module
    return module._apply_batch_transfer_handler(trainer.precision_plugin.convert_input(batch), module.device)


def given_loaders(trainer: pl.Trainer, split: str) -> Any:
    """Those passed to ``fit``, ``validate`` or ``test`` themselves, if any were."""
    val = trainer.validate_loop if trainer.state.fn == "validate" else trainer.fit_loop.epoch_loop.val_loop
    loop: Any = {"train": trainer.fit_loop, "val": val, "test": trainer.test_loop}[split]
    return None if loop._data_source.is_module() else loop._data_source.instance


restricted_classmethod = _restricted_classmethod
"""As ``classmethod``, but refuses a call on an instance, which would leave the instance as it was."""
