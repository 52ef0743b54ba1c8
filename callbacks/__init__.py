"""Lightning callbacks for a quantum model, a stack of them, or any classical LightningModule.

Example:
    >>> import pytorch_lightning as pl, datamodules, qgnn
    >>> gap, d_eff, gamma = GeneralizationGap(), EffectiveDimension(), OutputGradientNorm()
    >>> trainer = pl.Trainer(
    ...     callbacks=[gap, d_eff, gamma, NoiseProgramming(sigma=0.01)], max_epochs=2, accelerator="cpu",
    ...     logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
    ... )
    >>> trainer.fit(qgnn.QuantumRegressor(), datamodules.DiabetesDataModule())
    >>> gap.latest["gen_gap"].shape, d_eff.latest["eigenvalues"].shape, gamma.latest["gamma"].shape
    ((1,), (1, 40), (1, 72))
"""

from callbacks.gap import GeneralizationGap
from callbacks.programming import NoiseProgramming
from callbacks.sensitivity import EffectiveDimension, OutputGradientNorm

__all__ = ["EffectiveDimension", "GeneralizationGap", "NoiseProgramming", "OutputGradientNorm"]
