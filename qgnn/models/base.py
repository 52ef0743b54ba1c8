"""The training loop that every model shares, for one run or for a stack of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.compiler.shots import ShotSampler
from qgnn.data import unpack
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.internals.of_lightning import cli_class_keys
from qgnn.internals.of_torch import own_modules, own_parameters
from qgnn.models import checkpoints
from qgnn.models.adaptive import AdaptiveModel
from qgnn.models.one_by_one import evaluate_one_by_one
from qgnn.models.stacking import with_members
from qgnn.models.surrogate import check_surrogate, surrogate_losses
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise

Parameters = Mapping[str, torch.Tensor]
"""By their names in the model, each with a leading member axis, which a stack of one may leave out."""


class QuantumModel(AdaptiveModel):
    """A noisy circuit, ``circuit``, and a classical ``readout``, trained on the mean squared error.

    A subclass gives its init arguments as ``settings``, makes both parts in ``build``, and says in
    ``sizes_for`` and ``check_fits`` how it depends on the data.
    """

    input_kind: ClassVar[str] = "table"
    learning_rate: ClassVar[float] = 0.01

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings)
        check_integer("model.seed", settings["seed"], least=0)
        check_choice("model.loss", settings["loss"], ("mse", "surrogate"))
        noise = Noise.of(settings["noise"])
        self.save_hyperparameters(settings | {"noise": noise.as_dict(), "seed": int(settings["seed"])})
        self._cli_keys = cli_class_keys()
        self.optimizer_factory: Callable[[Iterable[torch.nn.Parameter]], Any] | None = None
        self.build()
        self.set_members([settings["seed"]], [noise], stacked=False)
        if settings["loss"] == "surrogate":
            check_surrogate(self)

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

    @property
    def _is_two_parts(self) -> bool:
        """Whether ``circuit`` and ``readout`` hold all the parameters themselves."""
        parts = own_modules(self).values()
        return len(parts) == 2 and not own_parameters(self) and not any(map(own_modules, parts))

    def _own_parameters(self) -> dict[str, Any]:
        """As ``named_parameters``, which takes as long as simulating ten molecules."""
        if not self._is_two_parts:
            return dict(self.named_parameters())
        return {
            f"{owner}.{name}": value
            for owner, module in own_modules(self).items()
            for name, value in own_parameters(module).items()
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
        return self.evaluate_members(
            self._own_parameters(), inputs, rows, self.stack_noise, self.circuit.sampler
        )

    def evaluate_members(
        self,
        parameters: Parameters,
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """``predict_members`` as a pure function of any members' parameters and noise."""
        if self._is_two_parts and type(self).evaluate.__module__.startswith("qgnn."):
            return self.evaluate(parameters, inputs, rows, noise, sampler)
        return evaluate_one_by_one(self, parameters, inputs, rows, noise, sampler)

    def evaluate(
        self,
        parameters: Parameters,
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """(members, samples) predictions. A subclass's own is given one member at a time, and no ``rows``."""
        self.check_fits(inputs)
        outputs = self.circuit.evaluate(part(parameters, "circuit."), inputs, rows, noise, sampler)
        return self.readout(part(parameters, "readout."), outputs)

    def noisy_locations(self, inputs: Any) -> np.ndarray:
        """g for each sample."""
        weights = {
            name: value[0].detach() for name, value in part(self.member_parameters(), "circuit.").items()
        }
        return np.full(len(inputs), self.circuit.noisy_locations(weights, inputs[:1].to(self.device)))

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        if self.trainer.strategy.root_device.type == "mps":
            raise InputError(
                'qgnn models are in float64, which MPS lacks; give the Trainer accelerator="cpu"'
            )
        super().setup(stage)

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
        super().on_save_checkpoint(checkpoint)
        sampler = self.circuit.sampler
        checkpoint["qgnn"] = checkpoints.header(self) | ({"shots": sampler.state_dict()} if sampler else {})
        self._save_history(checkpoint)
        if "hyper_parameters" in checkpoint:
            checkpoint["hyper_parameters"] = checkpoint["hyper_parameters"] | self._cli_keys

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.check_header(checkpoint)
        saved = checkpoint.get("hyper_parameters", {})
        self._resize_like(saved)
        checkpoints.check_compatible(self, checkpoint)
        self._recall(checkpoints.history_of(self, checkpoint))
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
