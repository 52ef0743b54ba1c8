"""The circuits and modules that a model's settings name, as "file.py:name" or "module.name"."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pennylane as qml
import torch

from qgnn.errors import InputError, check_integer
from qgnn.layer import NoisyTorchLayer
from qgnn.user_code import UserCode, home_of, is_file


@dataclass(frozen=True)
class NamedCode:
    """Read once: a model is rebuilt and saved with this code, whatever becomes of its files."""

    key: str
    name: str
    code: UserCode

    @classmethod
    def read(cls, key: str, name: object, *others: str) -> Self:
        """``others`` are the words that the setting also takes, for the error."""
        if not isinstance(name, str) or not (home := home_of(name)):
            choices = ", ".join([*others, '"file.py:name"'])
            raise InputError(f'{key} must be {choices} or "module.name"; got {name!r}')
        try:
            code = UserCode.find([name])
            if is_file(home) and not code.sources:
                raise FileNotFoundError(f"there is no such file in {Path.cwd()}")
            code.load(home)
            # A file that extends sys.path has only now shown where its helpers are.
            with code.running():
                return cls(key, name, UserCode.find([name]))
        except Exception as error:
            raise InputError(f"{key}: cannot load {home}: {type(error).__name__}: {error}") from error

    def qnode(self) -> qml.QNode:
        function = self._found("function")
        if not isinstance(function, qml.QNode):
            function = qml.QNode(function, qml.device("default.mixed"))
        qnode = copy.copy(function)
        qnode.func = self.code.with_own_imports(home_of(self.name), qnode.func)
        return qnode

    def module(self, *arguments: Any, **keywords: Any) -> torch.nn.Module:
        kind = self._found("class")
        # A checkpoint gives both the name and the arguments, so it must not be able to call just anything.
        if not isinstance(kind, type) or not issubclass(kind, torch.nn.Module):
            raise InputError(f"{self.key}: {self.name} is not a subclass of torch.nn.Module")
        return self.code.with_own_imports(home_of(self.name), kind)(*arguments, **keywords)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """The user's code fails with these shapes or this many features, most likely, so say no more."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.key} {self.name} failed: {type(error).__name__}: {error}") from error

    def _found(self, kind: str) -> Any:
        home = home_of(self.name)
        found = self.code.load(home).get(attribute := self.name[len(home) + 1 :])
        if not callable(found):
            raise InputError(f"{self.key}: {home} has no {kind} {attribute!r}")
        return found


def checked_shapes(weight_shapes: Mapping[str, Any]) -> dict[str, Any]:
    """A circuit's ``weight_shapes`` as plain data."""
    shapes = {name: np.array(shape).tolist() for name, shape in weight_shapes.items()}
    for name, shape in shapes.items():
        for size in np.ravel(shape).tolist():
            check_integer(f"model.weight_shapes.{name}", size)
    return shapes


def circuit_layer(
    qnode: qml.QNode, shapes: Mapping[str, Any], settings: Mapping[str, Any], rng: np.random.Generator
) -> NoisyTorchLayer:
    """The layer for a model's ``init_std``, and for those of its settings that a layer has too."""

    def start(blank: torch.Tensor) -> torch.Tensor:
        if settings["init_std"] is None:
            return torch.from_numpy(rng.uniform(0, 2 * math.pi, blank.shape))
        return torch.from_numpy(rng.normal(0, settings["init_std"], blank.shape))

    options = {name: settings[name] for name in ("noise", "backend", "shots", "static", "trajectories")}
    return NoisyTorchLayer(qnode, shapes, init_method=start, **options)


@torch.no_grad()
def count_outputs(module: torch.nn.Module, features: int) -> int:
    """The numbers that a module gives for each sample of a table."""
    # More samples than features, so that a circuit which indexes the wrong axis is caught here.
    probe = torch.linspace(0.1, 1, (features + 1) * features, dtype=torch.float64).reshape(-1, features)
    return module(probe).numel() // len(probe)
