"""A checkpoint runs the code that it was trained with, or none."""

import csv
import json
import os
import pickle
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
import yaml

from qgnn import InputError, QuantumCircuitModel
from tests.projects import (
    CIRCUIT,
    CLASSES,
    CONFIGS,
    FILES,
    forget_imports_from,
    save_model,
    unpack_format_1,
    write_project,
)

TRIPWIRE = "open('ran', 'w').close()\n"
X = torch.tensor([[0.3, 0.7]], dtype=torch.float64)


@pytest.fixture
def enter(tmp_path):
    """Goes to a folder, as a new process would start there."""

    def enter(name):
        (tmp_path / name).mkdir(exist_ok=True)
        os.chdir(tmp_path / name)
        forget_imports_from(tmp_path)
        return tmp_path / name

    yield enter
    forget_imports_from(tmp_path)


@pytest.fixture
def train(qgnn, enter):
    def train(kind, *flags):
        write_project(enter("project"))
        Path("my.yaml").write_text(json.dumps(CONFIGS[kind]))
        fit = qgnn("fit -c my.yaml", *flags)
        return fit.folder.absolute(), fit.summary["test_mse"]

    return train


def write_impostors(folder):
    write_project(folder, **{Path(name).stem: TRIPWIRE + FILES[name] for name in FILES if "/" not in name})
    (folder / "angles.py").write_text("FACTOR = 3.0\n")
    (folder / "parts" / "base.py").write_text("ONE = 3.0\n")


@pytest.mark.parametrize("kind", CONFIGS)
def test_another_folders_files_of_the_same_names_are_not_run(qgnn, train, enter, tmp_path, kind):
    run, error = train(kind)
    write_impostors(enter("elsewhere"))
    for line in (f"test --ckpt_path {run}", f"fit -c {run}/config.yaml", f"fit --ckpt_path {run}"):
        enter("elsewhere")
        result = qgnn(line)
        assert result.summary["test_mse"] == pytest.approx(error, rel=1e-12)
        assert (
            f"Running {tmp_path / 'project' / ('nets.py' if kind == 'classes' else 'circ.py')}" in result.err
        )
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("kind", "file", "flags"),
    [
        ("file", "circ.py", "--model.circuit=circ.py:circuit"),
        ("file", "offsets.py", "--model.circuit circ.py:circuit"),
        ("module", "angles.py", "--model.circuit=circ.circuit"),
        ("classes", "parts/base.py", "--model=nets.Net"),
    ],
)
def test_changed_code_is_refused_before_it_runs_unless_it_is_named(qgnn, train, enter, kind, file, flags):
    run, error = train(kind)
    project = enter("project")
    Path(file).write_text(
        TRIPWIRE + FILES[file].replace("1.0", "1.5").replace("0.1", "0.5").replace("+", "-")
    )
    for line in (
        f"test --ckpt_path {run}",
        f"test -c my.yaml --ckpt_path {run}",
        f"fit -c {run}/config.yaml",
    ):
        refusal = qgnn(line)
        assert refusal.status == 2
        assert f"{project / file} has changed" in refusal.err and flags.replace(" ", "=") in refusal.err
    assert not Path("ran").exists()
    named = qgnn(f"test --ckpt_path {run} {flags}")
    assert named.summary["test_mse"] != pytest.approx(error)
    assert "not the code that the checkpoint was trained with" in named.err


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_project_moved_or_copied_whole_runs_its_own_files(qgnn, train, enter, tmp_path, kind, transfer):
    _, error = train(kind)
    write_impostors(enter("elsewhere"))
    transfer(tmp_path / "project", tmp_path / "renamed")
    result = qgnn("test --ckpt_path ../renamed/runs/version_0")
    assert result.summary["test_mse"] == pytest.approx(error, rel=1e-12)
    assert f"Running {tmp_path / 'renamed'}" in result.err


def test_missing_code_is_named_and_can_be_replaced(qgnn, train, enter):
    run, error = train("classes")
    project = enter("project")
    Path("nets.py").rename("models.py")
    assert f"{project / 'nets.py'}, which is missing" in qgnn("test --ckpt_path", run).err
    result = qgnn("test --model=models.Net --data=models.Rows --ckpt_path", run)
    assert result.summary["test_mse"] == pytest.approx(error, rel=1e-12)


def test_only_the_code_that_a_command_uses_must_be_unchanged(qgnn, train, enter):
    run, error = train("file", "--trainer.callbacks=hooks.Hook", "--data=nets.Rows")
    enter("project")
    Path("hooks.py").write_text(TRIPWIRE + FILES["hooks.py"])
    assert qgnn("test --ckpt_path", run).summary["test_mse"] == pytest.approx(error)
    assert "hooks.py has changed" in qgnn("fit --ckpt_path", run).err
    enter("project")
    Path("nets.py").write_text(TRIPWIRE + CLASSES)
    assert "nets.py has changed" in qgnn("test --ckpt_path", run).err
    assert qgnn("test --data=tests.classical.Points --ckpt_path", run).summary["test_mse"] == pytest.approx(
        error
    )
    Path("new.csv").write_text("a,b\n1,2\n")
    assert "nets.py" not in qgnn("predict --data.path new.csv --ckpt_path", run).err
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", CONFIGS)
def test_print_config_runs_nothing(qgnn, train, enter, kind):
    run, _ = train(kind, "--trainer.callbacks=hooks.Hook")
    write_impostors(enter("project"))
    expected = yaml.safe_load((run / "config.yaml").read_text())
    expected["optimizer"]["init_args"]["lr"] = 0.5
    for source in (f"--ckpt_path {run}", f"-c {run}/config.yaml"):
        assert yaml.safe_load(qgnn(f"fit {source} --optimizer.lr=0.5 --print_config").out) == expected
    assert qgnn(f"test --ckpt_path {run} --print_config").status == 0
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["file", "module"])
def test_load_from_checkpoint_finds_and_checks_the_circuit(train, enter, kind):
    run, _ = train(kind)
    path, name = run / "checkpoints" / "last.ckpt", CONFIGS[kind]["model"]["init_args"]["circuit"]
    expected = QuantumCircuitModel.load_from_checkpoint(path)(X).item()
    write_impostors(enter("elsewhere"))
    model = QuantumCircuitModel.load_from_checkpoint(path)
    assert model(X).item() == pickle.loads(pickle.dumps(model))(X).item() == expected
    assert not Path("ran").exists() and "angles" not in sys.modules
    write_project(enter("project"), angles="FACTOR = 3.0\n")
    with pytest.raises(InputError, match=r"angles\.py has changed"):
        QuantumCircuitModel.load_from_checkpoint(path)
    assert QuantumCircuitModel.load_from_checkpoint(path, circuit=name)(X).item() != pytest.approx(expected)


def test_circuits_in_one_process_each_keep_the_helpers_beside_them(qgnn, enter):
    root = enter("work")
    write_project(root / "a")
    write_project(root / "b", angles="FACTOR = 2.0\n", offsets="SHIFT = 0.7\n")
    a, b = (
        QuantumCircuitModel(f"{name}/circ.py:circuit", {"weights": [1, 2]}, n_features=2) for name in "ab"
    )
    for _ in range(2):
        assert b(X).item() == pytest.approx(a(2 * X + 0.6).item(), abs=1e-12)
    assert b(X).item() != pytest.approx(a(X).item())


def test_a_checkpoint_records_the_code_that_ran_and_not_a_later_edit(qgnn, enter):
    write_project(enter("project"))
    model = QuantumCircuitModel("circ.py:circuit", {"weights": [1, 2]}, n_features=2)
    Path("circ.py").write_text(CIRCUIT.replace("Z(1)", "Z(0)"))
    save_model(model, "model.ckpt")
    with pytest.raises(InputError, match=r"circ\.py has changed"):
        QuantumCircuitModel.load_from_checkpoint("model.ckpt")


def test_helpers_on_a_path_that_the_circuit_adds_are_covered(qgnn, enter):
    root = enter("work")
    write_project(root / "library")
    Path("circ.py").write_text(f"import sys\nsys.path.insert(0, {str(root / 'library')!r})\n{CIRCUIT}")
    model = QuantumCircuitModel("circ.py:circuit", {"weights": [1, 2]}, n_features=2)
    save_model(model, "model.ckpt")
    enter("work")
    Path("library/offsets.py").write_text("SHIFT = 0.2\n")
    with pytest.raises(InputError, match=r"offsets\.py has changed"):
        QuantumCircuitModel.load_from_checkpoint("model.ckpt")


def test_a_module_that_the_script_has_imported_is_the_one_that_runs(qgnn, enter):
    sys.path.append(str(write_project(enter("project"))))
    import_module("angles").FACTOR = 0.0
    model = QuantumCircuitModel("circ.circuit", {"weights": [1, 2]}, n_features=2)
    assert model(X).item() == model(X + 1).item()


def test_a_format_1_checkpoint_finds_its_circuit_and_does_not_choose_between_two(qgnn, enter):
    old = unpack_format_1(enter("old"))
    expected = json.loads(Path("expected.json").read_text())["ring.ckpt"]["predictions"]
    enter("elsewhere")
    line = f"predict --ckpt_path {old}/ring.ckpt --data.path {old}/patients.csv"
    assert f"Running {old / 'ring.py'}; the checkpoint has no digest" in qgnn(line).err
    with open("patients_predictions.csv") as file:
        assert [float(row["prediction"]) for row in csv.DictReader(file)] == pytest.approx(expected, rel=1e-9)
    Path("ring.py").write_text(TRIPWIRE + (old / "ring.py").read_text())
    assert "does not say whether" in qgnn(line).err
    assert not Path("ran").exists()
    assert qgnn(f"{line} --model.circuit={old}/ring.py:circuit").status == 0


def test_tuning_a_runs_config_uses_that_runs_code(qgnn, train, enter):
    run, error = train("file")
    write_impostors(enter("elsewhere"))
    assert (
        qgnn(f"tune -c {run}/config.yaml --values 0.1 --folds 2 --repeats 1 --workers 1 --out t").status == 0
    )
    assert json.loads(Path("t/tune.json").read_text())["test_mse"]["noiseless"] == pytest.approx(error)
    assert not Path("ran").exists()


def test_a_subclass_that_a_script_saved_is_checked_too(qgnn, enter):
    subclass = "import qgnn\n\n\nclass Mine(qgnn.QuantumRegressor): ...\n"
    sys.path.append(str(write_project(enter("project"), mine=subclass)))
    save_model(import_module("mine").Mine(n_layers=1), "model.ckpt")
    write_project(enter("project"), mine=TRIPWIRE + subclass)
    assert "mine.py has changed" in qgnn("test -c diabetes --ckpt_path model.ckpt").err
    assert not Path("ran").exists()
