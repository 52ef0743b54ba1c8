"""``qgnn.load``, and what is done with a loaded model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import qgnn as package
from qgnn.tasks import TASKS
from tests.classical import Network
from tests.molecules import batch_of
from tests.projects import CLASSES, CONFIGS, forget_imports_from, save_model, unpack_format_1, write_project

ROWS = pd.DataFrame({"s5": [5.1, 4.2], "bmi": [31.2, 22.0]}, index=["A", "B"])
OWN_TASK = """
from datamodules import DiabetesDataModule
from qgnn.tasks import Regression


class Mine(Regression, name="mine"): ...


class Rows(DiabetesDataModule):
    task = Mine()
"""


def test_python_predicts_as_the_command_does(qgnn):
    fit = qgnn("fit -c diabetes --trainer.max_epochs=3")
    ROWS.to_csv("new.csv")
    qgnn("predict --data.path=new.csv --model.noise.beta=0.01 --ckpt_path", fit.folder)
    expected = pd.read_csv("new_predictions.csv")["prediction"]
    state = torch.get_rng_state()
    model = package.load(fit.checkpoint, {"model.noise.beta": 0.01})
    assert not model.training and torch.equal(state, torch.get_rng_state())
    for rows in (ROWS, ROWS[["bmi", "s5"]].to_numpy()):
        np.testing.assert_allclose(model.predict(rows)["prediction"], expected)
    assert not np.allclose(package.load(str(fit.folder)).predict(ROWS)["prediction"], expected)
    assert package.draw(model, ROWS) == package.draw(model, torch.ones(1, 2))
    scaled = torch.as_tensor(model.scaling.scale_features(ROWS[["bmi", "s5"]].to_numpy()))
    for derivative in (package.jacobian, package.noise_jacobian):
        torch.testing.assert_close(derivative(model, ROWS), derivative(model, scaled))
    assert package.noise_locations(model, ROWS) == package.noise_locations(model, scaled)
    with pytest.raises(package.InputError, match="rows, not a path"):
        model.predict("new.csv")
    with pytest.raises(package.InputError, match="bmi"):
        package.draw(model, ROWS[["s5"]])


def test_a_smiles_is_drawn():
    model = package.QuantumGNN(3, noise=package.Noise("bit_flip", 0.01))
    assert package.draw(model, "CCO") == package.draw(model, batch_of("CCO")) != package.draw(model, "CO")


def test_the_folders_of_a_fit_a_sweep_and_a_tuning_open(tmp_path):
    unpack_format_1(tmp_path)
    files = [*tmp_path.glob("run/*/checkpoints/last.ckpt"), *tmp_path.glob("sweep/**/model.ckpt")]
    files += tmp_path.glob("tune/tuned.ckpt")
    assert len(files) >= 4
    for file in files:
        saved = torch.load(file, weights_only=True)["state_dict"]
        folder = file.parents[file.name == "last.ckpt"]
        torch.testing.assert_close(package.load(folder).state_dict(), saved, rtol=0, atol=0)


def test_only_the_models_own_code_is_needed_and_it_is_checked(qgnn, tmp_path):
    write_project(tmp_path, rows="from tests.classical import Points\n\n\nclass Rows(Points): ...\n")
    Path("run.yaml").write_text(json.dumps(CONFIGS["classes"] | {"data": "rows.Rows"}))
    folder = qgnn("fit -c run.yaml").folder
    Path("rows.py").unlink()
    forget_imports_from(tmp_path)
    assert package.load(folder)(torch.ones(1, 2).double()).shape == (1, 1)
    write_project(tmp_path, nets=CLASSES + "\nopen('ran', 'w').close()\n")
    with pytest.raises(package.InputError, match="has changed"):
        package.load(folder)
    assert not Path("ran").exists()
    forget_imports_from(tmp_path)


def test_a_task_that_the_datamodule_defines_is_found(qgnn, tmp_path):
    Path("own_task.py").write_text(OWN_TASK)
    folder = qgnn("fit -c diabetes --data=own_task.Rows --trainer.max_epochs=1").folder
    del TASKS["mine"]
    # A copy elsewhere is run anew, as it would be by a new process.
    Path("moved").mkdir()
    for name in ("own_task.py", "runs"):
        Path(name).rename(Path("moved", name))
    forget_imports_from(tmp_path)
    assert package.load("moved" / folder).task.name == "mine"
    del TASKS["mine"]
    forget_imports_from(tmp_path)


def test_what_is_no_run_is_refused(tmp_path):
    with pytest.raises(package.InputError, match="there is no file"):
        package.load(tmp_path)
    save_model(Network(), tmp_path / "plain.ckpt")
    with pytest.raises(package.InputError, match="load_from_checkpoint"):
        package.load(tmp_path / "plain.ckpt")
