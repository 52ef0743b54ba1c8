"""What was stored before bond_block existed stays one-sided, though the bundled configs are symmetric."""

import json
from pathlib import Path

import pytest
import torch
import yaml

from qgnn import InputError, QuantumGNN, load
from qgnn.studies.sweep.results import load_runs

FIXTURES = Path(__file__).parents[2] / "fixtures"
OLD = FIXTURES / "QuantumGNN.ckpt"
ERROR = json.loads((FIXTURES / "expected.json").read_text())["QuantumGNN"]["test_mse"]
CONFIG = torch.load(OLD, weights_only=True)["qgnn_run"]["config"]
SMALL = "--data.heavy_atoms=5 --data.n_train=8 --data.pool=20 --data.n_test=5 --trainer.max_epochs=1"


def block(result):
    assert result.status == 0, result.err
    return yaml.safe_load(result.out)["model"]["init_args"]["bond_block"]


@pytest.mark.parametrize("bundled", ["", "-c qm9_ha8"])
def test_an_old_checkpoint_scores_as_it_did(qgnn, bundled):
    assert "bond_block" not in CONFIG["model"]["init_args"]
    assert qgnn(f"test {bundled} --ckpt_path", OLD).summary["test_mse"] == pytest.approx(ERROR, rel=1e-9)
    assert block(qgnn(f"fit {bundled} --print_config --ckpt_path", OLD)) == "one_sided"


def test_so_does_one_that_a_script_saved(qgnn):
    torch.save({k: v for k, v in torch.load(OLD, weights_only=True).items() if k != "qgnn_run"}, "bare.ckpt")
    assert block(qgnn("test -c qm9_ha8 --print_config --ckpt_path bare.ckpt")) == "one_sided"


@pytest.mark.parametrize("name", ["config.yaml", "config.json", "tuned.yaml", "copy.yaml"])
def test_an_old_config_stays_one_sided_until_something_later_names_a_block(qgnn, name):
    Path(name).write_text(json.dumps(CONFIG))
    assert block(qgnn(f"fit --print_config -c {name}")) == "one_sided"
    assert block(qgnn(f"fit --print_config -c qm9_ha8 -c {name}")) == "one_sided"
    assert block(qgnn(f"fit --print_config -c {name} --model.bond_block=symmetric")) == "symmetric"


@pytest.mark.parametrize("bundled", ["qm9_ha8", "pcqm4mv2_ha9"])
def test_a_few_changes_to_a_bundled_config_keep_its_block(qgnn, bundled):
    Path("mine.yaml").write_text("model: {class_path: qgnn.QuantumGNN, init_args: {basis: X}}")
    assert block(qgnn(f"fit --print_config -c {bundled} -c mine.yaml")) == "symmetric"


def test_studies_of_an_old_config_are_one_sided(qgnn):
    Path("config.json").write_text(json.dumps(CONFIG))
    Path("again.yaml").write_text("{base: config.json, grid: {model.seed: [0]}}")
    assert qgnn(f"sweep again.yaml --out sweep --workers 1 --no-controls {SMALL}").status == 0
    assert load_runs("sweep")[0].load_model().hparams["bond_block"] == "one_sided"
    tune = "tune -c qm9_ha8 -c config.json --values 0.1 --folds 2 --repeats 1 --workers 1 --out tune"
    assert qgnn(f"{tune} {SMALL}").status == 0
    assert load("tune").hparams["bond_block"] == "one_sided"


def test_weights_are_never_read_under_the_other_block(qgnn):
    new = qgnn(f"fit -c qm9_ha8 {SMALL}")
    assert QuantumGNN.load_from_checkpoint(new.checkpoint).hparams["bond_block"] == "symmetric"
    for path, other in {OLD: "symmetric", new.checkpoint: "one_sided"}.items():
        refusal = qgnn(f"test --model.bond_block={other} --ckpt_path", path)
        assert refusal.status == 2 and f"model.bond_block is {other}, but the checkpoint's" in refusal.err
        with pytest.raises(InputError, match="bond_block"):
            QuantumGNN.load_from_checkpoint(path, bond_block=other)
