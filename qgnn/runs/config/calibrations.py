"""A device's calibration in a config: named as a file, and kept as its figures."""

import os
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from qgnn.noise import Noise

NOISE_KEYS = {setting.name for setting in fields(Noise)}


def calibrated_noises(node: Any, key: Any = "") -> Iterator[dict[str, Any]]:
    """The noise settings that have a calibration, in ours or a user's own classes, to change in place."""
    names = set(node) if isinstance(node, dict) and node.get("calibration") is not None else set()
    if names == NOISE_KEYS or (str(key).endswith("noise") and names and names < NOISE_KEYS):
        yield node
    elif isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from calibrated_noises(child, name)


def found_in(folder: Path, key: str, value: Any) -> Any:
    """A setting's value, with any calibration that it names and that ``folder`` holds named in full."""
    if isinstance(value, dict):
        return {name: found_in(folder, f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(value, list):
        return [found_in(folder, key, item) for item in value]
    if key.endswith("noise.calibration") and isinstance(value, str) and os.path.isfile(folder / value):
        return str((folder / value).absolute())
    return value
