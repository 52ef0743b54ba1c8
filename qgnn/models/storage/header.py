"""The part of a checkpoint that says what wrote it, and what that had taken from its data."""

from collections.abc import Mapping
from typing import Any

import torch

from qgnn.data import History
from qgnn.errors import InputError
from qgnn.models.storage import format1

FORMAT = 2


def describe(model: torch.nn.Module) -> dict[str, Any]:
    kind = type(model)
    home = "qgnn" if kind.__module__.startswith("qgnn.models.") else kind.__module__
    return {"format": FORMAT, "class_path": f"{home}.{kind.__qualname__}"}


def memory_in(checkpoint: Mapping[str, Any], model: Any) -> tuple[Mapping[str, Any], History | None]:
    """The sizes, and the history unless the model was saved before it had met any data."""
    if not (header := checkpoint.get("qgnn")):
        raise InputError("this checkpoint was not written by a qgnn model")
    if header["format"] > FORMAT:
        raise InputError(f"this checkpoint has format {header['format']}, newer than {FORMAT}; upgrade qgnn")
    sizes = header.get("sizes") or format1.sizes_in(checkpoint)
    if header["format"] == 1:
        return sizes, format1.history_of(model, checkpoint)
    return sizes, header["history"] and History.from_dict(header["history"])


def check_shapes(model: torch.nn.Module, checkpoint: Mapping[str, Any]) -> None:
    own, theirs = (
        {name: tuple(value.shape) for name, value in state.items()}
        for state in (model.state_dict(), checkpoint["state_dict"])
    )
    for name in own.keys() | theirs.keys():
        if own.get(name) != theirs.get(name):
            raise InputError(
                f"the checkpoint does not fit the model: {name} has shape {theirs.get(name)} there "
                f"and {own.get(name)} here"
            )
