"""Whole splits of any datamodule, or of the loaders that a trainer was given."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden
from pytorch_lightning.utilities.seed import isolate_rng
from torch.utils import data

from qgnn.data.batches import EVALUATION_BATCH, Batches, by_member, unpack
from qgnn.data.coverage import Coverage
from qgnn.data.datamodule import SPLITS, Split, SplitDataModule
from qgnn.data.history import HISTORY, History
from qgnn.data.molecules import Molecules
from qgnn.data.samples import Samples, declared_task
from qgnn.data.scaling import Scaling
from qgnn.errors import InputError
from qgnn.internals.of_lightning import given_loaders, to_model_device
from qgnn.tasks import Classification, Regression, Task

Source = pl.Trainer | pl.LightningDataModule
_RESAMPLING = (data.RandomSampler, data.DistributedSampler, data.WeightedRandomSampler)


class SplitReader:
    """Every sample of each split once, whatever its loader shuffles, drops or leaves to other processes."""

    def __init__(self, source: Source) -> None:
        self._source: Any = source
        self._datamodule: Any = getattr(source, "datamodule", source)
        self._is_ours = isinstance(self._datamodule, SplitDataModule)
        self._read: dict[Split, Samples | None] = {}

    def samples(self, split: Split) -> Samples | None:
        if split not in self._read:
            self._read[split] = samples_of(self._source, split)
        return self._read[split]

    def all_samples(self) -> dict[Split, Samples]:
        return {split: samples for split in SPLITS if (samples := self.samples(split))}

    @cached_property
    def task(self) -> Task:
        """The data's. Where a user's data leaves it open, the trainer's module has a say."""
        first = next(filter(None, map(self.samples, SPLITS)), None)
        if first is None:
            return Regression()
        module = getattr(self._source, "lightning_module", None)
        declared = declared_task(self._datamodule)
        is_open = not declared.n_outputs if declared else type(first.task) is Regression
        if module is None or first.keys is not None or not is_open:
            return first.task
        if hasattr(type(module), HISTORY):
            history = getattr(module, HISTORY)
            return (
                history.task
                if history and not (declared and declared.name != history.task.name)
                else first.task
            )
        declared = declared or declared_task(module)
        has_labels = first.targets.ndim == 1 and not first.targets.is_floating_point()
        if declared == Classification() or (declared is None and has_labels):
            # A split may lack a class, so the module's outputs count them.
            with undisturbed(module):
                inputs = unpack(to_model_device(self._source, first.take(np.arange(1)).as_batch()))[0]
                count = module(inputs).numel()
            if count > 1 or declared:
                return Classification(tuple(map(str, range(max(count, 2)))))
        return declared.for_encoded(first.targets.numpy(force=True)) if declared else first.task

    def rows(self, split: Split) -> np.ndarray:
        """(members, n) rows of ``samples(split)``, or (1, n) if all members see the same."""
        size = len(self.samples(split) or ())
        rows = self._datamodule.member_rows(split) if self._is_ours and size else None
        return np.arange(size)[None] if rows is None else rows

    def size(self, split: Split) -> int:
        """The samples that each member has; 0 if there is no such split."""
        return self.rows(split).shape[1]

    def targets(self, split: Split) -> torch.Tensor:
        """Those of ``rows(split)``."""
        return by_member(self.all_samples()[split].targets, self.rows(split), 1)

    def scalings(self, members: int) -> list[Scaling | None]:
        """How the targets of each of a stack's members are scaled."""
        if self._is_ours and self._datamodule.member_rows("train") is not None:
            return [self._datamodule.of_members([member]).history().scaling for member in range(members)]
        return [next(iter(self.all_samples().values())).scaling or self.history().scaling] * members

    def batches(
        self, split: Split, member: int | None = None, batch_size: int | None = EVALUATION_BATCH
    ) -> Iterator[tuple[Any, torch.Tensor, np.ndarray | None]]:
        """``unpack``'s triples on the device of the trainer's model, for all members or for one."""
        samples, rows = self.samples(split), self.rows(split)
        if member is not None and len(rows) > 1:
            rows = rows[member : member + 1]
        for batch in Batches(samples, batch_size, subsets=rows) if samples else ():
            yield unpack(to_model_device(self._source, batch))

    def origin(self, split: Split, index: int) -> str:
        """Where a sample comes from, for a message about it."""
        origin = getattr(self._datamodule, "origin", None)
        return origin(split, index) if callable(origin) else f"{split} sample {index}"

    def history(self) -> History:
        """What a model that trains on these splits has to remember."""
        if self._is_ours:
            history = self._datamodule.history()
            if history.coverage is None and (coverage := Coverage.of(self.samples("train"))):
                history = replace(history, coverage=coverage)
            is_complete = history.task.as_dict() == self.task.as_dict()
            return history if is_complete else replace(history, task=self.task)
        splits = self.all_samples()
        rows: dict[str, Any] = {name: found.keys for name, found in splits.items() if found.keys is not None}
        coverage = Coverage.of(splits.get("train"))
        return History(next(iter(splits.values())).scaling, rows, self.task, coverage=coverage)

    def check(self, history: History) -> None:
        """Refuses data that is not for the model with this history."""
        history.check_task(self.task)
        advice = (
            "give the Trainer the datamodule, or call its follow(model.qgnn_history) before taking loaders"
        )
        for split, samples in self.all_samples().items():
            history.task.check_targets(samples.targets)
            # A loader that was taken from one of our datamodules may have been made without the model.
            if self._is_ours or samples.keys is None:
                continue
            if samples.scaling != history.scaling:
                raise InputError(f"the {split} loader is not scaled as the model was trained; {advice}")
            if split != "train" and history.leaks_into(samples.keys, samples.ties):
                raise InputError(f"the {split} loader holds rows that the model was trained on; {advice}")


def samples_of(source: Source, split: Split) -> Samples | None:
    """A split of any datamodule, or of the loaders that a trainer was given. None if there is none."""
    samples, task = _read(source, split), declared_task(getattr(source, "datamodule", source))
    if not samples:
        return samples
    task = task if task and task.name != samples.task.name else samples.task
    # Classes that are still to be counted are those of the training rows.
    basis = samples if task.n_outputs or split == "train" else _read(source, "train") or samples
    task = task.for_encoded(basis.targets.numpy(force=True))
    return samples if task is samples.task else replace(samples, task=task)


@contextmanager
def undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode, leaving every module's mode and the global random generators as they were."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with isolate_rng(include_cuda=torch.cuda.is_initialized()), torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def _read(source: Source, split: Split) -> Samples | None:
    datamodule = getattr(source, "datamodule", source)
    if isinstance(datamodule, SplitDataModule):
        if source is not datamodule:
            datamodule.follow_trainer()
        return datamodule.samples(split)
    # Making and reading a loader draws from torch's global generator, which training also uses.
    with torch.random.fork_rng(devices=[]):
        return _gathered(_loader(source, split))


def _loader(source: Source, split: Split) -> Any:
    hook, loader, owners = f"{split}_dataloader", None, [getattr(source, "datamodule", source)]
    if isinstance(source, pl.Trainer):
        loader, owners = given_loaders(source, split), [*owners, source.lightning_module]
    if loader is None:
        loader = next((getattr(owner, hook)() for owner in owners if is_overridden(hook, owner)), None)
    if isinstance(loader, list | tuple) and loader and isinstance(loader[0], data.DataLoader | Batches):
        if len(loader) > 1:
            raise InputError(f"{hook} must give one loader; got {len(loader)}")
        return loader[0]
    return loader


def _gathered(loader: Any) -> Samples | None:
    if isinstance(loader, Batches):
        return loader.dataset
    parts = [] if loader is None else [unpack(batch)[:2] for batch in _each_sample_once(loader)]
    if not parts:
        return None
    inputs, targets = zip(*parts, strict=True)
    if isinstance(inputs[0], torch.Tensor):
        return Samples(torch.cat(inputs), torch.cat(targets))
    graphs = [pack.arrays(index) for pack in map(Molecules.from_pyg, inputs) for index in range(len(pack))]
    return Samples(Molecules.pack(graphs), torch.cat(targets))


def _each_sample_once(loader: Any) -> Iterable[Any]:
    is_indexed = isinstance(loader, data.DataLoader) and not isinstance(loader.dataset, data.IterableDataset)
    if not is_indexed or not isinstance(loader.batch_sampler, data.BatchSampler):
        return loader
    sampler = loader.batch_sampler.sampler
    drawn = (
        range(len(loader.dataset))
        if isinstance(sampler, _RESAMPLING)
        else getattr(sampler, "indices", sampler)
    )
    indices = sorted({int(index) for index in drawn})
    return data.DataLoader(loader.dataset, EVALUATION_BATCH, sampler=indices, collate_fn=loader.collate_fn)
