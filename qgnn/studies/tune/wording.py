"""A tuning result in sentences and tables, for the terminal and the page alike."""

from typing import Any

from qgnn.studies.report import tables
from qgnn.studies.report.page import Table, cell
from qgnn.studies.settings import as_loss
from qgnn.studies.tune.study import DEVICE, MIN_GAIN, Choice, Result, chosen
from qgnn.studies.validation.classical import entry
from qgnn.studies.validation.cross_validation import Scan


def answer(choice: Choice) -> list[str]:
    scan, value, sentences = choice.scan, choice.value, []
    symbol, label = scan.axis.symbol, scan.metric.label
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
        return "No forecast: the theory needs the squared error, one channel at a single rate β, and d_eff."
    basis = f"SNR {found.snr:.3g}, d₀ {found.d0:.3g}, s* {found.purity:.3g}, g_eff {found.g_eff}"
    claim = "has no β* up to 0.5" if found.beta is None else f"forecasts β* = {found.beta:.2g}"
    return f"The theory {claim} ({basis}); cross-validation gives β = {chosen(choice.scans['beta']):g}."


def scan_table(scan: Scan) -> Table:
    label, means = scan.metric.label, zip(scan.values, scan.train.mean(1), scan.d_eff.mean(1), strict=True)
    columns = [scan.axis.symbol, f"Held-out {label}", "Gain", "± standard error", f"Train {label}", "d_eff"]
    return Table(columns, [(value, scan.score(value), *scan.gain(value), *rest) for value, *rest in means])


def entries(result: Result) -> list[dict[str, Any]]:
    """The refitted models and the controls, in one form."""
    scan, value = result.choice.scan, result.choice.value
    labels = {
        "tuned": ("Tuned model", f"{scan.axis.symbol} = {value:g}", scan.score(value)),
        "untuned": ("With its own noise only", f"{scan.axis.symbol} = 0", scan.score(0)),
        "noiseless": ("Noiseless model", "", None if "untuned" in result.fits else scan.score(0)),
    }
    return [
        *(entry(scan.metric, *labels[name], [fit]) for name, fit in result.fits.items()),
        *result.controls,
    ]


def comparison_table(result: Result) -> Table:
    return tables.comparison(entries(result), result.choice.scan.metric)


def verdict(result: Result) -> list[str]:
    metric, sentences = result.choice.scan.metric, []
    key = f"test_{metric.name}"
    tuned, noiseless = result.fits["tuned"].get(key), result.fits["noiseless"].get(key)
    if tuned is None or noiseless is None:
        return ["The data has no test split, so there is no test score."]
    if noiseless not in (tuned, 0):
        sentences.append(
            f"On the test set the tuned model's {metric.label} is {abs(1 - tuned / noiseless):.1%} "
            f"{'below' if tuned < noiseless else 'above'} the noiseless model's."
        )
    scored = {one["name"]: one[key] for one in result.controls if one[key] is not None}
    if better := [f"{name} ({own:.4g})" for name, own in scored.items() if as_loss(metric, own - tuned) < 0]:
        sentences.append(f"Better than the tuned model ({tuned:.4g}): {'; '.join(better)}.")
    elif scored:
        sentences.append(f"No control is better than the tuned model ({tuned:.4g}).")
    return sentences


def failures(result: Result) -> list[str]:
    return [f"Some candidates failed and were left out: {reason}" for reason in result.failures]


def as_text(table: Table) -> str:
    lines = [list(table.columns), *([cell(value) for value in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
