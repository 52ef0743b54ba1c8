"""The settings of one run, complete and checked."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

from qgnn.errors import InputError, check_integer, check_number
from qgnn.models import QuantumModel
from qgnn.noise import CHANNELS, Noise
from qgnn.runs.config import as_flags, parse_config
from qgnn.runs.importing import import_class
from qgnn.runs.yaml_text import load_flag, meaning, plain_data

_CLASS_KEYS = ("model", "data", "optimizer", "lr_scheduler")
_NOISE_KEYS = {setting.name for setting in fields(Noise)}
# Each number's update depends on its own gradients alone.
_ELEMENTWISE_OPTIMIZERS = frozenset(
    ["ASGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD"]
)


@dataclass(frozen=True)
class ClassSpec:
    """A class and its arguments. ``dict_kwargs`` are those that the parser does not check."""

    class_path: str
    init_args: dict[str, Any] = field(default_factory=dict)
    dict_kwargs: dict[str, Any] = field(default_factory=dict)

    def imported(self) -> Any:
        return import_class(self.class_path)

    def as_dict(self) -> dict[str, Any]:
        return _copied({name: value for name, value in vars(self).items() if value or name != "dict_kwargs"})


@dataclass(frozen=True)
class RunConfig:
    """Every setting of a run, under the keys of docs/configuration.md. It is never changed in place.

    Example:
        >>> config = RunConfig.parse([{"model": "qgnn.QuantumRegressor"}])
        >>> noisy = config.with_settings({"model.noise.beta": 0.1, "model.seed": 3})
        >>> noisy.get("model.noise.beta"), noisy.stack_key == config.stack_key
        (0.1, True)
    """

    seed_everything: bool | int
    model: ClassSpec
    data: ClassSpec | None
    optimizer: ClassSpec | None
    lr_scheduler: ClassSpec | None
    gap: dict[str, Any]
    d_eff: dict[str, Any]
    gamma: dict[str, Any]
    programming: dict[str, Any]
    trainer: dict[str, Any]

    @classmethod
    def parse(cls, sources: Sequence[Path | Mapping[str, Any]], flags: Sequence[str] = ()) -> RunConfig:
        """Later sources win over earlier ones, and flags over all. Checks keys and types; builds nothing."""
        return cls.from_dict(parse_config(sources, flags))

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> RunConfig:
        """The inverse of ``as_dict``. It trusts a stored config, and imports none of its classes."""
        own = _copied(settings)
        return cls(**own | {key: own[key] and ClassSpec(**own[key]) for key in _CLASS_KEYS})

    def as_dict(self) -> dict[str, Any]:
        """A copy as plain data, as config.yaml and checkpoints hold it."""
        return _copied({setting.name: getattr(self, setting.name) for setting in fields(self)})

    def get(self, key: str) -> Any:
        """The setting that a flag would name, such as ``model.noise.rules.0.beta``; None if there is none."""
        top, *parts = key.split(".")
        node = _copied(getattr(self, top)) if top in self.__dataclass_fields__ else None
        for part in parts:
            owner, name = _place(node, part)
            node = None if owner is None else owner[name]
        return node

    def with_settings(self, settings: Mapping[str, Any]) -> RunConfig:
        """A copy with these dotted settings, as flags would give them. Refuses one that it cannot have.

        The seed, σ and whatever is below ``model.noise`` are set without the parser, a hundred times faster.
        """
        quick = {key: value for key, value in settings.items() if self._needs_no_parser(key, value)}
        if len(quick) < len(settings):
            flags = as_flags({key: value for key, value in settings.items() if not _is_in_noise_list(key)})
            config = self.parse([self.as_dict()], flags)
            quick = {key: value for key, value in settings.items() if _is_in_noise_list(key)}
            return config._with(quick) if quick else config
        return self._with(quick)

    def _with(self, settings: Mapping[str, Any]) -> RunConfig:
        plain = self.as_dict()
        for key, value in settings.items():
            node = plain
            for part in key.split("."):
                owner, name = _place(node, part)
                if owner is None:
                    raise InputError(f"{key}: this config has no such setting")
                node = owner[name]
            owner[name] = meaning(load_flag(value, key)) if isinstance(value, str) else value
        check_number("programming.sigma", plain["programming"]["sigma"])
        plain["programming"]["sigma"] = float(plain["programming"]["sigma"])
        arguments = plain["model"]["init_args"]
        if self.is_quantum:
            check_integer("model.seed", arguments["seed"], least=0)
        if self.noise:
            noise = arguments["noise"] = Noise.of(arguments["noise"]).as_dict()
            if isinstance(error := noise["readout_error"], Real | list):
                noise["readout_error"] = [*map(float, error)] if isinstance(error, list) else float(error)
        return self.from_dict(plain)

    def _needs_no_parser(self, key: str, value: Any) -> bool:
        key = key.replace(".init_args", "")
        if key.startswith("model.noise."):
            return value is not None and bool(self.noise) and key.split(".")[2] in _NOISE_KEYS
        return value is not None and (key == "programming.sigma" or (key == "model.seed" and self.is_quantum))

    @cached_property
    def is_quantum(self) -> bool:
        return issubclass(self.model.imported(), QuantumModel)

    @cached_property
    def noise(self) -> Noise | None:
        """``model.noise``, or None for a model that takes no ``qgnn.Noise``."""
        noise = self.model.init_args.get("noise")
        # A config of 0.1.0 has no scale.
        return Noise(**noise) if isinstance(noise, dict) and {*noise, "scale"} == _NOISE_KEYS else None

    @cached_property
    def stack_key(self) -> str | None:
        """Equal for configs that can train as one stack; None for one that must train alone.

        Members may differ in ``model.seed``, ``programming.sigma`` and every rate of ``model.noise``.
        """
        if not self.noise or not self._trains_independently():
            return None
        shared = self.as_dict()
        # All members would pay for the densest one's transfer matrix.
        density = (CHANNELS[self.noise.channel].matrix(0.25) != 0).tolist()
        noise = [self.noise.structure, density, [rule["channel"] for rule in self.noise.rules or ()]]
        shared["model"]["init_args"] |= {"seed": None, "noise": noise}
        shared["programming"]["sigma"] = None
        return json.dumps(shared, sort_keys=True)

    def _trains_independently(self) -> bool:
        """Whether each member of a stack would train exactly as it does alone."""
        return (
            self.is_quantum
            and self.model.init_args.get("backend", "fast") == "fast"
            and (not self.optimizer or _torch_name(self.optimizer) in _ELEMENTWISE_OPTIMIZERS)
            and (not self.lr_scheduler or _torch_name(self.lr_scheduler) not in (None, "ReduceLROnPlateau"))
            # A callback, a time limit or a loss scaler would act on all the members for the sake of one.
            and not (self.trainer["callbacks"] or self.trainer["max_time"])
            and "16" not in str(self.trainer["precision"])
        )


def _is_in_noise_list(key: str) -> bool:
    """The parser cannot reach into a list."""
    return bool(re.match(r"model\.(init_args\.)?noise\.(rules|readout_error)\.", key))


def _place(node: Any, part: str) -> tuple[Any, Any]:
    """The list or mapping that holds one part of a dotted key, and its index there; or else two Nones."""
    if isinstance(node, list) and part.isdecimal() and int(part) < len(node):
        return node, int(part)
    if isinstance(node, dict):
        return (node, part) if part in node else _place(node.get("init_args"), part)
    return None, None


def _copied(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    return value.as_dict() if isinstance(value, ClassSpec) else plain_data(value)


def _torch_name(spec: ClassSpec) -> str | None:
    """The class's name, if it is one of torch's own optimizers or schedulers."""
    found = spec.imported()
    return found.__name__ if found.__module__.startswith("torch.optim.") else None


def is_member_setting(key: str) -> bool:
    """Whether a dotted key is the seed, σ or part of the noise, which ``with_settings`` sets quickly."""
    return bool(re.fullmatch(r"programming\.sigma|model\.(init_args\.)?(seed|noise\..+)", key))
