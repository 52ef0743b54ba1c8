"""Everything that depends on what is predicted. Importing it does not load torch."""

from qgnn.tasks.controls import Control
from qgnn.tasks.definitions import TASKS, Regression, Task, scoring_of
from qgnn.tasks.scoring import Metric, Scoring

__all__ = ["TASKS", "Control", "Metric", "Regression", "Scoring", "Task", "scoring_of"]
