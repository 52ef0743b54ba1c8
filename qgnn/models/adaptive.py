"""How a model meets its data: the sizes that it takes from it, and the history that it keeps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import pytorch_lightning as pl
import torch

from qgnn.data import SPLITS, History, Samples, Scaling, Split, SplitDataModule, samples_of
from qgnn.data.keys import is_tied, repeat_by_chance
from qgnn.errors import InputError
from qgnn.layer import NoisyTorchLayer
from qgnn.models.loading import CheckedLoading
from qgnn.models.readouts import Readout

_SIZES = ("n_features", "n_qubits", "elements")
_METADATA = "qgnn"


class AdaptiveModel(CheckedLoading):
    """The part of ``QuantumModel`` that depends on the data."""

    circuit: NoisyTorchLayer
    readout: Readout
    stacked: bool
    _hparams_initial: dict[str, Any]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self._open_sizes = [name for name, value in settings.items() if value is None]
        self._history = History(Scaling(**settings["scaling"])) if settings["scaling"] else None
        self.register_state_dict_post_hook(_add_metadata)
        self.register_load_state_dict_pre_hook(_take_metadata)

    def build(self) -> None:
        """Makes ``circuit`` and ``readout`` from ``hparams``, with the seed's starting parameters."""
        raise NotImplementedError

    def sizes_for(self, splits: Mapping[Split, Samples]) -> dict[str, Any]:
        """The settings that suit this data, for those that were left as None."""
        inputs = next(iter(splits.values())).inputs
        return (
            {"n_features": inputs.shape[1]} if isinstance(inputs, torch.Tensor) and inputs.ndim == 2 else {}
        )

    def check_fits(self, inputs: Any, origin: Callable[[int], str] | None = None) -> None:
        """Refuses inputs that the model cannot take. ``origin`` says where a sample came from."""
        expected = self.hparams["n_features"] or 2
        if not isinstance(inputs, torch.Tensor) or inputs.ndim != 2:
            got = (
                f"shape {tuple(inputs.shape)}" if isinstance(inputs, torch.Tensor) else type(inputs).__name__
            )
            raise InputError(f"{type(self).__name__} takes a (samples, features) table; the data gives {got}")
        if inputs.shape[1] != expected:
            raise InputError(f"model.n_features is {expected}, but the data has {inputs.shape[1]} features")

    @property
    def qgnn_history(self) -> History | None:
        """The model's scaling and the rows that it has met. None until it has met data."""
        return self._history

    @qgnn_history.setter
    def qgnn_history(self, history: History | None) -> None:
        self._history = history
        self._record({"scaling": self.scaling and asdict(self.scaling)})

    @property
    def scaling(self) -> Scaling | None:
        """How the training data was scaled. The model takes and gives scaled values."""
        return self._history.scaling if self._history else None

    def adapt(self, source: pl.Trainer | pl.LightningDataModule) -> None:
        """Takes from the data the sizes left as None, the scaling and the starting bias, the first time.

        From then on the model keeps them, and it is the data that is scaled and split as it was in training.
        """
        datamodule: Any = getattr(source, "datamodule", source)
        fitting = not isinstance(source, pl.Trainer) or source.state.fn == "fit"
        ours = isinstance(datamodule, SplitDataModule)
        if ours:
            datamodule.follow(self._history, fitting)
        splits = {split: samples for split in SPLITS if (samples := samples_of(source, split)) is not None}
        if not splits:
            return
        met = datamodule.history() if ours else _history_of(splits)
        if self._history is None:
            self._resize(self.sizes_for(splits))
            if "train" in splits:
                rows = datamodule.member_rows("train") if ours else None
                targets = splits["train"].targets
                self.readout.start_at(float((targets if rows is None else targets[rows]).double().mean()))
            history = met
        else:
            history = self._history.followed_by(met) if fitting else self._history
        for split, samples in splits.items():
            self.check_fits(samples.inputs, _origin(datamodule, split))
            if samples.targets.ndim != 1:
                raise InputError(f"the model predicts one target; the data has {samples.targets.shape[1]}")
            if not ours:
                _check_loader(history, split, samples)
        self.qgnn_history = history

    def setup(self, stage: str) -> None:
        if stage != "predict":
            self.adapt(self.trainer)

    def _save_history(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["qgnn"]["history"] = self._history and self._history.as_dict()
        # Restoring this copy would undo what a resumed fit adds.
        getattr(checkpoint.get("state_dict"), "_metadata", {}).get("", {}).pop(_METADATA, None)

    def _recall(self, history: History | None) -> None:
        self.qgnn_history = history
        # Lightning restores a checkpoint only after it has set everything up.
        if self._trainer is not None and self._trainer.state.status == "running":
            AdaptiveModel.setup(self, self._trainer.state.fn or "")

    def _resize_like(self, settings: Mapping[str, Any]) -> None:
        self._resize({name: settings.get(name) for name in _SIZES})

    def _resize(self, sizes: Mapping[str, Any]) -> None:
        before, sampler, noise = dict(self.named_parameters()), self.circuit.sampler, self.circuit.noise
        changes = {
            name: sizes[name]
            for name in self._open_sizes
            if sizes.get(name) not in (None, self.hparams[name])
        }
        if not changes:
            return
        if self.stacked:
            raise InputError("adapt each model to its data before stacking them")
        self._record(changes)
        self.build()
        self.circuit.sampler = sampler
        for name, parameter in list(self.named_parameters()):
            # The objects stay, since LightningCLI has made its optimizer of them. So do values that fit.
            if name in before:
                if before[name].shape != parameter.shape:
                    before[name].data, before[name].grad = parameter.data, None
                owner, _, attribute = name.rpartition(".")
                self.get_submodule(owner).register_parameter(attribute, before[name])
        self.circuit.noise = noise
        self.to(self.device)

    def _record(self, settings: Mapping[str, Any]) -> None:
        self.hparams.update(settings)
        self._hparams_initial.update(settings)


def _add_metadata(model: AdaptiveModel, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    """Sizes and history travel with the ``state_dict``, which is all that spawned processes hand back."""
    if model.qgnn_history:
        sizes = {name: model.hparams.get(name) for name in _SIZES}
        metadata[_METADATA] = {"sizes": sizes, "history": model.qgnn_history.as_dict()}


def _take_metadata(model: AdaptiveModel, state: Any, prefix: str, metadata: dict[str, Any], *_: Any) -> None:
    if saved := metadata.get(_METADATA):
        model._resize_like(saved["sizes"])
        model.qgnn_history = History.from_dict(saved["history"])


def _history_of(splits: Mapping[Split, Samples]) -> History:
    rows: dict[str, Any] = {split: found.keys for split, found in splits.items() if found.keys is not None}
    return History(next(iter(splits.values())).scaling, rows)


def _check_loader(history: History, split: Split, samples: Samples) -> None:
    """A loader that was taken from one of our datamodules was made without knowing the model."""
    if samples.keys is None:
        return
    advice = "give the Trainer the datamodule, or call model.adapt(datamodule) before taking its loaders"
    if samples.scaling != history.scaling:
        raise InputError(f"the {split} loader is not scaled as the model was trained; {advice}")
    if split != "train" and history.trained_on(samples.keys, samples.ties).any():
        train = history.keys("train")
        if is_tied(samples.ties, train).any() or not repeat_by_chance(samples.keys, train):
            raise InputError(f"the {split} loader holds rows that the model was trained on; {advice}")


def _origin(datamodule: Any, split: Split) -> Callable[[int], str]:
    if callable(getattr(datamodule, "origin", None)):
        return lambda index: datamodule.origin(split, index)
    return lambda index: f"{split} sample {index}"
