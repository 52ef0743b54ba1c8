"""A model as one or more members, and its predictions as a function of their parameters and noise."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.compiler.placement import Placed
from qgnn.compiler.shots import ShotSampler
from qgnn.data import by_member, take
from qgnn.engines.circuit import count_locations
from qgnn.internals.of_lightning import is_in_a_run, record_hyperparameters
from qgnn.internals.of_torch import all_parameters
from qgnn.layer import NoisyTorchLayer
from qgnn.layer.inspection import placed_circuits
from qgnn.models.stages import MemberStage, Parameters, call_by_member, call_method, of_member, part
from qgnn.models.tables import TableInputs
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise


class StackableModel(pl.LightningModule):
    """The part of ``QuantumModel`` that predicts."""

    stages: ClassVar[tuple[str, ...]] = ("circuit", "readout")
    """The submodules that ``evaluate`` runs, in order. Any but ``circuit`` may be any torch module."""
    table_inputs: ClassVar[TableInputs] = TableInputs()
    circuit: NoisyTorchLayer

    def set_members(self, seeds: Sequence[int], noises: Sequence[Noise], stacked: bool) -> None:
        self.seeds, self.noises, self.stacked = tuple(seeds), tuple(noises), stacked
        self.stack_noise = StackNoise.of(noises)
        self.circuit.hand_to_model(self.stack_noise, seeds)
        record_hyperparameters(self, {"seed": int(seeds[0]), "noise": noises[0].as_dict()})

    def with_members(
        self, values: Parameters, seeds: Sequence[int], noises: Sequence[Noise], stacked: bool
    ) -> Self:
        """A copy with other parameters and members."""
        shared = self.noises, self.stack_noise, self.circuit.sampler
        substitutes: dict[int, object] = {id(value): value for value in shared}
        for name, parameter in self.named_parameters():
            substitutes[id(parameter)] = torch.nn.Parameter(values[name], parameter.requires_grad)
        twin = copy.deepcopy(self, substitutes)
        twin.set_members(seeds, noises, stacked)
        return twin

    def member(self, index: int) -> Self:
        """A copy of one member, as a model on its own."""
        own = {name: value[index].detach().clone() for name, value in self.member_parameters().items()}
        return self.with_members(own, [self.seeds[index]], [self.noises[index]], stacked=False)

    def member_parameters(self) -> dict[str, torch.Tensor]:
        """The parameters by name, each with a leading member axis, even outside a stack."""
        return {name: value if self.stacked else value[None] for name, value in self.named_parameters()}

    @property
    def has_circuit(self) -> bool:
        return True

    @property
    def noise(self) -> Noise:
        return self.noises[0]

    @noise.setter
    def noise(self, value: Noise | Mapping[str, Any]) -> None:
        self.set_members(self.seeds, [Noise.of(value)] * len(self.seeds), self.stacked)

    def forward(self, inputs: Any) -> torch.Tensor:
        """(samples,) or (samples, outputs): logits, or scaled targets. A stack's have a member axis first."""
        return self._member_outputs(inputs).squeeze(2 if self.stacked else (0, 2))

    def _member_outputs(self, inputs: Any, rows: np.ndarray | None = None) -> torch.Tensor:
        """``predict_members`` as (members, samples, outputs)."""
        kind = type(self)
        if (kind.evaluate, kind.predict_members) != (StackableModel.evaluate, StackableModel.predict_members):
            return torch.atleast_3d(self.predict_members(inputs, rows))
        # This saves two views, each of which costs as much as a few samples.
        return self.run_stages(
            all_parameters(self), inputs, rows, self._present_noise(), self.circuit.sampler
        )

    def predict_members(self, inputs: Any, rows: np.ndarray | None = None) -> torch.Tensor:
        """(members, samples). Member m sees the inputs ``rows[m]``, or all of them."""
        return self.evaluate_members(
            all_parameters(self), inputs, rows, self._present_noise(), self.circuit.sampler
        )

    def _present_noise(self) -> StackNoise:
        """A training step meets its own drift, and all else the average."""
        noise = self.stack_noise
        if noise.form.structure.drifts and self.training and torch.is_grad_enabled() and is_in_a_run(self):
            return noise.at_step(self.seeds, self.global_step)
        return noise

    @classmethod
    def bypasses_evaluate(cls) -> bool:
        """Whether a subclass may predict something other than what ``evaluate`` gives."""
        own = cls.forward, cls.predict_members
        return own != (StackableModel.forward, StackableModel.predict_members)

    def evaluate_members(
        self,
        parameters: Parameters,
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """``predict_members`` as a pure function of any members' parameters and noise."""
        if type(self).evaluate is StackableModel.evaluate:
            return self.evaluate(parameters, inputs, rows, noise, sampler)
        # A user's own may call any submodule, so the model holds each member's parameters and noise in turn.
        predictions = []
        for member in range(len(noise.variants)):
            own = of_member(self, self.stacked, parameters, member)
            seen = inputs if rows is None else take(inputs, rows[member])
            own_noise, shots = noise.select(np.array([member])), sampler and sampler.of_member(member)
            with self.circuit.running_with(own_noise, shots):
                result = call_method(self, "evaluate", own, own, seen, None, own_noise, shots)
            predictions.append(result[0].squeeze(1) if result.ndim == 3 else result.reshape(-1))
        return torch.stack(predictions)

    def evaluate(
        self,
        parameters: Parameters,
        inputs: Any,
        rows: np.ndarray | None,
        noise: StackNoise,
        sampler: ShotSampler | None = None,
    ) -> torch.Tensor:
        """(members, samples) predictions, with a third axis if there are several outputs.

        A subclass's own is given one member at a time, and no ``rows``.
        """
        return self.run_stages(parameters, inputs, rows, noise, sampler).squeeze(2)

    def run_stages(
        self, parameters: Parameters, inputs: Any, rows: Any, noise: StackNoise, sampler: ShotSampler | None
    ) -> torch.Tensor:
        """(members, samples, outputs), for all members at once, so it may read no parameter but these."""
        self.check_fits(inputs)
        values: Any = None
        for name in self.stages:
            stage, own = getattr(self, name), part(parameters, f"{name}.")
            if name == "circuit":
                if values is not None:
                    inputs = values.flatten(0, 1)
                    rows = np.arange(len(inputs)).reshape(values.shape[:2])
                values = stage.evaluate(own, inputs, rows, noise, sampler)
                continue
            values = by_member(inputs.double(), rows, len(noise.variants)) if values is None else values
            if isinstance(stage, MemberStage):
                values = stage.of_members(own, values)
            else:
                values = call_by_member(stage, self.stacked, own, values)
        return values

    def check_fits(self, inputs: Any, origin: Callable[[int], str] | None = None) -> None:
        """Refuses inputs that the model cannot take. ``origin`` says where a sample came from."""
        self.table_inputs.check(self, inputs)

    def example_inputs(self) -> Any:
        """A batch of one sample that the model can take."""
        return self.table_inputs.example(self)

    def placed_circuits(self, inputs: Any) -> list[Placed]:
        """What the first member runs on the first of the inputs."""
        first = {name: value[:1] for name, value in self.member_parameters().items()}
        sample = take(inputs, np.arange(1))
        sample = sample.to(self.device) if isinstance(sample, torch.Tensor) else sample
        noise = self.stack_noise.select(np.arange(1))
        return placed_circuits(self, lambda: self.evaluate_members(first, sample, None, noise))

    def noisy_locations(self, inputs: Any) -> np.ndarray:
        """(samples,) g, the number of places at which the noise's channel acts, or its device errs."""
        if not self.has_circuit:
            return np.zeros(len(inputs), int)
        return np.full(len(inputs), count_locations(self.placed_circuits(inputs)[0].operations))
