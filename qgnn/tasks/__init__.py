"""Everything that depends on what is predicted. Importing it does not load torch."""

from collections.abc import Mapping
from typing import Any

from qgnn.tasks.classification import Classification
from qgnn.tasks.controls import Control
from qgnn.tasks.multilabel import MultiLabel
from qgnn.tasks.regression import Regression
from qgnn.tasks.scoring import Metric, Scoring
from qgnn.tasks.task import TASKS, Task

__all__ = [
    "TASKS",
    "Classification",
    "Control",
    "Metric",
    "MultiLabel",
    "Regression",
    "Scoring",
    "Task",
    "scoring_of",
]


def scoring_of(summary: Mapping[str, Any]) -> Scoring:
    """That of a run, from its summary alone, so that its task's code is not needed."""
    if not (saved := summary.get("scoring")):
        mse = Regression().scoring.primary
        return Scoring(Regression.name, (mse,), mse, mse)
    metrics = tuple(Metric(**metric) for metric in saved["metrics"])
    return Scoring(saved["task"], metrics, Metric(**saved["primary"]), Metric(**saved["gap"]))
