"""fit, validate and test, as a user types them."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from datamodules import DiabetesDataModule
from qgnn import Noise, QuantumRegressor
from tests.projects import save_model

SHORT = "fit -c diabetes --trainer.max_epochs=4 --model.n_layers=2"


def test_a_default_run_prints_results_and_nothing_else(tmp_path):
    script = (
        "import sys; from qgnn.cli import main\n"
        "assert main() == 0\n"
        "assert not {'torch_geometric', 'rdkit.Chem', 'sklearn', 'dask'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "fit", "-c", "diabetes"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    others = [line for line in done.stderr.splitlines() if line.strip() and not line.startswith("fit:")]
    assert "800/800" in done.stderr and all("ompil" in line for line in others), others
    *rows, last = done.stdout.splitlines()
    assert float(dict(row.split()[:2] for row in rows)["test_mse"]) == pytest.approx(0.2804009, rel=1e-4)
    assert last == "Saved in runs/diabetes/version_0"


def test_the_folder_holds_the_run_and_a_second_run_leaves_it_alone(qgnn):
    first = qgnn(f"{SHORT} --model.noise.beta=0.02 --trainer.default_root_dir=out")
    before = {path: path.read_bytes() for path in first.folder.rglob("*") if path.is_file()}
    second = qgnn("fit -c", first.folder / "config.yaml")
    assert second.folder == Path("out/version_1") and second.summary == first.summary
    assert {path: path.read_bytes() for path in first.folder.rglob("*") if path.is_file()} == before

    events = EventAccumulator(str(first.folder)).Reload()
    for name in ("train_mse", "test_mse", "gen_gap", "d_eff", "gamma_mean"):
        assert [event.step for event in events.Scalars(name)] == [1, 2, 3, 4]
        assert events.Scalars(name)[-1].value == pytest.approx(first.summary[name])
    assert [event.value for event in events.Scalars("final/gamma_by_index")] == pytest.approx(
        first.summary["gamma"]
    )
    assert len(events.Scalars("train_loss")) == 4
    assert set(events.Tags()["histograms"]) == {"gamma", "log10_eigenvalues"}
    assert b"model.noise.beta" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--model.noise.channel=flip", "channel"),
        ("--model.noise.beta=1.5", "beta"),
        ("--model.noise.beta=-0.1", "beta"),
        ("--model.noise.beta=nan", "beta"),
        ("--model.noise.beta=.nan", "beta"),
        ("--programming.sigma=-1", "programming.sigma"),
        ("--data=datamodules.QM9DataModule --data.n_train=2001", "n_train"),
        ("--data=datamodules.QM9DataModule --data.heavy_atoms=5 --data.pool=80 --data.n_test=5", "table"),
        ("--model.n_features=3", "features"),
        ("--model=nowhere.Model", "nowhere"),
        ("--optimizer.lr=-1", "learning rate"),
        ("--trainer.accelerator=abacus", "abacus"),
        ("--trainer.max_epochs=many", "max_epochs"),
        ("--trainer.val_check_interval=7", "val_check_interval"),
        ("--programming.sigma=1 --trainer.callbacks=callbacks.NoiseProgramming", "keep one"),
        (f"-c {sys.executable}", "not valid YAML"),
        ("-c diabetis", "diabetis"),
        ("--ckpt_path missing.ckpt", "missing.ckpt"),
        (f"--ckpt_path {__file__}", "not a checkpoint"),
    ],
)
def test_bad_input_is_refused_in_a_line_and_leaves_no_run(qgnn, flags, named):
    result = qgnn(f"fit -c diabetes {flags}")
    message = result.err.partition("qgnn: error: ")[2]
    assert result.status == 2 and named in message and message.count("\n") <= 2, result.err
    assert not list(Path().rglob("version_*"))


@pytest.mark.parametrize(
    "model", ["-c qm9_ha8 --data.heavy_atoms=5 --data.pool=80 --data.n_test=5", "classical"]
)
def test_a_loss_that_is_not_finite_stops_the_run(qgnn, model):
    model = model.replace("classical", "-c diabetes --model=tests.classical.Network")
    result = qgnn(f"fit {model} --optimizer.lr=1e200 --gap.enabled=false --trainer.max_epochs=5")
    assert result.status == 2 and "loss" in result.err.partition("qgnn: error: ")[2]
    assert not list(Path().rglob("summary.json"))


def test_a_folder_that_cannot_be_made_is_a_short_error(qgnn):
    Path("taken").touch()
    result = qgnn(f"{SHORT} --trainer.default_root_dir=taken")
    assert result.status == 1 and "taken" in result.err


def test_flags_beat_files_which_beat_the_checkpoint_which_beats_bundled_configs(qgnn):
    fit = qgnn(f"{SHORT} --model.noise.channel=bit_flip --model.noise.beta=0.02 --data.split_seed=1")
    Path("mine.yaml").write_text("model: {noise: {beta: 5e-2}}")
    data = DiabetesDataModule(split_seed=1).samples("test")
    for words, beta in [
        ("", 0.02),
        ("-c diabetes", 0.02),
        ("-c mine.yaml", 0.05),
        ("--model.noise.beta=0.1 -c mine.yaml", 0.1),
    ]:
        model = QuantumRegressor(n_features=2, n_layers=2, noise=Noise("bit_flip", beta))
        model.load_state_dict(torch.load(fit.checkpoint, weights_only=True)["state_dict"])
        expected = (model(data.inputs) - data.targets).square().mean().item()
        assert qgnn(f"test {words} --ckpt_path {fit.checkpoint}").summary["test_mse"] == pytest.approx(
            expected
        )


def test_a_checkpoint_keeps_its_scaling_under_a_full_config_file(qgnn):
    fit = qgnn(SHORT)
    line = f"test --data.n_train=5 --ckpt_path {fit.checkpoint} -c {fit.folder / 'config.yaml'}"
    assert qgnn(line).summary["test_mse"] == pytest.approx(fit.summary["test_mse"])


def test_checkpoints_that_do_not_fit_are_refused(qgnn):
    fit = qgnn(SHORT)
    assert "does not fit" in qgnn("test --model.n_layers=3 --ckpt_path", fit.checkpoint).err
    assert "max_epochs" in qgnn("fit --trainer.max_epochs=2 --ckpt_path", fit.checkpoint).err
    assert "no validation split" in qgnn("validate --ckpt_path", fit.checkpoint).err
    newer = torch.load(fit.checkpoint, weights_only=True)
    newer["qgnn_run"]["format"] += 1
    torch.save(newer, "newer.ckpt")
    assert "newer format" in qgnn("test --ckpt_path newer.ckpt").err


def test_validate_repeats_the_fits_validation_error(qgnn):
    fit = qgnn(f"{SHORT} --data.n_val=2")
    assert qgnn("validate --ckpt_path", fit.folder).summary["val_mse"] == pytest.approx(
        fit.summary["val_mse"]
    )


def test_a_models_own_checkpoint_starts_a_new_fit(qgnn):
    fit = qgnn(SHORT)
    save_model(QuantumRegressor.load_from_checkpoint(fit.checkpoint), "model.ckpt")
    warm = qgnn("fit -c diabetes --ckpt_path model.ckpt --trainer.max_epochs=1 --gap.epochs=[0]")
    assert warm.summary["history"]["0"]["test_mse"] == pytest.approx(fit.summary["test_mse"])


def test_lightning_callbacks_and_classes_in_the_current_folder(qgnn):
    Path("local_data.py").write_text("from tests.classical import Points\n\nclass Local(Points): ...")
    best = {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val_mse", "filename": "best"}}
    Path("mine.yaml").write_text(
        yaml.dump({"data": {"class_path": "local_data.Local"}, "trainer": {"callbacks": [best]}})
    )
    fit = qgnn(f"{SHORT} -c mine.yaml")
    lowest = min(entry["val_mse"] for entry in fit.summary["history"].values())
    result = qgnn("validate --ckpt_path", fit.folder / "checkpoints" / "best.ckpt")
    assert result.summary["val_mse"] == pytest.approx(lowest)


def test_a_listed_callback_replaces_its_group(qgnn):
    listed = qgnn(f"{SHORT} --trainer.callbacks=callbacks.NoiseProgramming --trainer.callbacks.sigma=0.1")
    assert listed.summary == qgnn(f"{SHORT} --programming.sigma=0.1").summary != qgnn(SHORT).summary


def test_print_config_and_disabled_measurements(qgnn):
    line = f"{SHORT} --d_eff.enabled=false --trainer.logger=false"
    printed = yaml.safe_load(qgnn(f"{line} --print_config").out)
    assert not list(Path().iterdir())
    fit = qgnn(line)
    assert yaml.safe_load((fit.folder / "config.yaml").read_text()) == printed
    assert "d_eff" not in fit.summary and "gamma" in fit.summary
    assert {path.name for path in fit.folder.iterdir()} == {
        "config.yaml",
        "summary.json",
        "checkpoints",
        "parity.png",
    }
