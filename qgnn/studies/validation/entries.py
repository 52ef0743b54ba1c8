"""A model's or a control's row in a comparison, as sweep.json and tune.json hold it, and who wins."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qgnn.studies.settings import best_of
from qgnn.tasks import Metric

Entry = dict[str, Any]
Scores = Mapping[str, float]


def entry(
    name: str,
    setting: str,
    metrics: Sequence[Metric] = (),
    cv: Mapping[str, float] = {},
    fits: Sequence[Scores] = (),
) -> Entry:
    """Its held-out scores ``cv``, and the mean scores of its ``fits``' summaries. None where there is none.

    Example:
        >>> entry("SVM", "C 1", [Metric("auc", "AUC")], {"auc": 0.3}, [{"train_auc": 0.2}])
        {'name': 'SVM', 'setting': 'C 1', 'cv_auc': 0.3, 'train_auc': 0.2, 'test_auc': None}
    """
    scores = {f"cv_{metric.name}": cv.get(metric.name, math.nan) for metric in metrics}
    for key in (f"{split}_{metric.name}" for split in ("train", "test") for metric in metrics):
        scores[key] = float(np.mean([fit.get(key, math.nan) for fit in fits])) if fits else math.nan
    known = {key: float(score) if math.isfinite(score) else None for key, score in scores.items()}
    return {"name": name, "setting": setting, **known}


def unscored(entries: Iterable[Mapping[str, Any]]) -> list[str]:
    """A sentence for each control that has no score, since it might have been the best."""
    lacking = (one for one in entries if not any(isinstance(value, float) for value in one.values()))
    reasons = {one["name"]: one["setting"] for one in lacking}
    return [f"Left out of the comparison: {name} ({reason})." for name, reason in reasons.items()]


def better_than(metric: Metric, score: float, controls: Scores) -> list[str]:
    """The names of the controls that beat this score."""
    return [name for name, own in controls.items() if best_of(metric, [score, own]) == 1]


def against_controls(metric: Metric, score: float, controls: Scores) -> str:
    """A sentence that names each control that does better than ``score``, or as well."""
    better = better_than(metric, score, controls)
    equal = [name for name in controls if name not in better and not best_of(metric, [controls[name], score])]
    parts = [
        f"{opening}: {', '.join(f'{name} ({controls[name]:.4g})' for name in names)}."
        for opening, names in (("Controls that do better", better), ("As good", equal))
        if names
    ]
    return " ".join(parts) or "No control does as well."
