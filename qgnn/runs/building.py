"""From a run config to its model, datamodule, callbacks and trainer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.cli import LightningCLI, instantiate_class

from qgnn.errors import InputError
from qgnn.models import QuantumModel
from qgnn.runs.config import (
    MEASUREMENTS,
    PROGRAMMING,
    Config,
    as_flags,
    as_text,
    find_config,
    is_quantum,
    parse_config,
)
from qgnn.runs.importing import import_class, import_from_current_folder
from qgnn.runs.parser import new_parser, short_parser_errors
from qgnn.runs.run_config import RunConfig, _is_in_noise_list


def load_config(base: str | Path | Config, overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """As ``resolve_config``, but typed."""
    overrides = dict(overrides or {})
    inner = {key: overrides.pop(key) for key in list(overrides) if _is_in_noise_list(key)}
    return RunConfig.from_dict(resolve_config(base, overrides)).with_settings(inner)


def as_plain(config: Any) -> Config:
    return config.as_dict() if isinstance(config, RunConfig) else config


def resolve_config(base: str | Path | Config, overrides: Mapping[str, Any] | None = None) -> Config:
    """The complete config, as plain data, with every setting checked that can be without reading data.

    Args:
        base: a bundled name, a file or a mapping.
        overrides: dotted keys as on the command line, such as ``{"model.noise.beta": 0.1}``.
    """
    flags = as_flags(overrides or {})
    config = parse_config([base if isinstance(base, Mapping) else find_config(base)], flags)
    with torch.random.fork_rng(devices=[]):
        build_model(config)
        build_datamodule(config)
        build_callbacks(config)
    if config["optimizer"]:
        _optimizers(config, [torch.zeros(1, 1, requires_grad=True)])
    return config


def seed_globally(config: Any) -> None:
    seed = as_plain(config)["seed_everything"]
    if seed is not False:
        pl.seed_everything(None if seed is True else seed, workers=True, verbose=False)


def build_model(config: Any) -> pl.LightningModule:
    """The model as the config gives it, before it has seen any data."""
    config = as_plain(config)
    spec = config["model"]
    if is_quantum(config):
        # Its arguments are plain data, and a stack builds too many members to parse each one.
        return import_class(spec["class_path"])(**deepcopy(spec["init_args"]), **spec.get("dict_kwargs", {}))
    return _instantiate(pl.LightningModule, spec)


def build_datamodule(config: Any) -> pl.LightningDataModule | None:
    """None if the config has no ``data``, as when a model brings its own loaders."""
    config = as_plain(config)
    return _instantiate(pl.LightningDataModule, config["data"]) if config["data"] else None


def build_callbacks(
    config: Config, listed: Sequence[pl.Callback] = (), sigmas: Sequence[float] | None = None
) -> list[pl.Callback]:
    """Noise programming, the enabled measurements, then those ``listed`` in ``trainer.callbacks``.

    A listed callback replaces the built-in one of its class. ``sigmas`` gives each member of a stack its σ.
    """
    programming = config["programming"] | ({"sigma": list(sigmas)} if sigmas else {})
    callbacks = [import_class(PROGRAMMING)(**programming)]
    for group, class_path in MEASUREMENTS.items():
        settings = dict(config[group])
        if settings.pop("enabled"):
            callbacks.append(import_class(class_path)(**settings))
    kept = [ours for ours in callbacks if not any(isinstance(theirs, type(ours)) for theirs in listed)]
    if config["programming"]["sigma"] and callbacks[0] not in kept:
        raise InputError(
            "programming.sigma is set, and trainer.callbacks has a NoiseProgramming too; keep one"
        )
    return [*kept, *listed]


def trainer_arguments(config: Config) -> dict[str, Any]:
    """The keyword arguments of the config's Trainer, with ``callbacks`` always a list."""
    arguments = deepcopy(config["trainer"])
    if '"class_path"' in as_text(arguments):
        parser = new_parser()
        parser.add_lightning_class_args(pl.Trainer, "trainer")
        with short_parser_errors():
            arguments = dict(
                vars(parser.instantiate_classes(parser.parse_object({"trainer": arguments})).trainer)
            )
    callbacks = arguments["callbacks"] or []
    return arguments | {"callbacks": callbacks if isinstance(callbacks, list) else [callbacks]}


def attach_optimizer(model: pl.LightningModule, config: Config) -> None:
    """Has the model train with the config's optimizer, if it has one, made once the parameters are final."""
    if not config["optimizer"]:
        return
    if isinstance(model, QuantumModel):
        model.optimizer_factory = partial(_optimizers, config)
    else:
        model.configure_optimizers = partial(_module_optimizers, config, model)  # type: ignore[method-assign]


def _module_optimizers(config: Config, model: pl.LightningModule) -> Any:
    return _optimizers(config, model.parameters())


def _optimizers(config: Config, parameters: Iterable[torch.Tensor]) -> Any:
    optimizer = _construct("optimizer", config, parameters)
    scheduler = _construct("lr_scheduler", config, optimizer) if config["lr_scheduler"] else None
    return LightningCLI.configure_optimizers(None, optimizer, scheduler)  # type: ignore[arg-type]


def _construct(key: str, config: Config, first_argument: Any) -> Any:
    try:
        return instantiate_class((first_argument,), config[key])
    except ValueError as error:
        raise InputError(f"{key}: {error}") from error


def _instantiate(base: type, spec: Mapping[str, Any]) -> Any:
    import_from_current_folder()
    parser = new_parser()
    parser.add_lightning_class_args(base, "built", subclass_mode=True)
    with short_parser_errors():
        return parser.instantiate_classes(parser.parse_object({"built": deepcopy(spec)})).built
