"""Any grid's runs as curves: one key along the axis, seeds as repeats, a curve for each of the rest."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from qgnn.noise import Noise
from qgnn.studies.noise_labels import CALIBRATION, NOISE_BLOCKS, noise_labels
from qgnn.studies.settings import (
    BETA,
    CHANNEL,
    NOISE,
    SIGMA,
    Axis,
    describe,
    flatten,
    is_seed,
    short_key,
    value_text,
)
from qgnn.studies.sweep.results import Run
from qgnn.studies.validation.entries import Entry
from qgnn.tasks import Scoring, scoring_of
from qgnn.theory import Floats

SPLITS = {"train": "Training", "val": "Validation", "test": "Test"}
# These say what is measured and when. They change no number, so they do not make a new curve.
_ONLY_MEASURES = {
    f"{measurement}.{switch}"
    for measurement in ("gap", "d_eff", "gamma")
    for switch in ("enabled", "surrogate", "epochs", "every_n_epochs")
}
_CONTROLS = "controls"  # added to each summary: the entries of that run's controls, by name

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Curve:
    """The runs that differ only along the axis and in their seeds."""

    label: str
    settings: Mapping[str, Any]  # the swept values that set it apart
    channel: str | None
    axis: Axis
    x: Floats  # (points,), rising
    rates: Floats  # (points,): the theory's β, or NaN for noise that it does not describe
    scoring: Scoring
    summaries: Sequence[Sequence[Summary]]  # [repeat][point], empty where a run is missing
    kept_noise: str = ""  # any that its first point has, in words

    @property
    def finished(self) -> list[Summary]:
        return [summary for row in self.summaries for summary in row if summary]

    @property
    def logged(self) -> list[str]:
        """The names of what a user's module logged."""
        return list(dict.fromkeys(name for summary in self.finished for name in summary.get("logged", ())))

    @property
    def starts_at_zero(self) -> bool:
        """Whether the axis is a noise that rises from 0, which other points can be set against."""
        return self.axis.is_noise and len(self.x) > 1 and self.x[0] == 0

    @property
    def epochs(self) -> list[int]:
        """The epochs at which the test score was read during training, and the last."""
        read = set()
        for summary in self.finished:
            history = summary.get("history", {})
            if during := [int(epoch) for epoch, taken in history.items() if self._key("test") in taken]:
                read |= {*during, summary["epochs"]}
        return sorted(read - {0})

    def values(self, name: str) -> Floats:
        """A summary's scalar, or a split's primary metric, as (repeats, points). NaN where it is missing."""
        return np.array([[_number(one.get(self._key(name))) for one in row] for row in self.summaries])

    def has(self, name: str) -> bool:
        return bool(np.isfinite(self.values(name)).any())

    def at_epoch(self, epoch: int) -> Self:
        """The same runs as they stood after `epoch` epochs."""

        def reading(summary: Summary) -> Summary:
            taken = summary if summary.get("epochs") == epoch else summary.get("history", {}).get(str(epoch))
            return {key: summary.get(key) for key in ("target_unit", "scaled")} | {**taken} if taken else {}

        return replace(
            self, label=f"epoch {epoch}", summaries=[[*map(reading, row)] for row in self.summaries]
        )

    def controls(self) -> list[Self]:
        """Each control as a curve of its own: at every point, its scores on that run's data."""

        def scores(name: str) -> list[list[Summary]]:
            return [[one.get(_CONTROLS, {}).get(name, {}) for one in row] for row in self.summaries]

        names = dict.fromkeys(name for summary in self.finished for name in summary.get(_CONTROLS, ()))
        return [replace(self, label=name, summaries=scores(name)) for name in names]

    def _key(self, name: str) -> str:
        return f"{name}_{self.scoring.primary.name}" if name in SPLITS else name


Curves = Sequence[Curve]


def arrange(runs: Sequence[Run], controls: Sequence[Entry] = ()) -> list[Curve]:
    """The curves of one task's runs, in grid order.

    The axis is the number of ``model.noise`` with the most swept values, else σ, else any other key.
    """
    grid = swept_values(runs)
    settings = [flatten(run.config) | own for run, own in zip(runs, grid, strict=True)]
    swept = dict.fromkeys(key for own in grid for key in own if key not in _ONLY_MEASURES)
    levels = {key: {_token(given.get(key)): given.get(key) for given in settings} for key in swept}
    varied = [key for key in swept if len(levels[key]) > 1]
    seeds = [key for key in varied if is_seed(key)]
    axis = _choose_axis({key: list(levels[key].values()) for key in varied if key not in seeds})
    others = [key for key in varied if key not in seeds and key != axis.key]
    places = {token: place for place, token in enumerate(levels.get(axis.key, [_token(None)]))}

    groups: dict[str, list[tuple[Run, dict[str, Any]]]] = defaultdict(list)
    for run, given in zip(runs, settings, strict=True):
        groups[_token(*map(given.get, others))].append((run, given))
    curves, controls_of = [], _matcher(controls)
    for members in groups.values():
        rows: dict[str, dict[float, Summary]] = defaultdict(dict)
        rates, kept = {}, {}
        for run, given in members:
            x = float(places[_token(given.get(axis.key))] if axis.names else given[axis.key])
            row = rows[_token(*map(given.get, seeds))]
            row[x] = {**run.summary, _CONTROLS: controls_of(run), **row.get(x, {})}
            rates[x], kept[x] = _uniform_rate(run.config), _noise_in_words(given)
        xs, own = sorted(rates), {key: given.get(key) for key in others}
        channel = given.get(CHANNEL) if axis.key != CHANNEL and isinstance(given.get(CHANNEL), str) else None
        along = np.array([rates[x] for x in xs])
        label = _label(own) or describe({CHANNEL: channel} if channel and np.isfinite(along).all() else {})
        summaries = [[row.get(x, {}) for x in xs] for row in rows.values()]
        label, scoring = label or "all runs", scoring_of(run.summary)
        curves.append(Curve(label, own, channel, axis, np.array(xs), along, scoring, summaries, kept[xs[0]]))
    if len(curves) > 1 and not all(np.isfinite(curve.rates).all() for curve in curves):
        return [replace(curve, channel=None) for curve in curves]  # a channel's colour would mislead
    return curves


def swept_values(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's grid values by dotted key. Noise blocks that differ in more than rates become labels."""
    grid = [{short_key(key): value for key, value in run.settings.items()} for run in runs]
    for key in NOISE_BLOCKS:
        having = [own for own in grid if key in own]
        # What is swept by itself is not part of the block.
        blocks = [_without(own[key], [name.removeprefix(f"{key}.") for name in own]) for own in having]
        if len({_shape(key, block) for block in blocks}) > 1:
            for own, label in zip(having, noise_labels(key, blocks), strict=True):
                own[key] = label
    return [flatten(own) for own in grid]


def _without(block: Any, names: Sequence[str]) -> Any:
    return (
        {key: item for key, item in block.items() if key not in names} if isinstance(block, dict) else block
    )


def _shape(key: str, block: Any) -> str:
    leaves = flatten(block, key)
    return _token(
        {name: leaf if np.isnan(_number(leaf)) and name != CHANNEL else 0 for name, leaf in leaves.items()}
    )


def _label(settings: Mapping[str, Any]) -> str:
    """Where kinds of noise are compared, it names only those that these runs have."""
    if not settings.keys() & {CALIBRATION, *NOISE_BLOCKS}:
        return describe(settings)
    present = {
        key: value
        for key, value in settings.items()
        if value not in (None, "none") and (key, value) != (BETA, 0)
    }
    return describe(present or settings)


def summaries_of(curves: Curves) -> list[Summary]:
    return [summary for curve in curves for summary in curve.finished]


def group(curves: Iterable[Curve], across: str) -> dict[str, list[Curve]]:
    """Gathers curves that differ only in the key `across`, under a description of what they share."""
    groups = defaultdict(list)
    for curve in curves:
        groups[describe({key: value for key, value in curve.settings.items() if key != across})].append(curve)
    return dict(groups)


def _matcher(controls: Sequence[Entry]) -> Callable[[Run], dict[str, Entry]]:
    """Finds the controls whose grid values a run has."""
    index: dict[tuple[str, ...], dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for one in controls:
        index[tuple(one["grid"])][_token(*one["grid"].values())].append(one)

    def of(run: Run) -> dict[str, Entry]:
        found = (own.get(_token(*map(run.settings.get, keys)), ()) for keys, own in index.items())
        return {one["name"]: one for entries in found for one in entries}

    return of


def _choose_axis(levels: Mapping[str, Sequence[Any]]) -> Axis:
    if not levels:
        return Axis("", ("all runs",))
    numeric = [key for key, values in levels.items() if np.isfinite([*map(_number, values)]).all()]
    key = max(levels, key=lambda key: (key in numeric, Axis(key).is_noise, key != SIGMA, len(levels[key])))
    return Axis(key, () if key in numeric else tuple(value_text(key, value) for value in levels[key]))


def _uniform_rate(config: Mapping[str, Any]) -> float:
    """The rate at every location, if there is only one. The channel's own class may not be at hand."""
    try:
        given = config["model"]["init_args"]["noise"]
        noise = Noise(**given | {"channel": Noise.channel, "scale": 1})
        return noise.beta * given.get("scale", 1) if noise.is_uniform else math.nan
    except (KeyError, TypeError, ValueError):  # a user's model, with no noise or with its own idea of it
        return math.nan


def _noise_in_words(given: Mapping[str, Any]) -> str:
    """From a run's flattened settings. Empty if it has no noise."""
    own = {key.removeprefix(NOISE): value for key, value in given.items() if key.startswith(NOISE)}
    if own.get("scale") == 0:
        return ""
    present = {key.partition(".")[0] for key, value in own.items() if value}
    if "calibration" in present:
        return "the device's noise"
    rules = {key.split(".")[1] for key in own if key.startswith("rules.")}
    has_rules = any(own.get(f"rules.{number}.beta") != 0 for number in rules)
    return "the other noise" if has_rules or present & {"beta", "readout_error"} else ""


def _number(value: Any) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    return float(value) if is_number else math.nan


def _token(*values: Any) -> str:
    """Equal for equal settings, hashable or not."""
    whole = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return json.dumps(whole, sort_keys=True, default=str)
