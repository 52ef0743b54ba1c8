"""A sweep's report: whichever tables and figures its swept keys and measurements allow."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qgnn.errors import InputError
from qgnn.studies.report import drawings, tables
from qgnn.studies.report.curves import Curves, arrange, group
from qgnn.studies.report.drawings import Controls, Drawing
from qgnn.studies.report.page import Block, Notice, Picture, Section, write_page
from qgnn.studies.report.style import MARKERS
from qgnn.studies.settings import CHANNEL, SIGMA, describe, flatten, is_seed
from qgnn.studies.sweep.results import Run, count_runs, load_controls, load_runs
from qgnn.tasks import scoring_of

REPORT = "report.html"
MOST_SERIES = len(MARKERS)
MOST_FACETS = 8
_ABOUT_CONTROLS = "On the runs' splits. They show whether noise does more than an ordinary regulariser."

Facets = list[tuple[str, Curves]]  # curves that are drawn together, after what they share


def write_report(folder: str | Path) -> Path:
    """Write report.html and figures/ into a sweep's folder, from the runs that have finished.

    Example:
        >>> write_report("out/demo")  # doctest: +SKIP
        PosixPath('out/demo/report.html')
    """
    folder = Path(folder)
    runs = load_runs(folder)
    if not runs:
        raise InputError(f"{folder} has no finished run to report on")
    lead, sections = compose_report(runs, load_controls(folder), missing=count_runs(folder) - len(runs))
    return write_page(folder / REPORT, f"Sweep report: {folder.resolve().name}", lead, sections)


def compose_report(
    runs: Sequence[Run], controls: Controls = (), missing: int = 0
) -> tuple[list[Block], list[Section]]:
    """The page's opening blocks and its sections. Runs that are scored differently get their own."""
    by_metric = defaultdict(list)
    for run in runs:
        by_metric[scoring_of(run.summary).primary].append(run)
    keys = dict.fromkeys(key for run in runs for key in flatten(run.settings))
    spread = "Each point is one run, so no spread is shown."
    sections: list[Section] = []
    for number, curves in enumerate(map(arrange, by_metric.values()), 1):
        sections += _sections(curves, controls, f"-task{number}" if number > 1 else "").items()
        if any(len(curve.summaries) > 1 for curve in curves):
            seeds = " and ".join(filter(is_seed, keys))
            spread = f"Curves show the mean over {seeds} and one sample standard deviation."
    lead: list[Block] = [f"Finished runs: {len(runs):,}. Swept: {', '.join(keys) or 'nothing'}. {spread}"]
    if missing:
        lead.append(Notice(f"Failed or unfinished runs: {missing:,}. Means are over the runs that finished."))
    return lead, sections


def _sections(curves: Curves, controls: Controls, suffix: str) -> dict[str, Sequence[Block]]:
    axis, metric = curves[0].axis, curves[0].scoring.primary
    controls = [entry for entry in controls if f"test_{metric.name}" in entry]
    programmed = axis.is_noise and SIGMA in curves[0].settings
    drawn = _least_programmed(curves) if programmed else curves
    facets, notices = _facets(drawn), []
    if axis.is_noise and not all(np.isfinite(curve.rates).all() for curve in curves):
        notices.append("The theory describes one channel at one rate. Other noise gets no theory curves.")
    if len(facets) > MOST_FACETS:
        notices.append(f"Only {MOST_FACETS} of {len(facets)} groups of curves are drawn; tables show all.")

    def pictures(name: str, draw: Callable[[Curves], Drawing], among: Facets = facets) -> Iterator[Block]:
        for number, (title, members) in enumerate(among[:MOST_FACETS], 1):
            caption, own = draw(members)
            if own:
                file = f"{name}{suffix}-{number}" if len(among) > 1 else name + suffix
                yield Picture(file, f"{title}. {caption}" if title else caption, own)

    maps = pictures("programming", drawings.programming, [("", curves)]) if programmed else ()
    return {
        f"Best test {metric.label}": [*_optima(curves)],
        "Controls": [tables.comparison(controls, metric, _ABOUT_CONTROLS)] if controls else [],
        "Scores": [*map(Notice, notices), *pictures("errors", lambda own: drawings.scores(own, controls))],
        "Noise programming": [*maps],
        "Complexity": [*tables.gate_counts(drawn), *pictures("complexity", drawings.complexity)],
        "Output gradients": [*pictures("gradients", drawings.gradients)],
        "Training length": [*pictures("epochs", drawings.epochs)],
    }


def _least_programmed(curves: Curves) -> Curves:
    """Of each family the curve at the lowest σ; the others appear in the map."""
    least = []
    for family in group(curves, SIGMA).values():
        curve = min(family, key=lambda curve: curve.settings[SIGMA])
        settings = {key: value for key, value in curve.settings.items() if key != SIGMA or value}
        least.append(replace(curve, settings=settings, label=describe(settings) or curve.label))
    return least


def _facets(curves: Curves) -> Facets:
    """A few curves share their panels. Among more, the channel (or the first key) tells series apart."""
    if len(curves) <= MOST_SERIES:
        return [("", curves)]
    keys = [key for curve in curves for key in curve.settings]
    series = CHANNEL if CHANNEL in keys else keys[0]
    facets: Facets = []
    for title, members in group(curves, series).items():
        named = [replace(curve, label=describe({series: curve.settings.get(series)})) for curve in members]
        facets += [(title, named[start : start + MOST_SERIES]) for start in range(0, len(named), MOST_SERIES)]
    return facets


def _optima(curves: Curves) -> Iterator[Block]:
    tested = [curve for curve in curves if curve.has("test")]
    yield tables.optima(tested) if tested else "These runs have no test score."
    if tested and tested[0].axis.key:
        yield Notice(
            f"The best {tested[0].axis.symbol} is read off the test set, so it only describes this sweep, "
            "and its score is optimistic. To choose the noise without the test set, run qgnn tune."
        )
