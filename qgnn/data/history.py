"""What a trained model remembers of its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch

from qgnn.data.coverage import Coverage
from qgnn.data.keys import NO_KEYS, ROW, SCAFFOLD, is_tied, pair_off, repeat_by_chance
from qgnn.data.samples import Samples
from qgnn.data.scaling import Scaling
from qgnn.errors import InputError
from qgnn.tasks import Regression, Task

PARTS = ("train", "val", "test", "spare")
"""Where a row can go. Spare rows are those on the training side that ``n_train`` leaves unused."""
HISTORY = "qgnn_history"
"""The attribute of a LightningModule that holds its ``History``, and its key in a datamodule's state."""


@dataclass(frozen=True, eq=False)
class History:
    """The scaling and the task that a model was trained under, and the rows that it has met.

    rows: the keys in each of ``PARTS``, in order. None if a checkpoint of format 1 does not say.
    target: the name of the column that it predicts, if it was trained on a user's file.
    config: for a checkpoint of format 1, the ``data`` block of its run, to draw the split again.
    disproves: for such a checkpoint, whether its own measurements show that samples are not its training set.
    salts: the ``data.salts`` of its molecules, if it was trained on a user's.
    coverage: the range of its training molecules, if that is known.
    """

    scaling: Scaling | None
    rows: Mapping[str, np.ndarray] | None = field(default_factory=dict)
    task: Task = field(default_factory=Regression)
    target: str | None = None
    config: Mapping[str, Any] | None = None
    disproves: Callable[[Samples], bool] | None = None
    salts: str | None = None
    coverage: Coverage | None = None

    def keys(self, *parts: str) -> np.ndarray:
        return np.concatenate([(self.rows or {}).get(part, NO_KEYS) for part in parts])

    def followed_by(self, later: History) -> History:
        """After a further fit. A row that was once trained on stays so, even if the data has lost it."""
        if later is self or later.rows is None:
            return self
        rows = {}
        for part in PARTS:
            before, placed = self.keys(part), later.keys(*(["train"] if part == "train" else PARTS))
            rows[part] = np.vstack([later.keys(part), before[pair_off(before[:, ROW], placed[:, ROW]) < 0]])
        adds_rows = any(len(rows[part]) > len(later.keys(part)) for part in PARTS)
        coverage = self.coverage.joined(later.coverage) if self.coverage else later.coverage
        is_alike = (self.scaling, self.task, coverage) == (later.scaling, later.task, later.coverage)
        if is_alike and not adds_rows:
            return later
        target, salts = later.target or self.target, later.salts or self.salts
        return History(self.scaling, rows, self.task, target, salts=salts, coverage=coverage)

    def trained_on(self, keys: np.ndarray, ties: np.ndarray) -> np.ndarray:
        """Whether each row, its molecule or its group was trained on. A twin that was held out was not."""
        train = self.keys("train")
        held_out = pair_off(keys[:, ROW], self.keys("val", "test")[:, ROW]) >= 0
        return is_tied(ties, train) | (np.isin(keys[:, ROW], train[:, ROW]) & ~held_out)

    def leaks_into(self, keys: np.ndarray, ties: np.ndarray) -> bool:
        """Whether more of these rows were trained on than chance would repeat."""
        train = self.keys("train")
        if not self.trained_on(keys, ties).any():
            return False
        return bool(is_tied(ties, train).any()) or not repeat_by_chance(keys[:, ROW], train[:, ROW])

    def check_task(self, task: Task | None) -> None:
        if task and task.name != self.task.name:
            raise InputError(
                f"the model was trained for {self.task.name}, but the data's task is {task.name}"
            )

    def as_dict(self) -> dict[str, Any]:
        """Plain data and tensors, for a checkpoint."""
        tensors = {part: _stored(keys) for part, keys in (self.rows or {}).items() if len(keys)}
        rows = None if self.rows is None else tensors
        scaling = self.scaling and asdict(self.scaling)
        saved = {"scaling": scaling, "rows": rows, "task": self.task.as_dict(), "config": self.config}
        coverage = self.coverage and [list(self.coverage.elements), list(self.coverage.most)]
        return saved | {"target": self.target, "salts": self.salts, "coverage": coverage}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> History:
        rows = saved["rows"] and {part: _widened(keys) for part, keys in saved["rows"].items()}
        task = Task.named(**saved["task"]) if "task" in saved else Regression()
        scaling = saved["scaling"] and Scaling(**saved["scaling"])
        salts = saved.get("salts", "refuse")
        coverage = Coverage(*map(tuple, saved["coverage"])) if saved.get("coverage") else None
        return cls(scaling, rows, task, saved.get("target"), saved["config"], salts=salts, coverage=coverage)

    def __deepcopy__(self, memo: dict[int, Any]) -> History:
        return self


def _stored(keys: np.ndarray) -> torch.Tensor:
    """Without the last columns, of scaffolds and parents, where they are empty."""
    width = max(SCAFFOLD, int(np.flatnonzero(keys.any(axis=0))[-1]) + 1)
    return torch.from_numpy(keys[:, :width].copy())


def _widened(keys: torch.Tensor) -> np.ndarray:
    return np.pad(keys.numpy(force=True), [(0, 0), (0, NO_KEYS.shape[1] - keys.shape[1])])


def recall_history(module: torch.nn.Module, checkpoint: Mapping[str, Any]) -> None:
    """Gives a user's LightningModule the history that one of our datamodules saved in its checkpoint.

    Call it from ``on_load_checkpoint``, for ``load_from_checkpoint``. A Trainer's ``ckpt_path`` does it.
    """
    for state in checkpoint.values():
        if isinstance(state, dict) and HISTORY in state:
            setattr(module, HISTORY, History.from_dict(state[HISTORY]))
