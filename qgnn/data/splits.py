"""The base of the bundled datamodules, and access to a whole split of any other."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    WeightedRandomSampler,
)

from qgnn.data.batches import Batches, unpack
from qgnn.data.molecules import Molecules
from qgnn.data.samples import Samples
from qgnn.data.scaling import Scaling
from qgnn.errors import InputError, check_integer

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
_EVALUATION_BATCH = 512


class SplitDataModule(pl.LightningDataModule):
    """A datamodule whose splits fit in memory. A subclass implements ``samples``.

    Training batches are shuffled by the model's seed, member by member in a stack.
    """

    scaling: Scaling | None = None
    """How ``samples`` scales a table. A trained model replaces it with its own."""
    target_unit: str | None = None
    """The unit of the targets as the model sees them, for axis labels."""

    def __init__(self, batch_size: int | None = None) -> None:
        super().__init__()
        if batch_size is not None:
            check_integer("data.batch_size", batch_size)
        self.batch_size = batch_size

    def samples(self, split: Split) -> Samples | None:
        """The split, or None if there is none. Loads the data on first use."""
        raise NotImplementedError

    def member_rows(self, split: Split) -> np.ndarray | None:
        """(members, n) rows of ``samples(split)``, if each member of a stack has its own part."""
        return None

    def source_files(self) -> list[Path]:
        """The files that the data comes from. A sweep computes again when their contents change."""
        return []

    def train_dataloader(self) -> Batches:
        trainer = self.trainer
        seeds = getattr(trainer.lightning_module, "seeds", (0,)) if trainer else (0,)
        shard = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        return Batches(self._required("train"), self.batch_size, seeds, self.member_rows("train"), shard)

    def val_dataloader(self) -> Batches | list[Batches]:
        return whole_split(self, "val") or []

    def test_dataloader(self) -> Batches:
        return Batches(self._required("test"), _EVALUATION_BATCH, subsets=self.member_rows("test"))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        # Walking a PyG batch to move nothing would cost as much as simulating it.
        if device.type == "cpu":
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def _required(self, split: Split) -> Samples:
        samples = self.samples(split)
        if samples is None:
            raise InputError(f"{type(self).__name__} has no {split} split")
        return samples


def whole_split(source: pl.Trainer | pl.LightningDataModule, split: Split) -> Batches | None:
    """Every sample of a split once, whatever its loader shuffles, drops or leaves to other processes."""
    samples = samples_of(source, split)
    if samples is None:
        return None
    datamodule = getattr(source, "datamodule", source)
    subsets = datamodule.member_rows(split) if isinstance(datamodule, SplitDataModule) else None
    return Batches(samples, _EVALUATION_BATCH, subsets=subsets)


def samples_of(source: pl.Trainer | pl.LightningDataModule, split: Split) -> Samples | None:
    """A split of any datamodule, or of the loaders that a trainer was given. None if there is none."""
    datamodule = getattr(source, "datamodule", source)
    if isinstance(datamodule, SplitDataModule):
        return datamodule.samples(split)
    # Making and reading a loader draws from torch's global generator, which training also uses.
    with torch.random.fork_rng(devices=[]):
        loader = _loader(source, split)
        if isinstance(loader, Batches):
            return loader.dataset
        parts = [unpack(batch)[:2] for batch in _each_sample_once(loader)] if loader is not None else []
    if not parts:
        return None
    inputs, targets = zip(*parts, strict=True)
    if isinstance(inputs[0], torch.Tensor):
        return Samples(torch.cat(inputs), torch.cat(targets))
    packs = map(Molecules.from_pyg, inputs)
    graphs = [pack.arrays(index) for pack in packs for index in range(len(pack))]
    return Samples(Molecules.pack(graphs), torch.cat(targets))


def _loader(source: pl.Trainer | pl.LightningDataModule, split: Split) -> Any:
    hook = f"{split}_dataloader"
    if isinstance(source, pl.Trainer):
        loops = {
            "train": source.fit_loop,
            "val": source.validate_loop
            if source.state.fn == "validate"
            else source.fit_loop.epoch_loop.val_loop,
            "test": source.test_loop,
        }
        given = loops[split]._data_source  # type: ignore[attr-defined]
        if given.instance is not None and not given.is_module():
            return _single(given.instance, hook)
        owners = [getattr(source, "datamodule", None), source.lightning_module]
    else:
        owners = [source]
    owner = next((owner for owner in owners if owner is not None and is_overridden(hook, owner)), None)
    return None if owner is None else _single(getattr(owner, hook)(), hook)


def _single(loader: Any, hook: str) -> Any:
    if isinstance(loader, list | tuple) and loader and isinstance(loader[0], DataLoader | Batches):
        if len(loader) > 1:
            raise InputError(f"{hook} must give one loader; got {len(loader)}")
        return loader[0]
    return loader


def _each_sample_once(loader: Iterable[Any]) -> Iterable[Any]:
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return loader
    if not isinstance(loader.batch_sampler, BatchSampler):
        return loader
    sampler = loader.batch_sampler.sampler
    if isinstance(sampler, RandomSampler | DistributedSampler | WeightedRandomSampler):
        indices = list(range(len(loader.dataset)))  # type: ignore[arg-type]
    else:
        indices = sorted({int(index) for index in getattr(sampler, "indices", sampler)})
    return DataLoader(loader.dataset, _EVALUATION_BATCH, sampler=indices, collate_fn=loader.collate_fn)
