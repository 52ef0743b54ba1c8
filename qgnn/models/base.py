"""The training loop that every model shares, for one run or for a stack of them."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch

from qgnn.data import by_member, unpack
from qgnn.errors import InputError, check_choice, check_integer
from qgnn.internals.of_lightning import record_hyperparameters
from qgnn.models.derivatives.surrogate import check_surrogate, surrogate_losses
from qgnn.models.raw_rows import predict
from qgnn.models.stages import Parameters, part
from qgnn.models.storage.checkpointed import CheckpointedModel
from qgnn.noise import Noise

__all__ = ["Parameters", "QuantumModel", "part"]


class QuantumModel(CheckpointedModel):
    """A noisy ``circuit`` among classical ``stages``, trained on the loss of its data's task.

    A subclass gives its init arguments as ``settings``, makes the stages in ``build``, and says in
    ``sizes_for`` and ``check_fits`` how it depends on the data. docs/models.md has an example.
    """

    input_kind: ClassVar[str] = "table"
    learning_rate: ClassVar[float] = 0.01

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings)
        check_integer("model.seed", settings["seed"], least=0)
        check_choice("model.loss", settings["loss"], ("mse", "surrogate"))
        self._check_trajectories(settings.get("trajectories"), settings)
        noise = Noise.of(settings["noise"])
        self.save_hyperparameters(settings | {"noise": noise.as_dict(), "seed": int(settings["seed"])})
        self._evaluated: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.build()
        self.set_members([settings["seed"]], [noise], stacked=False)
        if settings.get("trajectories"):
            self.trajectories = settings["trajectories"]
        if settings["loss"] == "surrogate":
            check_surrogate(self)

    def predict(self, rows: Any) -> Any:
        """A DataFrame of predictions for raw rows or SMILES, in the file's own units. See ``qgnn.predict``.

        Calling the model itself takes and gives scaled values.
        """
        return predict(self, rows)

    @property
    def trajectories(self) -> int | None:
        """The statevectors that sample the noise for each sample, or None for exact noise. It can be set."""
        return self.circuit.trajectories

    @trajectories.setter
    def trajectories(self, count: int | None) -> None:
        self._check_trajectories(count, self.hparams)
        self.circuit.trajectories = count
        if "trajectories" in self.hparams:
            record_hyperparameters(self, {"trajectories": count})

    @staticmethod
    def _check_trajectories(count: int | None, settings: Mapping[str, Any]) -> None:
        if count is not None:
            check_integer("model.trajectories", count)
            if settings["loss"] == "surrogate":
                raise InputError("the surrogate loss cannot be sampled; leave model.trajectories unset")

    def outputs(self, inputs: Any, rows: np.ndarray | None = None) -> torch.Tensor:
        """``predict_members`` as a task takes it: (members, samples, outputs)."""
        outputs = self._member_outputs(inputs, rows)
        if outputs.shape[2] != self.task.n_outputs:
            raise InputError(
                f"{self.task.name} needs {self.task.n_outputs} outputs a sample; "
                f"{type(self).__name__} gives {outputs.shape[2]}"
            )
        return outputs

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, torch.Tensor]:
        inputs, targets, rows = unpack(batch)
        targets = by_member(targets, rows, len(self.seeds))
        if self.hparams["loss"] == "surrogate":
            losses = surrogate_losses(self, inputs, targets, rows)
        else:
            outputs = self.outputs(inputs, rows)
            if self.circuit.trajectories and len([*self.parameters()]) > len([*self.circuit.parameters()]):
                # A head's gradient holds the circuit's outputs, which must not share the error's draws.
                outputs = self.outputs(inputs, rows).detach() + (outputs - outputs.detach())
            losses = self.task.loss(outputs, targets)
        # Members share no parameter, so each gets the gradient of its own loss.
        loss = losses.sum()
        if not math.isfinite(loss.item()):
            raise InputError(
                f"the training loss is {loss.item()} in epoch {self.current_epoch + 1}; "
                "check the data for huge or missing values, or lower the learning rate"
            )
        return {"loss": loss, "member_losses": losses.detach()}

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        inputs, targets, rows = unpack(batch)
        pair = self.outputs(inputs, rows), by_member(targets, rows, len(self.seeds))
        self._log_scores(*pair, means=True)
        if not all(metric.is_mean for metric in self.task.metrics):
            self._evaluated.append(pair)

    def on_validation_epoch_end(self) -> None:
        if self._evaluated:
            outputs, targets = (torch.cat(parts, 1) for parts in zip(*self._evaluated, strict=True))
            self._evaluated.clear()
            self._log_scores(outputs, targets, means=False)

    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end

    def _log_scores(self, outputs: torch.Tensor, targets: torch.Tensor, means: bool) -> None:
        """Metrics that are ``means`` are logged by the batch, and the others once for the whole split."""
        names = [metric.name for metric in self.task.metrics if metric.is_mean == means]
        if not names:
            return
        if not means and self.trainer.world_size > 1:
            parts: Any = self.all_gather((outputs, targets))
            outputs, targets = (gathered.transpose(0, 1).flatten(1, 2) for gathered in parts)
        histories = self.member_histories or [None] * len(outputs)
        scores = self.task.member_scores(outputs, targets, [(own or self).scaling for own in histories])
        for name in (name for name in names if not np.isnan(scores[name]).all()):
            key, mean = f"{'test' if self.trainer.testing else 'val'}_{name}", np.nanmean(scores[name])
            self.log(key, torch.tensor(mean, device=self.device), batch_size=targets.shape[1], sync_dist=True)

    def predict_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return self(batch[0] if isinstance(batch, tuple | list) else batch)

    def configure_optimizers(self) -> Any:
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
