"""The base of the bundled datamodules."""

import copy
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.data.batches import Batches
from qgnn.data.history import HISTORY, History
from qgnn.data.precision import cast_batch, network_dtype
from qgnn.data.samples import Samples, declared_task
from qgnn.data.scaling import Scaling
from qgnn.errors import InputError, check_integer
from qgnn.tasks import Regression

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")

logger = logging.getLogger(__name__)


class SplitDataModule(pl.LightningDataModule):
    """A datamodule whose splits fit in memory. A subclass implements ``samples``.

    Training batches are shuffled by the model's seed, member by member in a stack. Under a Trainer the
    data follows its module's history. A ``Task``, or its name, in the attribute ``task`` replaces regression.
    """

    scaling: Scaling | None = None
    """How ``samples`` scales a table. A trained model replaces it with its own."""
    target_unit: str | None = None
    """The unit of the targets as the model sees them, for axis labels."""
    _restored: History | None = None
    _following: tuple[History | None, bool] = None, True

    def __init__(self, batch_size: int | None = None) -> None:
        super().__init__()
        if batch_size is not None:
            check_integer("data.batch_size", batch_size)
        self.batch_size = batch_size

    def samples(self, split: Split) -> Samples | None:
        """The split, or None if there is none. Loads the data on first use."""
        raise NotImplementedError

    def member_rows(self, split: Split) -> np.ndarray | None:
        """(members, n) rows of ``samples(split)``, if each member of a stack has its own part."""
        return None

    def of_members(self, members: Sequence[int]) -> Self:
        """The data of these members of a stack."""
        return self

    def follow(self, history: History | None, fitting: bool = True) -> None:
        """Serves a model with this history from now on, or with None an untrained one."""
        history = history or self._restored
        following = history, fitting or history is None
        if following != self._following:
            self._serve(*following)

    def _serve(self, history: History | None, fitting: bool) -> None:
        self._following = history, fitting
        if history:
            self.scaling = history.scaling

    def follow_trainer(self) -> None:
        """Asked whenever data is handed out, since a checkpoint is restored only after ``setup``."""
        if self.trainer and self.trainer.state.status == "running":
            self.follow(getattr(self.trainer.lightning_module, HISTORY, None), self.trainer.state.fn == "fit")

    def serving(self, history: History | None) -> Self:
        """The data as a fit of a model with this history would get it. This one stays as it is."""
        twin = copy.copy(self)
        twin.follow(history)
        return self if twin._following == self._following else twin

    def history(self) -> History:
        """What a model that trains on these splits has to remember."""
        return History(self.scaling, task=declared_task(self) or Regression())

    def source_files(self) -> list[Path]:
        """The files that the data comes from. A sweep computes again when their contents change."""
        return []

    def setup(self, stage: str) -> None:
        """Keeps the history of a user's LightningModule, which unlike a qgnn model does not keep its own."""
        self.follow_trainer()
        if stage == "fit" and (module := self._foreign_module()) is not None:
            history = getattr(module, HISTORY, self._restored)
            setattr(module, HISTORY, history.followed_by(self.history()) if history else self.history())

    def state_dict(self) -> dict[str, Any]:
        history = getattr(self._foreign_module(), HISTORY, None)
        return {HISTORY: history.as_dict()} if history else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if HISTORY not in state_dict:
            return
        history = History.from_dict(state_dict[HISTORY])
        if self.trainer is None:
            self._restored = history
            self.follow(history, fitting=False)
        elif (module := self._foreign_module()) is not None:
            # Lightning restores a checkpoint only after it has set everything up.
            setattr(module, HISTORY, history)
            SplitDataModule.setup(self, self.trainer.state.fn or "")

    def train_dataloader(self) -> Batches:
        trainer = self.trainer
        seeds: Sequence[int] | None = getattr(trainer.lightning_module, "seeds", (0,)) if trainer else (0,)
        shard = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        if trainer and trainer.overfit_batches:  # type: ignore[attr-defined]
            seeds = None
        return Batches(self._required("train"), self.batch_size, seeds, self.member_rows("train"), shard)

    def val_dataloader(self) -> Batches | list[Batches]:
        self.follow_trainer()
        if self.samples("val") is None and not (self.trainer and self.trainer.state.fn == "validate"):
            # Lightning has no other way to hear that there is no loader.
            warnings.filterwarnings("ignore", "Total length of `list` across ranks is zero")
            return []
        return Batches(self._required("val"), subsets=self.member_rows("val"))

    def test_dataloader(self) -> Batches:
        return Batches(self._required("test"), subsets=self.member_rows("test"))

    def predict_dataloader(self) -> Batches:
        """The test split."""
        return self.test_dataloader()

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if (module := self._foreign_module()) is not None:
            batch = cast_batch(batch, network_dtype(module))
        # Walking a PyG batch to move nothing would cost as much as simulating it.
        if device.type == "cpu":
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def _foreign_module(self) -> pl.LightningModule | None:
        module = self.trainer.lightning_module if self.trainer else None
        return None if hasattr(type(module), HISTORY) else module

    def _required(self, split: Split) -> Samples:
        self.follow_trainer()
        samples = self.samples(split)
        if samples is None:
            raise InputError(f"{type(self).__name__} has no {split} split")
        module = self._foreign_module()
        if samples.keys is not None and module is not None and not getattr(module, HISTORY, self._restored):
            logger.warning(
                "It is not known which rows this %s was trained on, so some may be scored. "
                "Give its checkpoint as ckpt_path",
                type(module).__name__,
            )
        return samples
