"""The files that tuning leaves: the config, the refitted model, the numbers and the page."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from qgnn.reading.yaml_text import dump_yaml
from qgnn.studies.report import panels, style
from qgnn.studies.report.page import Block, Notice, Picture, check_page, write_page
from qgnn.studies.settings import SCALE
from qgnn.studies.storage.ownership import check_ours, replace_file
from qgnn.studies.storage.run_store import CHECKPOINT, FORMAT, RunStore
from qgnn.studies.tune import wording
from qgnn.studies.tune.choosing import chosen
from qgnn.studies.tune.study import Result
from qgnn.studies.validation.cross_validation import Scan

CONFIG, MODEL, NUMBERS, PAGE = "tuned.yaml", "tuned.ckpt", "tune.json", "tune.html"
_PICTURE = "cross_validation"


def check_folder(out: Path) -> None:
    check_ours(out, [CONFIG, MODEL, NUMBERS])
    check_page(out / PAGE, [_PICTURE])


def write_result(result: Result, out: Path) -> None:
    numbers = json.loads(json.dumps(_numbers(result)), parse_constant=lambda _: None)  # JSON has no NaN
    replace_file(out / NUMBERS, json.dumps(numbers, indent=1) + "\n")
    replace_file(out / CONFIG, dump_yaml(result.tuned.config.as_dict()))
    replace_file(out / MODEL, (RunStore(out).folder(result.tuned.id) / CHECKPOINT).read_bytes())
    _write_page(result, out / PAGE)


def _numbers(result: Result) -> dict[str, Any]:
    choice, standing = result.choice, result.choice.standing
    scans = {name: {"values": scan.values} | _held_out(scan) for name, scan in choice.scans.items()}
    scans[choice.setting] |= _held_out(*choice.others)
    tested = [f"test_{metric.name}" for metric in result.scoring.metrics]
    return {
        "format": FORMAT,
        "setting": choice.setting,
        "value": choice.value,
        "metric": choice.scan.metric.name,
        "device": standing and asdict(standing),
        "past_optimum": bool(standing and standing.position == "past" and standing.own not in standing.tied),
        **asdict(result.validation),
        "fold_shares": choice.scan.shares.tolist(),
        "scans": scans,
        "forecast": choice.forecast and asdict(choice.forecast),
        **{key: {name: fit.get(key) for name, fit in result.fits.items()} for key in tested},
        "controls": result.controls,
    }


def _held_out(*scans: Scan) -> dict[str, Any]:
    return {f"held_out_{scan.metric.name}": scan.held_out.tolist() for scan in scans}


def _write_page(result: Result, path: Path) -> None:
    choice, validation = result.choice, result.validation
    lead = [" ".join(wording.answer(choice)), *wording.verdict(result), *wording.failures(result)]
    caption = (
        f"Mean ± one standard deviation over {validation.folds} folds × {validation.repeats} repeats of the "
        "training set. Level lines are the controls' held-out scores on the same folds."
    )
    primary = [scan for scan in choice.others if scan.metric == result.scoring.primary]
    drawn = [_scan_panel(result, scan) for scan in (*choice.scans.values(), *primary)]
    sections: dict[str, list[Block]] = {
        "Test scores": [wording.comparison_table(result)],
        "Cross-validation": [Picture(_PICTURE, caption, drawn), *wording.scan_tables(choice)],
        "The theory's forecast": [wording.forecast(choice)],
    }
    write_page(path, "How much noise does this model want?", [*map(Notice, lead)], [*sections.items()])


@panels.panel
def _scan_panel(ax: Axes, result: Result, scan: Scan) -> None:
    choice, key = result.choice, f"cv_{scan.metric.name}"
    [look] = style.looks(["held out"], [choice.channel])
    style.band(ax, scan.values, scan.scores, scan.held_out.std(1, ddof=1), look)
    grey = {"label": "training", "color": "0.5", "marker": "s"}
    style.band(ax, scan.values, scan.train.mean(1), scan.train.std(1, ddof=1), grey)
    is_chosen = scan.axis == choice.scan.axis
    value = chosen(choice.scan if is_chosen else scan)
    label = "chosen" if is_chosen and scan.axis.key != SCALE else f"best {scan.axis.symbol}"
    style.star(ax, value, scan.score(value), look["color"], label)
    for position, one in enumerate(result.controls):
        if one.get(key) is not None:
            ax.axhline(one[key], **style.control_look(one["name"], position))
    if scan is choice.noise_scan and choice.forecast and choice.forecast.beta is not None:
        place = choice.forecast.beta / choice.unit_rate
        ax.axvline(place, color=look["color"], linewidth=0.9, label="forecast β*")
    if scan.axis.key == SCALE and choice.native:
        ax.axvline(choice.native, color="black", linewidth=0.9, label="the device")
    style.rate_axis(ax, scan.values)
    label = style.with_unit(scan.metric.label, scan.metric, [result.fits["tuned"]])
    ax.set(xlabel=scan.axis.label, ylabel=label)
