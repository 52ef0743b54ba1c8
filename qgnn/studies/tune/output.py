"""The files that tuning leaves: the config, the refitted model, the numbers and the page."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from qgnn.reading.yaml_text import dump_yaml
from qgnn.studies.report import panels, style
from qgnn.studies.report.page import Block, Notice, Picture, check_page, write_page
from qgnn.studies.storage.ownership import check_ours, replace_file
from qgnn.studies.storage.run_store import CHECKPOINT, FORMAT, RunStore
from qgnn.studies.tune import wording
from qgnn.studies.tune.study import DEVICE, Result, chosen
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
    choice, metric = result.choice, result.choice.scan.metric.name
    return {
        "format": FORMAT,
        "setting": choice.setting,
        "value": choice.value,
        "metric": metric,
        f"native_{DEVICE}": choice.native,
        "past_optimum": choice.past_optimum,
        **asdict(result.validation),
        "fold_shares": choice.scan.shares.tolist(),
        "scans": {
            name: {"values": scan.values, f"held_out_{metric}": scan.held_out.tolist()}
            for name, scan in choice.scans.items()
        },
        "forecast": choice.forecast and asdict(choice.forecast),
        f"test_{metric}": {name: fit.get(f"test_{metric}") for name, fit in result.fits.items()},
        "controls": result.controls,
    }


def _write_page(result: Result, path: Path) -> None:
    choice, validation = result.choice, result.validation
    lead: list[Block] = [Notice(" ".join(wording.answer(choice))), *map(Notice, wording.failures(result))]
    caption = (
        f"Mean ± one standard deviation over {validation.folds} folds × {validation.repeats} repeats of the "
        "training set. Level lines are the controls' held-out scores on the same folds."
    )
    picture = Picture(_PICTURE, caption, [_scan_panel(result, scan) for scan in choice.scans.values()])
    sections: dict[str, list[Block]] = {
        "Test scores": [" ".join(wording.verdict(result)), wording.comparison_table(result)],
        "Cross-validation": [picture, *map(wording.scan_table, choice.scans.values())],
        "The theory's forecast": [wording.forecast(choice)],
    }
    write_page(path, "How much noise does this model want?", lead, [*sections.items()])


@panels.panel
def _scan_panel(ax: Axes, result: Result, scan: Scan) -> None:
    choice, key = result.choice, f"cv_{scan.metric.name}"
    unit = result.fits["tuned"].get("target_unit")
    [look] = style.looks(["held out"], [choice.channel])
    style.band(ax, scan.values, scan.scores, scan.held_out.std(1, ddof=1), look)
    grey = {"label": "train", "color": "0.5", "marker": "s"}
    style.band(ax, scan.values, scan.train.mean(1), scan.train.std(1, ddof=1), grey)
    style.star(ax, chosen(scan), scan.score(chosen(scan)), look["color"], "chosen")
    style.levels(ax, {one["name"]: one[key] for one in result.controls if one[key] is not None})
    if scan is choice.scans.get("beta") and choice.forecast and choice.forecast.beta is not None:
        ax.axvline(choice.forecast.beta, color=look["color"], linewidth=0.9, label="forecast β*")
    if scan is choice.scans.get(DEVICE) and choice.native is not None:
        ax.axvline(choice.native, color="black", linewidth=0.9, label=f"the device's {scan.axis.symbol}")
    style.rate_axis(ax, scan.values)
    ax.set(xlabel=scan.axis.label, ylabel=style.with_unit(scan.metric.label, scan.metric, unit))
