"""From settings to trials: runs to be trained, each with an id that hashes all that its result depends on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qgnn.files import file_digest
from qgnn.noise import CHANNELS
from qgnn.runs import RunConfig, build_model, is_member_setting, load_config
from qgnn.runs.config.calibrations import calibrated_noises
from qgnn.studies.data.folds import Fold
from qgnn.studies.data.loading import data_fingerprint, data_key, digest, load_data
from qgnn.studies.settings import SEED, short_key
from qgnn.studies.workers.job import channels_of, describe_error, tasks_of
from qgnn.user_code import UserCode, names_in

# Raise this with any change that gives a config other results, so that sweeps train their runs again.
NUMERICS = 4


@dataclass(frozen=True, eq=False)
class Group:
    """What the trials of a stack share. A trial that cannot be stacked is a group of its own."""

    config: RunConfig  # of one of its trials
    data_fingerprint: list[str]
    code: dict[Path, str]  # the digests of the user's files that the config names or the model declares
    user_code: UserCode
    problem: str | None = None  # why its files cannot be read, which fails its trials but no others

    @cached_property
    def key(self) -> str:
        """Equal for groups that can be merged."""
        files = [self.data_fingerprint, [*(self.code | self.user_code.digests()).values()]]
        return digest([self.config.stack_key or self.config.as_dict(), files])


@dataclass(frozen=True)
class Trial:
    """One run, on the whole training set or without one fold. Many share a ``base``, to save memory."""

    group: Group
    base: RunConfig
    member: dict[str, Any]
    fold: Fold | None = None

    @property
    def config(self) -> RunConfig:
        return self.base.with_settings(self.member)

    @property
    def seed(self) -> int | None:
        """``model.seed``, or None if the trial trains alone."""
        return self.setting(SEED) if self.group.config.stack_key else None

    def setting(self, key: str) -> Any:
        return self.member[key] if key in self.member else self.base.get(key)

    @cached_property
    def id(self) -> str:
        config, group = self.config, self.group
        settings = config.as_dict()
        if noise := self.base.is_quantum and config.noise:
            # Channels count by what they do: an edited one gives new runs, and all share the noiseless run.
            acts = not np.array_equal(noise.matrices[0], np.eye(4))
            maps = [*noise.matrices, *([CHANNELS[noise.channel].error_map(noise.beta)] if acts else [])]
            settings["model"]["init_args"]["noise"]["channel"] = [(m.round(14) + 0.0).tolist() for m in maps]
        for own in calibrated_noises(settings["model"]):
            del own["calibration"]["name"]  # It may be a file's.
        return digest([NUMERICS, settings, group.data_fingerprint, list(group.code.values()), self.fold])


class Planner:
    """Turns settings into trials. Parsing a config and hashing its data are slow, so each is done once."""

    def __init__(self) -> None:
        self._bases: dict[str, RunConfig] = {}
        self._groups: dict[str, Group] = {}
        self._data_fingerprints: dict[str, list[str]] = {}

    def trial(self, base: str | Path | dict[str, Any] | Trial, settings: Mapping[str, Any]) -> Trial:
        """The trial of ``base`` with these dotted settings. Raises InputError for one that it cannot have."""
        member = _member_settings(settings)
        shared = {key: value for key, value in settings.items() if short_key(key) not in member}
        if (request := json.dumps([base, shared], default=repr)) not in self._bases:
            if isinstance(base, Trial):
                self._bases[request] = base.config.with_settings(shared)
            else:
                self._bases[request] = load_config(base, shared)
        config = self._bases[request].with_settings(member)
        # A channel's module travels to the workers. One defined in the main script is pickled whole.
        modules = {type(channel).__module__ for channel in channels_of(config).values()} - {"__main__"}
        channels = [f"{module}.Channel" for module in sorted(modules)]
        key = digest([request, config.stack_key or config.as_dict(), channels])
        group = self._groups[key] = self._groups.get(key) or self._group(config, channels)
        if not config.stack_key:
            return Trial(group, config, {})
        return Trial(group, self._bases[request], {name: config.get(name) for name in member})

    def _group(self, config: RunConfig, channels: list[str]) -> Group:
        try:
            tasks = [f"{task.__module__}.{task.__name__}" for task in tasks_of(config).values()]
            named = UserCode.find([*names_in(config.as_dict()), *tasks])
            with named.running():
                if (key := data_key(config)) not in self._data_fingerprints:
                    self._data_fingerprints[key] = data_fingerprint(load_data(config))
                declared: list[Path] = getattr(build_model(config), "source_files", list)()
                user_code = UserCode({**UserCode.find(channels).sources, **named.sources})
            code = named.digests() | {path: file_digest(path) for path in declared}
        except Exception as error:
            return Group(config, [], {}, UserCode(), describe_error(error))
        return Group(config, self._data_fingerprints[key], code, user_code)


def _member_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that can be set last and without the parser: not those that a later block holds."""
    member: dict[str, Any] = {}
    for key, value in zip(map(short_key, settings), settings.values(), strict=True):
        member = {name: own for name, own in member.items() if not name.startswith(f"{key}.")}
        if value is not None and is_member_setting(key):
            member[key] = value
    return member
