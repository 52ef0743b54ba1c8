"""Reading a checkpoint, and the run config that it carries."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pytorch_lightning as pl

from qgnn.data import recall_history
from qgnn.data.history import HISTORY
from qgnn.errors import InputError
from qgnn.models import SavedCode, parse_checkpoint
from qgnn.tasks import TASKS

FORMAT = 2
LAST = Path("checkpoints", "last.ckpt")
CHECKPOINT_OF = {"config.yaml": LAST, "config.json": Path("model.ckpt"), "tuned.yaml": Path("tuned.ckpt")}
"""The configs that fit, sweep and tune write, and the checkpoint beside each."""
SUMMARY = "summary.json"
RUN_KEY = "qgnn_run"


@dataclass(frozen=True)
class SavedRun:
    """A checkpoint that is whole, read under ``weights_only``. None of its code has run."""

    path: Path
    contents: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a checkpoint file, or that in the folder of a fit, of a sweep's run or of a tuning."""
        path = path.expanduser()
        if path.is_dir():
            path = next(filter(Path.is_file, map(path.joinpath, CHECKPOINT_OF.values())), path / LAST)
        if not path.is_file():
            raise InputError(f"ckpt_path: there is no file {path}")
        contents = parse_checkpoint(path.read_bytes(), f"ckpt_path: {path}")
        if max(contents.get(key, {}).get("format", 0) for key in (RUN_KEY, "qgnn")) > FORMAT:
            raise InputError(f"ckpt_path: {path} has a newer format than this qgnn reads; upgrade qgnn")
        return cls(path, contents)

    @property
    def settings(self) -> dict[str, Any]:
        """The run's config; only the model if a script's own Trainer saved it; empty if nothing is known."""
        if RUN_KEY in self.contents:
            return deepcopy(self.contents[RUN_KEY]["config"])
        if "qgnn" in self.contents:
            # LightningCLI's own keys start with an underscore.
            saved = deepcopy(self.contents["hyper_parameters"])
            arguments = {name: value for name, value in saved.items() if not name.startswith("_")}
            return {"model": {"class_path": self.contents["qgnn"]["class_path"], "init_args": arguments}}
        return {}

    @property
    def code(self) -> SavedCode:
        return SavedCode.of(self.contents, self.path)

    @property
    def data_may_predict(self) -> bool:
        """False if the run's datamodule had no ``write_predictions``, so predicting need not import it."""
        return self.contents.get(RUN_KEY, {}).get("data_predicts", True)

    @property
    def has_known_task(self) -> bool:
        """False if its task is one of the user's, whose module is still to be imported."""
        states = [state for state in self.contents.values() if isinstance(state, dict)]
        histories = [self.contents.get("qgnn", {}).get("history"), *(state.get(HISTORY) for state in states)]
        return all(saved["task"]["name"] in TASKS for saved in histories if saved and "task" in saved)

    @property
    def resumable(self) -> bool:
        return "optimizer_states" in self.contents

    def load_weights(self, model: pl.LightningModule) -> None:
        recall_history(model, self.contents)
        model.on_load_checkpoint(self.contents)
        try:
            model.load_state_dict(self.contents["state_dict"], strict=model.strict_loading)
        except RuntimeError as error:
            reason = str(error).splitlines()[1].strip()
            raise InputError(f"the model settings do not fit the weights in {self.path}: {reason}") from error
