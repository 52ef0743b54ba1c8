"""The bundled config for a user's molecules, from a fit to a report."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from qgnn import load
from qgnn.data import Molecules
from qgnn.studies.sweep.results import load_controls, load_runs
from qgnn.studies.validation.controls import NO_BONDS
from tests.molecules import DRUG, batch_of

FIXTURES = Path(__file__).parents[2] / "fixtures"
ENDS = {"O": 1.0, "N": 0.5, "Cl": -1.0, "c1ccccc1": -2.0, "C(=O)[O-]": 2.0}
DATA = "--data.path=chains.csv --data.batch_size=8"
QUICK = f"{DATA} --data.target=y --trainer.max_epochs=2 --model.n_circuits=2"


@pytest.fixture(autouse=True)
def chains(qgnn):
    rows = [("C" * size + end, own - size / 2, size) for size in range(1, 25, 2) for end, own in ENDS.items()]
    frame = pd.DataFrame(rows, columns=["smiles", "y", "size"])
    frame.assign(kind=["polar" if "O" in smiles else "other" for smiles in frame.smiles]).to_csv("chains.csv")


def test_it_learns_a_sum_and_says_what_lies_beyond_its_training(qgnn):
    fit = qgnn(f"fit -c smiles {DATA} --data.target=y --model.noise.beta=0.01 --trainer.max_epochs=50")
    assert fit.summary["test_r2"] > 0.99 and fit.summary["d_eff"] > fit.summary["d_eff_circuit"] > 1
    Path("new.csv").write_text(f"smiles\nCCCCO\n{'C' * 40}O\nCCCCBr\n{DRUG}[Se]\nnonsense\n")
    qgnn("predict --data.path new.csv --ckpt_path", fit.checkpoint)
    new = pd.read_csv("new_predictions.csv")
    assert new.prediction[:2].tolist() == [pytest.approx(-1, abs=0.5), pytest.approx(-19, abs=2)]
    assert new.outside_range.fillna("").tolist() == ["", "size", "Br", "size, Se", ""]
    assert new.prediction.notna().tolist() == [True] * 4 + [False]
    assert load(fit.folder).predict(["CCCCO"]).prediction[0] == pytest.approx(new.prediction[0])


def test_an_element_of_the_test_rows_is_not_one_that_it_trained_on(qgnn, caplog):
    Path("other.csv").write_text("smiles,y\nCCI,0\nCCCI,1\n")
    load(qgnn(f"fit -c smiles {QUICK} --data.test_path=other.csv").folder).predict("CI")
    assert "The first is so in I" in caplog.text


def test_salts_and_lone_atoms_train_and_are_predicted(qgnn):
    with open("chains.csv", "a") as file:
        file.write("60,CC(=O)[O-].[Na+],3,2,polar\n61,[Cl-].[K+],3,0,other\n62,[Ar],0,0,other\n")
    fit = qgnn(f"fit -c smiles {QUICK} --data.test_fraction=0")
    assert fit.summary["n_train"] == 63
    assert load(fit.folder).predict(["[Na+].[Cl-]", "[Na+]", "[Cl-]"]).prediction.nunique() == 3


def test_it_learns_classes_and_several_targets(qgnn):
    line = f"fit -c smiles {DATA} --trainer.max_epochs=20"
    assert qgnn(line, "--data.target=kind").summary["test_accuracy"] == 1
    assert qgnn(line, "--data.target=[y,size]").summary["test_r2"] > 0.9


@pytest.mark.parametrize("readout", ["linear", "mlp", "local"])
def test_the_papers_readouts_are_flags(qgnn, readout):
    line = f"fit -c smiles {DATA} --data.target=y --trainer.max_epochs=1 --model.readout={readout}"
    assert (
        load(qgnn(line, "--data.max_atoms=8", "--data.drop_invalid=true").folder).hparams.readout == readout
    )


def test_a_molecule_too_large_for_a_readout_gets_advice(qgnn):
    refusal = qgnn(f"fit -c smiles {DATA} --data.target=y --model.readout=linear --model.n_qubits=9")
    assert refusal.status == 2 and "model.readout=pooled takes any size, and data.max_atoms=9" in refusal.err


def test_an_older_run_inherits_neither_the_readout_nor_the_schedule(qgnn):
    stored = torch.load(FIXTURES / "QuantumGNN.ckpt", weights_only=True)["qgnn_run"]["config"]
    Path("old.json").write_text(json.dumps(stored))
    for more in (["--ckpt_path", FIXTURES / "QuantumGNN.ckpt"], ["-c", "old.json"]):
        config = yaml.safe_load(qgnn("fit -c smiles --print_config", *more).out)
        assert config["model"]["init_args"]["readout"] == stored["model"]["init_args"]["readout"]
        assert config["optimizer"] == stored["optimizer"] and not config.get("lr_scheduler")


def test_an_older_run_does_not_inherit_whole_salts(qgnn, caplog):
    small = "--data.max_atoms=8 --data.drop_invalid=true --data.salts=refuse --trainer.max_epochs=1"
    fit = qgnn(f"fit -c smiles {DATA} --data.target=y --model.readout=local {small}")
    checkpoint = torch.load(fit.checkpoint, weights_only=True)
    stored = checkpoint["qgnn_run"]["config"]
    del stored["data"]["init_args"]["salts"]
    torch.save(checkpoint, "old.ckpt")
    Path("old.json").write_text(json.dumps(stored))
    for line in ("fit -c smiles --ckpt_path old.ckpt", "fit -c smiles -c old.json"):
        data = yaml.safe_load(qgnn(line, "--print_config").out)["data"]["init_args"]
        assert (data["salts"], data["path"]) == (None, stored["data"]["init_args"]["path"])
    assert qgnn("predict -c smiles --ckpt_path old.ckpt --data.path chains.csv").status == 0
    assert "keeps to that" not in caplog.text


def test_a_resumed_fit_is_the_whole_one(qgnn):
    first, whole = qgnn(f"fit -c smiles {QUICK}"), qgnn(f"fit -c smiles {QUICK} --trainer.max_epochs=4")
    assert torch.equal(
        qgnn("fit --trainer.max_epochs=4 --ckpt_path", first.checkpoint).weights, whole.weights
    )


def test_studies_show_the_model_without_bonds(qgnn):
    Path("rates.yaml").write_text("{base: smiles, grid: {model.noise.beta: [0, 0.05]}}")
    assert qgnn(f"sweep rates.yaml --out sweep --workers 1 {QUICK}").status == 0
    (control,) = (entry for entry in load_controls("sweep") if entry["name"] == NO_BONDS)
    alone = qgnn(f"fit -c smiles {QUICK} --model.bonds=false")
    assert control["test_mse"] == pytest.approx(alone.summary["test_mse"], rel=1e-6)
    assert NO_BONDS in Path("sweep/report.html").read_text(encoding="utf-8")

    tuned = qgnn(f"tune -c smiles --values 0.05 --folds 2 --repeats 1 --workers 1 --out tune {QUICK}")
    assert tuned.status == 0 and NO_BONDS in tuned.out
    new = Molecules.from_pyg(batch_of("CCO", "CCI", "C" * 40))
    for model in (load("tune"), load_runs("sweep")[1].load_model()):
        assert model.outside_range(new) == ["", "I", "size"]
