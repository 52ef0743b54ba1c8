"""What a run writes of itself: its config, its summary, and both for TensorBoard."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from qgnn.data import SplitReader
from qgnn.models import describe_route, routes_of
from qgnn.reading.yaml_text import dump_yaml
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.saving.saved_run import SUMMARY
from qgnn.runs.training.summary import can_inspect, summarise


class RunRecord(pl.Callback):
    """When a run starts, writes config.yaml and prints any routes. When it ends, writes summary.json."""

    def __init__(self, config: RunConfig) -> None:
        self.folder = Path()
        self.began = False
        self._config = config.as_dict()

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            text = dump_yaml(self._config, allow_unicode=True)
            (self.folder / "config.yaml").write_text(text, encoding="utf-8")
        for logger in trainer.loggers:
            logger.log_hyperparams(dict(_dotted(self._config)))

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for route in routes_of(pl_module, SplitReader(trainer)) if can_inspect(trainer) else ():
            if trainer.is_global_zero:
                print(describe_route(route), flush=True)

    on_test_start = on_fit_start

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.state.fn == "validate":
            self.on_fit_start(trainer, pl_module)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        # Not before: a circuit that is too large is refused in its first step.
        self.began = True

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if not trainer.is_global_zero:
            return
        [summary] = summarise(trainer)
        if stage != "fit":
            logged = {name: float(value) for name, value in trainer.callback_metrics.items()}
            summary |= {name: value for name, value in logged.items() if name not in summary}
        (self.folder / SUMMARY).write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
        results = {f"result/{name}": value for name, value in summary.items() if isinstance(value, float)}
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                # TensorBoard's table of hyperparameters lists only runs that come with results.
                logger.log_hyperparams(dict(_dotted(self._config)), results, trainer.global_step)
                logger.finalize("success")


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The settings that are set, by their names on the command line."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, prefix if key == "init_args" else f"{prefix}{key}.")
        elif value is not None and not (prefix + key).endswith("calibration.figures"):
            yield prefix + key, value
