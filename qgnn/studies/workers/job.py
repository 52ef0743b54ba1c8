"""What a worker does: train one stack and hand back each member's files."""

from __future__ import annotations

import io
import json
import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import pytorch_lightning as pl
import torch
from threadpoolctl import threadpool_limits

from qgnn.errors import InputError
from qgnn.runs import Outcome, train_stack
from qgnn.studies.storage.run_store import CHECKPOINT, EVENTS, SUMMARY
from qgnn.studies.storage.tensorboard_events import encode_curves
from qgnn.user_code import UserCode


class Trained(NamedTuple):
    files: list[dict[str, bytes]]


class Failed(NamedTuple):
    reason: str


@dataclass(frozen=True)
class Job:
    """A stack's configs, and its data, or None to build that from them."""

    configs: list[dict[str, Any]]
    datamodule: pl.LightningDataModule | None


@dataclass(frozen=True)
class Parcel:
    """A pickled job, and the source of the user's code, without which it cannot be unpickled."""

    job: bytes
    code: UserCode

    @classmethod
    def pack(cls, job: Job, code: UserCode) -> Parcel:
        return cls(cloudpickle.dumps(job), code)

    def run(self, on_epoch: Callable[[int, int], None] | None = None) -> Trained | Failed:
        try:
            with self.code.running():
                job: Job = pickle.loads(self.job)
                return Trained(list(map(_files, train_stack(job.configs, job.datamodule, on_epoch))))
        except Exception as error:
            return Failed(describe_error(error))


def use_one_thread() -> None:
    """There is a worker for each core, so more threads would only compete."""
    torch.set_num_threads(1)
    threadpool_limits(1)


def describe_error(error: BaseException) -> str:
    """One line, with the place of an error that is not a refusal of the user's input."""
    text = " ".join(str(error).split())
    if isinstance(error, InputError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {text}{place}"


def _files(outcome: Outcome) -> dict[str, bytes]:
    buffer = io.BytesIO()
    torch.save(outcome.checkpoint, buffer)
    return {
        CHECKPOINT: buffer.getvalue(),
        EVENTS: encode_curves(outcome.curves),
        SUMMARY: json.dumps(outcome.summary).encode(),
    }
