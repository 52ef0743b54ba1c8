"""A tuning result in sentences and tables, for the terminal and the page alike."""

from __future__ import annotations

from typing import Any

from qgnn.studies.report.page import Table, cell
from qgnn.studies.scheduling.trials import noise_of
from qgnn.studies.tune.search import Scan
from qgnn.studies.tune.study import Choice, Result


def answer(choice: Choice) -> list[str]:
    scan, value = choice.scan, choice.value
    sentences = []
    if choice.past_optimum and choice.betas is not None:
        sentences.append(
            f"The device is already past the optimum: its β = {choice.native_beta:g} gives a held-out MSE of "
            f"{choice.betas.score(choice.native_beta or 0):.4g}, against "
            f"{choice.betas.score(choice.betas.best):.4g} at β = {choice.betas.best:g}. "
            "Noise programming cannot take noise away."
        )
    if value == 0:
        return [*sentences, f"Add no noise: no {scan.symbol} above 0 lowers the held-out MSE by 1% or more."]
    gain, error = scan.gain(value)
    channel = f" ({noise_of(choice.trial.config)['channel']})" if choice.setting == "beta" else ""
    sentences.append(
        f"Use {scan.symbol} = {value:g}{channel}. It lowers the held-out MSE from {scan.score(0):.4g} to "
        f"{scan.score(value):.4g}, by {gain:.2g} ± {error:.2g}."
    )
    if gain < error:
        sentences.append("That is less than one standard error, so the evidence for noise is weak.")
    if value == scan.values[-1]:
        sentences.append(f"It is the largest {scan.symbol} tried.")
    return sentences


def forecast(choice: Choice) -> str:
    found = choice.forecast
    if found is None or choice.betas is None:
        return "No forecast: the theory needs one of the four channels at a single rate β, and d_eff."
    basis = f"SNR {found.snr:.3g}, d₀ {found.d0:.3g}, s* {found.purity:.3g}, g_eff {found.g_eff}"
    claim = "has no β* up to 0.5" if found.beta is None else f"forecasts β* = {found.beta:.2g}"
    return f"The theory {claim} ({basis}); cross-validation gives β = {choice.betas.best:g}."


def scan_table(scan: Scan) -> Table:
    rows = [
        (
            value,
            float(scan.scores[row]),
            *scan.gain(value),
            float(scan.train[row].mean()),
            float(scan.d_eff[row].mean()),
        )
        for row, value in enumerate(scan.values)
    ]
    return Table([scan.symbol, "Held-out MSE", "Gain", "± standard error", "Train MSE", "d_eff"], rows)


def entries(result: Result) -> list[dict[str, Any]]:
    """The refitted models and the controls, in one form."""
    scan = result.choice.scan
    labels = {
        "tuned": ("Tuned model", f"{scan.symbol} = {scan.best:g}", scan.score(scan.best)),
        "untuned": ("With its own noise only", f"{scan.symbol} = 0", scan.score(0)),
        "noiseless": ("Noiseless model", "", None if "untuned" in result.fits else scan.score(0)),
    }
    models = [
        dict(zip(("name", "setting", "cv_mse"), labels[name], strict=True))
        | {key: summary.get(key) for key in ("train_mse", "test_mse")}
        for name, summary in result.fits.items()
    ]
    return [*models, *result.controls]


def comparison_table(result: Result) -> Table:
    keys = ("name", "setting", "cv_mse", "train_mse", "test_mse")
    rows = [[entry[key] for key in keys] for entry in entries(result)]
    return Table(["Model", "Setting", "Held-out MSE", "Train MSE", "Test MSE"], rows)


def verdict(result: Result) -> list[str]:
    tuned, noiseless = (result.fits[name].get("test_mse") for name in ("tuned", "noiseless"))
    if tuned is None or noiseless is None:
        return ["The data has no test split, so there is no test error."]
    sentences = []
    if tuned != noiseless and noiseless > 0:
        sentences.append(
            f"On the test set the tuned model's MSE is {abs(1 - tuned / noiseless):.1%} "
            f"{'below' if tuned < noiseless else 'above'} the noiseless model's."
        )
    scored = [entry for entry in result.controls if entry["test_mse"] is not None]
    if better := [f"{one['name']} ({one['test_mse']:.4g})" for one in scored if one["test_mse"] < tuned]:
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
