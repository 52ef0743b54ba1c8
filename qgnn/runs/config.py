"""From config files and flags to one complete, plain run config, by LightningCLI's parser."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.cli import LightningArgumentParser
from torch.optim import Optimizer

from qgnn.errors import InputError, check_integer, check_number
from qgnn.models import QuantumModel
from qgnn.noise import Noise
from qgnn.runs.importing import import_class, import_from_current_folder
from qgnn.runs.parser import checked_flags, new_parser, reading_utf8, short_parser_errors
from qgnn.runs.yaml_text import dump_yaml, load_yaml, meaning, plain_data, read_yaml

Config = dict[str, Any]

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


def bundled_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("qgnn.configs"))).glob("*.yaml"))}


def find_config(name: str | Path) -> Path:
    """A file, or else the bundled config of that name."""
    path = Path(name).expanduser()
    if path.is_file():
        if not isinstance(load_yaml(read_yaml(path)), dict):
            raise InputError(f"config {path} must be a mapping with keys such as model, data and trainer")
        return path
    bundled = bundled_configs()
    if str(name) not in bundled:
        raise InputError(f"config {str(name)!r} is neither a file nor one of {', '.join(bundled)}")
    return bundled[str(name)]


def parse_config(layers: Sequence[Path | Mapping[str, Any]], flags: Sequence[str] = ()) -> Config:
    """Later layers win over earlier ones, and flags over all. Checks keys and types, but builds nothing."""
    import_from_current_folder()
    words = [f"--config={layer if isinstance(layer, Path) else dump_yaml(layer)}" for layer in layers]
    flags, parser = checked_flags(flags), _parser()
    with short_parser_errors(), reading_utf8():
        text = parser.dump(parser.parse_args([*words, *flags]), skip_none=False, skip_validation=True)
    config = json.loads(json.dumps(meaning(load_yaml(text, "the config")), default=plain_data))
    if not config.get("model"):
        raise InputError(f"no model is set; give -c a file or one of {', '.join(bundled_configs())}")
    for key in ("model", "data", "optimizer", "lr_scheduler"):
        if config.setdefault(key, None):
            config[key].setdefault("init_args", {})
    if config["lr_scheduler"] and not config["optimizer"]:
        raise InputError("lr_scheduler needs optimizer to be set too")
    if not isinstance(config["seed_everything"], bool):
        check_integer("seed_everything", config["seed_everything"], least=0, most=2**32 - 1)
    check_number("programming.sigma", config["programming"]["sigma"])
    if config["trainer"]["gradient_clip_val"] is not None:
        check_number("trainer.gradient_clip_val", config["trainer"]["gradient_clip_val"])
    check_integer("trainer.accumulate_grad_batches", config["trainer"]["accumulate_grad_batches"])
    arguments = config["model"]["init_args"]
    if is_quantum(config) and "noise" in arguments:
        arguments["noise"] = Noise.of(arguments["noise"]).as_dict()
    return config


def is_quantum(config: Config) -> bool:
    return issubclass(import_class(config["model"]["class_path"]), QuantumModel)


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    return [f"--{key}={as_text(value)}" for key, value in settings.items()]


def as_text(value: Any) -> str:
    """A value as one would type it after a flag."""
    return (
        str(value)
        if isinstance(value, str | Path)
        else json.dumps(value, default=plain_data, ensure_ascii=False)
    )


@cache
def _parser() -> LightningArgumentParser:
    parser = new_parser()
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
