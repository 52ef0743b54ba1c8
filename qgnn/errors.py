"""The error that users see, and the argument checks that raise it."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """A setting, file or circuit that qgnn refuses. The command line prints it without a traceback."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def check_integer(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number {_bounds(least, most)}; got {value!r}")


def check_number(name: str, value: object, least: float = 0, most: float = math.inf) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not least <= value <= most:  # type: ignore[operator]
        raise InputError(f"{name} must be a number {_bounds(least, most)}; got {value!r}")


def _bounds(least: float, most: float) -> str:
    return f"of at least {least}" if most == math.inf else f"from {least} to {most}"
