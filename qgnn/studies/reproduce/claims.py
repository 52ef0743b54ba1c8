"""The paper's claims, each with the rule that decides it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qgnn.studies.report.curves import Curve
from qgnn.studies.report.findings import COLLAPSED_BELOW, FLAT_ABOVE, ON_DIAGONAL
from qgnn.studies.reproduce import rules
from qgnn.studies.reproduce.plan import PCQM_SWEEP, Plan
from qgnn.studies.reproduce.rules import CLEAR, Rule, each

AGREES, DIFFERS, NOT_MEASURED = "agrees", "differs", "not measured"
TERMS = (
    f"One mean test MSE is clearly lower than another when it is lower by at least {CLEAR:.0%} and by "
    f"more than {rules.STANDARD_ERRORS} standard errors of the differences between runs of the same seed. "
    "A curve dips when its lowest point is clearly lower than its value at β = 0. "
    "A rule must hold on every curve; ✗ marks where it does not."
)


@dataclass(frozen=True)
class Claim:
    sweep: str
    statement: str
    rule_text: str
    rule: Rule

    @property
    def exhibit(self) -> str:
        return self.sweep.partition("_")[0]


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcome: str
    measured: str


_DIPS = "The curve dips."
_OPTIMUM = "The curve dips, and its lowest point is clearly lower than its last."
_DIAGONAL = f"The normalised curve is within {ON_DIAGONAL} of s₂(β, g_eff) in root mean square."
_LINE = f"A straight line through the means has R² ≥ {rules.LINEAR}."
_PROGRAMMING = "Averaged over the rates {} the optimum at σ = 0, the best σ > 0 lowers the test MSE by {}."
_G_EFF = "The channels come in the paper's order, each within {:.0%} or {} of its value.".format(
    *rules.G_EFF_TOLERANCE
)


def _molecular(sweep: str, data: str) -> list[Claim]:
    return [
        Claim(sweep, f"{data} has a finite-noise optimum.", _OPTIMUM, each(rules.dips_then_rises)),
        Claim(sweep, f"On {data} the gap is linear in d_eff.", _LINE, each(rules.gap_is_linear)),
        Claim(sweep, f"On {data} d_eff is linear in s₂.", _LINE, each(rules.dimension_is_linear)),
    ]


CLAIMS = (
    Claim(
        "fig1",
        "The training error rises with noise.",
        f"It ends above its start, and never falls back by more than {CLEAR:.0%} of that rise.",
        each(rules.training_error_rises),
    ),
    Claim("fig1", "The test error dips, then rises.", _OPTIMUM, each(rules.dips_then_rises)),
    Claim(
        "fig2",
        "Against s₂, d_eff falls on the diagonal for every channel.",
        _DIAGONAL,
        each(rules.on_diagonal),
    ),
    Claim(
        "fig3",
        "The dip lies where the gradients are falling.",
        f"At the lowest test MSE the mean γ is {COLLAPSED_BELOW} to {FLAT_ABOVE} of its noiseless value.",
        each(rules.dip_is_in_falling_regime),
    ),
    Claim(
        "fig3",
        "Amplitude damping hits the early layers hardest.",
        "At each β of the falling regime, the first third of the layers keeps a smaller share of its "
        "noiseless γ than the middle and the last third.",
        each(rules.early_layers_lose_most, "amplitude_damping"),
    ),
    Claim(
        "fig3",
        "Bit flip at β = 0.5 leaves no gradient.",
        f"Every γᵢ is below {rules.ZERO:g}.",
        each(rules.gradients_vanish_at_one_half, "bit_flip"),
    ),
    Claim(
        "fig4",
        "Noise programming helps below the optimum.",
        _PROGRAMMING.format("below", f"at least {CLEAR:.0%}"),
        rules.programming(np.less, helps=True),
    ),
    Claim(
        "fig4",
        "It does not help above the optimum.",
        _PROGRAMMING.format("above", f"less than {CLEAR:.0%}"),
        rules.programming(np.greater, helps=False),
    ),
    *_molecular("fig5", "QM9"),
    *_molecular(PCQM_SWEEP, "PCQM4Mv2"),
    Claim(
        "fig6",
        "More training data moves the optimum towards 0.",
        "The best β never rises with the training size, and ends lower than it starts.",
        rules.optimum_moves_to_zero,
    ),
    Claim(
        "fig6",
        "The optimum nearly vanishes at 1,000 molecules.",
        f"Its relative gain is at most {rules.NEARLY_GONE:.0%} of that at 80 molecules.",
        rules.dip_nearly_vanishes,
    ),
    Claim(
        "fig7",
        "The surrogate's dimension scales in the same way.",
        _DIAGONAL,
        each(partial(rules.on_diagonal, name="d_eff_surrogate")),
    ),
    Claim(
        "fig7",
        "The surrogate has the larger g_eff.",
        "It exceeds the physical g_eff.",
        each(rules.surrogate_has_larger_g_eff),
    ),
    Claim("fig8", "The dip is there at all three training lengths.", _DIPS, rules.dips_at_every_epoch),
    Claim("fig9", "Both readouts dip.", _DIPS, each(rules.dips)),
    Claim(
        "fig9",
        "The MLP's minimum is no better.",
        "It is not clearly lower than the linear readout's.",
        rules.mlp_is_no_better,
    ),
    Claim(
        "fig10",
        "On QM9 the other three channels dip.",
        _DIPS,
        each(rules.dips, "depolarizing", "bit_flip", "amplitude_damping"),
    ),
    Claim(
        "fig10",
        "Phase damping does not dip.",
        "The curve does not dip.",
        each(rules.dips, "phase_damping", expected=lambda curve: False),
    ),
    Claim(
        "fig11",
        "Only the X basis collapses under strong phase damping.",
        f"At β = 1, d_eff is below {COLLAPSED_BELOW} of its noiseless value for X and not for Z.",
        rules.only_in_x_basis(rules.collapses),
    ),
    Claim(
        "fig11",
        "Only the X basis keeps the gap linear in d_eff.",
        f"A straight line through the means has R² ≥ {rules.LINEAR} for X and not for Z.",
        rules.only_in_x_basis(rules.gap_is_linear),
    ),
    Claim("table1", "The physical g_eff are 32, 24, 11 and 6.", _G_EFF, rules.g_eff_matches("d_eff")),
    Claim(
        "table1",
        "The surrogate's g_eff are 91, 59, 20 and 8.",
        _G_EFF,
        rules.g_eff_matches("d_eff_surrogate"),
    ),
)


def judge(plan: Plan, curves: Mapping[str, Sequence[Curve]]) -> list[Verdict]:
    """A verdict on each claim of the plan's exhibits. Only a sweep with all its runs decides one."""
    verdicts = []
    for claim in (claim for claim in CLAIMS if claim.exhibit in plan.exhibits):
        if claim.sweep not in plan.sweeps:
            verdicts.append(Verdict(claim, NOT_MEASURED, "The data is missing."))
            continue
        wanted, own = len(plan.sweeps[claim.sweep]), curves[claim.sweep]
        if missing := wanted - sum(len(curve.finished) for curve in own):
            verdicts.append(Verdict(claim, NOT_MEASURED, f"{missing} of {wanted} runs did not finish."))
            continue
        holds, measured = claim.rule(own)
        verdicts.append(Verdict(claim, AGREES if holds else DIFFERS, measured))
    return verdicts
