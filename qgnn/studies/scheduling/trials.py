"""From settings to runs, each with an id that hashes everything that its result depends on."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from qgnn.noise import Noise
from qgnn.runs import build_model, can_stack, member_settings, resolve_config, with_member
from qgnn.studies.data.folds import Fold
from qgnn.studies.data.loading import data_fingerprint, data_key, digest, file_digests, load_data
from qgnn.studies.workers.job import describe_error
from qgnn.user_code import UserCode, names_in

# Raise this with any change that gives a config other results, so that sweeps train their runs again.
NUMERICS = 2
_MEMBER_KEYS = {"model.seed": "seed", "model.noise.beta": "beta", "programming.sigma": "sigma"}


@dataclass(frozen=True, eq=False)
class Group:
    """What the runs of a stack share. If they cannot be stacked, the whole config of a single run.

    ``code`` has the digest of each of ``user_code``'s files, and of those that the model declares.
    ``problem`` says why its files cannot be read, which fails its runs but no others.
    """

    config: dict[str, Any]
    stackable: bool
    data_fingerprint: list[str]
    code: dict[Path, str]
    user_code: UserCode
    problem: str | None = None

    @cached_property
    def key(self) -> str:
        return self._digest(self.config)

    @cached_property
    def noiseless_key(self) -> str:
        """The key at β = 0, where all of the paper's channels are the same."""
        if self.channel is None:
            return self.key
        config = copy.deepcopy(self.config)
        noise_of(config)["channel"] = None
        return self._digest(config)

    @cached_property
    def channel(self) -> str | None:
        """The one channel that β applies to, if the noise is no more than that."""
        noise = noise_of(self.config)
        return noise["channel"] if self.stackable and Noise(**noise).is_uniform else None

    def _digest(self, config: dict[str, Any]) -> str:
        return digest([NUMERICS, config, self.data_fingerprint, list(self.code.values())])


@dataclass(frozen=True)
class Trial:
    """One run: a member of its group, trained on the whole training set or without one fold of it."""

    group: Group
    seed: int | None = None
    beta: float | None = None
    sigma: float | None = None
    fold: Fold | None = None

    @cached_property
    def id(self) -> str:
        key = self.group.noiseless_key if self.beta == 0 else self.group.key
        return digest([key, self.seed, self.beta, self.sigma, self.fold])

    @property
    def config(self) -> dict[str, Any]:
        if not self.group.stackable:
            return copy.deepcopy(self.group.config)
        return with_member(self.group.config, seed=self.seed, beta=self.beta, sigma=self.sigma)


class Planner:
    """Turns settings into trials. Resolving a config and hashing its data are slow, so each is done once."""

    def __init__(self) -> None:
        self._first_trials: dict[str, Trial] = {}
        self._member_values: dict[tuple[str, str], Any] = {}
        self._data_fingerprints: dict[str, list[str]] = {}

    def trial(self, base: str | Path | dict[str, Any], overrides: Mapping[str, Any]) -> Trial:
        """Raises InputError for a setting that the config cannot have."""
        member, shared = {}, {}
        for key, value in overrides.items():
            if (name := _MEMBER_KEYS.get(key.replace(".init_args", ""))) and value is not None:
                member[name] = value
            else:
                shared[key] = value
        # A member setting that one run gives and another leaves to the base must not carry over.
        request = json.dumps([base, shared, sorted(member)], default=str)
        if request not in self._first_trials:
            self._first_trials[request] = self.resolved(resolve_config(base, overrides))
            return self._first_trials[request]
        first = self._first_trials[request]
        if not first.group.stackable:
            return self.resolved(resolve_config(base, overrides))
        return replace(first, **{name: self._checked(first, name, value) for name, value in member.items()})

    def resolved(self, config: dict[str, Any]) -> Trial:
        """The trial of a config that is already complete."""
        if not can_stack(config):
            return Trial(self._group(config, stackable=False))
        shared = with_member(config, seed=0, beta=0.0, sigma=0.0)
        member = _member(with_member(config, *member_settings(config)))
        return Trial(self._group(shared, stackable=True), **member)

    def _checked(self, trial: Trial, name: str, value: Any) -> Any:
        """A member setting as the config would hold it, so that 0 and 0.0 name the same run."""
        if (name, repr(value)) not in self._member_values:
            settings = _member(with_member(trial.group.config, **{name: value}))
            self._member_values[name, repr(value)] = settings[name]
        return self._member_values[name, repr(value)]

    def _group(self, config: dict[str, Any], stackable: bool) -> Group:
        try:
            user_code = UserCode.find(names_in(config))
            with user_code.running():
                if (key := data_key(config)) not in self._data_fingerprints:
                    self._data_fingerprints[key] = data_fingerprint(load_data(config))
                declared: list[Path] = getattr(build_model(config), "source_files", list)()
            code = user_code.digests() | dict(zip(declared, file_digests(declared), strict=True))
        except Exception as error:
            return Group(config, stackable, [], {}, UserCode(), describe_error(error))
        return Group(config, stackable, self._data_fingerprints[key], code, user_code)


def noise_of(config: dict[str, Any]) -> dict[str, Any]:
    """The model's noise settings, in place; empty for a model without any."""
    noise = config["model"]["init_args"].get("noise")
    return noise if isinstance(noise, dict) else {}


def setting_of(config: dict[str, Any], key: str) -> Any:
    """The value at a dotted key, which may leave out ``init_args``. None if the config has no such key."""
    node: Any = config
    for part in key.split("."):
        if not isinstance(node, dict):
            return None
        node = node[part] if part in node else node.get("init_args", {}).get(part)
    return node


def _member(config: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(("seed", "beta", "sigma"), member_settings(config), strict=True))
