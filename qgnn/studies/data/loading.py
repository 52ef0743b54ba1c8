"""A config's data: reading it, noticing that it has changed, and copying it for a worker."""

import copy
import hashlib
import json
from dataclasses import astuple
from typing import Any

import joblib
import pytorch_lightning as pl
from pytorch_lightning.utilities.model_helpers import is_overridden
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn.data import SPLITS, History, Molecules, Samples, Split, SplitDataModule, SplitReader, samples_of
from qgnn.errors import InputError
from qgnn.files import file_digest
from qgnn.internals.of_lightning import attach
from qgnn.runs import RunConfig, build_datamodule, build_model, seed_globally
from qgnn.runs.training.quiet import quiet_lightning
from qgnn.tasks import Task

DATA_KEYS = ("data", "seed_everything", "model.scaling")


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def data_key(config: RunConfig) -> str:
    """Equal for configs that get the same samples from the same files."""
    return digest([config.get(key) for key in DATA_KEYS])


def load_data(config: RunConfig) -> pl.LightningDataModule:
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
    if files:
        return [*map(file_digest, files)]
    return [joblib.hash(_arrays(samples_of(datamodule, split))) for split in SPLITS]


def task_of(config: RunConfig, datamodule: pl.LightningDataModule) -> Task:
    """The task that a fit would have. On a user's own data, their module's outputs may count the classes."""
    with quiet_lightning(), isolate_rng(include_cuda=False):
        trainer = pl.Trainer(accelerator="cpu", precision=config.trainer["precision"], barebones=True)
        model: Any = trainer.precision_plugin.convert_module(build_model(config))
        attach(trainer, model, copy.copy(datamodule))  # the original is pickled later
        return SplitReader(trainer).task


def batch_size_of(datamodule: pl.LightningDataModule) -> int | None:
    with isolate_rng(include_cuda=False):
        loader = datamodule.train_dataloader()
    return getattr(getattr(loader, "batch_sampler", None) or loader, "batch_size", None)


def for_worker(datamodule: pl.LightningDataModule, remote: bool) -> pl.LightningDataModule | None:
    """What stands in for a datamodule that is set up. None if the worker can as well build its own."""
    hooks = ("train_dataloader", "val_dataloader", "test_dataloader", "on_after_batch_transfer")
    if isinstance(datamodule, SplitDataModule) and not any(
        is_overridden(hook, datamodule, SplitDataModule) for hook in hooks
    ):
        return _CopiedSplits(datamodule)
    if not remote:
        return None
    clone = object.__new__(type(datamodule))
    # It must not go back to files that a remote worker lacks.
    vars(clone).update(vars(datamodule), prepare_data=lambda: None, setup=lambda stage: None)
    return clone


class _CopiedSplits(SplitDataModule):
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


def _arrays(samples: Samples | None) -> list[object]:
    """A tensor's pickle differs from process to process."""
    parts = [] if samples is None else [samples.inputs, samples.targets]
    # The charges follow from the SMILES, and stored studies know their data without them.
    return [astuple(part)[:-1] if isinstance(part, Molecules) else part.numpy(force=True) for part in parts]
