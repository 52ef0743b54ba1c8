import gzip
import json
import re

import pytest

from qgnn.cli import main
from qgnn.errors import InputError
from qgnn.studies.report import style
from qgnn.studies.report.curves import arrange
from qgnn.studies.report.page import Picture
from qgnn.studies.reproduce import plan as planning
from qgnn.studies.reproduce.exhibits import EXHIBITS, show
from qgnn.studies.reproduce.plan import PCQM_FILE, PCQM_SWEEP, cut_down, make_plan
from qgnn.studies.scheduling.trials import Planner
from qgnn.studies.sweep import engine
from qgnn.studies.sweep.spec import load_sweep
from tests.qgnn.studies.synthetic import BETA, runs_of, summary_of, write_sweep


@pytest.fixture
def pcqm_root(tmp_path):
    file = tmp_path / "data" / PCQM_FILE
    file.parent.mkdir(parents=True)
    file.write_bytes(gzip.compress(b"idx,smiles,homolumogap\n0,C,1\n1,N,2\n2,O,3\n", mtime=0))
    return tmp_path / "data"


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    """The command, on an engine that makes up its runs. Those at the rate `failing` fail."""

    def command(*arguments, failing=None):
        def summarise(settings):
            return None if settings[BETA] == failing else summary_of(settings)

        def run_sweeps(sweeps, out, **where):
            for name, sweep in sweeps.items():
                write_sweep(out / name, runs_of(sweep, summarise))
            return [] if failing is None else [engine.Failure("fig2", {BETA: failing}, "it diverged")]

        monkeypatch.setattr(engine, "run_sweeps", run_sweeps)
        return main(["reproduce", "--out", str(tmp_path / "out"), *arguments])

    return command


def test_the_grids_have_the_papers_sizes():
    diabetes, bit_flip, damping = 4 * 12 * 10, 11 * 5, 13 * 5
    expected = dict.fromkeys(["fig1", "fig2", "fig3", "fig7", "table1"], diabetes) | {
        "fig4": 11 * diabetes,
        "fig5": 3 * bit_flip,
        PCQM_SWEEP: bit_flip,
        "fig6": 4 * bit_flip,
        "fig8": 2 * bit_flip,
        "fig9": 2 * bit_flip,
        "fig10": 2 * bit_flip + 2 * damping,
        "fig11": 2 * damping,
    }
    assert {name: len(load_sweep(name)) for name in expected} == expected


def test_figures_share_their_runs():
    planner = Planner()
    ids = {}
    for name in EXHIBITS:
        sweep = cut_down(load_sweep(name))
        ids[name] = {planner.trial(sweep.base, {**sweep.settings, **point}).id for point in sweep.points()}
    assert ids["fig1"] == ids["fig2"] == ids["fig3"] == ids["fig7"] == ids["table1"] < ids["fig4"]
    assert ids["fig8"] < ids["fig6"]
    assert ids["fig8"] < ids["fig5"] < ids["fig8"] | ids["fig10"]
    assert len(ids["fig9"] & ids["fig8"]) == len(ids["fig9"]) // 2
    assert len(ids["fig11"] & ids["fig10"]) == len(ids["fig11"]) // 2


@pytest.mark.parametrize("name", list(EXHIBITS)[:-1])
@pytest.mark.filterwarnings("error")
def test_every_figure_draws_on_labelled_axes(name):
    (picture,) = show(name, arrange(runs_of(cut_down(load_sweep(name)))))
    assert isinstance(picture, Picture)
    panels = [ax for ax in style.compose(picture.panels, picture.columns).axes if ax.get_title("left")]
    assert len(panels) == len(picture.panels)
    assert all(ax.has_data() and ax.get_xlabel() and ax.get_ylabel() for ax in panels)


def test_a_sample_of_pcqm4mv2_is_told_by_its_rows_and_never_downloaded(pcqm_root, monkeypatch):
    plan = make_plan("fig5", False, pcqm_root)
    assert "a sample: 3 of" in plan.pcqm_note
    assert plan.sweeps[PCQM_SWEEP].settings["data.download"] is False
    monkeypatch.setattr(planning, "PCQM_ROWS", 3)
    assert make_plan("fig5", False, pcqm_root).pcqm_note == ""
    (pcqm_root / PCQM_FILE).write_text("not compressed")
    with pytest.raises(InputError, match="cannot read"):
        make_plan("fig5", False, pcqm_root)


def test_without_pcqm4mv2_the_rest_runs_and_the_page_says_what_is_missing(reproduce, tmp_path):
    assert reproduce("--only", "fig5,table1", "--quick", "--pcqm-root", str(tmp_path / "nowhere")) == 0
    out = tmp_path / "out"
    html, claims = ((out / name).read_text(encoding="utf-8") for name in ("report.html", "claims.md"))
    for text in (html, claims):
        assert "Quick run" in text
        assert str(tmp_path / "nowhere" / PCQM_FILE) in text
        assert "from an empty folder" in text
        assert "depolarizing: 32 (paper 32)" in text
    outcomes = [
        line.split("|")[-2].strip() for line in claims.splitlines() if line.startswith(("| fig", "| tab"))
    ]
    assert outcomes == ["agrees"] * 3 + ["not measured"] * 3 + ["agrees", "differs"]
    assert sorted(path.name for path in (out / "figures").iterdir()) == ["fig5.pdf", "fig5.png"]


def test_failed_runs_give_a_non_zero_status_and_each_command_logs_its_time(reproduce, tmp_path, capsys):
    assert reproduce("--only", "table1", "--quick", failing=0) == 1
    assert "it diverged" in capsys.readouterr().err
    assert reproduce("--only", "table1") == 0
    assert "Quick run" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    commands = json.loads((tmp_path / "out" / "times.json").read_bytes())["commands"]
    assert [(command["quick"], command["from_empty"]) for command in commands] == [
        (True, True),
        (False, False),
    ]


def test_an_unknown_exhibit_is_refused_before_anything_is_written(reproduce, tmp_path, capsys):
    assert reproduce("--only", "fig1,fig12") != 0
    assert "fig12" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_real_runs_reach_a_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "load_sweep", lambda name: load_sweep(name, {"trainer.max_epochs": 10}))
    monkeypatch.setattr(planning, "QUICK_GRIDS", {BETA: (0, 0.02), "model.seed": (0,)})
    assert main(["reproduce", "--out", str(tmp_path), "--only", "table1", "--quick", "--workers", "1"]) == 0
    physical, surrogate = (
        [int(g) for g in re.findall(r"(\d+) \(paper", line)]
        for line in (tmp_path / "claims.md").read_text(encoding="utf-8").splitlines()[-2:]
    )
    assert len(physical) == 4
    # The surrogate's dimension is below the physical one under noise, so it falls faster.
    assert all(larger > smaller for larger, smaller in zip(surrogate, physical, strict=True))
