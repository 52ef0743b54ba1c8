"""The two measurements made from J, the Jacobian of the training predictions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from callbacks.measurement import Measurement
from callbacks.moments import check_spectrum_size, jacobian_moments
from callbacks.repeats import REPEATS, STDERR, with_standard_errors
from qgnn.errors import InputError, check_number
from qgnn.models import Members, members_of, surrogate_dimension
from qgnn.models.derivatives.surrogate import check_surrogate
from qgnn.models.sampling import sampling_aside, sampling_layers, trajectory_seconds

_HISTOGRAM_BINS = 32
_PROFILE_LENGTH = 1024
_SMALLEST_PLOTTED = 1e-16
# What one attempt to resolve d_eff by more trajectories may cost, and the standard error that will do.
_FINAL_SECONDS, _INTERIM_SECONDS = 120, 2
_WANTED_SHARE, _WANTED_DIRECTIONS = 0.02, 0.1


class _JacobianMeasurement(Measurement):
    """The first of these to fall due computes the Jacobian for all that are."""

    def results(self, trainer: pl.Trainer, moments: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def plotted(self) -> tuple[str, np.ndarray]:
        """The name and (members, length) values of the vector that TensorBoard shows."""
        raise NotImplementedError

    def measure(self, trainer: pl.Trainer, final: bool) -> None:
        if not self.splits.size("train"):
            return
        due = [
            callback
            for callback in trainer.callbacks  # type: ignore[attr-defined]
            if isinstance(callback, _JacobianMeasurement) and callback.is_due(trainer, final)
        ]
        dimensions = [callback for callback in due if isinstance(callback, EffectiveDimension)]
        moments = jacobian_moments(self.members, self.splits, bool(dimensions))
        for count in self._more_trajectories(final) if dimensions and self.is_sampled else ():
            if all(callback.is_resolved(moments["eigenvalues"]) for callback in dimensions):
                break
            with sampling_aside(self.members.module, count):
                moments = jacobian_moments(self.members, self.splits, True)
        for callback in due:
            callback.record(trainer, callback.results(trainer, moments))
            name, values = callback.plotted()
            for writer in _writers(trainer):
                writer.add_histogram(name, values, trainer.global_step, bins=_HISTOGRAM_BINS)

    def _more_trajectories(self, final: bool) -> Iterator[int]:
        """Rising counts, as far as their estimated cost allows. A clock would make results irreproducible."""
        module, (inputs, _, _) = self.members.module, next(iter(self.splits.batches("train", 0, 1)))
        jobs = REPEATS * self.members.count * self.splits.size("train") * self.splits.task.n_effective_outputs
        seconds = jobs * trajectory_seconds(module, lambda: self.members.predict(inputs, None))
        count = 4 * min(layer.trajectories or 1 for layer in sampling_layers(module))
        while 0 < count * seconds <= (_FINAL_SECONDS if final else _INTERIM_SECONDS):
            yield count
            count *= 4

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        super().on_train_end(trainer, pl_module)
        for writer in _writers(trainer):
            name, values = self.plotted()
            for index, value in enumerate(values.mean(axis=0)[:_PROFILE_LENGTH].tolist()):
                writer.add_scalar(f"final/{name}_by_index", value, index)


class EffectiveDimension(_JacobianMeasurement):
    """``d_eff`` = Σⱼ λⱼ / (λⱼ + regulariser), over the ``eigenvalues`` λ of JᵀJ / n.

    ``d_eff_circuit`` is the same from the circuit's columns of J, for a model that has a circuit.
    Both are (members,) numbers of directions, and the eigenvalues are (members, min(rows of J, parameters)).
    J has a row for each sample and each of the task's ``effective_outputs``, unless its label is missing.
    """

    def __init__(
        self,
        every_n_epochs: int | None = None,
        epochs: Sequence[int] | None = None,
        regulariser: float = 1e-4,
        surrogate: bool = False,
    ) -> None:
        """
        Args:
            every_n_epochs: The interval; 0 for none. Left unset with no ``epochs``, 10 times in a fit,
                or only at its end with ``surrogate``.
            epochs: Numbers of finished epochs to measure at; 0 is before training.
            regulariser: The eigenvalue that counts as half a dimension.
            surrogate: Also measure ``d_eff_surrogate``, from the noise-order surrogate.
        """
        super().__init__(every_n_epochs, epochs)
        check_number("d_eff.regulariser", regulariser)
        if regulariser == 0:
            raise InputError("d_eff.regulariser must be above 0")
        self.regulariser = regulariser
        self.surrogate = surrogate

    def automatic_interval(self, trainer: pl.Trainer) -> int:
        return 0 if self.surrogate else super().automatic_interval(trainer)

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        check_spectrum_size(members_of(pl_module), self.splits)
        if self.surrogate:
            check_surrogate(pl_module)

    on_test_start = on_fit_start

    def results(self, trainer: pl.Trainer, moments: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        eigenvalues = moments["eigenvalues"]
        results = self._estimate("d_eff", eigenvalues)
        if "circuit_eigenvalues" in moments:
            results |= self._estimate("d_eff_circuit", moments["circuit_eigenvalues"])
        results["eigenvalues"] = eigenvalues[:, 0].real.clip(min=0) if eigenvalues.ndim > 2 else eigenvalues
        if self.surrogate:
            members = members_of(trainer.lightning_module)
            results["d_eff_surrogate"] = np.array([self._surrogate(members, k) for k in range(members.count)])
        return results

    def plotted(self) -> tuple[str, np.ndarray]:
        return "log10_eigenvalues", np.log10(self.latest["eigenvalues"].clip(min=_SMALLEST_PLOTTED))

    def is_resolved(self, eigenvalues: np.ndarray) -> bool:
        """Whether the standard error of d_eff is a small part of it."""
        value, error = self._estimate("d_eff", eigenvalues).values()
        return bool((error <= np.maximum(_WANTED_SHARE * value, _WANTED_DIRECTIONS)).all())

    def _estimate(self, name: str, eigenvalues: np.ndarray) -> dict[str, np.ndarray]:
        # Sampling noise scatters eigenvalues round 0 in the complex plane, where these shares cancel.
        shares = (eigenvalues / (np.where(eigenvalues.real < 0, -1, 1) * eigenvalues + self.regulariser)).real
        if eigenvalues.ndim == 2:
            return {name: shares.sum(axis=-1)}
        results = with_standard_errors({name: shares.sum(axis=-1)})
        # Strong noise hides true directions, in all repeats alike, which a jackknife cannot see.
        hidden = (shares[:, 0].clip(max=0) ** 2).sum(axis=-1) / 2
        return results | {name + STDERR: np.hypot(results[name + STDERR], hidden)}

    def _surrogate(self, members: Members, member: int) -> float:
        [(inputs, _, _)] = self.splits.batches("train", member, batch_size=None)
        return surrogate_dimension(members.solo(member).module, inputs, self.regulariser)


class OutputGradientNorm(_JacobianMeasurement):
    """``gamma``, γᵢ = √(Σₐ Jₐᵢ² / n) as (members, parameters), and its (members,) mean ``gamma_mean``."""

    def results(self, trainer: pl.Trainer, moments: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        results = {"gamma_mean": moments["gamma"].mean(axis=-1), "gamma": moments["gamma"]}
        return with_standard_errors(results) if moments["gamma"].ndim > 2 else results

    def plotted(self) -> tuple[str, np.ndarray]:
        return "gamma", self.latest["gamma"]


def _writers(trainer: pl.Trainer) -> list[Any]:
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger.experiment for logger in loggers if isinstance(logger, TensorBoardLogger)]
