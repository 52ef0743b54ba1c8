"""From config files and flags to one complete, plain run config, by LightningCLI's parser."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from argparse import ArgumentError
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pytorch_lightning as pl
import yaml
from pytorch_lightning.cli import LightningArgumentParser
from torch.optim import Optimizer

from qgnn.errors import InputError, check_integer, check_number
from qgnn.models import QuantumModel
from qgnn.noise import Noise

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
# The lines of a jsonargparse error that tell how it searched, not what is wrong.
_PARSER_ASIDES = re.compile(
    r"Does not validate against|Subtypes:|Errors:|Expected a <class 'NoneType'>|Expected a path but"
    r"|Not a valid subclass|Subclass types expect|a class path|a dict with|Import path .* does not correspond"
    r"|Given value type:|Given value: (NestedArg|Namespace|\{|\[)"
)


def bundled_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("qgnn.configs"))).glob("*.yaml"))}


def find_config(name: str | Path) -> Path:
    """A file, or else the bundled config of that name."""
    path = Path(name).expanduser()
    if path.is_file():
        _check_yaml(path)
        return path
    bundled = bundled_configs()
    if str(name) not in bundled:
        raise InputError(f"config {str(name)!r} is neither a file nor one of {', '.join(bundled)}")
    return bundled[str(name)]


def _check_yaml(path: Path) -> None:
    """The parser's own messages about these faults do not name the file."""
    try:
        contents = yaml.safe_load(path.read_bytes().decode())
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(
            f"config {path} is not valid YAML in UTF-8: {' '.join(str(error).split())}"
        ) from error
    if not isinstance(contents, dict):
        raise InputError(f"config {path} must be a mapping with keys such as model, data and trainer")


def parse_config(layers: Sequence[Path | Mapping[str, Any]], flags: Sequence[str] = ()) -> Config:
    """Later layers win over earlier ones, and flags over all. Checks keys and types, but builds nothing."""
    import_from_current_folder()
    words = [f"--config={layer if isinstance(layer, Path) else as_text(layer)}" for layer in layers]
    parser = _parser()
    with short_parser_errors():
        parsed = parser.parse_args([*words, *flags])
        config = json.loads(parser.dump(parsed, format="json", skip_none=False, skip_validation=True))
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


def import_class(class_path: str) -> Any:
    import_from_current_folder()
    try:
        return resolve_name(class_path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {class_path}: {error}") from error


def import_from_current_folder() -> None:
    # Last, so that a user's callbacks.py or random.py shadows nothing.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def as_text(value: Any) -> str:
    """A value as one would type it after a flag."""
    return str(value) if isinstance(value, str | Path) else json.dumps(value, default=_plain)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


@contextmanager
def short_parser_errors() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, ValueError) as error:
        # What a constructor refuses comes back wrapped in a ValueError about Union subtypes.
        if not isinstance(error, ArgumentError) and not _PARSER_ASIDES.match(str(error)):
            raise
        lines = [line.strip(" -") for line in str(error).splitlines()]
        message = " ".join(line for line in dict.fromkeys(lines) if line and not _PARSER_ASIDES.match(line))
        message = re.sub(r'Parser key "(.+?)"', r"\1", message)
        raise InputError(re.sub(r"<class '(.+?)'>", r"\1", message)) from error


def new_parser() -> LightningArgumentParser:
    return LightningArgumentParser(prog="qgnn", exit_on_error=False, allow_abbrev=False)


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
