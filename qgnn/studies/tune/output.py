"""The files that tuning leaves: the config, the refitted model, the numbers and the page."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qgnn.runs.folder import config_text
from qgnn.studies.report import style
from qgnn.studies.report.page import Block, Notice, Picture, Section, check_page, write_page
from qgnn.studies.scheduling.trials import noise_of
from qgnn.studies.storage.ownership import check_ours
from qgnn.studies.storage.run_store import CHECKPOINT, FORMAT, replace_file
from qgnn.studies.tune import wording
from qgnn.studies.tune.search import Scan
from qgnn.studies.tune.study import Result

CONFIG, MODEL, NUMBERS, PAGE = "tuned.yaml", "tuned.ckpt", "tune.json", "tune.html"
_PICTURE = "cross_validation"
_CONTROL_LINES = (("training mean", ":"), ("ridge", "--"), ("weight decay", "-."))


def check_folder(out: Path) -> None:
    check_ours(out, [CONFIG, MODEL, NUMBERS])
    check_page(out / PAGE, [_PICTURE])


def write_result(result: Result, out: Path) -> None:
    replace_file(out / NUMBERS, json.dumps(_finite(numbers(result)), indent=1) + "\n")
    replace_file(out / CONFIG, config_text(result.choice.trial.config))
    replace_file(out / MODEL, (result.folders["tuned"] / CHECKPOINT).read_bytes())
    _write_page(result, out / PAGE)


def numbers(result: Result) -> dict[str, Any]:
    choice = result.choice
    scans = {"beta": choice.betas, choice.setting: choice.scan}
    return {
        "format": FORMAT,
        "setting": choice.setting,
        "value": choice.value,
        "native_beta": choice.native_beta,
        "past_optimum": choice.past_optimum,
        **asdict(result.validation),
        "fold_shares": np.asarray(choice.scan.shares).tolist(),
        "scans": {
            name: {"values": scan.values, "held_out_mse": scan.held_out.tolist()}
            for name, scan in scans.items()
            if scan is not None
        },
        "forecast": choice.forecast and asdict(choice.forecast),
        "test_mse": {name: summary.get("test_mse") for name, summary in result.fits.items()},
        "controls": result.controls,
    }


def _finite(node: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(node, dict):
        return {key: _finite(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_finite(value) for value in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node


def _write_page(result: Result, path: Path) -> None:
    choice, validation = result.choice, result.validation
    scans = [choice.scan, *([choice.betas] if choice.setting == "sigma" and choice.betas else [])]
    lead: list[Block] = [Notice(" ".join(wording.answer(choice))), *map(Notice, wording.failures(result))]
    caption = (
        f"Mean ± one standard deviation over {validation.folds} folds × {validation.repeats} repeats of the "
        "training set. Level lines are the controls' held-out errors on the same folds."
    )
    picture = Picture(_PICTURE, caption, [partial(_draw_scan, result, scan) for scan in scans])
    sections = [
        Section(
            "Test errors and controls", [" ".join(wording.verdict(result)), wording.comparison_table(result)]
        ),
        Section("Cross-validation", [picture, *map(wording.scan_table, scans)]),
        Section("The theory's forecast", [wording.forecast(choice)]),
    ]
    write_page(path, "How much noise does this model want?", lead, sections)


def _draw_scan(result: Result, scan: Scan, ax: Axes) -> None:
    choice = result.choice
    channel = noise_of(choice.trial.config).get("channel")
    held_out, train = (
        style.Look("held out", style.looks([""], [channel])[0].colour),
        style.Look("train", "0.5", "s"),
    )
    style.band(ax, scan.values, scan.scores, scan.held_out.std(axis=1, ddof=1), held_out)
    style.band(ax, scan.values, scan.train.mean(axis=1), scan.train.std(axis=1, ddof=1), train)
    ax.plot(scan.best, scan.score(scan.best), "k*", markersize=10, zorder=4, label="best")
    for control, (name, dashes) in zip(result.controls, _CONTROL_LINES, strict=False):
        if control["cv_mse"] is not None:
            ax.axhline(control["cv_mse"], label=name, color="0.25", linewidth=0.9, ls=dashes)
    is_beta = scan.symbol == "β"
    if is_beta and choice.forecast and choice.forecast.beta is not None:
        ax.axvline(choice.forecast.beta, color=held_out.colour, linewidth=0.9, label="forecast β*")
    if is_beta and choice.native_beta is not None:
        ax.axvline(choice.native_beta, color="black", linewidth=0.9, label="the device's β")
    style.rate_axis(ax, np.array(scan.values), "Noise rate β" if is_beta else "Programming strength σ")
    ax.set_ylabel(style.mse_label("MSE", result.fits["tuned"].get("target_unit")))
