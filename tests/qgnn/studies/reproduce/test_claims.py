"""Every rule agrees with made-up runs that behave as the paper says, and differs once they do not."""

from pathlib import Path

import pytest

from qgnn import theory
from qgnn.studies.report.curves import arrange
from qgnn.studies.reproduce.claims import AGREES, CLAIMS, DIFFERS, NOT_MEASURED, judge
from qgnn.studies.reproduce.plan import PCQM_SWEEP, Plan, cut_down, make_plan
from qgnn.studies.reproduce.rules import PAPER_G_EFF
from qgnn.studies.sweep.spec import load_sweep
from tests.qgnn.studies.synthetic import BETA, CHANNEL, SEED, SIGMA, runs_of, summary_of

N_TRAIN = "data.n_train"


def as_the_paper_says(settings):
    summary, beta, channel = summary_of(settings), settings[BETA], settings[CHANNEL]
    summary["d_eff_surrogate"] = float(theory.purity(beta, PAPER_G_EFF["d_eff_surrogate"][channel]))
    if (channel, beta) == ("bit_flip", 0.5):
        summary["gamma"] = [0.0] * 12
    if settings.get("model.basis") == "X":
        summary |= {"d_eff": 1 - beta, "gen_gap": 1 - beta}
    elif channel == "phase_damping" and N_TRAIN in settings:
        summary |= {"test_mse": 1 + beta, "d_eff": 2 - beta, "gen_gap": (beta - 0.5) ** 2}
    return summary


def verdict_on(claim, change=lambda settings: {}):
    def summarise(settings):
        changed = change(settings)
        return None if changed is None else as_the_paper_says(settings) | changed

    sweep = cut_down(load_sweep(claim.sweep))
    plan = Plan([claim.exhibit], {claim.sweep: sweep})
    verdicts = judge(plan, {claim.sweep: arrange(runs_of(sweep, summarise))})
    return next(verdict for verdict in verdicts if verdict.claim is claim)


def when(key, value, **changes):
    """The changes, or functions of the settings that give them, for the runs with that setting."""

    def change(settings):
        applies = settings.get(key) == value
        return {name: new(settings) if callable(new) else new for name, new in changes.items() if applies}

    return change


def falling(settings):
    return 1 - settings[BETA]


def rising(settings):
    return 1 + settings[BETA]


def lowest_at(beta):
    return lambda settings: 0.5 if settings[BETA] == beta else 1.0


def within_the_spread(settings):
    return (0.2 if settings[SEED] else 1.1) if settings[BETA] == 0.02 else 1.0


CONTRADICTIONS = [
    ("training error rises", when(BETA, 0.1, train_mse=0.0)),
    ("dips, then rises", when(CHANNEL, "bit_flip", test_mse=falling)),
    ("dips, then rises", when(CHANNEL, "bit_flip", test_mse=rising)),
    ("dips, then rises", when(CHANNEL, "bit_flip", test_mse=within_the_spread)),
    ("on the diagonal", when(BETA, 0.5, d_eff=70.0)),
    ("dip lies where", when(BETA, 0.001, test_mse=0.0)),
    ("early layers", when(BETA, 0.02, gamma=[0.9] * 4 + [0.1] * 8)),
    ("no gradient", when(BETA, 0.5, gamma=[0.0] * 11 + [1e-6])),
    ("helps below", lambda settings: {"test_mse": 9.0} if settings[SIGMA] else {}),
    ("does not help above", lambda settings: {"test_mse": 0.01} if settings[SIGMA] else {}),
    ("has a finite-noise optimum", when(BETA, 0, test_mse=0.01)),
    ("the gap is linear", when(BETA, 0.5, gen_gap=0.4)),
    ("d_eff is linear", when(BETA, 0.5, d_eff=70.0)),
    ("moves the optimum", when(N_TRAIN, 320, test_mse=lowest_at(0.1))),
    ("nearly vanishes", when(N_TRAIN, 1000, test_mse=lowest_at(0.001))),
    ("scales in the same way", when(BETA, 0.5, d_eff_surrogate=1.0)),
    ("larger g_eff", when(CHANNEL, "bit_flip", d_eff_surrogate=falling)),
    ("all three", when(N_TRAIN, 160, history=lambda settings: {"20": {"test_mse": rising(settings)}})),
    ("Both readouts", when("model.readout", "mlp", test_mse=rising)),
    ("no better", when("model.readout", "mlp", test_mse=0.1)),
    ("other three", when(CHANNEL, "amplitude_damping", test_mse=rising)),
    ("does not dip", when(CHANNEL, "phase_damping", test_mse=lowest_at(0.1))),
    ("X basis collapses", when("model.basis", "Z", d_eff=falling)),
    ("X basis collapses", when("model.basis", "X", d_eff=rising)),
    ("keeps the gap linear", when("model.basis", "Z", gen_gap=falling)),
    ("physical g_eff", when(CHANNEL, "depolarizing", d_eff=lambda given: theory.purity(given[BETA], 41))),
    ("physical g_eff", when(CHANNEL, "depolarizing", d_eff=lambda given: theory.purity(given[BETA], 24))),
    ("surrogate's g_eff", when(CHANNEL, "bit_flip", d_eff_surrogate=falling)),
]


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.statement)
def test_a_verdict_follows_the_runs(claim):
    assert verdict_on(claim).outcome == AGREES
    changes = [change for words, change in CONTRADICTIONS if words in claim.statement]
    assert {verdict_on(claim, change).outcome for change in changes} == {DIFFERS}


def test_a_sweep_with_failed_runs_decides_nothing():
    verdict = verdict_on(
        CLAIMS[0], lambda settings: None if (settings[BETA], settings[SEED]) == (0.1, 1) else {}
    )
    assert (verdict.outcome, verdict.measured) == (NOT_MEASURED, "4 of 48 runs did not finish.")


def test_every_exhibit_and_sweep_has_a_claim():
    plan = make_plan(None, False, Path("absent"))
    assert {claim.sweep for claim in CLAIMS} == {*plan.sweeps, PCQM_SWEEP}
