"""A tuning result in sentences and tables, for the terminal and the page alike."""

from collections.abc import Sequence

import numpy as np

from qgnn.studies.report import tables
from qgnn.studies.report.page import Table, cell
from qgnn.studies.settings import spoken
from qgnn.studies.tune.study import DEVICE, MIN_GAIN, Choice, Result, chosen
from qgnn.studies.validation.cross_validation import Scan
from qgnn.studies.validation.entries import Entry, against_controls, entry, unscored


def answer(choice: Choice) -> list[str]:
    scan, value, sentences = choice.scan, choice.value, []
    symbol, label = scan.axis.symbol, spoken(scan.metric)
    improves = f"{'raises' if scan.metric.higher_is_better else 'lowers'} the held-out {label}"
    if choice.native and choice.past_optimum:
        own, best = choice.scans[DEVICE], chosen(choice.scans[DEVICE])
        sentences.append(
            f"The device is already past the optimum: its {own.axis.symbol} = {choice.native:g} gives a "
            f"held-out {label} of {own.score(choice.native):.4g}, against {own.score(best):.4g} at "
            f"{own.axis.symbol} = {best:g}. Noise programming cannot take noise away."
        )
    if value == 0:
        return [*sentences, f"Add no noise: no {symbol} above 0 {improves} by {MIN_GAIN:.0%} or more."]
    gain, error = scan.gain(value)
    channel = f" ({choice.channel})" if choice.channel and choice.setting == DEVICE else ""
    sentences.append(
        f"Use {symbol} = {value:g}{channel}. It {improves} from {scan.score(0):.4g} to "
        f"{scan.score(value):.4g}, by {gain:.2g} ± {error:.2g}."
    )
    if gain < error:
        sentences.append("That is less than one standard error, so the evidence for noise is weak.")
    if value == scan.values[-1]:
        sentences.append(f"It is the largest {symbol} tried.")
    return sentences


def forecast(choice: Choice) -> str:
    if (found := choice.forecast) is None:
        return "No forecast: the theory needs one target's squared error, one channel at one rate, and d_eff."
    basis = f"SNR {found.snr:.3g}, d₀ {found.d0:.3g}, s* {found.purity:.3g}, g_eff {found.g_eff}"
    claim = "has no β* up to 0.5" if found.beta is None else f"forecasts β* = {found.beta:.2g}"
    return f"The theory {claim} ({basis}); cross-validation gives β = {chosen(choice.scans['beta']):g}."


def scan_table(scan: Scan, others: Sequence[Scan] = ()) -> Table:
    """Gains are in the metric of ``scan``. The ``others`` follow, held out."""
    label = spoken(scan.metric)
    columns = [scan.axis.symbol, f"Held-out {label}", "Gain", "± standard error", f"Train {label}", "d_eff"]
    columns += [f"Held-out {spoken(one.metric)}" for one in others]
    means = np.transpose([scan.train.mean(1), scan.d_eff.mean(1), *(one.scores for one in others)])
    rows = zip(scan.values, means, strict=True)
    return Table(columns, [(value, scan.score(value), *scan.gain(value), *rest) for value, rest in rows])


def entries(result: Result) -> list[Entry]:
    """The refitted models and the controls, in one form."""
    choice, symbol, metrics = result.choice, result.choice.scan.axis.symbol, result.scoring.metrics

    def held_out(value: float) -> dict[str, float]:
        return {scan.metric.name: scan.score(value) for scan in (choice.scan, *choice.others)}

    known = {
        "tuned": ("Tuned model", f"{symbol} = {choice.value:g}", metrics, held_out(choice.value)),
        "untuned": ("With its own noise only", f"{symbol} = 0", metrics, held_out(0)),
        "noiseless": ("Noiseless model", "", metrics, {} if "untuned" in result.fits else held_out(0)),
    }
    return [*(entry(*known[name], [fit]) for name, fit in result.fits.items()), *result.controls]


def comparison_table(result: Result) -> Table:
    return tables.comparison(entries(result), result.choice.scan.metric, [result.fits["tuned"]])


def verdict(result: Result) -> list[str]:
    """In the metric that was optimised, and in the task's primary one."""
    sentences = []
    for metric in dict.fromkeys([result.choice.scan.metric, result.scoring.primary]):
        key = f"test_{metric.name}"
        tuned, noiseless = result.fits["tuned"].get(key), result.fits["noiseless"].get(key)
        if tuned is None or noiseless is None:
            continue
        scored = {one["name"]: one[key] for one in result.controls if one.get(key) is not None}
        is_noisy = result.fits["tuned"] != result.fits["noiseless"]
        change = f", against {noiseless:.4g} without noise" if is_noisy else ""
        rivals = f" {against_controls(metric, tuned, scored)}" if scored else ""
        sentences.append(f"The tuned model's test {spoken(metric)} is {tuned:.4g}{change}.{rivals}")
    sentences = sentences or ["The data has no test split, so there is no test score."]
    return sentences + unscored(result.controls)


def failures(result: Result) -> list[str]:
    return [f"Some candidates failed and were left out: {reason}" for reason in result.failures]


def as_text(table: Table) -> str:
    lines = [list(table.columns), *([cell(value) for value in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
