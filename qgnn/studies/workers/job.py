"""What a worker is sent, what it does with it, and what it tells the runner."""

import io
import json
import pickle
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import pytorch_lightning as pl
import torch

from qgnn.errors import InputError
from qgnn.noise import CHANNELS
from qgnn.runs import Outcome, RunConfig, train_stack
from qgnn.studies.storage.run_store import CHECKPOINT, CONFIG, EVENTS, SUMMARY
from qgnn.studies.storage.tensorboard_events import encode_curves
from qgnn.tasks import TASKS
from qgnn.user_code import UserCode


class Progress(NamedTuple):
    fraction: float


class Trained(NamedTuple):
    files: list[dict[str, bytes]]


class Failed(NamedTuple):
    reason: str
    crashed: bool = False  # the worker died, which need not be the job's fault


Message = Progress | Trained | Failed


class Job:
    """Training one stack. A ``datamodule`` of None is built from the configs.

    It carries the user's ``code``, without which it cannot be unpickled. Dask's upload plugins would
    give a worker one version of each module, where two jobs may need two.
    """

    def __init__(
        self, configs: Sequence[RunConfig], datamodule: pl.LightningDataModule | None, code: UserCode
    ) -> None:
        channels = {name: channel for config in configs for name, channel in channels_of(config).items()}
        self._code = code
        self._pickled = cloudpickle.dumps((channels, tasks_of(configs[0]), configs, datamodule))

    def run(self, on_epoch: Callable[[int, int], None] | None = None) -> Trained | Failed:
        try:
            with self._code.running():
                channels, tasks, configs, datamodule = pickle.loads(self._pickled)
                CHANNELS.update(channels)
                TASKS.update(tasks)
                return Trained(list(map(_files, configs, train_stack(configs, datamodule, on_epoch))))
        except Exception as error:
            return Failed(describe_error(error))


def channels_of(config: RunConfig) -> dict[str, Any]:
    """The channels that a config names. A worker may never have seen their classes."""
    noise = config.noise
    names = [noise.channel, *(rule["channel"] for rule in noise.rules or ())] if noise else []
    return {name: CHANNELS[name] for name in names}


def tasks_of(config: RunConfig) -> dict[str, Any]:
    """Likewise the task, if it names one."""
    return {name: task for name, task in TASKS.items() if name == config.get("data.task")}


def describe_error(error: BaseException) -> str:
    """One line, with the place of an error that is not a refusal of the user's input."""
    text = " ".join(str(error).split())
    if isinstance(error, InputError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {text}{place}"


def _files(config: RunConfig, outcome: Outcome) -> dict[str, bytes]:
    buffer = io.BytesIO()
    torch.save(outcome.checkpoint, buffer)
    return {
        CONFIG: json.dumps(config.as_dict()).encode(),
        CHECKPOINT: buffer.getvalue(),
        EVENTS: encode_curves(outcome.curves),
        SUMMARY: json.dumps(outcome.summary).encode(),
    }
