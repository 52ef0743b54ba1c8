"""Lets a user's module keep a ``Noise`` among its hyperparameters, and load under ``weights_only``."""

import sys
from importlib.abc import MetaPathFinder


def allow_noise_in_checkpoints() -> None:
    """Now if torch is loaded, and else as Lightning is, so that importing qgnn does not wait for torch."""
    if "torch" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _WithLightning())


class _WithLightning(MetaPathFinder):
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("pytorch_lightning.core.saving", "lightning.pytorch.core.saving"):
            _register()


def _register() -> None:
    from torch.serialization import add_safe_globals

    from qgnn.noise import Noise

    # It is plain data, and loading it runs nothing.
    add_safe_globals([Noise])
