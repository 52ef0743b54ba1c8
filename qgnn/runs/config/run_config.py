"""The settings of one run, complete and checked."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from inspect import isfunction, unwrap
from pathlib import Path
from typing import Any, Self

import numpy as np

from qgnn.errors import InputError, check_integer, check_number
from qgnn.models import QuantumModel
from qgnn.noise import CHANNELS, Noise
from qgnn.reading.yaml_text import load_flag, meaning, plain_data
from qgnn.runs.config.calibrations import NOISE_KEYS, calibrated_noises
from qgnn.runs.config.flags import as_flags, read_flags
from qgnn.runs.config.importing import import_class
from qgnn.runs.config.schema import bundled_configs, run_parser

_CLASS_KEYS = ("model", "data", "optimizer", "lr_scheduler")
_MEMBER_SETTING = re.compile(r"programming\.sigma|model\.(init_args\.)?(seed|noise\..+)")
_RULE_SETTING = re.compile(r"model\.(init_args\.)?noise\.rules\.\d+\..+")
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
    def parse(cls, sources: Sequence[Path | Mapping[str, Any]], flags: Sequence[str] = ()) -> Self:
        """Later sources win over earlier ones, and flags over all. Checks keys and types; builds nothing."""
        pairs = list(read_flags(flags))
        # The parser cannot reach into a list.
        in_rules = {key: text for key, text in pairs if _RULE_SETTING.fullmatch(key)}
        settings = run_parser().read(sources, [pair for pair in pairs if pair[0] not in in_rules])
        if not settings.get("model"):
            raise InputError(f"no model is set; give -c a file or one of {', '.join(bundled_configs())}")
        return cls.from_dict(settings)._changed(in_rules)

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """The inverse of ``as_dict``. It trusts a stored config, and imports none of its classes."""
        own = _copied(settings)
        return cls(**own | {key: own.get(key) and ClassSpec(**own[key]) for key in _CLASS_KEYS})

    def as_dict(self) -> dict[str, Any]:
        """A copy as plain data, as config.yaml and checkpoints hold it."""
        own = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        return _copied(own | {key: own[key] and own[key].as_dict() for key in _CLASS_KEYS})

    def get(self, key: str) -> Any:
        """The setting that a flag would name, such as ``model.noise.rules.0.beta``; None if there is none."""
        owner, name = _place(self.as_dict(), key)
        return owner and owner[name]

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with these dotted settings, as flags would give them. Refuses one that it cannot have.

        The seed, σ and whatever is below ``model.noise`` are set without the parser, a hundred times faster.
        """
        plain = self.as_dict()
        quick = all(is_member_setting(key) and _place(plain, key)[0] for key in settings)
        if quick and self.is_quantum and all(value is not None for value in settings.values()):
            return self._changed(settings)
        return self.parse([plain], as_flags(settings))

    def _changed(self, settings: Mapping[str, Any]) -> Self:
        """Sets and checks what the parser does not, and gives equal numbers one spelling."""
        plain = self.as_dict()
        for key, value in settings.items():
            owner, name = _place(plain, key)
            if owner is None:
                raise InputError(f"{key}: this config has no such setting")
            owner[name] = meaning(load_flag(value, f"--{key}")) if isinstance(value, str) else value
        if self.lr_scheduler and not self.optimizer:
            raise InputError("lr_scheduler needs optimizer to be set too")
        if not isinstance(self.seed_everything, bool):
            check_integer("seed_everything", self.seed_everything, least=0, most=2**32 - 1)
        check_number("trainer.gradient_clip_val", self.trainer["gradient_clip_val"] or 0)
        check_integer("trainer.accumulate_grad_batches", self.trainer["accumulate_grad_batches"])
        check_number("programming.sigma", sigma := plain["programming"]["sigma"])
        plain["programming"]["sigma"] = float(sigma)
        arguments = plain["model"]["init_args"] if self.is_quantum else {}
        if arguments.get("seed") is not None or any(key.endswith(".seed") for key in settings):
            check_integer("model.seed", arguments["seed"], least=0)
        if "noise" in arguments:
            noise = arguments["noise"] = Noise.of(arguments["noise"]).as_dict()
            if not isinstance(noise["readout_error"], dict | None):
                noise["readout_error"] = np.asarray(noise["readout_error"], float)
        for noise in () if self.is_quantum else calibrated_noises(plain["model"]):
            noise["calibration"] = Noise(calibration=noise["calibration"]).calibration
        return self.from_dict(plain)

    @cached_property
    def is_quantum(self) -> bool:
        return issubclass(self.model.imported(), QuantumModel)

    @cached_property
    def noise(self) -> Noise | None:
        """``model.noise``, or None for a model that takes no ``qgnn.Noise``."""
        noise = self.model.init_args.get("noise")
        # A config of 0.1.0 has fewer settings.
        return (
            Noise(**noise)
            if isinstance(noise, dict) and {"rules", "beta"} <= set(noise) <= NOISE_KEYS
            else None
        )

    @cached_property
    def stack_key(self) -> str | None:
        """Equal for configs that can train as one stack; None for one that must train alone.

        Members may differ in ``model.seed``, ``programming.sigma`` and every rate of ``model.noise``.
        """
        if not self._trains_independently():
            return None
        shared, noise = self.as_dict(), self.noise or Noise()
        # All members would pay for the densest one's transfer matrix.
        density = (CHANNELS[noise.channel].matrix(0.25) != 0).tolist()
        form = [repr(noise.structure), density, [rule["channel"] for rule in noise.rules or ()]]
        shared["model"]["init_args"] |= {"seed": None, "noise": form}
        shared["programming"]["sigma"] = None
        return json.dumps(shared, sort_keys=True)

    def _trains_independently(self) -> bool:
        """Whether each member of a stack would train exactly as it does alone."""
        return (
            self.is_quantum
            and not _may_log(self.model.imported())
            and self.model.init_args.get("backend", "fast") == "fast"
            and not self.model.init_args.get("trajectories")
            and (not self.optimizer or _torch_name(self.optimizer) in _ELEMENTWISE_OPTIMIZERS)
            and (not self.lr_scheduler or _torch_name(self.lr_scheduler) not in (None, "ReduceLROnPlateau"))
            # A callback, a time limit or a loss scaler would act on all the members for the sake of one.
            and not (self.trainer["callbacks"] or self.trainer["max_time"])
            and "16" not in str(self.trainer["precision"])
        )


def is_member_setting(key: str) -> bool:
    """Whether a dotted key is the seed, σ or part of the noise, which ``with_settings`` sets quickly."""
    return bool(_MEMBER_SETTING.fullmatch(key))


def _place(node: Any, key: str) -> tuple[Any, Any]:
    """The mapping that holds a dotted key, and its name there; or else two Nones."""
    name, _, rest = key.partition(".")
    if isinstance(node, list) and name.isdecimal() and int(name) < len(node):
        return _place(node[int(name)], rest)
    if not isinstance(node, dict):
        return None, None
    if name not in node:
        return _place(node.get("init_args"), key)
    return _place(node[name], rest) if rest else (node, name)


def _copied(value: Any) -> Any:
    return json.loads(json.dumps(value, default=plain_data))


def _may_log(kind: type) -> bool:
    """Whether a user's subclass calls ``log``, which in a stack would give one number for all members."""
    own = [base for base in kind.__mro__ if base not in QuantumModel.__mro__]
    methods = [unwrap(value) for base in own for value in vars(base).values() if isfunction(value)]
    return any({"log", "log_dict"} & set(method.__code__.co_names) for method in filter(isfunction, methods))


def _torch_name(spec: ClassSpec) -> str | None:
    """The class's name, if it is one of torch's own optimizers or schedulers."""
    found = spec.imported()
    return found.__name__ if found.__module__.startswith("torch.optim.") else None
