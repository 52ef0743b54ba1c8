"""Tables, the inputs that a model takes unless it says otherwise. Their width is its ``n_features``."""

from typing import Any

import torch

from qgnn.errors import InputError


def table_sizes(inputs: Any) -> dict[str, int]:
    return {"n_features": inputs.shape[1]} if isinstance(inputs, torch.Tensor) and inputs.ndim == 2 else {}


def check_table(model: Any, inputs: Any, unset: int | None = None, needs_width: bool = False) -> None:
    """Until it has a width, the model takes the ``unset`` one; or any; or with ``needs_width`` none."""
    if not (sizes := table_sizes(inputs)):
        got = f"shape {tuple(inputs.shape)}" if isinstance(inputs, torch.Tensor) else type(inputs).__name__
        raise InputError(f"{type(model).__name__} takes a (samples, features) table; the data gives {got}")
    expected = model.hparams.get("n_features") or unset
    if expected is None and needs_width:
        raise InputError("give n_features, or fit the model first, so that it can size its layers")
    if expected not in (None, sizes["n_features"]):
        raise InputError(f"model.n_features is {expected}, but the data has {inputs.shape[1]} features")
