"""The data and the user's files behind a config: reading them, and noticing that they have changed."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.utilities.model_helpers import is_overridden
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.data import SPLITS, History, Molecules, Samples, Split, SplitDataModule, samples_of
from qgnn.errors import InputError
from qgnn.runs import build_datamodule
from qgnn.runs.building import seed_globally


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def data_key(config: dict[str, Any]) -> str:
    """Equal for configs that get the same samples from the same files."""
    scaling = config["model"]["init_args"].get("scaling")
    return digest([config["data"], config["seed_everything"], scaling])


def load_data(config: dict[str, Any]) -> pl.LightningDataModule:
    """The config's datamodule, set up as a trainer would, so that a random split comes out the same."""
    with isolate_rng(include_cuda=False):
        seed_globally(config)
        datamodule = build_datamodule(config)
        if datamodule is None:
            raise InputError("data is not set; sweeps and tuning need a datamodule")
        datamodule.prepare_data()
        datamodule.setup("fit")
        datamodule.setup("test")
    return datamodule


def data_fingerprint(datamodule: pl.LightningDataModule) -> list[str]:
    """Digests of the files that a datamodule declares or, without any, of its samples."""
    files = datamodule.source_files() if isinstance(datamodule, SplitDataModule) else []
    return file_digests(files) or [_samples_digest(samples_of(datamodule, split)) for split in SPLITS]


def file_digests(paths: Iterable[Path]) -> list[str]:
    digests = []
    for path in paths:
        try:
            with open(path, "rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
    return digests


def batch_size_of(datamodule: pl.LightningDataModule) -> int | None:
    with isolate_rng(include_cuda=False):
        loader = datamodule.train_dataloader()
    return getattr(getattr(loader, "batch_sampler", None) or loader, "batch_size", None)


def has_standard_loaders(datamodule: pl.LightningDataModule) -> bool:
    """Whether its samples and batch size say all there is to say about it."""
    return isinstance(datamodule, SplitDataModule) and not any(
        is_overridden(hook, datamodule, SplitDataModule)
        for hook in ("train_dataloader", "val_dataloader", "test_dataloader", "on_after_batch_transfer")
    )


class CopiedSplits(SplitDataModule):
    """Another datamodule's samples, for a worker that need not read or featurise them again."""

    def __init__(self, original: SplitDataModule) -> None:
        super().__init__(original.batch_size)
        self._samples = {split: samples_of(original, split) for split in SPLITS}
        self.scaling, self.target_unit = original.scaling, original.target_unit
        self._history = original.history()

    def samples(self, split: Split) -> Samples | None:
        return self._samples[split]

    def history(self) -> History:
        return self._history


def copied_loaders(original: pl.LightningDataModule) -> pl.LightningDataModule:
    """A datamodule that is already set up, and will not go back to files that a remote worker lacks."""
    clone = object.__new__(type(original))
    vars(clone).update(vars(original), prepare_data=_nothing, setup=_nothing)
    return clone


def _nothing(stage: str | None = None) -> None:
    pass


def _samples_digest(samples: Samples | None) -> str:
    if samples is None:
        return ""
    inputs = samples.inputs
    if isinstance(inputs, Molecules):
        arrays = [getattr(inputs, field.name) for field in fields(inputs) if field.name != "smiles"]
    else:
        arrays = [inputs.numpy(force=True)]
    content = hashlib.sha256()
    for array in [*arrays, samples.targets.numpy(force=True)]:
        content.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return content.hexdigest()
