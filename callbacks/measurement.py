"""When measurements are taken, and where their results go."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from callbacks.repeats import LEAST_TRAJECTORIES, STDERR
from qgnn.data import SplitReader
from qgnn.data.split_reader import undisturbed
from qgnn.errors import InputError, check_integer
from qgnn.internals.of_lightning import epochs_done
from qgnn.models import members_of
from qgnn.models.sampling import sampling_aside, sampling_layers
from qgnn.tasks.scoring import logged_name

_AUTOMATIC_COUNT = 10
_INTERVAL_WITHOUT_MAX_EPOCHS = 10


class Measurement(pl.Callback):
    """Measures the model on schedule, after the last update, and at the end of ``Trainer.test``.

    Scalars go to the loggers and to ``trainer.callback_metrics``, as a mean over a stack's members.
    Under trajectories each result comes with its standard error, as in ``gen_gap_stderr``.

    Attributes:
        latest: each result of the last measurement, with one row a member. NaN marks an undefined one.
        history: ``{epochs done: {"step": optimizer steps, "values": {scalar: [one a member]}}}``.
    """

    def __init__(self, every_n_epochs: int | None = None, epochs: Sequence[int] | None = None) -> None:
        """
        Args:
            every_n_epochs: The interval; 0 for none. Left unset with no ``epochs``, 10 times in a fit.
            epochs: Numbers of finished epochs to measure at; 0 is before training.
        """
        name = type(self).__name__
        if every_n_epochs is not None:
            check_integer(f"every_n_epochs of {name}", every_n_epochs, least=0)
        for epoch in epochs or ():
            check_integer(f"each of the epochs of {name}", epoch, least=0)
        self.every_n_epochs = every_n_epochs
        self.epochs = frozenset(epochs or ())
        self.latest: dict[str, np.ndarray] = {}
        self.history: dict[int, dict[str, Any]] = {}
        self._logged: dict[str, torch.Tensor] = {}
        self._measured_at: tuple[int, int] | None = None

    def measure(self, trainer: pl.Trainer, final: bool) -> None:
        """Takes the measurement and hands it to ``record``."""
        raise NotImplementedError

    def automatic_interval(self, trainer: pl.Trainer) -> int:
        if trainer.max_epochs is None or trainer.max_epochs < 0:
            return _INTERVAL_WITHOUT_MAX_EPOCHS
        return max(1, trainer.max_epochs // _AUTOMATIC_COUNT)

    def is_due(self, trainer: pl.Trainer, final: bool) -> bool:
        done = epochs_done(trainer)
        if self._measured_at == (done, trainer.global_step):
            return False
        if final or done in self.epochs:
            return True
        interval = self.every_n_epochs
        if interval is None and not self.epochs:
            interval = self.automatic_interval(trainer)
        return bool(interval and done and done % interval == 0)

    def record(self, trainer: pl.Trainer, results: Mapping[str, np.ndarray]) -> None:
        scalars = {name: values for name, values in results.items() if values.ndim == 1}
        for name, values in scalars.items():
            if np.isinf(values).any():
                raise InputError(f"{name} is not finite at step {trainer.global_step}; lower optimizer.lr")
        done, step = self._measured_at = epochs_done(trainer), trainer.global_step
        self.latest = dict(results)
        if trainer.state.fn == "fit":
            values_by_name = {name: values.tolist() for name, values in scalars.items()}
            self.history[done] = {"step": step, "values": values_by_name}
        defined = {logged_name(name): values[~np.isnan(values)] for name, values in scalars.items()}
        means = {name: float(values.mean()) for name, values in defined.items() if len(values)}
        module = trainer.lightning_module
        if not members_of(module).is_quantum or (trainer.state.fn == "fit" and sampling_layers(module)):
            # What such a module logs under one of these names may be monitored, and is another number.
            theirs = {
                name
                for name, value in trainer.callback_metrics.items()
                if value is not self._logged.get(name)
            }
            means = {name: mean for name, mean in means.items() if name.removesuffix(STDERR) not in theirs}
        self._logged |= {name: torch.tensor(mean, dtype=torch.float64) for name, mean in means.items()}
        trainer.callback_metrics.update({name: self._logged[name] for name in means})
        for logger in trainer.loggers:
            logger.log_metrics(means, step)

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self.splits = SplitReader(trainer)
        self._measured_at = None
        if stage == "fit" and trainer.global_step == 0:
            self.history = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.global_step == 0:
            self._measure_if_due(trainer, final=False)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._measure_if_due(trainer, final=False)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._measure_if_due(trainer, final=True)

    # A fit with no epoch left to run never reaches on_train_end.
    on_fit_end = on_test_end = on_train_end

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]

    def _measure_if_due(self, trainer: pl.Trainer, final: bool) -> None:
        if self.is_due(trainer, final):
            module = trainer.lightning_module
            self.members, self.is_sampled = members_of(module), bool(sampling_layers(module))
            with undisturbed(module), sampling_aside(module, LEAST_TRAJECTORIES):
                self.measure(trainer, final)
