"""Each group's data, loaded once in the study's own process and sent to the workers with their jobs."""

from collections.abc import Sequence
from dataclasses import replace

import pytorch_lightning as pl
from cachetools import LRUCache

from qgnn.data import Samples, SplitDataModule, samples_of
from qgnn.errors import InputError
from qgnn.files import file_digest
from qgnn.models import QuantumModel
from qgnn.runs import build_model
from qgnn.studies.data import loading
from qgnn.studies.data.folds import Fold, FoldsDataModule, Partition, partitions
from qgnn.studies.scheduling.stack_sizes import Workload
from qgnn.studies.scheduling.trials import Group, Trial
from qgnn.studies.workers.job import Job
from qgnn.tasks import Task

_KEPT_DATAMODULES = 6
_LIGHTNING_EPOCHS = 1000  # without trainer.max_epochs


class LoadedData:
    """Holds the few datamodules used last, so that memory does not grow with the grid."""

    def __init__(self) -> None:
        self._datamodules: LRUCache[str, pl.LightningDataModule] = LRUCache(_KEPT_DATAMODULES)
        self._tasks: dict[Group, Task] = {}

    def datamodule(self, group: Group) -> pl.LightningDataModule:
        if group.problem:
            raise InputError(group.problem)
        if (key := loading.data_key(group.config)) not in self._datamodules:
            datamodule = loading.load_data(group.config)
            if loading.data_fingerprint(datamodule) != group.data_fingerprint:
                raise InputError("the data changed during the sweep, or is drawn without a seed")
            if isinstance(datamodule, SplitDataModule):  # it follows a scaling that the model was given
                datamodule.follow(getattr(build_model(group.config), "qgnn_history", None))
            self._datamodules[key] = datamodule
        return self._datamodules[key]

    def training_set(self, group: Group) -> Samples:
        samples = samples_of(self.datamodule(group), "train")
        if not samples:
            raise InputError("the data has no training samples")
        if samples.keys is not None or group.config.is_quantum:
            return samples
        if group not in self._tasks:
            with group.user_code.running():
                self._tasks[group] = loading.task_of(group.config, self.datamodule(group))
        return replace(samples, task=self._tasks[group])

    def partitions(self, group: Group, folds: Sequence[Fold]) -> list[Partition]:
        """Folds fit their own scaling in place of one that was fitted, but not of one that was given."""
        return partitions(self.training_set(group), folds, not group.config.get("model.scaling"))

    def workload(self, group: Group) -> Workload:
        """Raises if the data cannot be loaded or does not fit the model."""
        with group.user_code.running():
            datamodule, model = self.datamodule(group), build_model(group.config)
            if isinstance(model, QuantumModel):
                model.adapt(datamodule)
            n_train = len(self.training_set(group))
            n_params = max(1, sum(parameter.numel() for parameter in model.parameters()))
            return Workload(
                epochs=max(group.config.trainer["max_epochs"] or _LIGHTNING_EPOCHS, 1),
                n_train=n_train,
                batch_size=loading.batch_size_of(datamodule) or n_train,
                n_params=n_params,
                n_outputs=min(n_params, 2 ** (model.hparams.get("n_qubits") or 0)),
                stackable=bool(group.config.stack_key),
            )

    def job(self, stack: Sequence[Trial], remote: bool) -> Job:
        """``remote`` workers cannot read this machine's files."""
        group = stack[0].group
        if {path: file_digest(path) for path in group.code} != group.code:
            raise InputError(f"{' or '.join(map(str, group.code))} changed during the sweep; run it again")
        with group.user_code.running():
            data = self.datamodule(group)
            if not (folds := [trial.fold for trial in stack if trial.fold]):
                sent = loading.for_worker(data, remote)
            else:
                train, val = self.training_set(group), samples_of(data, "val")
                sent = FoldsDataModule(train, val, self.partitions(group, folds), loading.batch_size_of(data))
            return Job([trial.config for trial in stack], sent, group.user_code)
