"""Opening a trained model from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from qgnn.errors import InputError
from qgnn.runs.config.flags import as_flags
from qgnn.runs.precedence import CommandSettings
from qgnn.runs.saving.saved_run import SavedRun
from qgnn.runs.training.building import build_model
from qgnn.user_code import UserCode, names_in


def load(path: str | Path, settings: Mapping[str, Any] | None = None) -> Any:
    """The trained LightningModule, on the CPU and in evaluation mode, with its scaling and classes.

    Code of your own that it names is checked against the checkpoint before it runs.

    Args:
        path: a checkpoint, or the folder of a fit, of a sweep's run or of ``qgnn tune``.
        settings: replace the run's, by their flags' names, as in ``{"model.noise.beta": 0.1}``.

    Example:
        >>> model = load("runs/diabetes/version_0")  # doctest: +SKIP
        >>> model.predict({"bmi": 31.2, "s5": 5.1}).shape  # doctest: +SKIP
        (1, 1)
    """
    saved = SavedRun.load(Path(path))
    if not saved.settings:
        raise InputError(f"{saved.path} does not name its model; use its class's load_from_checkpoint")
    command = CommandSettings("load", (), saved, as_flags(settings or {}))
    with command.running() as config, torch.random.fork_rng(devices=[]):
        model = build_model(config, saved)
        code = UserCode.find(names_in(config.as_dict()))
    code.leave_importable()
    return model.eval()
