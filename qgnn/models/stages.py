"""Calling modules with parameters that are given for each member, in place of their own."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.func import functional_call

Parameters = Mapping[str, torch.Tensor]
"""By their names in a module, each with a leading member axis, which a stack of one may leave out."""


class MemberStage(torch.nn.Module):
    """A stage that takes all members at once by itself, which is faster than ``call_by_member``."""

    def of_members(self, parameters: Parameters, values: torch.Tensor) -> torch.Tensor:
        """(members, samples, outputs) from (members, samples, features)."""
        raise NotImplementedError


def part(parameters: Parameters, prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): value for name, value in parameters.items() if name.startswith(prefix)}


def of_member(module: torch.nn.Module, stacked: bool, parameters: Parameters, member: int) -> Parameters:
    """One member's parameters, in the shapes that the module has outside a stack."""
    shapes = {name: value.shape[stacked:] for name, value in module.named_parameters()}
    return {name: parameters[name].reshape(-1, *shape)[member] for name, shape in shapes.items()}


def call_by_member(
    module: torch.nn.Module, stacked: bool, parameters: Parameters, values: torch.Tensor
) -> torch.Tensor:
    """Any torch module on (members, samples, features), all members at once."""
    if len(values) == 1:
        return functional_call(module, dict(of_member(module, stacked, parameters, 0)), values[0])[None]
    own = {name: parameters[name] for name, _ in module.named_parameters()}
    return torch.vmap(functional_call, (None, 0, 0), randomness="different")(module, own, values)


def call_method(module: torch.nn.Module, name: str, parameters: Parameters, *arguments: Any) -> Any:
    """Calls a method while the module holds these parameters. ``functional_call`` only calls ``forward``."""
    caller = torch.nn.ModuleDict({"held": module})
    caller.forward = getattr(module, name)
    return functional_call(caller, {f"held.{key}": value for key, value in parameters.items()}, arguments)
