"""A sweep's report: whichever tables and figures its swept keys and measurements allow."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from qgnn.errors import InputError
from qgnn.studies.report import drawings, findings, tables
from qgnn.studies.report.curves import Curves, arrange, group, summaries_of, swept_values
from qgnn.studies.report.drawings import Drawing
from qgnn.studies.report.headline import headline
from qgnn.studies.report.page import Block, Notice, Picture, Section, write_page
from qgnn.studies.report.style import MARKERS, compose
from qgnn.studies.settings import CHANNEL, SIGMA, describe, is_seed, is_squared_error, spoken
from qgnn.studies.sweep.results import Run, count_runs, load_controls, load_runs
from qgnn.studies.validation.entries import Entry
from qgnn.tasks import scoring_of

REPORT = "report.html"
MOST_SERIES = len(MARKERS)
MOST_FACETS = 8
_UNTESTED = "These runs have no test score."
_EXTENDED = (
    "The theory describes one channel at one rate. For other noise, s₂ comes from each location's own chance "
    "of an error. That extends the theory, and the table under Complexity tests it."
)
_NO_THEORY = (
    "The theory describes one channel at one rate. Other noise gets no theory curves unless its axis starts "
    "from no noise at all."
)
_ABOUT_CONTROLS = (
    "On the runs' own splits. A setting is chosen by cross-validation within the training set, which gives "
    "the held-out score."
)

Facets = list[tuple[str, Curves]]  # curves that are drawn together, after what they share


def write_report(folder: str | Path, echo: bool = False) -> Path:
    """Write report.html and figures/ into a sweep's folder, from the runs that have finished.

    ``echo`` also prints the headline.

    Example:
        >>> write_report("out/demo")  # doctest: +SKIP
        PosixPath('out/demo/report.html')
    """
    folder = Path(folder)
    lead, sections = _read_report(folder)
    page = write_page(folder / REPORT, f"Sweep report: {folder.resolve().name}", lead, sections)
    for block in lead:
        if echo and isinstance(block, Notice):
            print(block.text)
    return page


def report_figures(folder: str | Path) -> dict[str, Figure]:
    """The figures of a sweep's report as Matplotlib objects, by the names of their files. Writes nothing.

    Example:
        >>> report_figures("out/demo")["errors"].axes[1].get_ylabel()  # doctest: +SKIP
        'Test MSE (scaled)'
    """
    blocks = [block for _, own in _read_report(Path(folder))[1] for block in own]
    return {one.name: compose(one.panels, one.columns) for one in blocks if isinstance(one, Picture)}


def _read_report(folder: Path) -> tuple[list[Block], list[Section]]:
    if not (runs := load_runs(folder)):
        raise InputError(f"{folder} has no finished run to report on")
    return compose_report(runs, load_controls(folder), missing=count_runs(folder) - len(runs))


def compose_report(
    runs: Sequence[Run], controls: Sequence[Entry] = (), missing: int = 0
) -> tuple[list[Block], list[Section]]:
    """The page's opening blocks and its sections. Runs that are scored differently get their own."""
    by_metrics = defaultdict(list)
    for run in runs:
        by_metrics[scoring_of(run.summary).metrics].append(run)
    keys = dict.fromkeys(key for own in swept_values(runs) for key in own)
    lines, repeats = [], 1
    sections: list[Section] = []
    for number, own in enumerate(by_metrics.values(), 1):
        curves = arrange(own, controls)
        sections += _sections(curves, f"-task{number}" if number > 1 else "").items()
        lines += headline(curves)
        repeats = max(repeats, *(len(curve.summaries) for curve in curves))
    if missing:
        lines.insert(0, f"Failed or unfinished runs: {missing:,}. Means are over the runs that finished.")
    spread = "Each point is one run, so no spread is shown."
    if repeats > 1:
        seeds = " and ".join(filter(is_seed, keys))
        spread = f"Each point is the mean of {repeats} runs, over {seeds}, ± one sample standard deviation."
    about = f"Finished runs: {len(runs):,}. Swept: {', '.join(keys) or 'nothing'}. {spread}"
    return [*map(Notice, dict.fromkeys(lines)), about], sections


def _sections(curves: Curves, suffix: str) -> dict[str, Sequence[Block]]:
    axis, scoring = curves[0].axis, curves[0].scoring
    programmed = axis.is_noise and SIGMA in curves[0].settings
    drawn = _least_programmed(curves) if programmed else curves
    facets, notices = _facets(drawn), []
    others = [curve for curve in curves if axis.is_noise and not np.isfinite(curve.rates).all()]
    if any(map(findings.extends_theory, others)):
        notices.append(_EXTENDED)
    if not all(map(findings.extends_theory, others)):
        notices.append(_NO_THEORY)
    if axis.is_noise and not is_squared_error(scoring.gap):
        notices.append("The theory is derived for squared error. Here s₂ is drawn only for comparison.")
    if len(facets) > MOST_FACETS:
        notices.append(f"Only {MOST_FACETS} of {len(facets)} groups of curves are drawn; tables show all.")

    def pictures(name: str, draw: Callable[[Curves], Drawing], among: Facets = facets) -> Iterator[Block]:
        for number, (title, members) in enumerate(among[:MOST_FACETS], 1):
            caption, own = draw(members)
            if own:
                file = f"{name}{suffix}-{number}" if len(among) > 1 else name + suffix
                yield Picture(file, f"{title}. {caption}" if title else caption, own)

    maps = pictures("programming", drawings.programming, [("", curves)]) if programmed else ()
    tested = [curve for curve in curves if curve.has("test")]
    scores = [*pictures("errors", drawings.scores), *pictures("metrics", drawings.other_metrics)]
    return {
        f"Best test {spoken(scoring.primary)}": [tables.optima(tested) if tested else _UNTESTED],
        "Controls": [*_controls(curves)],
        "Scores": [*map(Notice, notices), *scores],
        "Logged values": [*pictures("logged", drawings.logged)],
        "Noise programming": [*maps],
        "Complexity": [*tables.gate_counts(drawn), *pictures("complexity", drawings.complexity)],
        "Output gradients": [*pictures("gradients", drawings.gradients)],
        "Training length": [*pictures("epochs", drawings.epochs)],
        "Every point": tables.points(curves),
    }


def _controls(curves: Curves) -> Iterator[Block]:
    entries = {id(one): one for curve in curves for one in summaries_of(curve.controls())}
    if entries:
        metric = curves[0].scoring.primary
        yield tables.comparison([*entries.values()], metric, summaries_of(curves), _ABOUT_CONTROLS)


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
