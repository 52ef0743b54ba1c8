"""Rows and SMILES in the user's own terms. The datamodules read them, and are reached by name alone."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import torch

from qgnn.data import Molecules
from qgnn.data.precision import cast_batch, network_dtype
from qgnn.models.stackable import StackableModel

if TYPE_CHECKING:
    import pandas


def predict(model: torch.nn.Module, rows: Any) -> pandas.DataFrame:
    """What ``qgnn predict`` would predict for these rows, in the units of the training file.

    Args:
        model: a qgnn model, or your own module once it has been trained on one of qgnn's datamodules.
        rows: a DataFrame, a dict or a list of dicts, matched by column name; an array or a list of rows, in
            the order of the training columns; SMILES or RDKit molecules; or one of these alone.

    Returns:
        A row for each, under a DataFrame's own index: ``prediction``, with a ``probability_<class>`` for
        each class, or a ``prediction_<target>`` for each of several targets, with a
        ``probability_<target>`` if they are yes or no. A model trained with ``salts: largest`` adds
        ``smiles_used``. A bad row raises ``InputError``.

    Example:
        >>> import datamodules, qgnn
        >>> model = qgnn.QuantumRegressor()
        >>> model.adapt(datamodules.DiabetesDataModule())
        >>> list(predict(model, {"bmi": 32.1, "s5": 4.86}))
        ['prediction']
    """
    return resolve_name("datamodules.predictions:predict_rows")(model, rows)


def as_inputs(model: torch.nn.Module, inputs: Any) -> Any:
    """What the model takes. Tensors and graphs are that already, and all else is rows as for ``predict``."""
    if isinstance(inputs, torch.Tensor | Molecules) or hasattr(inputs, "edge_index"):
        return inputs
    inputs = resolve_name("datamodules.predictions:model_inputs_of")(model, inputs)
    if isinstance(model, StackableModel):
        return inputs
    return cast_batch(inputs.collate() if isinstance(inputs, Molecules) else inputs, network_dtype(model))
