"""The bundled config for a user's molecules, from a fit to a report."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from qgnn import load
from qgnn.data import Molecules
from qgnn.studies.sweep.results import load_controls, load_runs
from qgnn.studies.validation import controls
from qgnn.studies.validation.bonds import NO_BONDS, about_bonds
from qgnn.tasks import Metric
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
    assert "The first is row 0 (I)" in caplog.text


@pytest.mark.parametrize("readout", ["pooled", "local"])
def test_sizes_salts_and_ions_that_training_lacked_are_flagged(qgnn, readout):
    Path("neutral.csv").write_text("smiles,y\nCCO,0\nCCCCCCN,1\nCCCl,2\nC[N+](=O)[O-],3\n")
    line = (
        "fit -c smiles --data.path=neutral.csv --data.target=y --data.test_fraction=0 --trainer.max_epochs=1"
    )
    fit = qgnn(line, f"--model.readout={readout}")
    flags = {"CCN": "", "CCN.Cl": "fragments", "C[NH3+]": "charge", "C[O-]": "charge", "C" * 8: "size"}
    flags |= {"CC[N+](=O)[O-]": "", "[O-2].[NH4+].[NH4+]": "fragments, charge"}
    Path("new.csv").write_text("\n".join(["smiles", *flags]))
    qgnn("predict --data.path new.csv --ckpt_path", fit.checkpoint)
    whole = pd.read_csv("new_predictions.csv")
    assert whole.outside_range.fillna("").tolist() == [*flags.values()] and "smiles_used" not in whole

    qgnn("predict --data.path new.csv --data.salts=largest --out parents.csv --ckpt_path", fit.checkpoint)
    parents = pd.read_csv("parents.csv")
    assert parents.smiles_used[:2].tolist() == ["CCN", "CCN"] and parents.outside_range[:2].isna().all()
    assert parents.prediction[1] == pytest.approx(whole.prediction[0])


def test_a_molecule_too_large_for_the_device_is_a_bad_row(qgnn):
    qubits = [{"t1": "100 us", "t2": "80 us", "readout_error": 0.02}] * 3
    gates = [{"gate": "rz"}, {"gate": "sx", "error": 3e-4, "length": "35 ns"}]
    gates += [{"gate": "cz", "qubits": [[0, 1], [1, 2]], "error": 5e-3, "length": "70 ns"}]
    Path("chip.yaml").write_text(yaml.safe_dump({"name": "chip", "qubits": qubits, "gates": gates}))
    Path("few.csv").write_text("smiles,y\nCO,0\nCCCCO,1\nCCO,2\n")
    line = "fit -c smiles --data.path=few.csv --data.target=y --data.test_fraction=0 --trainer.max_epochs=1"
    line += " --model.n_circuits=1 --model.noise.calibration=chip.yaml"
    refusal = qgnn(line).err
    assert (
        "row 3: CCCCO has 5 heavy atoms" in refusal and "data.max_atoms=3 with data.drop_invalid" in refusal
    )
    fit = qgnn(line, "--data.max_atoms=3", "--data.drop_invalid=true")
    qgnn("predict --data.path few.csv --ckpt_path", fit.checkpoint)
    rows = pd.read_csv("few_predictions.csv")
    assert rows.prediction.notna().tolist() == [True, False, True] and "qubits of chip is 3" in rows.reason[1]


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("--data.target y", "-c smiles for molecules"),
        ("-c table --data.target y", "with -c smiles"),
        ("-c smiles --data.target y --model.readout=mlp", "of 20 heavy atoms"),
        ("-c smiles --data.target y,size", "[y,size]"),
        ("-c smiles --data.target y size", "--data.target=[y,size]"),
        ("-c smiles --data.target y --data.task=classification --data.path=many.csv", "data.task=regression"),
        ("-c smiles --data.target y --data.path=dative.csv", "as a fragment of its own"),
    ],
)
def test_a_refusal_names_the_remedy(qgnn, settings, remedy):
    Path("many.csv").write_text("smiles,y\n" + "".join(f"{'C' * n},{n / 7}\n" for n in range(1, 15)))
    Path("dative.csv").write_text("smiles,y\n[NH3]->[Pt](Cl)Cl,1\n")
    refusal = qgnn(f"fit --data.path chains.csv {settings}")
    assert refusal.status == 2 and remedy in refusal.err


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


@pytest.mark.parametrize(("bare", "share"), [(0.4, "75% is"), (0.1, "all is"), (1.5, "none is")])
def test_the_share_of_the_gain_that_needs_no_bonds(bare, share):
    scores = {NO_BONDS: bare, "Training mean": 1.0}
    text = about_bonds(Metric("mse", "MSE"), [bare - 0.05, bare, bare + 0.05], scores, "the model", 0.2)
    assert f"{bare} ± 0.05, the mean and standard deviation of 3 seeds" in text and share in text


def test_studies_show_the_model_without_bonds(qgnn, monkeypatch):
    monkeypatch.setattr(controls, "WEIGHT_DECAYS", ())
    Path("rates.yaml").write_text("{base: smiles, grid: {model.noise.beta: [0, 0.05]}}")
    assert qgnn(f"sweep rates.yaml --out sweep --workers 1 {QUICK}").status == 0
    (control,) = (entry for entry in load_controls("sweep") if entry["name"] == NO_BONDS)
    alone = qgnn(f"fit -c smiles {QUICK} --model.bonds=false")
    assert control["test_mse"] == pytest.approx(alone.summary["test_mse"], rel=1e-6)
    page = Path("sweep/report.html").read_text(encoding="utf-8")
    assert f"so it is classical. Its test MSE is {control['test_mse']:.4g}, from a single seed" in page

    tuned = qgnn(f"tune -c smiles --values 0.05 --folds 2 --repeats 1 --workers 1 --out tune {QUICK}")
    assert tuned.status == 0 and f"{NO_BONDS} is this model without bond gates" in tuned.out
    assert re.search(r"Noiseless model +weight decay 0.2 ", tuned.out)
    numbers = json.loads(Path("tune/tune.json").read_text())
    # The config's own decay is the only candidate here.
    assert numbers["controls"][-1]["test_mse"] == pytest.approx(numbers["test_mse"]["noiseless"])
    new = Molecules.from_pyg(batch_of("CCO", "CCI", "C" * 40))
    for model in (load("tune"), load_runs("sweep")[1].load_model()):
        assert model.outside_range(new) == ["", "I", "size"]
