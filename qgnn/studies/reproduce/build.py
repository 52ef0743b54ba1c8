"""The reproduction's page, and its claims as Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from qgnn.studies.report.build import REPORT
from qgnn.studies.report.curves import Curve, arrange
from qgnn.studies.report.headline import best_points
from qgnn.studies.report.page import Badge, Block, Notice, Table, check_page, write_page
from qgnn.studies.reproduce.claims import AGREES, DIFFERS, NOT_MEASURED, TERMS, Verdict, judge
from qgnn.studies.reproduce.exhibits import EXHIBITS, show
from qgnn.studies.reproduce.plan import PCQM_SWEEP, QUICK_SHORTENING, Plan
from qgnn.studies.reproduce.timing import TIMES_FILE
from qgnn.studies.settings import CHANNEL, describe, flatten
from qgnn.studies.storage.ownership import check_ours, replace_file
from qgnn.studies.sweep.results import load_controls, load_runs

CLAIMS_FILE = "claims.md"
PAPER = (
    "Zhang, Jia, Li and Dong, A Theory of Finite-Noise Optima and Generalization in Quantum Machine Learning "
    "(arXiv 2608.24229)"
)
QUICK = (
    f"Quick run: fewer rates, strengths and seeds, and 1/{QUICK_SHORTENING} of the epochs on molecules. "
    "It does not test the paper."
)
_TONES = {AGREES: "good", DIFFERS: "bad", NOT_MEASURED: "neutral"}
_DATA_NAMES = {"fig5": "QM9", PCQM_SWEEP: "PCQM4Mv2"}


def check_folder(plan: Plan, out: Path) -> None:
    check_page(out / REPORT, plan.exhibits)
    check_ours(out, [CLAIMS_FILE, TIMES_FILE])


def write_reproduction(plan: Plan, out: Path, timing: str) -> list[Verdict]:
    """Write report.html, figures/ and claims.md into `out`, from the sweeps' folders under it."""
    curves = {name: _curves(out, name) for name in plan.sweeps}
    verdicts = judge(plan, curves)
    cautions = [text for text in (QUICK * plan.quick, plan.pcqm_note) if text]

    sections = []
    for name in plan.exhibits:
        own = [verdict for verdict in verdicts if verdict.claim.exhibit == name]
        drawn = [*curves[name], *(curves.get(PCQM_SWEEP, []) if name == "fig5" else [])]
        remark = " ".join(cautions) if name == "fig5" else QUICK * plan.quick
        blocks = [*show(name, drawn, remark), _table(own), *best_points(drawn)]
        sections.append((f"{name}: {EXHIBITS[name].title}", blocks))
    overview = [[verdict.claim.exhibit, verdict.claim.statement, _badge(verdict)] for verdict in verdicts]
    lead: list[Block] = [
        *map(Notice, cautions),
        f"The claims of {PAPER}, each beside what qgnn measures. {tally(verdicts)} {timing}",
        Table(["Exhibit", "The paper's claim", "Verdict"], overview),
        f"{TERMS} Curves show the mean over seeds and one sample standard deviation.",
        "As in the paper, each best β is read off the test set. To choose one without it, run qgnn tune.",
    ]
    write_page(out / REPORT, "Reproduction (quick)" if plan.quick else "Reproduction", lead, sections)
    paragraphs = [*cautions, f"{tally(verdicts)} {timing}", TERMS, "\n".join(_markdown(verdicts))]
    replace_file(out / CLAIMS_FILE, "\n\n".join(paragraphs) + "\n")
    return verdicts


def tally(verdicts: Sequence[Verdict]) -> str:
    counts = Counter(verdict.outcome for verdict in verdicts)
    unmeasured = f", {counts[NOT_MEASURED]} not measured" if counts[NOT_MEASURED] else ""
    return f"Claims: {counts[AGREES]} agree, {counts[DIFFERS]} differ{unmeasured}."


def _curves(out: Path, name: str) -> list[Curve]:
    runs = load_runs(out / name)
    curves = arrange(runs, load_controls(out / name)) if runs else []
    if name not in _DATA_NAMES:
        return curves
    # fig5 sets two sweeps side by side, so its labels also need what each holds fixed.
    given = [flatten(runs[0].config) | dict(curve.settings) for curve in curves]
    labels = [describe({key: one[key] for key in (CHANNEL, "data.n_train")}) for one in given]
    return [replace(one, label=f"{_DATA_NAMES[name]}, {labels[n]}") for n, one in enumerate(curves)]


def _badge(verdict: Verdict) -> Badge:
    return Badge(verdict.outcome, _TONES[verdict.outcome])


def _table(verdicts: Sequence[Verdict]) -> Table:
    rows = [[each.claim.statement, each.claim.rule_text, each.measured, _badge(each)] for each in verdicts]
    return Table(["The paper's claim", "Rule", "Measured", "Verdict"], rows)


def _markdown(verdicts: Sequence[Verdict]) -> Iterator[str]:
    yield "| Exhibit | The paper's claim | Rule | Measured | Verdict |"
    yield "|---|---|---|---|---|"
    for verdict in verdicts:
        claim, measured = verdict.claim, verdict.measured.replace("\n", "<br>")
        yield f"| {claim.exhibit} | {claim.statement} | {claim.rule_text} | {measured} | {verdict.outcome} |"
