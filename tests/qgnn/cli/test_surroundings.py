"""Commands work in the user's locale, folder and batch job."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pytorch_lightning.plugins.environments import SLURMEnvironment

from qgnn.cli import main
from qgnn.runs import load_config
from qgnn.runs.training.assembly import assemble_trainer
from qgnn.runs.training.progress import LossCurve

ROOT = Path(__file__).parents[3]
FIT = "fit -c diabetes --trainer.max_epochs=1 --model.n_layers=1"
SCRIPT = "import sys\nfrom qgnn.cli import main\nsys.exit(main(sys.argv[1:]))"


def python(line, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run([sys.executable, *line.split()], env=environment, capture_output=True, text=True)


@pytest.fixture
def cp1252(qgnn, monkeypatch):
    """Runs a command, and gives the bytes that it sent to a console with that encoding."""

    def run(line):
        console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"^0$"):
            patch.setattr(sys, "stdout", console)
            sys.exit(main(line.split()))
        return console.buffer.getvalue()

    return run


def test_a_console_without_greek_gets_the_letters_names(cp1252):
    assert "A,B,…".encode("cp1252") in cp1252("tune --help")
    small = "--workers 1 --values 0.1 --folds 2 --repeats 1 --trainer.max_epochs=1 --model.n_layers=1"
    assert b"beta = " in cp1252(f"tune -c diabetes --out o {small}")


def test_a_printed_config_means_the_same_on_any_console(cp1252, qgnn):
    Path("c.yaml").write_bytes(cp1252("fit -c table --data.target=βé --print_config"))
    assert (
        qgnn("fit -c c.yaml --print_config").out == qgnn("fit -c table --data.target=βé --print_config").out
    )


def test_configs_are_utf8_in_any_locale(qgnn):
    Path("t.csv").write_text("é,β\n" + "".join(f"{n % 7},{n}\n" for n in range(20)), encoding="utf-8")
    Path("c.yaml").write_text("# β\ndata: data.yaml", encoding="utf-8-sig")
    Path("data.yaml").write_text("init_args: {path: t.csv, target: β, features: [é]}", encoding="utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = python("-m qgnn fit -c table -c c.yaml --trainer.max_epochs=1", **ascii_locale)
    assert done.returncode == 0, done.stderr
    assert "target: β" in Path("runs/table/version_0/config.yaml").read_text(encoding="utf-8")


def test_the_command_works_beside_files_named_as_our_packages(qgnn):
    for name in ("callbacks", "datamodules"):
        Path(f"{name}.py").write_text("raise SystemExit('the wrong file ran')")
    done = python(f"-m qgnn {FIT}")
    assert done.returncode == 0, done.stderr
    hidden = qgnn(FIT, "--trainer.callbacks=callbacks.Mine")
    assert hidden.status == 2 and "callbacks.py has the name of qgnn's package callbacks" in hidden.err


@pytest.mark.parametrize("name", ["callbacks", "datamodules"])
def test_a_script_beside_such_a_file_is_told_of_the_clash(qgnn, name):
    Path(f"{name}.py").touch()
    Path("script.py").write_text(SCRIPT)
    done = python(f"script.py {FIT}")
    assert done.returncode == 2 and f"{name}.py has the name of qgnn's package {name}" in done.stderr


@pytest.mark.parametrize(
    "job",
    [
        {"SLURM_PROCID": "0"},
        {"SLURM_PROCID": "3", "SLURM_NTASKS_PER_NODE": "8", "SLURM_NNODES": "2"},
    ],
)
def test_one_process_fits_inside_a_slurm_job_of_many_tasks(qgnn, job):
    done = python(f"-m qgnn {FIT}", SLURM_NTASKS="16", **job)
    assert done.returncode == 0, done.stderr
    folder = Path("runs/diabetes/version_0")
    assert json.loads((folder / "summary.json").read_text()) == qgnn(FIT).summary
    assert list(folder.glob("events.*"))


def test_several_processes_are_still_left_to_slurm(qgnn, monkeypatch):
    for name, value in {"NTASKS": 2, "NTASKS_PER_NODE": 2, "PROCID": 0, "LOCALID": 0, "NODEID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    for settings in ({"trainer.devices": 2}, {"trainer.num_nodes": 2}, {"trainer.strategy": "ddp"}):
        trainer = assemble_trainer([load_config("diabetes", settings)], LossCurve())
        assert isinstance(trainer.strategy.cluster_environment, SLURMEnvironment)


def test_a_wide_and_shallow_circuit_runs(qgnn):
    assert qgnn(FIT, "--model.n_qubits=30").summary["n_params"] == 60


@pytest.mark.parametrize(("wires", "beta"), [(20, 0.01), (30, 0), (64, 0)])
def test_a_circuit_that_is_too_wide_is_refused_and_leaves_no_folder(qgnn, wires, beta):
    done = qgnn(f"fit -c diabetes --model.n_qubits={wires} --model.noise.beta={beta}")
    assert done.status == 2 and "above the limit" in done.err
    assert not Path("runs").exists()
