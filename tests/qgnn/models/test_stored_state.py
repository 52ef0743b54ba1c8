"""What comes back from spawned processes, and a checkpoint under another RDKit."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import qgnn
from tests.projects import save_model

SCRIPT = """
import pytorch_lightning as pl
import torch
import qgnn
from datamodules import SmilesDataModule
from tests.projects import save_model

if __name__ == "__main__":
    model = qgnn.QuantumGNN()
    trainer = pl.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp_notebook", logger=False)
    trainer.fit(model, SmilesDataModule("m.csv", "y"))
    save_model(model, "parent.ckpt")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_the_parent_gets_the_sizes_the_scaling_and_the_rows(tmp_path, monkeypatch):
    molecules = ["CBr", "CCBr", "CCO", "CCN", "CCC", "OCBr", "CO", "CN"]
    (tmp_path / "m.csv").write_text("smiles,y\n" + "".join(f"{m},{1100 + len(m)}\n" for m in molecules))
    (tmp_path / "fit.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(Path(qgnn.__file__).parents[1]))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, "fit.py"], cwd=tmp_path, check=True, capture_output=True)
    parent, child = (
        qgnn.QuantumGNN.load_from_checkpoint(next(tmp_path.glob(name)), weights_only=True)
        for name in ("parent.ckpt", "checkpoints/*.ckpt")
    )
    assert parent.hparams == child.hparams and parent.hparams["n_qubits"] == 3
    assert parent.scaling.target_low == 1102 and len(parent.qgnn_history.keys("train")) == 6
    torch.testing.assert_close(parent.state_dict(), child.state_dict())


def reloaded(model, path, **header):
    checkpoint = save_model(model, path / "model.ckpt")
    checkpoint["qgnn"] = {k: v for k, v in (checkpoint["qgnn"] | header).items() if v != "absent"}
    torch.save(checkpoint, path / "model.ckpt")
    return type(model).load_from_checkpoint(path / "model.ckpt")


def test_another_rdkit_is_refused_only_if_it_orders_atoms_otherwise(tmp_path, caplog):
    reloaded(qgnn.QuantumGNN(), tmp_path, rdkit="2020.3.1")
    reloaded(qgnn.QuantumRegressor(), tmp_path, rdkit="2020.3.1")
    assert not caplog.text
    with pytest.raises(qgnn.InputError, match=r"orders atoms otherwise; install rdkit==2020.3.1"):
        reloaded(qgnn.QuantumGNN(), tmp_path, rdkit="2020.3.1", atom_order=1)


def test_format_1_can_only_compare_the_versions(tmp_path, caplog):
    reloaded(qgnn.QuantumGNN(), tmp_path, format=1, rdkit="2020.3.1", atom_order="absent")
    assert "trained with RDKit 2020.3.1" in caplog.text
