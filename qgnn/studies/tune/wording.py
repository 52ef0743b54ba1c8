"""A tuning result in sentences and tables, for the terminal and the page alike."""

from collections.abc import Sequence

import numpy as np

from qgnn.studies.report import tables
from qgnn.studies.report.page import Table, cell
from qgnn.studies.settings import spoken
from qgnn.studies.tune.choosing import MIN_GAIN, chosen, erases_circuit
from qgnn.studies.tune.device import Standing
from qgnn.studies.tune.study import Choice, Result
from qgnn.studies.validation.bonds import NO_BONDS, about_bonds
from qgnn.studies.validation.controls import DECAY
from qgnn.studies.validation.cross_validation import Scan
from qgnn.studies.validation.entries import Entry, against_controls, entry, unscored

_ERASED = (
    "So much noise erases the circuit, so the model does best where its circuit does nothing. "
    "It may need more epochs, or more data."
)


def answer(choice: Choice) -> list[str]:
    scan, value, sentences = choice.scan, choice.value, []
    symbol, label = scan.axis.symbol, spoken(scan.metric)
    improves = f"{'raises' if scan.metric.higher_is_better else 'lowers'} the held-out {label}"
    if standing := choice.standing:
        sentences = _standing(choice.scans["scale"], standing)
        if choice.setting == "scale":
            return sentences + ["The tuned config keeps the device's own scale."] * (value != standing.best)
        if standing.position == "past":
            sentences.append("Noise programming cannot take noise away.")
    if value == 0:
        return [*sentences, f"Add no noise: no {symbol} above 0 {improves} by {MIN_GAIN:.0%} or more."]
    gain, error = scan.gain(value)
    channel = f" ({choice.channel})" if choice.channel and choice.setting == "beta" else ""
    sentences.append(
        f"Use {symbol} = {value:g}{channel}. It {improves} from {scan.score(0):.4g} to "
        f"{scan.score(value):.4g}, by {gain:.2g} ± {error:.2g}."
    )
    if gain < error:
        sentences.append("That is less than one standard error, so the evidence for noise is weak.")
    if value == scan.values[-1]:
        sentences.append(f"It is the largest {symbol} tried.")
    if erases_circuit(scan, value):
        sentences.append(_ERASED)
    return sentences


def _standing(scan: Scan, found: Standing) -> list[str]:
    own, best, is_tie = found.own, found.best, found.own in found.tied
    scored = [value for value in scan.values if np.isfinite(scan.score(value))]
    scores = f"{spoken(scan.metric)} is {scan.score(own):.4g} at its own scale = {own:g}"
    if best != own:
        scores += f", against {scan.score(best):.4g} at scale = {best:g}"
    if found.position == "unknown":
        return [f"The scan cannot place the device: the held-out {scores}.", _ERASED]
    if found.tied == scored:
        claim = f"The scan cannot place the device, since no scale from 0 to {scored[-1]:g} stands out"
    elif found.position == "at":
        claim = "The device is at the optimum" + f", to within {MIN_GAIN:.0%}" * (best != own)
    else:
        side = "already past" if found.position == "past" else "below"
        claim = f"The device {'may be' if is_tie else 'is'} {side} the optimum"
        if found.factor:
            claim += f", by a factor of {found.factor:.4g}" + " or more" * found.at_end
    sentences = [f"{claim}: the held-out {scores}."]
    if found.position != "at":
        gain, error = scan.gain(best, own)
        doubt = ", less than one standard error, so the device may as well be at the optimum" * is_tie
        sentences.append(f"The difference is {gain:.2g} ± {error:.2g}{doubt}.")
    if found.tied == scored:
        return sentences
    if best == 0:
        sentences.append(f"No scale from {scored[1]:g} up gains {MIN_GAIN:.0%} on having no noise at all.")
    elif found.at_end:
        end = "highest scale" if best == scored[-1] else "lowest scale above 0"
        sentences.append(f"The best is the {end} that was scored, so the optimum may lie beyond it.")
        if best == scored[-1] and np.isnan(scan.d_eff_circuit).all():
            sentences.append("But so much noise may erase the circuit, which only d_eff.enabled would show.")
    if others := [f"{value:g}" for value in found.tied if value != best]:
        sentences.append(
            f"Within {MIN_GAIN:.0%} or one standard error of the best: scale = {', '.join(others)}."
        )
    return sentences


def forecast(choice: Choice) -> str:
    if (scan := choice.noise_scan) is None:
        return "No forecast: it is of a noise rate, and none was scanned."
    if (found := choice.forecast) is None:
        return "No forecast: the theory needs one target's squared error, one channel at one rate, and d_eff."
    basis = f"SNR {found.snr:.3g}, d₀ {found.d0:.3g}, s* {found.purity:.3g}, g_eff {found.g_eff}"
    claim = "has no β* up to 0.5" if found.beta is None else f"forecasts β* = {found.beta:.2g}"
    return f"The theory {claim} ({basis}); cross-validation gives β = {choice.unit_rate * chosen(scan):g}."


def scan_tables(choice: Choice) -> list[Table]:
    """That of the setting, and then any of the device's own noise."""
    return [_scan_table(scan, choice.others if scan is choice.scan else ()) for scan in choice.scans.values()]


def _scan_table(scan: Scan, others: Sequence[Scan]) -> Table:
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

    def setting(*noise: float) -> str:
        decay = result.tuned.setting(DECAY)
        parts = [f"{symbol} = {value:g}" for value in noise] + ([f"weight decay {decay:g}"] if decay else [])
        return ", ".join(parts)

    own = choice.untuned
    known = {
        "tuned": ("Tuned model", setting(choice.value), metrics, held_out(choice.value)),
        "untuned": ("With its own noise only", setting(own), metrics, held_out(own)),
        "noiseless": ("Noiseless model", setting(), metrics, {} if "untuned" in result.fits else held_out(0)),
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
        if NO_BONDS in scored and metric == result.scoring.primary:
            [seeds] = (one["seeds"] for one in result.controls if one["name"] == NO_BONDS)
            sentences.append(about_bonds(metric, seeds, scored, "the noiseless model", noiseless))
    sentences = sentences or ["The data has no test split, so there is no test score."]
    return sentences + unscored(result.controls)


def failures(result: Result) -> list[str]:
    return [f"Some candidates failed and were left out: {reason}" for reason in result.failures]


def as_text(table: Table) -> str:
    lines = [list(table.columns), *([cell(value) for value in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
