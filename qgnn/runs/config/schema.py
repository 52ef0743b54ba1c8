"""The keys of a run config, their defaults, and the configs that come with qgnn."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import pytorch_lightning as pl
from torch.optim import Optimizer

from qgnn.errors import InputError
from qgnn.reading.yaml_text import load_yaml, read_yaml
from qgnn.runs.config.importing import import_class
from qgnn.runs.config.parser import Parser

MEASUREMENTS = {
    "gap": "callbacks.GeneralizationGap",
    "d_eff": "callbacks.EffectiveDimension",
    "gamma": "callbacks.OutputGradientNorm",
}
PROGRAMMING = "callbacks.NoiseProgramming"
_TRAINER_DEFAULTS = {
    "accelerator": "cpu",
    "devices": 1,
    "default_root_dir": "runs",
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


@cache
def run_parser() -> Parser:
    parser = Parser.new()
    parser.add_argument("--config", action="config")
    parser.add_argument("--seed_everything", type=bool | int, default=0)
    parser.add_lightning_class_args(pl.LightningModule, "model", subclass_mode=True, required=False)
    parser.add_lightning_class_args(pl.LightningDataModule, "data", subclass_mode=True, required=False)
    parser.add_optimizer_args((Optimizer,))
    parser.add_lr_scheduler_args()
    for group, class_path in MEASUREMENTS.items():
        parser.add_class_arguments(import_class(class_path), group)
        parser.add_argument(f"--{group}.enabled", type=bool, default=True)
    parser.add_class_arguments(import_class(PROGRAMMING), "programming")
    parser.add_lightning_class_args(pl.Trainer, "trainer")
    parser.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})
    return parser


def bundled_configs(folder: str = "") -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("qgnn.configs")), folder).glob("*.yaml"))}


def find_file(name: str | Path, folder: str = "") -> Path:
    """A file, or else the bundled one of that name in this ``folder`` of the configs."""
    if (path := Path(name).expanduser()).is_file():
        return path
    bundled = bundled_configs(folder)
    if str(name) not in bundled:
        raise InputError(f"config {str(name)!r} is neither a file nor one of {', '.join(bundled)}")
    return bundled[str(name)]


def find_config(name: str | Path) -> Path:
    path = find_file(name)
    if not isinstance(load_yaml(read_yaml(path)), dict):
        raise InputError(f"config {path} must be a mapping with keys such as model, data and trainer")
    return path
