"""Damaged runs do not count, and the user's files in a study's folder stay."""

import json
import shutil

import pytest
from matplotlib.figure import Figure

from qgnn.cli import main
from qgnn.errors import InputError
from qgnn.studies.report import build
from qgnn.studies.report.build import write_report
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_runs
from tests.projects import unpack_format_1
from tests.qgnn.studies.small import SEED, read_table, small_sweep

SWEEPS = {"": small_sweep({SEED: [0, 1]}, d_eff__enabled=False, gamma__enabled=False)}
DAMAGE = [
    ("model.ckpt", lambda content: content[:-100]),
    ("model.ckpt", lambda content: content[:300] + bytes(256) + content[556:]),
    ("summary.json", lambda content: b"{}"),
    ("summary.json", lambda content: b"[1]"),
    ("config.json", lambda content: content[:100]),
    ("config.json", lambda content: b"{}"),
]
TUNE = "tune -c diabetes --trainer.max_epochs=1 --values 0.1 --folds 2 --repeats 1 --workers 1"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert not run_sweeps(SWEEPS, folder, 1)
    write_report(folder)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "damage"), [*DAMAGE, ("summary.json", lambda content: content.replace(b"0.", b"1.", 1))]
)
def test_a_damaged_run_is_left_out_and_trained_again(folder, name, damage):
    first, second = load_runs(folder)
    (first.folder / name).write_bytes(damage((first.folder / name).read_bytes()))
    (first.folder / "notes.txt").write_text("mine")
    assert load_runs(folder) == [second]
    assert not run_sweeps(SWEEPS, folder, 1)
    assert float(read_table(folder)[0]["test_mse"]) == pytest.approx(first.summary["test_mse"], rel=1e-9)
    assert load_runs(folder)[0].load_model().seeds == (0,)
    assert (first.folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("name", "damage"), DAMAGE)
def test_a_report_counts_a_damaged_format_1_run_as_unfinished(tmp_path, monkeypatch, name, damage):
    monkeypatch.setattr(build, "write_page", lambda path, title, lead, sections: lead)
    folder = unpack_format_1(tmp_path) / "sweep"
    file = load_runs(folder)[0].folder / name
    file.write_bytes(damage(file.read_bytes()))
    assert "unfinished runs: 2" in write_report(folder)[0].text


@pytest.mark.parametrize("name", ["report.html", "figures/errors.png", "figures/errors.pdf"])
@pytest.mark.parametrize("written_by", ["this version", "0.1.0"])
def test_a_report_replaces_no_page_or_figure_of_the_users(folder, tmp_path, name, written_by):
    folder = unpack_format_1(tmp_path) / "sweep" if written_by == "0.1.0" else folder
    if name == "report.html":
        (folder / name).write_text("<!doctype html><title>Mine</title>")
    else:
        Figure().savefig(folder / name)
    before = contents(folder)
    with pytest.raises(InputError, match=f"{name.partition('.')[0]}.* was not written by"):
        write_report(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["failures.txt", "results.csv", "sweep.json"])
def test_a_sweep_replaces_or_deletes_no_file_of_the_users(folder, name):
    with open(folder / name, "w" if name == "sweep.json" else "a") as file:
        file.write(json.dumps({"notes": "mine"}))
    before = contents(folder)
    with pytest.raises(InputError, match=f"{name} was not written by"):
        run_sweeps(SWEEPS, folder, 1)
    assert contents(folder) == before


def test_a_cut_manifest_is_written_again(folder):
    (folder / "sweep.json").write_bytes((folder / "sweep.json").read_bytes()[:10])
    assert not run_sweeps(SWEEPS, folder, 1)
    assert len(load_runs(folder)) == 2


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(
            ("reproduce --only fig2 --quick", name)
            for name in ("report.html", "claims.md", "figures/fig2.pdf")
        ),
        *((TUNE, name) for name in ("tune.json", "tuned.ckpt", "figures/cross_validation.png")),
        ("sweep demo", "report.html"),
    ],
)
def test_other_studies_replace_no_file_of_the_users(tmp_path, capsys, command, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert main([*command.split(), "--out", str(tmp_path)]) == 2
    assert f"{name} was not written by" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "runs").exists(), "refused before any training"


@pytest.mark.parametrize("name", ["tuned.yaml", "tuned.ckpt", "tune.html"])
def test_tuning_again_keeps_a_file_that_the_user_has_put_in_place_of_ours(tmp_path, name):
    folder = unpack_format_1(tmp_path) / "tune"
    (folder / name).write_text("mine")
    before = contents(folder)
    assert main([*TUNE.split(), "--out", str(folder)]) == 2
    assert contents(folder) == before
