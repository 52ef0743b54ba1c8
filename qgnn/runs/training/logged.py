"""What a user's module and callbacks log, as part of a run's summary."""

import math
from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.utilities.model_helpers import is_overridden

from qgnn.data import SPLITS, SplitDataModule
from qgnn.models import QuantumModel
from qgnn.runs.training.summary import measuring
from qgnn.tasks.scoring import logged_name

# Tables and reports give these a meaning, also where a summary lacks them.
_RESERVED = {
    *SPLITS,
    *("format", "history", "logged", "scoring", "scaled", "target", "target_unit", "run", "controls"),
    *("epochs", "g", "gamma", "s2", "routes", "circuit_columns"),
}


def logged_values(trainer: pl.Trainer) -> dict[str, float]:
    """The last value of each name, as Lightning has reduced it."""
    # Ours share callback_metrics with the user's, but never reach logged_metrics.
    ours = {"train_loss", *(logged_name(name) for found in measuring(trainer) for name in found.latest)}
    values = {name: value for name, value in trainer.callback_metrics.items() if name not in ours}
    return {name: float(value) for name, value in (values | trainer.logged_metrics).items()}


def tested_values(trainer: pl.Trainer) -> dict[str, float]:
    """Runs a module's own ``test_step`` after its fit, if there is test data. It spends the trainer."""
    module, datamodule = trainer.lightning_module, getattr(trainer, "datamodule", None)
    if type(module).test_step in (pl.LightningModule.test_step, QuantumModel.test_step):
        return {}
    if isinstance(datamodule, SplitDataModule):
        has_data = bool(datamodule.samples("test"))
    else:
        has_data = any(is_overridden("test_dataloader", owner) for owner in (datamodule, module))
    if not has_data:
        return {}
    # qgnn's own have had their say.
    done = measuring(trainer)
    trainer.callbacks = [  # type: ignore[attr-defined]
        callback
        for callback in trainer.callbacks  # type: ignore[attr-defined]
        if callback not in done and not type(callback).__module__.startswith("qgnn.")
    ]
    results = trainer.test(module, datamodule=datamodule, verbose=False)
    return {name: float(value) for result in results for name, value in result.items()}


def add_logged(summary: dict[str, Any], values: Mapping[str, float], trainer: pl.Trainer) -> None:
    """A name that qgnn uses gets the prefix ``logged_``. The summary's ``logged`` lists the keys."""
    module = trainer.lightning_module
    metrics = module.task.metrics if isinstance(module, QuantumModel) else ()
    # A qgnn model logs these itself. A stack cannot report them, so neither does a fit.
    built_in = {f"{split}_{metric.name}" for split in ("val", "test") for metric in metrics}
    for name, value in values.items():
        number = value if math.isfinite(value) else None
        if name not in built_in:
            key = f"logged_{name}" if name in summary or name in _RESERVED else name
            summary |= {key: number, "logged": [*summary.get("logged", ()), key]}
        elif "epochs" not in summary:
            summary.setdefault(name, number)
