"""The base of the bundled datamodules, and access to a whole split of any other."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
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
from qgnn.data.history import HISTORY, History
from qgnn.data.molecules import Molecules
from qgnn.data.precision import cast_batch, network_dtype
from qgnn.data.samples import Samples
from qgnn.data.scaling import Scaling
from qgnn.errors import InputError, check_integer

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
_EVALUATION_BATCH = 512

logger = logging.getLogger(__name__)


class SplitDataModule(pl.LightningDataModule):
    """A datamodule whose splits fit in memory. A subclass implements ``samples``.

    Training batches are shuffled by the model's seed, member by member in a stack.
    """

    scaling: Scaling | None = None
    """How ``samples`` scales a table. A trained model replaces it with its own."""
    target_unit: str | None = None
    """The unit of the targets as the model sees them, for axis labels."""
    _restored: History | None = None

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

    def of_members(self, members: Sequence[int]) -> SplitDataModule:
        """The data of these members of a stack."""
        return self

    def follow(self, history: History | None, fitting: bool) -> None:
        """Serves a model with this history from now on, or with None an untrained one."""
        if history:
            self.scaling = history.scaling

    def history(self) -> History:
        """What a model that trains on these splits has to remember."""
        return History(self.scaling)

    def source_files(self) -> list[Path]:
        """The files that the data comes from. A sweep computes again when their contents change."""
        return []

    def setup(self, stage: str) -> None:
        """Keeps the history of a user's LightningModule, which unlike a qgnn model does not keep its own."""
        module = self._foreign_module()
        if module is None:
            return
        history = getattr(module, HISTORY, self._restored)
        self.follow(history, stage == "fit")
        if stage == "fit":
            setattr(module, HISTORY, history.followed_by(self.history()) if history else self.history())

    def state_dict(self) -> dict[str, Any]:
        history = getattr(self._foreign_module(), HISTORY, None)
        return {HISTORY: history.as_dict()} if history else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if HISTORY not in state_dict:
            return
        history = History.from_dict(state_dict[HISTORY])
        if self.trainer is None:
            self._restored = history
            self.follow(history, fitting=False)
        elif (module := self._foreign_module()) is not None:
            # Lightning restores a checkpoint only after it has set everything up.
            setattr(module, HISTORY, history)
            SplitDataModule.setup(self, self.trainer.state.fn or "")

    def train_dataloader(self) -> Batches:
        trainer = self.trainer
        seeds: Sequence[int] | None = getattr(trainer.lightning_module, "seeds", (0,)) if trainer else (0,)
        shard = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        if trainer and trainer.overfit_batches:  # type: ignore[attr-defined]
            seeds = None
        return Batches(self._required("train"), self.batch_size, seeds, self.member_rows("train"), shard)

    def val_dataloader(self) -> Batches | list[Batches]:
        if self.trainer and self.trainer.state.fn == "validate":
            self._required("val")
        return whole_split(self, "val") or []

    def test_dataloader(self) -> Batches:
        return Batches(self._required("test"), _EVALUATION_BATCH, subsets=self.member_rows("test"))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if (module := self._foreign_module()) is not None:
            batch = cast_batch(batch, network_dtype(module))
        # Walking a PyG batch to move nothing would cost as much as simulating it.
        if device.type == "cpu":
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def _foreign_module(self) -> pl.LightningModule | None:
        module = self.trainer.lightning_module if self.trainer else None
        return None if hasattr(type(module), HISTORY) else module

    def _required(self, split: Split) -> Samples:
        samples = self.samples(split)
        if samples is None:
            raise InputError(f"{type(self).__name__} has no {split} split")
        module = self._foreign_module()
        if samples.keys is not None and module is not None and not getattr(module, HISTORY, self._restored):
            logger.warning(
                "It is not known which rows this %s was trained on, so some may be scored. "
                "Give its checkpoint as ckpt_path",
                type(module).__name__,
            )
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
