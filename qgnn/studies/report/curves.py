"""Any grid's runs as curves: one key along the axis, seeds as repeats, a curve for each of the rest."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qgnn.noise import Noise
from qgnn.studies.sweep.results import Run
from qgnn.theory import Floats

BETA, CHANNEL, SIGMA = "model.noise.beta", "model.noise.channel", "programming.sigma"
SYMBOLS = {BETA: "β", SIGMA: "σ"}
_AXIS_LABELS = {BETA: "Noise rate β", SIGMA: "Programming strength σ"}
# These say what is measured and when. They change no number, so they do not make a new curve.
_MEASUREMENT_GROUPS = ("gap", "d_eff", "gamma")
_MEASUREMENT_SWITCHES = ("enabled", "surrogate", "epochs", "every_n_epochs")

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Axis:
    """The swept key along x. A key whose values are not numbers has `names`, and x counts through them."""

    key: str
    names: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return _AXIS_LABELS.get(self.key, self.key)

    @property
    def symbol(self) -> str:
        return SYMBOLS.get(self.key, self.key)

    def text(self, x: float) -> str:
        return self.names[int(x)] if self.names else f"{x:g}"


@dataclass(frozen=True)
class Curve:
    """The runs that differ only along the axis and in their seeds.

    `settings` holds the swept values that set it apart. `summaries[repeat][point]` is empty where a run is
    missing. `uniform` says that the noise is of the kind that the theory describes.
    """

    label: str
    settings: Mapping[str, Any]
    channel: str | None
    uniform: bool
    axis: Axis
    x: Floats
    summaries: Sequence[Sequence[Summary]]

    @property
    def finished(self) -> list[Summary]:
        return [summary for row in self.summaries for summary in row if summary]

    @property
    def starts_noiseless(self) -> bool:
        """Whether the curve runs from β = 0 (or σ = 0), which other points can be set against."""
        return self.axis.key in SYMBOLS and len(self.x) > 1 and self.x[0] == 0

    @property
    def epochs(self) -> list[int]:
        """The epochs at which the test error was read during training, and the last."""
        read = set()
        for summary in self.finished:
            history = summary.get("history", {})
            if during := [int(epoch) for epoch, taken in history.items() if "test_mse" in taken]:
                read |= {*during, summary["epochs"]}
        return sorted(read - {0})

    def values(self, name: str) -> Floats:
        """A scalar measurement as (repeats, points), NaN where it is missing."""
        return np.array([[_number(summary.get(name)) for summary in row] for row in self.summaries])

    def has(self, name: str) -> bool:
        return bool(np.isfinite(self.values(name)).any())

    def at_epoch(self, epoch: int) -> Curve:
        """The same runs as they stood after `epoch` epochs."""

        def reading(summary: Summary) -> Summary:
            if summary.get("epochs") == epoch:
                return summary
            taken = summary.get("history", {}).get(str(epoch))
            return {"target_unit": summary.get("target_unit"), **taken} if taken else {}

        summaries = [[reading(summary) for summary in row] for row in self.summaries]
        return replace(self, label=f"epoch {epoch}", summaries=summaries)


def arrange(runs: Sequence[Run]) -> list[Curve]:
    """A sweep's curves, in grid order. The axis is β if it was swept, then σ, then a number."""
    settings = [flatten(run.config) | flatten(run.settings) for run in runs]
    swept = dict.fromkeys(key for run in runs for key in flatten(run.settings) if not _only_measures(key))
    levels = {
        key: list({_token(given.get(key)): given.get(key) for given in settings}.values()) for key in swept
    }
    levels = {key: values for key, values in levels.items() if len(values) > 1}
    seeds = [key for key in levels if is_seed(key)]
    axis = _choose_axis({key: values for key, values in levels.items() if key not in seeds})
    others = [key for key in levels if key not in seeds and key != axis.key]
    positions = {_token(value): position for position, value in enumerate(levels.get(axis.key, [None]))}

    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, given in enumerate(settings):
        groups[tuple(_token(given.get(key)) for key in others)].append(index)

    curves = []
    for members in groups.values():
        rows: dict[tuple[str, ...], dict[float, Summary]] = defaultdict(dict)
        for index in members:
            value = settings[index].get(axis.key)
            x = float(positions[_token(value)] if axis.names else value)  # type: ignore[arg-type]
            row = rows[tuple(_token(settings[index].get(key)) for key in seeds)]
            row[x] = {**runs[index].summary, **row.get(x, {})}
        xs = sorted({x for row in rows.values() for x in row})
        own = {key: settings[members[0]].get(key) for key in others}
        channel = settings[members[0]].get(CHANNEL) if axis.key != CHANNEL else None
        uniform = all(_is_uniform(runs[index].config) for index in members)
        curves.append(
            Curve(
                label=describe(own) or (describe({CHANNEL: channel}) if channel and uniform else "all runs"),
                settings=own,
                channel=channel if isinstance(channel, str) else None,
                uniform=uniform,
                axis=axis,
                x=np.array(xs),
                summaries=[[row.get(x, {}) for x in xs] for row in rows.values()],
            )
        )
    return curves


def group(curves: Iterable[Curve], across: Iterable[str]) -> dict[str, list[Curve]]:
    """Gathers curves that differ only in the keys `across`, under a description of what they share."""
    groups, across = defaultdict(list), set(across)
    for curve in curves:
        groups[describe({key: value for key, value in curve.settings.items() if key not in across})].append(
            curve
        )
    return dict(groups)


def describe(settings: Mapping[str, Any]) -> str:
    """'bit flip, n_train = 80' from dotted keys and their values."""
    endings = [key.rpartition(".")[2] for key in settings]
    parts = []
    for (key, value), ending in zip(settings.items(), endings, strict=True):
        name = SYMBOLS.get(key, ending if endings.count(ending) == 1 else key)
        parts.append(_name(key, value) if key == CHANNEL else f"{name} = {_name(key, value)}")
    return ", ".join(parts)


def flatten(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys as users write them, without `init_args`."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        name = ".".join(part for part in f"{prefix}.{key}".split(".") if part not in ("", "init_args"))
        flat |= flatten(value, name) if isinstance(value, Mapping) and value else {name: value}
    return flat


def is_seed(key: str) -> bool:
    return "seed" in key.rpartition(".")[2].split("_")


def _only_measures(key: str) -> bool:
    measurement, _, switch = key.partition(".")
    return measurement in _MEASUREMENT_GROUPS and switch in _MEASUREMENT_SWITCHES


def _choose_axis(levels: Mapping[str, Sequence[Any]]) -> Axis:
    if not levels:
        return Axis("", ("all runs",))
    numeric = [
        key for key, values in levels.items() if all(math.isfinite(_number(value)) for value in values)
    ]
    key = max(levels, key=lambda key: (key in numeric, key == BETA, key == SIGMA, len(levels[key])))
    return Axis(key, () if key in numeric else tuple(_name(key, value) for value in levels[key]))


def _is_uniform(config: Mapping[str, Any]) -> bool:
    try:
        return Noise(**config["model"]["init_args"]["noise"]).is_uniform
    except (KeyError, TypeError, ValueError):  # a user's model, with no noise or with its own idea of it
        return False


def _name(key: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value).replace("_", " ") if key == CHANNEL else str(value)


def _number(value: object) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    return float(value) if is_number else math.nan  # type: ignore[arg-type]


def _token(value: object) -> str:
    """Equal for equal settings, hashable or not."""
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, sort_keys=True, default=str)  # type: ignore[call-overload]
