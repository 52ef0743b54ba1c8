"""What a checkpoint of format 1, which does not list its training rows, says of its data."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from qgnn.data import Batches, History, Samples, Scaling, unpack
from qgnn.errors import InputError

_DIABETES_COLUMNS = {"age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"}
_TOLERANCE = 1e-4  # a fit may have been in float32


def sizes_in(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the models of that release took from their data."""
    settings = checkpoint.get("hyper_parameters", {})
    return {name: settings[name] for name in ("n_features", "n_qubits", "elements") if name in settings}


def history_of(model: Any, checkpoint: Mapping[str, Any]) -> History:
    data = checkpoint.get("qgnn_run", {}).get("config", {}).get("data")
    settings = checkpoint.get("hyper_parameters", {})
    if scaling := settings.get("scaling"):
        # Every table is clipped but that of the diabetes protocol.
        names = set(scaling["features"])
        diabetes = data["class_path"].endswith("DiabetesDataModule") if data else names <= _DIABETES_COLUMNS
        scaling = Scaling(**{"clip": bool(names) and not diabetes} | scaling)
    error = _final_training_error(checkpoint)
    if error is None or settings["shots"] or model.hparams["shots"]:
        return History(scaling, None, config=data)
    weights = {name: value.clone() for name, value in checkpoint["state_dict"].items()}
    disproves = partial(_gives_other_error, model, weights, settings["noise"], error)
    return History(scaling, None, config=data, disproves=disproves)


def _final_training_error(checkpoint: Mapping[str, Any]) -> float | None:
    measured = checkpoint.get("callbacks", {}).get("GeneralizationGap", {}).get("history", {})
    final = [entry["values"] for entry in measured.values() if entry["step"] == checkpoint["global_step"]]
    return final[-1].get("train_mse", [None])[0] if final else None


@torch.no_grad()
def _gives_other_error(
    model: Any, weights: Mapping[str, Any], noise: Any, error: float, samples: Samples
) -> bool:
    saved = model.member(0).cpu()
    saved.load_state_dict(weights)
    saved.noise = noise
    try:
        squares = [(saved(x) - y).square().sum() for x, y, _ in map(unpack, Batches(samples))]
    except InputError:  # it cannot even take these samples
        return True
    return not math.isclose(sum(squares) / len(samples), error, rel_tol=_TOLERANCE, abs_tol=1e-12)
