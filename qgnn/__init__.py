"""Noisy hybrid quantum machine learning on PyTorch Lightning.

Names load on first use, so that ``qgnn --help`` and ``qgnn.theory`` do not wait for torch.
"""

from importlib import import_module
from typing import Any

from qgnn.safe_noise import allow_noise_in_checkpoints

_HOMES = {
    "HybridNetwork": "qgnn.models",
    "InputError": "qgnn.errors",
    "Noise": "qgnn.noise",
    "NoisyTorchLayer": "qgnn.layer",
    "QuantumCircuitModel": "qgnn.models",
    "QuantumGNN": "qgnn.models",
    "QuantumRegressor": "qgnn.models",
    "draw": "qgnn.models",
    "jacobian": "qgnn.models",
    "load": "qgnn.runs",
    "noise_jacobian": "qgnn.models",
    "noise_locations": "qgnn.models",
    "noise_orders": "qgnn.models",
    "predict": "qgnn.models",
    "read_sweep": "qgnn.studies.sweep.results",
    "report_figures": "qgnn.studies.report.build",
    "stack": "qgnn.models",
}
__all__ = [*_HOMES, "theory"]

allow_noise_in_checkpoints()


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("qgnn.theory")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'qgnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
