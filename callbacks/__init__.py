"""Lightning callbacks for a quantum model, a stack of them, or any classical LightningModule."""

from callbacks.gap import GeneralizationGap
from callbacks.programming import NoiseProgramming
from callbacks.sensitivity import EffectiveDimension, OutputGradientNorm

__all__ = ["EffectiveDimension", "GeneralizationGap", "NoiseProgramming", "OutputGradientNorm"]
