"""The part of a checkpoint that says what wrote it."""

from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl

from qgnn.data import History
from qgnn.errors import InputError
from qgnn.models import atom_order, format1

FORMAT = 2


def header(model: pl.LightningModule) -> dict[str, Any]:
    kind = type(model)
    home = "qgnn" if kind.__module__.startswith("qgnn.models.") else kind.__module__
    rdkit = atom_order.describe(_takes_molecules(model))
    return {"format": FORMAT, **rdkit, "class_path": f"{home}.{kind.__qualname__}"}


def history_of(model: pl.LightningModule, checkpoint: Mapping[str, Any]) -> History | None:
    """None if the model was saved before it had met any data."""
    if checkpoint["qgnn"]["format"] > 1:
        saved = checkpoint["qgnn"]["history"]
        return saved and History.from_dict(saved)
    return format1.history_of(model, checkpoint)


def check_header(checkpoint: Mapping[str, Any]) -> None:
    if "qgnn" not in checkpoint:
        raise InputError("this checkpoint was not written by a qgnn model")
    if checkpoint["qgnn"]["format"] > FORMAT:
        raise InputError(
            f"this checkpoint has format {checkpoint['qgnn']['format']}, newer than {FORMAT}; upgrade qgnn"
        )


def check_compatible(model: pl.LightningModule, checkpoint: Mapping[str, Any]) -> None:
    """Refuses saved parameters that would not fit the model, or would fit it with another meaning."""
    if _takes_molecules(model):
        atom_order.check(checkpoint["qgnn"])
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


def _takes_molecules(model: pl.LightningModule) -> bool:
    return getattr(model, "input_kind", None) == "molecules"
