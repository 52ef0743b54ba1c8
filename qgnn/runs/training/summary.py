"""What a finished run reports, member by member."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytorch_lightning as pl

from qgnn.data import SplitReader
from qgnn.models import members_of, purities, routes_of

FORMAT = 1


def summarise(trainer: pl.Trainer) -> list[dict[str, Any]]:
    """Plain data for each member: its last measurements, its sizes and, after a fit, its history."""
    model, splits = members_of(trainer.lightning_module), SplitReader(trainer)
    summaries: list[dict[str, Any]] = [{"format": FORMAT} for _ in range(model.count)]
    columns = {name: values for found in measuring(trainer) for name, values in found.latest.items()}
    # The spectrum is for plots; it would outweigh the rest of a sweep's summaries.
    columns.pop("eigenvalues", None)
    shared: dict[str, Any] = {
        "n_params": model.parameter_count,
        "n_circuit_params": len(model.circuit_columns),
    }
    if (circuit := model.circuit_columns.tolist()) != list(range(len(circuit))):
        shared["circuit_columns"] = circuit
    if columns or model.is_quantum:
        shared |= {"n_train": splits.size("train"), "n_test": splits.size("test")}
        shared["scoring"] = splits.task.scoring.as_dict()
        if splits.all_samples():
            has_units = any(metric.is_scaled for metric in splits.task.metrics)
            shared["scaled"] = has_units and splits.scalings(model.count)[0] is not None
            shared["target"] = splits.history().target
    if (g := model.noisy_locations(splits)) is not None:
        columns["g"] = g
    shared["target_unit"] = getattr(getattr(trainer, "datamodule", None), "target_unit", None)
    can_call = can_inspect(trainer)
    shared["routes"] = can_call and routes_of(model.module, splits)
    for summary, s2 in zip(summaries, purities(model.module, splits) if can_call else (), strict=False):
        if s2 is not None:
            summary["s2"] = s2
    for member, summary in enumerate(summaries):
        summary |= {
            name: values[member].tolist()
            for name, values in columns.items()
            if not np.isnan(values[member]).any()
        }
        summary |= {name: value for name, value in shared.items() if value}
        if trainer.state.fn == "fit":
            summary |= {"epochs": trainer.current_epoch, "history": {}}
            for epoch, _, name, value in measurements(trainer, member):
                summary["history"].setdefault(str(epoch), {})[name] = value
    return summaries


def can_inspect(trainer: pl.Trainer) -> bool:
    """Only a measurement asks of a user's module that it can be called on a batch's inputs."""
    return members_of(trainer.lightning_module).is_quantum or bool(measuring(trainer))


def measurements(trainer: pl.Trainer, member: int) -> Iterator[tuple[int, int, str, float]]:
    """(epochs done, step, name, value) of every scalar measured on a member, in order of time."""
    entries = [entry for found in measuring(trainer) for entry in found.history.items()]
    for epoch, entry in sorted(entries, key=lambda pair: pair[0]):
        for name, values in entry["values"].items():
            if not np.isnan(values[member]):
                yield epoch, entry["step"], name, values[member]


def measuring(trainer: pl.Trainer) -> list[Any]:
    """The callbacks that keep results as ``callbacks.measurement.Measurement`` does."""
    return [found for found in trainer.callbacks if {"latest", "history"} <= {*dir(found)}]  # type: ignore[attr-defined]
