"""How a model meets its data: the sizes that it takes from it, and the history that it keeps."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import pytorch_lightning as pl

from qgnn.data import History, Samples, Scaling, Split, SplitDataModule, SplitReader
from qgnn.errors import InputError
from qgnn.internals.of_lightning import cli_optimizer, record_hyperparameters
from qgnn.models.readouts import Readout
from qgnn.models.stackable import StackableModel
from qgnn.tasks import Regression, Task

MEMORY = "qgnn"
"""The key of ``memory`` in a ``state_dict``'s metadata, which is all that spawned processes hand back."""


class DataAwareModel(StackableModel):
    """The part of ``QuantumModel`` that depends on the data."""

    task: Task = Regression()
    member_histories: tuple[History | None, ...] = ()
    """Of a stack's members, as they were when they were stacked."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self._open_sizes = {name for name, value in settings.items() if value is None}
        self._size_names: list[str] = []
        self._history = History(Scaling(**settings["scaling"])) if settings["scaling"] else None
        self.register_state_dict_post_hook(_add_memory)
        self.register_load_state_dict_pre_hook(_take_memory)

    def build(self) -> None:
        """Makes the ``stages`` from ``hparams`` and ``task``, with the seed's starting parameters."""
        raise NotImplementedError

    def sizes_for(self, splits: Mapping[Split, Samples]) -> dict[str, Any]:
        """The settings that suit this data, for those that were left as None."""
        return self.table_inputs.sizes(next(iter(splits.values())).inputs)

    @property
    def qgnn_history(self) -> History | None:
        """The model's task, its scaling and the rows that it has met. None until it has met data."""
        return self._history

    @qgnn_history.setter
    def qgnn_history(self, history: History | None) -> None:
        self._history = history
        record_hyperparameters(self, {"scaling": self.scaling and asdict(self.scaling)})

    @property
    def scaling(self) -> Scaling | None:
        """How the training data was scaled. The model takes and gives scaled values."""
        return self._history.scaling if self._history else None

    def member(self, index: int) -> Self:
        alone = super().member(index)
        if self._history and self.member_histories and (own := self.member_histories[index]):
            alone.qgnn_history, alone.member_histories = own.followed_by(self._history), ()
        return alone

    def setup(self, stage: str) -> None:
        if self.trainer.strategy.root_device.type == "mps":
            raise InputError(
                'qgnn models are in float64, which MPS lacks; give the Trainer accelerator="cpu"'
            )
        if stage != "predict":
            self.adapt(self.trainer)

    def adapt(self, source: pl.Trainer | pl.LightningDataModule) -> None:
        """Takes from the data the sizes left as None, the task, the scaling and the starting bias, once.

        From then on the model keeps them, and only checks that the data fits. The data is left as it is.
        """
        fitting, history = not isinstance(source, pl.Trainer) or source.state.fn == "fit", self._history
        reader = SplitReader(source.serving(history) if isinstance(source, SplitDataModule) else source)
        if not (splits := reader.all_samples()):
            return
        # A model that was only given its scaling has a history, but has met no rows.
        is_new = history is None or (fitting and history.scaling and not history.rows)
        if history is None:
            history = reader.history()
            self._resize(self.sizes_for(splits), history.task)
            if "train" in splits:
                self.check_fits(splits["train"].inputs, partial(reader.origin, "train"))
                history.task.check_training(splits["train"].targets.numpy(force=True))
                self.start_from(reader)
        elif fitting:
            history = history.followed_by(reader.history())
        for split, samples in splits.items():
            self.check_fits(samples.inputs, partial(reader.origin, split))
        reader.check(history)
        if is_new and "train" in splits:
            self.standardise_by(reader)
        self.qgnn_history = history

    def start_from(self, reader: SplitReader) -> None:
        """Sets the starting values that depend on the training split."""
        if isinstance(last := getattr(self, self.stages[-1], None), Readout):
            last.start_at(self.task.start_bias(reader.targets("train").flatten(0, 1)))

    def standardise_by(self, reader: SplitReader) -> None:
        """Fits a stage that standardises the inputs to the training split, if the model has one."""

    def memory(self) -> dict[str, Any]:
        """What the model has taken from its data, as plain data and tensors."""
        sizes = {name: self.hparams[name] for name in self._size_names}
        return {"sizes": sizes, "history": self._history and self._history.as_dict()}

    def recall(self, sizes: Mapping[str, Any], history: History | None) -> None:
        self._resize(sizes, history.task if history else self.task)
        self.qgnn_history = history

    def _resize(self, sizes: Mapping[str, Any], task: Task) -> None:
        self._size_names = [name for name in sizes if name in self.hparams]
        changes = {
            name: value
            for name, value in sizes.items()
            if name in self._open_sizes and value not in (None, self.hparams[name])
        }
        head, self.task = _head_for(self.task), task
        if not changes and head == _head_for(task):
            return
        if self.stacked:
            raise InputError("adapt each model to its data before stacking them")
        before, circuit = dict(self.named_parameters()), self.circuit
        record_hyperparameters(self, changes)
        self.build()
        self.set_members(self.seeds, self.noises, stacked=False)
        self.circuit.sampler, self.circuit.trajectories = circuit.sampler, circuit.trajectories
        for name, parameter in list(self.named_parameters()):
            # The objects stay, with whatever a user has set on them. So do values that fit.
            if name in before:
                if before[name].shape != parameter.shape:
                    before[name].data, before[name].grad = parameter.data, None
                owner, _, attribute = name.rpartition(".")
                self.get_submodule(owner).register_parameter(attribute, before[name])
        self.to(self.device)
        if optimizer := cli_optimizer(self):
            optimizer.param_groups[0]["params"] = list(self.parameters())


def _head_for(task: Task) -> tuple[int, bool]:
    """All that ``build`` may take from the task."""
    return task.n_outputs, isinstance(task, Regression)


def _add_memory(model: DataAwareModel, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    if model.qgnn_history:
        metadata[MEMORY] = model.memory()


def _take_memory(model: DataAwareModel, state: Any, prefix: str, metadata: dict[str, Any], *_: Any) -> None:
    if saved := metadata.get(MEMORY):
        model.recall(saved["sizes"], History.from_dict(saved["history"]))
