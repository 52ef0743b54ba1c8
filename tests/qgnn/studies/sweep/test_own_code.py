"""Run ids cover all of the user's modules, and workers run exactly those."""

import pickle
import shutil
from pathlib import Path

import pytest
import torch

from qgnn.errors import InputError
from qgnn.studies.scheduling import trials
from qgnn.studies.scheduling.loaded_data import LoadedData
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_runs
from qgnn.studies.sweep.spec import Sweep
from tests.projects import (
    CLASSES,
    CONFIGS,
    FILES,
    circuit_model,
    forget_imports_from,
    run_config,
    write_project,
)

LOADS_IN_A_PROCESS = """
from torch.utils.data import DataLoader, Dataset


class Scaled(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        from angles import FACTOR

        return FACTOR * self.rows[index][0], self.rows[index][1]


class Loaded(Points):
    def train_dataloader(self):
        return DataLoader(Scaled(self.train), 5, num_workers=1)
"""
X = torch.tensor([[0.3, 0.7]], dtype=torch.float64)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path / "project"))
    yield tmp_path / "project"
    forget_imports_from(tmp_path)


def swept(config, out="out", **where):
    assert (
        run_sweeps({"": Sweep(config, {}, [{"seed_everything": [0]}])}, out, **where or {"workers": 1}) == []
    )
    [run] = load_runs(Path(out).absolute())
    return run


@pytest.mark.parametrize(
    ("kind", "file"), [("file", "angles.py"), ("module", "offsets.py"), ("classes", "parts/base.py")]
)
def test_an_edited_helper_gives_new_runs_that_use_it(project, kind, file):
    first = swept(CONFIGS[kind])
    Path(file).write_text(FILES[file].replace("1", "3"))
    edited = swept(CONFIGS[kind])
    assert edited.id != first.id
    assert edited.summary["test_mse"] != pytest.approx(first.summary["test_mse"])
    forget_imports_from(project)
    assert swept(CONFIGS[kind], "fresh").summary == edited.summary
    with pytest.raises(InputError, match=f"{Path(file).name} has changed"):
        first.load_model()
    Path(file).write_text(FILES[file])
    Path("hooks.py").write_text("# not imported by this config")
    assert swept(CONFIGS[kind]).id == first.id


def test_new_numerics_give_new_runs(project, monkeypatch):
    first = swept(CONFIGS["file"])
    monkeypatch.setattr(trials, "NUMERICS", trials.NUMERICS + 1)
    assert swept(CONFIGS["file"]).id != first.id


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_moved_sweep_keeps_its_ids_and_loads_its_models_from_any_folder(project, monkeypatch, kind):
    run = swept(CONFIGS[kind])
    expected = run.load_model()(X).item()
    monkeypatch.chdir(project.parent)
    moved = Path(shutil.move(project, project.with_name("moved")))
    forget_imports_from(project)
    model = load_runs(moved / "out")[0].load_model()
    assert model(X).item() == pickle.loads(pickle.dumps(model))(X).item() == expected
    monkeypatch.chdir(moved)
    assert swept(CONFIGS[kind]).id == run.id


def test_helpers_and_loader_processes_work_on_a_cluster(tmp_path, monkeypatch, local_cluster):
    with local_cluster(1) as cluster:
        project = write_project(tmp_path / "project", nets=CLASSES + LOADS_IN_A_PROCESS)
        monkeypatch.chdir(project)
        for factor, config in enumerate([*CONFIGS.values(), run_config(circuit_model(), "nets.Loaded")], 1):
            Path("angles.py").write_text(f"FACTOR = {factor}\n")
            far = swept(config, "far", scheduler=cluster.scheduler_address)
            near = swept(config, "near")
            assert far.summary["test_mse"] == pytest.approx(near.summary["test_mse"], rel=1e-9)
            assert far.load_model()(X).item() == pytest.approx(near.load_model()(X).item())
    forget_imports_from(project)


def test_a_job_needs_none_of_the_users_files(project):
    config = run_config(circuit_model(), "nets.Rows")
    expected = swept(config).folder.joinpath("summary.json").read_bytes()
    job = pickle.dumps(LoadedData().job([trials.Planner().trial(config, {})], remote=True))
    for name in FILES:
        Path(name).unlink()
    forget_imports_from(project)
    assert pickle.loads(job).run().files[0]["summary.json"] == expected


def test_a_stored_config_as_the_base_brings_its_own_code(project, monkeypatch):
    run = swept(CONFIGS["file"])
    monkeypatch.chdir(write_project(project.with_name("elsewhere"), angles="FACTOR = 3.0\n"))
    assert swept(run.folder / "config.json").id == run.id
    (project / "angles.py").write_text("FACTOR = 2.0\n")
    with pytest.raises(InputError, match=r"angles\.py has changed"):
        swept(run.folder / "config.json")
