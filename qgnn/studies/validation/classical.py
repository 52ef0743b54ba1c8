"""Fitting a task's classical controls, and choosing their settings on the folds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qgnn.data import Molecules, Samples
from qgnn.studies.data.folds import Partition, shares
from qgnn.studies.settings import best_of
from qgnn.studies.validation.entries import Entry, entry
from qgnn.studies.validation.features import Description, describe
from qgnn.tasks import Control, Metric


def classical_controls(
    train: Samples, test: Samples | None, parts: Sequence[Partition], metric: Metric, score_all: bool = True
) -> Iterator[Entry]:
    """An entry for each of the task's controls, at the candidate with the best ``metric`` on the folds.

    Without ``score_all``, one that reads the inputs and has nothing to choose gets no held-out score.
    """
    task, on_molecules = train.task, isinstance(train.inputs, Molecules)
    splits = {"train": train} | ({"test": test} if test else {})
    features, description = _features(splits)

    def held_out(control: Control, part: Partition) -> Iterator[list[float]]:
        own = part.rescaled(train)
        if description:
            x = description.features(description.descriptors[part.kept])
        else:
            x = features["train"] if on_molecules else _table(own.inputs)
        kept, unseen, y = x[part.kept], x[part.held_out], _array(own.targets)
        for predict in control.fit_all(kept, y[part.kept]):
            scores = task.evaluate(predict(unseen), y[part.held_out], part.scaling)
            yield [task.rescaled(scores, one, part.scaling, train.scaling) for one in task.metrics]

    def tuned(name: str, control: Control) -> Entry:
        best, cv = 0, {}
        if score_all or len(control.candidates) > 1 or not control.uses_inputs:
            means = np.tensordot(shares(parts), [[*held_out(control, part)] for part in parts], 1)
            # An AUC is undefined on a fold of one class.
            decisive = task.scoring.gap if np.isnan(means[:, task.metrics.index(metric)]).all() else metric
            best = best_of(decisive, means[:, task.metrics.index(decisive)])
            cv = {one.name: score for one, score in zip(task.metrics, means[best], strict=True)}
        setting, fit = list(control.candidates.items())[best]
        predict, summary = fit(features["train"], _array(train.targets)), dict[str, float]()
        for split, samples in splits.items():
            scores = task.evaluate(predict(features[split]), _array(samples.targets), train.scaling)
            summary |= {f"{split}_{key}": score for key, score in scores.items()}
        return entry(name, setting, task.metrics, cv, [summary])

    for control in task.controls:
        name = control.name + " on fingerprints and descriptors" * (on_molecules and control.uses_inputs)
        is_blind = control.uses_inputs and on_molecules and not description
        if reason := "needs each molecule's SMILES" if is_blind else control.refusal(features["train"]):
            yield entry(name, reason, task.metrics)
            continue
        try:
            yield tuned(name, control)
        except ValueError as error:  # a user's inputs may hold what only their model can read, such as NaN
            yield entry(name, f"could not be fitted: {str(error).splitlines()[0]}", task.metrics)


def _features(splits: dict[str, Samples]) -> tuple[dict[str, Any], Description | None]:
    """Each split's (samples, features), and the description of the training molecules if all have one."""
    molecules = {name: one.inputs for name, one in splits.items() if isinstance(one.inputs, Molecules)}
    if not molecules:
        return {name: _table(one.inputs) for name, one in splits.items()}, None
    known = {name: found for name, own in molecules.items() if (found := describe(own))}
    if len(known) < len(splits):
        return {name: np.empty((len(one), 0)) for name, one in splits.items()}, None
    return {name: own.features(known["train"].descriptors) for name, own in known.items()}, known["train"]


def _array(tensor: Any) -> np.ndarray:
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


def _table(inputs: Any) -> np.ndarray:
    return _array(inputs).reshape(len(inputs), -1)
