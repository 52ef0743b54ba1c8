"""The training loop that every model shares, for one run or for a stack of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.data import SPLITS, Samples, Scaling, Split, samples_of, unpack
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.layer import NoisyTorchLayer, StackNoise
from qgnn.layer.shots import ShotSampler
from qgnn.models import checkpoints
from qgnn.models.readouts import Readout
from qgnn.models.stacking import with_members
from qgnn.models.surrogate import check_surrogate, surrogate_losses
from qgnn.noise import Noise

Parameters = Mapping[str, torch.Tensor]
"""By their names in the model, each with a leading member axis, which a stack of one may leave out."""


class QuantumModel(pl.LightningModule):
    """A noisy circuit, ``circuit``, and a classical ``readout``, trained on the mean squared error.

    A subclass gives its init arguments as ``settings``, makes both parts in ``build``, and says in
    ``sizes_for`` and ``check_fits`` how it depends on the data.
    """

    input_kind: ClassVar[str] = "table"
    learning_rate: ClassVar[float] = 0.01
    circuit: NoisyTorchLayer
    readout: Readout
    _hparams_initial: dict[str, Any]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        check_integer("model.seed", settings["seed"], least=0)
        check_choice("model.loss", settings["loss"], ("mse", "surrogate"))
        noise = Noise.of(settings["noise"])
        self.save_hyperparameters(settings | {"noise": noise.as_dict(), "seed": int(settings["seed"])})
        self.optimizer_factory: Callable[[Iterable[torch.nn.Parameter]], Any] | None = None
        self._open_sizes = [name for name, value in settings.items() if value is None]
        self._knows_data = settings["scaling"] is not None
        self.build()
        self.set_members([settings["seed"]], [noise], stacked=False)
        if settings["loss"] == "surrogate":
            check_surrogate(self)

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

    def source_files(self) -> list[Path]:
        """Users' files that define the model. A sweep computes again when their contents change."""
        return []

    # Members

    def set_members(self, seeds: Sequence[int], noises: Sequence[Noise], stacked: bool) -> None:
        self.seeds, self.noises, self.stacked = tuple(seeds), tuple(noises), stacked
        self.stack_noise = StackNoise.of(noises)
        shots = self.circuit.sampler
        self.circuit.sampler = shots and ShotSampler(shots.shots, seeds)
        self.circuit.noise = noises[0]
        self._record({"seed": int(seeds[0]), "noise": noises[0].as_dict()})

    @property
    def noise(self) -> Noise:
        return self.noises[0]

    @noise.setter
    def noise(self, value: Noise | Mapping[str, Any]) -> None:
        self.set_members(self.seeds, [Noise.of(value)] * len(self.seeds), self.stacked)

    def member(self, index: int) -> Self:
        """A copy of one member, as a model on its own."""
        own = {name: value[index].detach().clone() for name, value in self.member_parameters().items()}
        return with_members(self, own, [self.seeds[index]], [self.noises[index]], stacked=False)

    def member_parameters(self) -> dict[str, torch.Tensor]:
        return {
            name: value if self.stacked else value.unsqueeze(0) for name, value in self.named_parameters()
        }

    def _own_parameters(self) -> dict[str, Any]:
        """As ``named_parameters``, which takes as long as simulating ten molecules."""
        return {
            f"{owner}.{name}": value
            for owner, module in self._modules.items()
            for name, value in module._parameters.items()  # type: ignore[union-attr]
        }

    def circuit_parameters(self) -> list[torch.nn.Parameter]:
        return list(self.circuit.parameters())

    # Predicting

    def forward(self, inputs: Any) -> torch.Tensor:
        """(samples,) predictions, or (members, samples) from a stack."""
        predictions = self.predict_members(inputs)
        return predictions if self.stacked else predictions.squeeze(0)

    def predict_members(self, inputs: Any, rows: np.ndarray | None = None) -> torch.Tensor:
        """(members, samples). Member m sees the inputs ``rows[m]``, or all of them."""
        return self.evaluate(self._own_parameters(), inputs, rows, self.stack_noise, self.circuit.sampler)

    def evaluate(
        self,
        parameters: Parameters,
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """``predict_members`` as a pure function of any members' parameters and noise."""
        self.check_fits(inputs)
        outputs = self.circuit.evaluate(part(parameters, "circuit."), inputs, rows, noise, sampler)
        return self.readout(part(parameters, "readout."), outputs)

    def noisy_locations(self, inputs: Any) -> np.ndarray:
        """g for each sample."""
        weights = {
            name: value[0].detach() for name, value in part(self.member_parameters(), "circuit.").items()
        }
        return np.full(len(inputs), self.circuit.noisy_locations(weights, inputs[:1].to(self.device)))

    # Fitting the model to its data

    @property
    def scaling(self) -> Scaling | None:
        """How the training data was scaled. The model takes and gives scaled values."""
        return self.hparams["scaling"] and Scaling(**self.hparams["scaling"])

    def adapt(self, source: pl.Trainer | pl.LightningDataModule) -> None:
        """Takes from the data the sizes left as None, the scaling and the starting bias, the first time.

        From then on the model keeps them, and it is the data that is scaled as the model was trained.
        """
        datamodule: Any = getattr(source, "datamodule", source)
        if self._knows_data:
            self._impose_scaling(datamodule)
        splits = {split: samples for split in SPLITS if (samples := samples_of(source, split)) is not None}
        if splits and not self._knows_data:
            self._resize(self.sizes_for(splits))
            scaling = getattr(datamodule, "scaling", None)
            self._record({"scaling": asdict(scaling) if isinstance(scaling, Scaling) else None})
            if "train" in splits:
                self.readout.start_at(float(splits["train"].targets.double().mean()))
            self._knows_data = True
        for split, samples in splits.items():
            self.check_fits(samples.inputs, _origin(datamodule, split))
            if samples.targets.ndim != 1:
                raise InputError(f"the model predicts one target; the data has {samples.targets.shape[1]}")

    def setup(self, stage: str) -> None:
        if stage != "predict":
            self.adapt(self.trainer)

    def _resize(self, sizes: Mapping[str, Any]) -> None:
        before, sampler = dict(self.named_parameters()), self.circuit.sampler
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
            # Parameters of unchanged shape stay: the user may have set them, or made an optimizer of them.
            if name in before and before[name].shape == parameter.shape:
                owner, _, attribute = name.rpartition(".")
                self.get_submodule(owner).register_parameter(attribute, before[name])
        self.circuit.noise = self.noise
        self.to(self.device)

    def _record(self, settings: Mapping[str, Any]) -> None:
        self.hparams.update(settings)
        self._hparams_initial.update(settings)

    def _impose_scaling(self, datamodule: Any) -> None:
        if isinstance(getattr(datamodule, "scaling", False), Scaling | None):
            datamodule.scaling = self.scaling

    # Lightning's hooks

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, torch.Tensor]:
        inputs, targets, rows = unpack(batch)
        targets = targets if rows is None else targets[torch.from_numpy(rows)]
        if self.hparams["loss"] == "surrogate":
            losses = surrogate_losses(self, inputs, targets, rows)
        else:
            losses = (self.predict_members(inputs, rows) - targets).square().mean(1)
        # Members share no parameter, so each gets the gradient of its own loss.
        loss = losses.sum()
        if not math.isfinite(loss.item()):
            raise InputError(
                f"the training loss is {loss.item()} in epoch {self.current_epoch + 1}; "
                "check the data for huge or missing values, or lower the learning rate"
            )
        return {"loss": loss, "member_losses": losses.detach()}

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        self._log_error("val_mse", batch)

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self._log_error("test_mse", batch)

    def predict_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return self(batch[0] if isinstance(batch, tuple | list) else batch)

    def _log_error(self, name: str, batch: Any) -> None:
        inputs, targets, rows = unpack(batch)
        errors = self.predict_members(inputs, rows) - (
            targets if rows is None else targets[torch.from_numpy(rows)]
        )
        self.log(name, errors.square().mean(), batch_size=errors.shape[1], sync_dist=True)

    def configure_optimizers(self) -> Any:
        if self.optimizer_factory:
            return self.optimizer_factory(self.parameters())
        return torch.optim.Adam(self.parameters(), lr=self.learning_rate)

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if not gradient_clip_val or gradient_clip_algorithm == "value":
            return super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)
        gradients = [parameter.grad for parameter in self.parameters() if parameter.grad is not None]
        members = len(self.seeds)
        norms = torch.cat([gradient.reshape(members, -1) for gradient in gradients], 1).norm(dim=1)
        factors = (gradient_clip_val / (norms + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factors.view(-1, *[1] * (gradient.ndim - 1)) if self.stacked else factors[0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        sampler = self.circuit.sampler
        checkpoint["qgnn"] = checkpoints.header(self) | ({"shots": sampler.state_dict()} if sampler else {})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.check_header(checkpoint)
        saved = checkpoint.get("hyper_parameters", {})
        self._resize(
            {
                name: saved.get(name)
                for name in self._open_sizes
                if name in ("n_features", "n_qubits", "elements")
            }
        )
        checkpoints.check_compatible(self, checkpoint)
        self._record({"scaling": saved.get("scaling")})
        self._knows_data = True
        self._impose_scaling(getattr(self._trainer, "datamodule", None))
        if self.circuit.sampler and "shots" in checkpoint["qgnn"] and saved["seed"] == self.seeds[0]:
            self.circuit.sampler.load_state_dict(checkpoint["qgnn"]["shots"])

    def standalone_checkpoint(self) -> dict[str, Any]:
        """What ``load_from_checkpoint`` needs, without a trainer's state."""
        checkpoint = {
            "pytorch-lightning_version": pl.__version__,
            "hyper_parameters": dict(self.hparams),
            "state_dict": {name: value.cpu() for name, value in self.state_dict().items()},
        }
        self.on_save_checkpoint(checkpoint)
        return checkpoint


def part(parameters: Parameters, prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): value for name, value in parameters.items() if name.startswith(prefix)}


def _origin(datamodule: Any, split: Split) -> Callable[[int], str]:
    if callable(getattr(datamodule, "origin", None)):
        return lambda index: datamodule.origin(split, index)
    return lambda index: f"{split} sample {index}"
