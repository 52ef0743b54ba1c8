"""The two measurements made from J, the Jacobian of the training predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from callbacks.measurement import Measurement
from callbacks.moments import check_spectrum_size, jacobian_moments
from callbacks.repeats import STDERR, with_standard_errors
from qgnn.errors import InputError, check_number
from qgnn.models import Members, members_of, surrogate_dimension
from qgnn.models.derivatives.surrogate import check_surrogate

_HISTOGRAM_BINS = 32
_PROFILE_LENGTH = 1024
_SMALLEST_PLOTTED = 1e-16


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
        spectra = any(isinstance(callback, EffectiveDimension) for callback in due)
        moments = jacobian_moments(self.members, self.splits, spectra)
        for callback in due:
            callback.record(trainer, callback.results(trainer, moments))
            name, values = callback.plotted()
            for writer in _writers(trainer):
                writer.add_histogram(name, values, trainer.global_step, bins=_HISTOGRAM_BINS)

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
        results["eigenvalues"] = eigenvalues[:, 0].clip(min=0) if eigenvalues.ndim > 2 else eigenvalues
        if self.surrogate:
            members = members_of(trainer.lightning_module)
            results["d_eff_surrogate"] = np.array([self._surrogate(members, k) for k in range(members.count)])
        return results

    def plotted(self) -> tuple[str, np.ndarray]:
        return "log10_eigenvalues", np.log10(self.latest["eigenvalues"].clip(min=_SMALLEST_PLOTTED))

    def _estimate(self, name: str, eigenvalues: np.ndarray) -> dict[str, np.ndarray]:
        results = {name: self._dimension(eigenvalues)}
        if eigenvalues.ndim > 2:
            results = with_standard_errors(results)
            # True directions below the noise cancel too, in all repeats alike, which a jackknife cannot see.
            cancelled = self._dimension(eigenvalues[:, 0].clip(max=0))
            results[name + STDERR] = np.hypot(results[name + STDERR], cancelled / 2)
        return results

    def _dimension(self, eigenvalues: np.ndarray) -> np.ndarray:
        # Sampling noise gives eigenvalues of either sign, which then cancel.
        return (eigenvalues / (np.abs(eigenvalues) + self.regulariser)).sum(axis=-1)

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
