"""One fit, validation or test, in a folder of its own."""

import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from qgnn.data import SplitDataModule
from qgnn.errors import InputError
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.resuming.optimizer_changes import OptimizerChanges
from qgnn.runs.saving.saved_run import LAST, SavedRun
from qgnn.runs.saving.writing import LastCheckpoint
from qgnn.runs.training.assembly import assemble_model, assemble_trainer
from qgnn.runs.training.progress import LossCurve
from qgnn.runs.training.quiet import quiet_lightning
from qgnn.runs.training.run_record import RunRecord

_PATH_SETTINGS = ("path", "root", "_dir", "_file")


@quiet_lightning()
def run_in_folder(stage: str, config: RunConfig, saved: SavedRun | None = None) -> Path | None:
    """Runs ``fit``, ``validate`` or ``test``, and returns the new folder; None in DDP's other processes.

    A fit resumes from ``saved``, or starts from its weights if it holds no optimizer state.
    """
    config = _with_absolute_paths(config)
    model, datamodule = assemble_model([config], saved=saved)
    if stage == "validate" and isinstance(datamodule, SplitDataModule) and not datamodule.samples("val"):
        raise InputError(f"data: this {type(datamodule).__name__} has no validation split")
    record, last = RunRecord(config), LastCheckpoint(config)
    callbacks: list[pl.Callback] = [record, last] if stage == "fit" else [record]
    start = saved.path if saved and (saved.resumable or stage != "fit") else None
    if stage == "fit" and saved and saved.resumable and "optimizer" in saved.settings:
        callbacks.append(OptimizerChanges(RunConfig.from_dict(saved.settings), config))
    trainer = assemble_trainer([config], LossCurve(), *callbacks)

    root = Path(trainer.default_root_dir)
    made = [path for path in (root, *root.parents) if not path.exists()]
    folder = _new_folder(root) if trainer.is_global_zero else root
    if trainer.is_global_zero:
        record.open(folder)
    last.path = folder / LAST
    if config.trainer["logger"] is not False and not config.trainer["fast_dev_run"]:
        trainer.loggers = [
            TensorBoardLogger(root, "", folder.name, default_hp_metric=False),
            *trainer.loggers,
        ]
    options = {} if stage == "fit" else {"verbose": False}
    try:
        with quiet_lightning():  # again, so that the note lands on the exception that the caller sees
            getattr(trainer, stage)(
                model, datamodule=datamodule, ckpt_path=start, weights_only=True, **options
            )
            if stage == "fit":
                record.add_tested(trainer)
    except BaseException as error:
        if last.path.exists():
            error.add_note(f"To go on: qgnn fit --ckpt_path {shlex.quote(str(last.path))}")
        elif trainer.is_global_zero and record.was_refused and not last.path.parent.exists():
            # A run that was refused before it began leaves no folder behind.
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Another run is there by now.
                for path in made:
                    path.rmdir()
        raise
    return folder if trainer.is_global_zero else None


def _new_folder(root: Path) -> Path:
    """Makes ``root/version_N``, after every N that is there. Two runs started together get different ones."""
    root.mkdir(parents=True, exist_ok=True)
    while True:
        texts = [path.name.removeprefix("version_") for path in root.glob("version_*")]
        folder = root / f"version_{max((int(text) for text in texts if text.isdecimal()), default=-1) + 1}"
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


def _with_absolute_paths(config: RunConfig) -> RunConfig:
    """The config with its data paths made absolute, so that its checkpoints work from any folder."""
    settings = config.as_dict()
    arguments = settings["data"]["init_args"] if config.data else {}
    for name, value in arguments.items():
        if name.endswith(_PATH_SETTINGS) and isinstance(value, str) and value and Path(value).exists():
            arguments[name] = str(Path(value).absolute())
    return RunConfig.from_dict(settings)
