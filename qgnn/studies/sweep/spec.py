"""What a sweep file says: a base config, fixed settings and a grid."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from qgnn.errors import InputError
from qgnn.reading.yaml_text import Word, dump_yaml, load_flag, load_yaml, meaning, read_yaml
from qgnn.runs import RunConfig, is_member_setting
from qgnn.runs.config.calibrations import found_in
from qgnn.runs.config.flags import as_text, read_flags
from qgnn.runs.config.schema import find_config, find_file

MAX_RUNS = 100_000
_SECTIONS = ("base", "set", "grid")
_SINGLE_MEMBER_SETTINGS = ("seed", "sigma", "channel", "beta", "scale", "idle", "spread", "correlation_time")


class _Flag(str):
    """A value as it was typed on the command line."""


@dataclass(frozen=True)
class Sweep:
    """Every combination of each grid's values, applied to ``base`` after ``settings``.

    Args:
        base: a bundled run config's name, a config file or a config as a mapping.
        settings: dotted keys with the value that every run gets.
        grids: mappings of dotted keys to lists of values. Their runs are united.

    Example:
        >>> len(Sweep("diabetes", {"trainer.max_epochs": 20}, [{"model.noise.scale": [0, 1, 2]}]))
        3
    """

    base: str | Path | dict[str, Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    grids: Sequence[Mapping[str, Sequence[Any]]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.base, str | Path | dict):
            raise InputError(f"base must name a run config, such as diabetes; got {self.base!r}")
        _check_keys("set", self.settings)
        if not isinstance(self.grids, list | tuple) or not self.grids:
            raise InputError("grid must map dotted keys to lists of values, or be a list of such mappings")
        for grid in self.grids:
            _check_keys("grid", grid)
            for key, values in grid.items():
                if not isinstance(values, list | tuple | range) or not values:
                    raise InputError(f"grid key {key} needs a list of at least one value; got {values!r}")
        if len(self) > MAX_RUNS:
            raise InputError(f"the grid has {len(self):,} runs; a sweep takes at most {MAX_RUNS:,}")

    def __len__(self) -> int:
        return sum(math.prod(map(len, grid.values())) for grid in self.grids)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for grid in self.grids for key in grid))

    def points(self) -> Iterator[dict[str, Any]]:
        """Each run's grid values, the last key varying fastest."""
        for grid in self.grids:
            for values in itertools.product(*grid.values()):
                yield dict(zip(grid, values, strict=True))

    def settings_at(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """All of one run's settings. Its grid values come last, to win over a whole block that holds them."""
        return {key: value for key, value in self.settings.items() if key not in point} | dict(point)

    def override(self, overrides: Mapping[str, Any]) -> Self:
        """Change settings. A key of the grid gets the given list of values, or the one given value."""
        axes = {
            key: value if isinstance(value, list | tuple) else [value]
            for key, value in overrides.items()
            if key in self.keys
        }
        # The fixed value of a grid key still serves those of several grids that lack the key.
        fixed = {key: value for key, value in overrides.items() if axes.get(key) is not value}
        grids = [{key: axes.get(key, values) for key, values in grid.items()} for grid in self.grids]
        return replace(self, settings={**self.settings, **fixed}, grids=grids)


def load_sweep(name_or_path: str | Path, overrides: Mapping[str, Any] | None = None) -> Sweep:
    """A sweep from a YAML file or by its bundled name, with ``Sweep.override`` applied."""
    path = find_file(name_or_path, "sweeps")
    content = found_in(path.parent, "", load_yaml(read_yaml(path)))
    if not isinstance(content, dict) or not {"base", "grid"} <= set(content) <= set(_SECTIONS):
        found = ", ".join(map(str, content)) if isinstance(content, dict) else "none"
        raise InputError(f"{path} must have the keys base and grid, and may have set; found {found}")
    base, grid = content["base"], content["grid"]
    if isinstance(base, str) and (path.parent / base).is_file():
        base = path.parent / base
    sweep = Sweep(base, content.get("set") or {}, grid if isinstance(grid, list) else [grid])
    changes = dict(overrides or {})
    sweep = _with_new_axes(sweep, changes)
    for key, value in changes.items():
        if key in sweep.keys and isinstance(value, _Flag) and isinstance(axis := load_flag(value, key), list):
            changes[key] = axis
    return _interpreted(sweep.override(changes))


def _with_new_axes(sweep: Sweep, changes: Mapping[str, Any]) -> Sweep:
    """The grids, crossed with each flag that gives a list to a setting that takes only one value."""
    flags = {key: load_flag(value, key) for key, value in changes.items() if isinstance(value, _Flag)}
    lists = {key: values for key, values in flags.items() if isinstance(values, list) and values}
    rest = sweep.override({key: value for key, value in changes.items() if key not in lists})
    point = next(rest.points())

    def takes_one(key: str, values: list[Any]) -> bool:
        if is_member_setting(key):
            return key.rpartition(".")[2] in _SINGLE_MEMBER_SETTINGS
        return not _config(rest, point | {key: values}) and bool(_config(rest, point | {key: values[0]}))

    axes = {key: values for key, values in lists.items() if key not in sweep.keys and takes_one(key, values)}
    return replace(sweep, grids=[{**grid, **axes} for grid in sweep.grids])


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """Command-line words, ``--key=value`` or ``--key value``, as dotted settings for ``load_sweep``."""
    overrides = {}
    for key, text in read_flags(words):
        if key.endswith("+") and key in overrides:
            raise InputError(f"a sweep takes --{key} once; give it a list")
        load_flag(text, f"--{key}")
        overrides[key] = _Flag(text)
    return overrides


def _interpreted(sweep: Sweep) -> Sweep:
    """The sweep with each value as ``qgnn fit`` reads it: 010 is a column's name, or ten."""

    def read(key: str, value: Any, grid: Mapping[str, Sequence[Any]]) -> Any:
        point = {name: values[0] for name, values in grid.items()} | ({key: value} if key in grid else {})
        return _read(key, value, cache(partial(_config, sweep, point)))

    return Sweep(
        sweep.base,
        {key: read(key, value, sweep.grids[0]) for key, value in sweep.settings.items()},
        [{key: [read(key, value, grid) for value in grid[key]] for key in grid} for grid in sweep.grids],
    )


def _read(key: str, value: Any, config: Callable[[], RunConfig | None]) -> Any:
    if isinstance(value, dict):
        return {name: _read(f"{key}.{name}", item, config) for name, item in value.items()}
    if isinstance(value, list):
        return [_read(key, item, config) for item in value]
    if not isinstance(value, Word | _Flag):
        return value
    loaded = load_flag(value, key)
    # Seeds and rates are always numbers, and too many to ask the parser about each.
    if as_text(meaning(loaded)) == value or is_member_setting(key):
        return meaning(loaded)
    held = (parsed := config()) and parsed.get(key)
    if isinstance(loaded, Word):
        return str(value) if str(value) in (held if isinstance(held, list) else [held]) else meaning(loaded)
    return str(value) if held == value else _read(key, loaded, config)


def _config(sweep: Sweep, point: dict[str, Any]) -> RunConfig | None:
    """The config of one run, from its values as they were spelt. None if planning is going to refuse it."""
    settings = sweep.settings_at(point)
    flags = [f"--{key}={_spelling(value)}" for key, value in settings.items() if not is_member_setting(key)]
    try:
        return RunConfig.parse(
            [sweep.base if isinstance(sweep.base, dict) else find_config(sweep.base)], flags
        )
    except InputError:
        return None


def _spelling(value: Any) -> str:
    return dump_yaml(value) if isinstance(value, dict | list) else as_text(value)


def _check_keys(section: str, mapping: object) -> None:
    if not isinstance(mapping, Mapping) or not all(isinstance(key, str) for key in mapping):
        raise InputError(f"{section} must be a mapping with dotted config keys; got {mapping!r}")
