"""Names for swept noise settings. A calibration is called by its file or device, never by its figures."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from qgnn.noise import Noise

NOISE_BLOCKS = ("model.noise", "model.noise.rules", "model.noise.drift")
CALIBRATION = "model.noise.calibration"
_DEFAULTS = Noise().as_dict()


def with_device_names(points: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Runs' grid values, with each calibration replaced by a name that no other of them has."""
    found: dict[str, Any] = {}

    def replaced(key: str, value: Any, names: Mapping[str, str]) -> Any:
        if key.endswith("noise.calibration") and value is not None:
            found[token := _token(value)] = value
            return names.get(token)
        if isinstance(value, Mapping):
            return {name: replaced(f"{key}.{name}", item, names) for name, item in value.items()}
        return value

    for point in points:
        replaced("", point, {})
    names = dict(zip(found, _numbered(_device_names([*found.values()])), strict=True))
    return [replaced("", point, names) for point in points]


def noise_label(key: str, value: Any, brief: bool = False) -> str:
    """One of ``NOISE_BLOCKS`` in words. ``brief`` leaves out the numbers of rules and drift.

    Example:
        >>> noise_label("model.noise", {"calibration": "chip", "channel": "bit_flip", "beta": 0.1})
        'chip + bit flip (beta 0.1)'
    """
    block = dict(value or {}) if key == NOISE_BLOCKS[0] else {key.rpartition(".")[2]: value}
    parts = [str(device)] if (device := block.pop("calibration", None)) else []
    uniform = {name: block.pop(name, _DEFAULTS[name]) for name in ("channel", "beta")}
    for rule in [uniform] * bool(uniform["beta"]) + list(block.pop("rules", None) or ()):
        settings = {name: item for name, item in rule.items() if name != "channel"}
        parts.append(str(rule.get("channel")).replace("_", " ") + _details(settings, brief))
    if drift := block.pop("drift", None):
        parts.append("drift" + _details(drift, brief))
    others = [_setting(name, item) for name, item in block.items() if item != _DEFAULTS.get(name)]
    return ", ".join([" + ".join(parts)] * bool(parts) + others) or "none"


def noise_labels(key: str, values: Iterable[Any]) -> list[str]:
    """A label for each value: as brief as tells the different ones apart."""
    tokens = [(_token(value), value) for value in values]
    distinct = dict(tokens)
    names = [noise_label(key, value, brief=True) for value in distinct.values()]
    if len(set(names)) < len(names):
        names = _numbered([noise_label(key, value) for value in distinct.values()])
    by_token = dict(zip(distinct, names, strict=True))
    return [by_token[token] for token, _ in tokens]


def _device_names(sources: Sequence[Any]) -> list[str]:
    """A file has as much of its path as tells it from the others."""
    paths = [PurePath(source) for source in sources if isinstance(source, str | PurePath)]

    def ending(path: PurePath) -> str:
        for depth in range(1, len(path.parts)):
            if sum(other.parts[-depth:] == path.parts[-depth:] for other in paths) == 1:
                return "/".join(path.parts[-depth:])
        return path.as_posix()

    def name(source: Any) -> str:
        if isinstance(source, str | PurePath):
            return ending(PurePath(source))
        return str(source.get("name", "device") if isinstance(source, Mapping) else "device")

    return [*map(name, sources)]


def _numbered(names: Sequence[str]) -> list[str]:
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} #{names[: place + 1].count(name)}"
        for place, name in enumerate(names)
    ]


def _details(settings: Mapping[str, Any], brief: bool) -> str:
    shown = [_setting(name, item) for name, item in settings.items() if name != "operators"]
    return f" ({', '.join(shown)})" if shown and not brief else ""


def _setting(name: str, value: Any) -> str:
    return f"{name} {value:.10g}" if isinstance(value, float) else f"{name} {value}"


def _token(value: Any) -> str:
    return json.dumps(value, default=str)
