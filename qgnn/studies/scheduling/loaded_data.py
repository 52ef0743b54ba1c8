"""Each group's data, loaded once in the sweep's own process and sent to the workers with their jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl

from qgnn.data import Samples, Split, SplitDataModule, samples_of
from qgnn.errors import InputError
from qgnn.models import QuantumModel
from qgnn.runs import build_model
from qgnn.studies.data import loading
from qgnn.studies.data.folds import FoldsDataModule
from qgnn.studies.scheduling.stack_sizes import Workload
from qgnn.studies.scheduling.trials import Group, Trial
from qgnn.studies.workers.job import Job

_KEPT_DATAMODULES = 6
_LIGHTNING_EPOCHS = 1000  # without trainer.max_epochs


class LoadedData:
    """Holds the few datamodules used last, so that memory does not grow with the grid."""

    def __init__(self) -> None:
        self._datamodules: dict[str, pl.LightningDataModule] = {}

    def samples(self, group: Group, split: Split) -> Samples | None:
        return samples_of(self._adapted(group)[1], split)

    def training_set(self, group: Group) -> Samples:
        samples = self.samples(group, "train")
        if not samples:
            raise InputError("the data has no training samples")
        # Folds fit a scaling of their own only in place of one that was fitted, not of one that was given.
        return (
            replace(samples, scaling=None) if group.config["model"]["init_args"].get("scaling") else samples
        )

    def workload(self, group: Group) -> Workload:
        """Raises if the data cannot be loaded or does not fit the model."""
        model, datamodule = self._adapted(group)
        n_train = len(self.training_set(group))
        n_params = max(1, sum(parameter.numel() for parameter in model.parameters()))
        return Workload(
            epochs=max(group.config["trainer"].get("max_epochs") or _LIGHTNING_EPOCHS, 1),
            n_train=n_train,
            batch_size=loading.batch_size_of(datamodule) or n_train,
            n_params=n_params,
            n_outputs=min(n_params, 2 ** (model.hparams.get("n_qubits") or 0)),
            stackable=group.stackable,
        )

    def job(self, stack: Sequence[Trial], remote: bool) -> Job:
        group = stack[0].group
        if loading.file_digests(group.code) != list(group.code.values()):
            raise InputError(f"{' or '.join(map(str, group.code))} changed during the sweep; run it again")
        return Job([trial.config for trial in stack], self._for_worker(stack, remote))

    def _for_worker(self, stack: Sequence[Trial], remote: bool) -> pl.LightningDataModule | None:
        group = stack[0].group
        datamodule: Any = self._adapted(group)[1]
        if folds := [trial.fold for trial in stack if trial.fold]:
            train, val = self.training_set(group), samples_of(datamodule, "val")
            return FoldsDataModule(train, val, folds, loading.batch_size_of(datamodule))
        if loading.has_standard_loaders(datamodule):
            return loading.CopiedSplits(datamodule)
        return loading.copied_loaders(datamodule) if remote else None

    def _adapted(self, group: Group) -> tuple[pl.LightningModule, pl.LightningDataModule]:
        if group.problem:
            raise InputError(group.problem)
        key = loading.data_key(group.config)
        datamodule = self._datamodules.pop(key, None)
        if datamodule is None:
            datamodule = loading.load_data(group.config)
            if loading.data_fingerprint(datamodule) != group.data_fingerprint:
                raise InputError("the data changed during the sweep, or is drawn without a seed")
        self._datamodules[key] = datamodule
        if len(self._datamodules) > _KEPT_DATAMODULES:
            del self._datamodules[next(iter(self._datamodules))]
        model = build_model(group.config)
        if isinstance(model, QuantumModel):
            if isinstance(datamodule, SplitDataModule):
                datamodule.follow(model.qgnn_history)
            model.adapt(datamodule)
        return model, datamodule
