"""A sweep's report: whichever tables and figures its swept keys and measurements allow."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qgnn.errors import InputError
from qgnn.studies.report import findings, panels, tables
from qgnn.studies.report.curves import BETA, CHANNEL, SIGMA, Curve, arrange, describe, flatten, group, is_seed
from qgnn.studies.report.page import Block, Notice, Picture, Section, write_page
from qgnn.studies.report.style import MARKERS, Panel
from qgnn.studies.sweep.results import Run, count_runs, load_controls, load_runs

REPORT = "report.html"
MOST_SERIES = len(MARKERS)
MOST_FACETS = 8
_MOST_MAPS = 12

Controls = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Facet:
    """Curves that are drawn together. `title` says what they share, and `suffix` keeps their files apart."""

    title: str
    suffix: str
    curves: Sequence[Curve]

    def having(self, *names: str) -> list[str]:
        return [name for name in names if any(curve.has(name) for curve in self.curves)]

    def normalises(self, name: str) -> bool:
        return any(findings.normalised(curve, name) is not None for curve in self.curves)

    def picture(self, name: str, caption: str, drawn: Sequence[Panel]) -> Iterator[Picture]:
        if drawn:
            caption = f"{self.title}. {caption}" if self.title else caption
            yield Picture(name + self.suffix, caption, drawn, columns=2 if len(drawn) == 4 else 3)


def write_report(folder: str | Path) -> Path:
    """Write report.html and figures/ into a sweep's folder, from the runs that have finished."""
    folder = Path(folder)
    runs = load_runs(folder)
    if not runs:
        raise InputError(f"{folder} has no finished run to report on")
    lead, sections = compose_report(runs, load_controls(folder), missing=count_runs(folder) - len(runs))
    return write_page(folder / REPORT, f"Sweep report: {folder.resolve().name}", lead, sections)


def compose_report(
    runs: Sequence[Run], controls: Controls = (), missing: int = 0
) -> tuple[list[Block], list[Section]]:
    """The page's opening blocks and its sections."""
    curves = arrange(runs)
    programmed = SIGMA in curves[0].settings and curves[0].axis.key == BETA
    facets = _facets(_least_programmed(curves) if programmed else curves)

    def each(pictures: Callable[[Facet], Iterator[Picture]]) -> list[Block]:
        return [picture for facet in facets[:MOST_FACETS] for picture in pictures(facet)]

    fitted = [curve for facet in facets for curve in facet.curves if findings.collapse(curve)]
    sections = [
        Section("Lowest test error", _optima(curves)),
        Section("Controls", [tables.controls(controls)] if controls else []),
        Section("Errors", each(lambda facet: _errors(facet, controls))),
        Section("Noise programming", _programming(curves) if programmed else []),
        Section("Complexity", ([tables.gate_counts(fitted)] if fitted else []) + each(_complexity)),
        Section("Output gradients", each(_gradients)),
        Section("Training length", each(_epochs)),
    ]
    return list(_lead(runs, curves, missing, len(facets))), sections


def _lead(runs: Sequence[Run], curves: Sequence[Curve], missing: int, facets: int) -> Iterator[Block]:
    keys = list(dict.fromkeys(key for run in runs for key in flatten(run.settings)))
    seeds = " and ".join(filter(is_seed, keys))
    spread = f"Curves show the mean over {seeds} and one sample standard deviation."
    repeated = any(len(curve.summaries) > 1 for curve in curves)
    yield (
        f"Finished runs: {len(runs):,}. Swept: {', '.join(keys) or 'nothing'}. "
        f"{spread if repeated else 'Each point is one run, so no spread is shown.'}"
    )
    if missing:
        yield Notice(f"Failed or unfinished runs: {missing:,}. Means are over the runs that finished.")
    if curves[0].axis.key == BETA and not all(curve.uniform for curve in curves):
        yield Notice(
            "The theory describes one of its four channels at one rate. Other noise gets no theory curves."
        )
    if facets > MOST_FACETS:
        yield Notice(f"Only {MOST_FACETS} of {facets} groups of curves are drawn. The tables cover them all.")


def _least_programmed(curves: Sequence[Curve]) -> list[Curve]:
    """Of each family the curve at the lowest σ; the others appear in the map."""
    least = [
        min(family, key=lambda curve: curve.settings[SIGMA]) for family in group(curves, [SIGMA]).values()
    ]
    return [
        _labelled(curve, {key: value for key, value in curve.settings.items() if key != SIGMA or value})
        for curve in least
    ]


def _labelled(curve: Curve, settings: Mapping[str, Any]) -> Curve:
    return replace(curve, settings=settings, label=describe(settings) or curve.label)


def _facets(curves: Sequence[Curve]) -> list[Facet]:
    """A few curves share their panels. Among more, the channel (or the first key) tells series apart."""
    if len(curves) <= MOST_SERIES:
        return [Facet("", "", curves)]
    keys = list(dict.fromkeys(key for curve in curves for key in curve.settings))
    series = CHANNEL if CHANNEL in keys else keys[0]
    facets: list[Facet] = []
    for title, members in group(curves, [series]).items():
        named = [replace(curve, label=describe({series: curve.settings.get(series)})) for curve in members]
        for start in range(0, len(named), MOST_SERIES):
            facets.append(Facet(title, f"-{len(facets) + 1}", named[start : start + MOST_SERIES]))
    return facets


def _optima(curves: Sequence[Curve]) -> list[Block]:
    tested = [curve for curve in curves if curve.has("test_mse")]
    if not tested:
        return ["These runs have no test error."]
    if not tested[0].axis.key:
        return [tables.optima(tested)]
    caution = (
        f"The best {tested[0].axis.symbol} is read off the test set, so it only describes this sweep, "
        "and its error is optimistic. To choose β or σ without the test set, run qgnn tune."
    )
    return [tables.optima(tested), Notice(caution)]


def _errors(facet: Facet, controls: Controls) -> Iterator[Picture]:
    drawn = [
        panels.measurement(facet.curves, name, levels=_levels(controls) if name == "test_mse" else None)
        for name in facet.having("train_mse", "val_mse", "test_mse", "gen_gap")
    ]
    caption = "The gap is the test MSE less the training MSE."
    if facet.normalises("gen_gap"):
        drawn.append(panels.normalised(facet.curves, "gen_gap", beside_purity=True))
        caption += " Normalised, it is a fraction of each run's value without noise."
    yield from facet.picture("errors", caption, drawn)


def _levels(controls: Controls) -> dict[str, float]:
    """Each control's test MSE, averaged over split seeds. Other swept data leaves no one level to draw."""
    errors, data = defaultdict(list), set()
    for entry in controls:
        data.add(describe({key: value for key, value in entry.get("data", {}).items() if not is_seed(key)}))
        if entry["test_mse"] is not None:
            errors[entry["name"]].append(entry["test_mse"])
    return {name: float(np.mean(values)) for name, values in errors.items()} if len(data) == 1 else {}


def _programming(curves: Sequence[Curve]) -> list[Block]:
    families = list(group([curve for curve in curves if curve.has("test_mse")], [SIGMA]).items())
    if not families:
        return []
    caption = "Mean test MSE over β and σ. The other figures show the lowest σ."
    if len(families) > _MOST_MAPS:
        caption += f" These are the first {_MOST_MAPS} of {len(families)} maps."
    maps = panels.programming_maps(dict(families[:_MOST_MAPS]))
    return list(Facet("", "", curves).picture("programming", caption, maps))


def _complexity(facet: Facet) -> Iterator[Picture]:
    curves, drawn = facet.curves, []
    for name in facet.having("d_eff", "d_eff_surrogate"):
        drawn.append(panels.measurement(curves, name))
        if any(findings.collapse(curve, name) for curve in curves):
            drawn.append(panels.collapse(curves, name))
    has_readout = any(
        not np.allclose(curve.values("d_eff_circuit"), curve.values("d_eff"), equal_nan=True)
        for curve in curves
        if curve.has("d_eff_circuit")
    )
    if has_readout:
        drawn.append(panels.measurement(curves, "d_eff_circuit"))
    if len(facet.having("d_eff", "gen_gap")) == 2 and curves[0].axis.key:
        drawn.append(panels.gap_against_dimension(curves))
    caption = "d_eff counts the parameter directions that move the predictions on the training set."
    yield from facet.picture("complexity", caption, drawn)


def _gradients(facet: Facet) -> Iterator[Picture]:
    drawn = panels.gamma_profiles(facet.curves)
    caption = "γᵢ is the root mean square, over the training set, of the prediction's slope in parameter i."
    if drawn:
        caption += " The maps leave out a classical readout."
    if facet.normalises("gamma_mean"):
        drawn.append(panels.regimes(facet.curves))
        caption += (
            f" The mean over all parameters is flat above {findings.FLAT_ABOVE} of its noiseless value, "
            f"collapsed below {findings.COLLAPSED_BELOW}, and falling between."
        )
    elif facet.having("gamma_mean"):
        drawn.append(panels.measurement(facet.curves, "gamma_mean"))
    yield from facet.picture("gradients", caption, drawn)


def _epochs(facet: Facet) -> Iterator[Picture]:
    drawn = panels.by_epoch(facet.curves, "test_mse")
    yield from facet.picture("epochs", "The same runs, read at several epochs.", drawn)
