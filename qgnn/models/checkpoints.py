"""The part of a checkpoint that says what wrote it."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import pytorch_lightning as pl

from qgnn.errors import InputError

FORMAT = 1
_version = cache(version)


def header(model: pl.LightningModule) -> dict[str, Any]:
    """RDKit's version is kept because its canonical atom order decides which atom is on which wire."""
    kind = type(model)
    home = "qgnn" if kind.__module__.startswith("qgnn.models.") else kind.__module__
    return {"format": FORMAT, "rdkit": _version("rdkit"), "class_path": f"{home}.{kind.__qualname__}"}


def check_header(checkpoint: Mapping[str, Any]) -> None:
    if "qgnn" not in checkpoint:
        raise InputError("this checkpoint was not written by a qgnn model")
    if checkpoint["qgnn"]["format"] > FORMAT:
        raise InputError(
            f"this checkpoint has format {checkpoint['qgnn']['format']}, newer than {FORMAT}; upgrade qgnn"
        )


def check_compatible(model: pl.LightningModule, checkpoint: Mapping[str, Any]) -> None:
    """Refuses saved parameters that would not fit the model, or would fit it with another meaning."""
    saved = checkpoint.get("hyper_parameters", {})
    if saved.get("elements") not in (None, model.hparams.get("elements") or saved.get("elements")):
        raise InputError(
            f"model.elements is {model.hparams['elements']}, but the checkpoint's is {saved['elements']}"
        )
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
