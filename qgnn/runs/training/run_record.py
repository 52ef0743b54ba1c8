"""What a run writes of itself: its config, its summary and a plot, and all three for TensorBoard."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger
from tensorboard.compat.proto.summary_pb2 import Summary

from qgnn.data import SPLITS, SplitReader
from qgnn.models import QuantumModel, describe_routes
from qgnn.reading.yaml_text import dump_yaml
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.saving.saved_run import SUMMARY
from qgnn.runs.training.logged import add_logged, logged_values, tested_values
from qgnn.runs.training.prediction_plot import Picture, prediction_plot
from qgnn.runs.training.summary import can_inspect, measuring, summarise
from qgnn.tasks import scoring_of

_UNBEGUN, _LOGGED = ".starting", "qgnn_logged"


class RunRecord(pl.Callback):
    """When a run starts, writes config.yaml and prints any routes. When it ends, writes summary.json."""

    def __init__(self, config: RunConfig) -> None:
        self.folder = Path()
        self._has_begun = False
        self._logged_before: dict[str, float] = {}
        self._config = config.as_dict()

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            text = dump_yaml(self._config, allow_unicode=True)
            (self.folder / "config.yaml").write_text(text, encoding="utf-8")
        for logger in trainer.loggers:
            logger.log_hyperparams(dict(_dotted(self._config)))

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for line in describe_routes(pl_module, SplitReader(trainer)) if can_inspect(trainer) else ():
            if trainer.is_global_zero:
                print(line, flush=True)

    on_test_start = on_fit_start

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.state.fn == "validate":
            self.on_fit_start(trainer, pl_module)

    def open(self, folder: Path) -> None:
        self.folder = folder
        (folder / _UNBEGUN).touch()

    @property
    def was_refused(self) -> bool:
        """Whether the run ended before it began. A spawned process can say so only by a file."""
        return (self.folder / _UNBEGUN).exists()

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        # Not before: a circuit that is too large is refused in its first step.
        if not self._has_begun and trainer.is_global_zero:
            (self.folder / _UNBEGUN).unlink(missing_ok=True)
        self._has_begun = True

    def on_save_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """A resumed fit may have no step left in which to log again."""
        checkpoint[_LOGGED] = self._logged_before | logged_values(trainer)

    def on_load_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._logged_before = checkpoint.get(_LOGGED, {}) if trainer.state.fn == "fit" else {}

    def add_tested(self, trainer: pl.Trainer) -> None:
        """After a fit, adds what the module's own ``test_step`` logs."""
        if (values := tested_values(trainer)) and trainer.is_global_zero:
            summary = json.loads((self.folder / SUMMARY).read_bytes())
            add_logged(summary, values, trainer)
            self._write(summary)

    def _write(self, summary: dict[str, Any]) -> None:
        (self.folder / SUMMARY).write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if not trainer.is_global_zero:
            return
        [summary] = summarise(trainer)
        add_logged(summary, self._logged_before | logged_values(trainer), trainer)
        self._write(summary)
        (self.folder / _UNBEGUN).unlink(missing_ok=True)
        # Only a module that has been scored is known to predict its task's outputs.
        is_scored = isinstance(pl_module, QuantumModel) or any(
            f"{split}_{scoring_of(summary).primary.name}" in found.latest
            for found in measuring(trainer)
            for split in SPLITS
        )
        if picture := prediction_plot(trainer) if is_scored else None:
            (self.folder / f"{picture.name}.png").write_bytes(picture.png)
        results = {f"result/{name}": value for name, value in summary.items() if isinstance(value, float)}
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                # TensorBoard's table of hyperparameters lists only runs that come with results.
                logger.log_hyperparams(dict(_dotted(self._config)), results, trainer.global_step)
                if picture:
                    _log_picture(logger, picture, trainer.global_step)
                logger.finalize("success")


def _log_picture(logger: TensorBoardLogger, picture: Picture, step: int) -> None:
    """The file's own bytes, where ``add_image`` would compress the pixels again."""
    image = Summary.Image(height=picture.height, width=picture.width, encoded_image_string=picture.png)
    logger.experiment.file_writer.add_summary(
        Summary(value=[Summary.Value(tag=picture.name, image=image)]), step
    )


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The settings that are set, by their names on the command line."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, prefix if key == "init_args" else f"{prefix}{key}.")
        elif value is not None and not (prefix + key).endswith("calibration.figures"):
            yield prefix + key, value
