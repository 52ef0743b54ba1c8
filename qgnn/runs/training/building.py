"""From a run config to its model, datamodule, callbacks and optimizer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.cli import LightningCLI, instantiate_class

from qgnn.errors import InputError
from qgnn.runs.config.flags import as_flags
from qgnn.runs.config.importing import import_class
from qgnn.runs.config.parser import instantiate
from qgnn.runs.config.run_config import ClassSpec, RunConfig
from qgnn.runs.config.schema import MEASUREMENTS, PROGRAMMING, find_config
from qgnn.runs.saving.saved_run import SavedRun


def load_config(
    base: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> RunConfig:
    """A bundled name, a file or a mapping as a config, with every check that needs no data.

    Example:
        >>> load_config("diabetes", {"model.noise.beta": 0.1}).noise.beta
        0.1
    """
    source = base if isinstance(base, Mapping) else find_config(base)
    config = RunConfig.parse([source], as_flags(overrides or {}))
    with torch.random.fork_rng(devices=[]):
        build_model(config)
        build_datamodule(config)
        build_callbacks([config])
        if config.optimizer:
            build_optimizers(config.optimizer, config.lr_scheduler, torch.nn.Linear(1, 1, bias=False))
    return config


def seed_globally(config: RunConfig) -> None:
    if (seed := config.seed_everything) is not False:
        pl.seed_everything(None if seed is True else seed, workers=True, verbose=False)


def build_model(config: RunConfig, saved: SavedRun | None = None) -> pl.LightningModule:
    """The model before it has seen any data, or with the weights, sizes and scaling of ``saved``."""
    spec = config.model.as_dict()
    if config.is_quantum:
        # Its arguments are plain data, and a stack builds too many members to parse each one.
        model = config.model.imported()(**spec["init_args"], **config.model.dict_kwargs)
    else:
        model = instantiate(pl.LightningModule, "model", spec)
    if saved:
        if str(config.trainer["precision"]).startswith("64"):
            model.double()  # as its Trainer did, so that no digit of the weights is lost
        saved.load_weights(model)
    return model


def build_datamodule(config: RunConfig) -> pl.LightningDataModule | None:
    """None if the config has no ``data``, as when a model brings its own loaders."""
    return instantiate(pl.LightningDataModule, "data", config.data.as_dict()) if config.data else None


def build_callbacks(configs: Sequence[RunConfig], listed: Sequence[pl.Callback] = ()) -> list[pl.Callback]:
    """A stack's noise programming and measurements, then those ``listed``, which replace their like."""
    sigmas = [config.programming["sigma"] for config in configs]
    callbacks = [import_class(PROGRAMMING)(**configs[0].programming | {"sigma": sigmas})]
    for group, class_path in MEASUREMENTS.items():
        settings = configs[0].get(group)
        if settings.pop("enabled"):
            callbacks.append(import_class(class_path)(**settings))
    kept = [ours for ours in callbacks if not any(isinstance(theirs, type(ours)) for theirs in listed)]
    if any(sigmas) and callbacks[0] not in kept:
        raise InputError(
            "programming.sigma is set, and trainer.callbacks has a NoiseProgramming too; keep one"
        )
    return [*kept, *listed]


def build_optimizers(optimizer: ClassSpec, scheduler: ClassSpec | None, model: torch.nn.Module) -> Any:
    """What ``configure_optimizers`` returns."""
    built = _construct("optimizer", optimizer, model.parameters())
    schedule = _construct("lr_scheduler", scheduler, built) if scheduler else None
    return LightningCLI.configure_optimizers(None, built, schedule)  # type: ignore[arg-type]


def _construct(key: str, spec: ClassSpec, first_argument: Any) -> Any:
    try:
        return instantiate_class((first_argument,), spec.as_dict())
    except ValueError as error:
        raise InputError(f"{key}: {error}") from error
