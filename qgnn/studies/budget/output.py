"""The files that a noise budget leaves: its tables and its page."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qgnn.studies.budget import wording
from qgnn.studies.budget.circuit_map import CircuitMap
from qgnn.studies.budget.measuring import GROUPS, SPLITS, Budget
from qgnn.studies.budget.protection import HARMFUL, Protection
from qgnn.studies.report import style
from qgnn.studies.report.findings import mean
from qgnn.studies.report.page import Block, Notice, Picture, Table, check_page, figure_files, write_page
from qgnn.studies.report.panels import panel
from qgnn.studies.settings import spoken
from qgnn.studies.storage.ownership import check_ours, remove_ours, replace_table
from qgnn.tasks import Metric

LOCATIONS, SUMS, PROTECTION, PAGE = "locations.csv", "sums.csv", "protection.csv", "budget.html"
_SPLIT_COLOURS = {"train": style.OTHER_COLOUR, "val": style.PALETTE[3]}
_REMARK = "Slopes are at fixed weights."
_LOCATIONS_SHOWN, _MOST_TICKS = 12, 16


def check_folder(out: Path) -> None:
    check_ours(out, [LOCATIONS, SUMS, PROTECTION])
    check_page(out / PAGE, [*(f"map_{split}" for split in SPLITS), "sums", "protection"])


def write_result(budget: Budget, protection: Protection | None, out: Path) -> None:
    _write_table(out / LOCATIONS, [_location_row(budget, k) for k in range(len(budget.locations))])
    sums = [
        {"by": group, "name": name, "locations": count}
        | {f"{split}_slope": own for split, own in slopes.items()}
        for group in GROUPS
        for name, (count, slopes) in budget.sums(group).items()
    ]
    _write_table(out / SUMS, sums)
    lead: list[Block] = [Notice(" ".join(wording.answer(budget))), Notice(wording.FIXED_WEIGHTS)]
    sections = _sections(budget)
    if protection:
        _write_table(out / PROTECTION, _protection_rows(protection))
        lead += map(Notice, wording.failures(protection))
        sections["Protecting locations"] = _protection_blocks(budget, protection)
    write_page(
        out / PAGE, "Where does noise hurt?", [*lead, *budget.routes, wording.METHOD], [*sections.items()]
    )
    # What an earlier budget left would pass for this one's.
    stale = figure_files([f"map_{split}" for split in SPLITS if split not in budget.splits])
    remove_ours(out, stale if protection else [*stale, PROTECTION, *figure_files(["protection"])])


def _write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    replace_table(path, [rows[0], *(row.values() for row in rows)])


def _location_row(budget: Budget, k: int) -> dict[str, Any]:
    site = budget.locations[k]
    # With a space, since a spreadsheet takes 1-2 for a date.
    row = {"location": str(site), "layer": site.layer, "gate": site.gate, "qubits": " ".join(site.wires)}
    row |= {"source": site.source, "chance": budget.chances[k], "share": budget.shares[k]}
    for split, own in budget.splits.items():
        row |= {f"{split}_slope": own.slopes[k], f"{split}_standard_error": own.errors[k]}
    return row


def _protection_rows(protection: Protection) -> list[dict[str, Any]]:
    keys = [f"{split}_{metric.name}" for metric in protection.metrics for split in protection.splits(metric)]
    return [
        {"protected": run.arm, "seed": run.seed, "errors_removed": run.removed}
        | {key: run.summary.get(key) for key in keys}
        | {"locations": " ".join(run.locations), "run": run.id}
        for run in protection.runs
    ]


def _sections(budget: Budget) -> dict[str, list[Block]]:
    drawn = CircuitMap(budget)
    caption = "A mark for each location, and joined marks for a pair's. Small numbers count the layers."
    if drawn.is_summed:
        caption = (
            "A mark for each qubit's sum, from the layer that is numbered above it to the next column's."
        )
    caption += " Size and colour show the slope, the colour on a logarithmic scale."
    maps: list[Block] = [
        Picture(f"map_{split}", caption, [partial(drawn.draw, split=split)], _REMARK, drawn.inches)
        for split in reversed(budget.splits)
    ]
    extremes = [wording.extremes(budget, sign, _LOCATIONS_SHOWN) for sign in (1, -1)]
    caption = f"A pair's slope is shared equally between its qubits. {SUMS} has the numbers."
    sums = Picture("sums", caption, [_sums_panel(budget, group) for group in GROUPS[:3]], _REMARK)
    tables = [wording.sums(budget, group) for group in GROUPS if group != "layer"]
    naming = (
        "A location is named by its layer, gate, qubits and source, and a count among those alike. "
        f"Circuits in which a name recurs, as molecules' do, share that location. {LOCATIONS} lists them all."
    )
    return {
        "Map": maps,
        "Locations": [naming, *(table for table in extremes if table.rows)],
        "Sums": [sums, *(table for table in tables if len(table.rows) > 1)],
    }


def _protection_blocks(budget: Budget, protection: Protection) -> list[Block]:
    caption = "Against the same seed without protection, and a seed's random sets by their mean."
    caption += f" {PROTECTION} lists every run."
    harmful = next(run.locations for run in protection.runs if run.arm == HARMFUL)
    return [
        Notice(" ".join(wording.verdict(budget, protection))),
        wording.protection_method(budget, protection),
        wording.arms(protection),
        Picture("protection", caption, [_arms_panel(protection, metric) for metric in protection.metrics]),
        Table(["The protected locations"], [["\n".join(harmful)]]),
    ]


@panel
def _sums_panel(ax: Axes, budget: Budget, group: str) -> None:
    sums, width = budget.sums(group), 0.8 / len(budget.splits)
    x = np.array([*map(int, sums)]) if group == "layer" else np.arange(len(sums))
    for number, split in enumerate(budget.splits):
        heights = [slopes[split] for _, slopes in sums.values()]
        shifted = x - 0.4 + (number + 0.5) * width
        ax.bar(shifted, heights, width, color=_SPLIT_COLOURS[split])
        ax.plot([], [], color=_SPLIT_COLOURS[split], linewidth=6, label=SPLITS[split])
    ax.axhline(0, **style.GUIDE)
    if group == "layer":
        ax.locator_params("x", integer=True)
    else:
        stride, labels = 1 + (len(sums) - 1) // _MOST_TICKS, [style.plain(name, 14) for name in sums]
        ax.set_xticks(x[::stride], labels[::stride], rotation=90 * (len("".join(labels[::stride])) > 22))
    ax.set(xlabel=wording.GROUP_NAMES[group].capitalize(), ylabel="Summed slope")


@panel
def _arms_panel(ax: Axes, protection: Protection, metric: Metric) -> None:
    split = protection.splits(metric)[-1]
    scores = np.array([protection.scores(arm, f"{split}_{metric.name}") for arm in wording.ARM_NAMES])
    scores -= scores[0]
    ax.axhline(0, **style.GUIDE)
    ax.plot(scores, color="0.65", linewidth=0.8, marker="o", markersize=2.5, label="a seed")
    ax.plot(mean(scores.T), color=style.PALETTE[0], marker="s", linewidth=1.8, label="mean")
    ax.set_xticks(range(len(scores)), wording.ARM_NAMES.values())
    name, summaries = (
        f"Change in {wording.SPLIT_NAMES[split]} {spoken(metric)}",
        [protection.runs[0].summary],
    )
    ax.set(xlim=(-0.4, 2.4), xlabel="Protected", ylabel=style.with_unit(name, metric, summaries))
