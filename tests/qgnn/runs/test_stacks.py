import json
from pathlib import Path

import numpy as np
import pytest
import torch

from callbacks import moments
from datamodules import DiabetesDataModule
from qgnn import InputError, QuantumRegressor
from qgnn.data import Samples, SplitDataModule
from qgnn.runs import load_config, run_in_folder, train_stack
from qgnn.runs.saving.saved_run import LAST, SUMMARY
from tests.classical import Network

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "diabetes.json").read_text())
MEMBERS = [
    {"model.noise.rules.0.beta": 0},
    {"model.seed": 1, "model.noise.beta": 0.05, "programming.sigma": 0.02, "model.noise.readout_error": 0.1},
    {"model.noise.beta": 0.1, "programming.sigma": 0.1, "model.noise.scale": 2},
]
SHORT = {"trainer.max_epochs": 4, "trainer.gradient_clip_val": 0.05, "gap.epochs": [2], "d_eff.epochs": [2]}
SHORT |= {"gamma.epochs": [2], "model.noise.channel": "amplitude_damping"}
SHORT |= {"model.noise.rules": [{"channel": "bit_flip", "beta": 0.01, "gate_width": 2}]}
MOLECULES = {
    "data.heavy_atoms": 5,
    "data.n_train": 14,
    "data.pool": 20,
    "data.n_test": 9,
    "data.batch_size": 4,
}
STACKS = {
    "regressor": (
        "diabetes",
        {"data.batch_size": 16, "model.n_layers": 2, "d_eff.surrogate": True, "model.noise.rules": None},
    ),
    "channels": (
        "diabetes",
        {"model.n_layers": 2, "d_eff.surrogate": True, "model.noise.rules": None, "model.noise.beta": 0.05},
    ),
    "accumulating": (
        "diabetes",
        {"data.batch_size": 9, "trainer.accumulate_grad_batches": 2, "data.n_val": 2},
    ),
    "shots": ("diabetes", {"data.batch_size": 16, "model.n_layers": 2, "model.shots": 100}),
    "gnn": ("qm9_ha8", MOLECULES),
    "gnn with mlp": ("qm9_ha8", MOLECULES | {"model.readout": "mlp", "programming.readout": True}),
}
# The surrogate describes one channel everywhere.
UNIFORM_MEMBERS = {
    "regressor": [
        {},
        {"model.seed": 1, "model.noise.beta": 0.05, "programming.sigma": 0.02},
        {"model.noise.beta": 0.2, "programming.sigma": 0.1},
    ],
    "channels": [{"model.noise.channel": name} for name in ("depolarizing", "bit_flip", "phase_damping")],
}


def assert_same_summary(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if name in ("scoring", "target_unit"):
            assert found[name] == value
        elif isinstance(value, dict):
            assert_same_summary(found[name], value)
        else:
            assert found[name] == pytest.approx(value, rel=1e-7, abs=1e-9), name


@pytest.mark.parametrize("name", STACKS)
def test_a_stacked_member_equals_its_own_fit(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    base, overrides = STACKS[name]
    config = load_config(base, SHORT | overrides)
    members = UNIFORM_MEMBERS.get(name, MEMBERS)
    configs = [config.with_settings(member) for member in members]
    outcomes = train_stack(configs)
    printed = "".join(capsys.readouterr()).splitlines()
    assert not list(tmp_path.iterdir()) and all(line.startswith("Compiling the sim") for line in printed)
    for member, outcome in zip(configs, outcomes, strict=True):
        folder = run_in_folder("fit", member)
        weights = torch.load(folder / LAST, weights_only=True)["state_dict"]
        torch.testing.assert_close(outcome.checkpoint["state_dict"], weights, rtol=1e-7, atol=1e-8)
        assert_same_summary(outcome.summary, json.loads((folder / SUMMARY).read_text()))


@pytest.mark.parametrize("channel", dict.fromkeys(case["channel"] for case in REFERENCE["after_800_epochs"]))
def test_the_diabetes_config_gives_the_reference_results(channel):
    cases = [case for case in REFERENCE["after_800_epochs"] if case["channel"] == channel]
    config = load_config("diabetes", {"model.noise.channel": channel})
    outcomes = train_stack([config.with_settings({"model.noise.beta": case["beta"]}) for case in cases])
    for case, outcome in zip(cases, outcomes, strict=True):
        for name in ("train_mse", "test_mse", "d_eff", "gamma_mean"):
            assert outcome.summary[name] == pytest.approx(case[name], rel=1e-4)
        assert (outcome.summary["n_params"], outcome.summary["g"]) == (72, 126)


def test_an_outcome_reloads_and_has_curves(tmp_path):
    config, seen = load_config("diabetes", SHORT), []
    configs = [config.with_settings(member) for member in MEMBERS]
    outcome = train_stack(configs, on_epoch=lambda *progress: seen.append(progress))[1]
    assert seen == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert [step for step, _ in outcome.curves["train_loss"]] == [1, 2, 3, 4]
    assert outcome.curves["train_mse"][0] == (2, pytest.approx(outcome.curves["train_loss"][2][1]))

    torch.save(outcome.checkpoint, tmp_path / "member.ckpt")
    model = QuantumRegressor.load_from_checkpoint(tmp_path / "member.ckpt", weights_only=True)
    test = DiabetesDataModule().samples("test")
    assert (model(test.inputs) - test.targets).square().mean().item() == pytest.approx(
        outcome.summary["test_mse"]
    )


class Folds(SplitDataModule):
    def __init__(self, folds):
        super().__init__(batch_size=4)
        self.folds = np.array(folds)
        inputs = torch.rand(15, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
        self.all = Samples(inputs, inputs.sum(dim=1) - 1)

    def samples(self, split):
        return None if split == "val" else self.all

    def member_rows(self, split):
        rows = (np.arange(15) + 5 * self.folds[:, None]) % 15
        return rows[:, :10] if split == "train" else rows[:, 10:]


@pytest.mark.parametrize("stack_bytes", [2**27, 0], ids=["at once", "member by member"])
def test_members_with_rows_of_their_own(monkeypatch, stack_bytes):
    monkeypatch.setattr(moments, "_STACK_BYTES", stack_bytes)
    config = load_config("diabetes", SHORT | {"model.n_layers": 2, "model.noise.beta": 0.01})
    together = train_stack([config] * 3, Folds([0, 1, 2]))
    assert len({outcome.summary["d_eff"] for outcome in together}) == 3
    for fold, outcome in enumerate(together):
        assert_same_summary(outcome.summary, train_stack([config], Folds([fold]))[0].summary)


class UnseededEncoder(QuantumRegressor):
    stages = ("encoder", "circuit", "readout")

    def build(self):
        super().build()
        self.encoder = torch.nn.Linear(self.hparams["n_features"] or 2, 2, dtype=torch.float64)


@pytest.mark.parametrize("features", [2, None], ids=["sized", "resized"])
def test_a_stage_that_draws_globally_starts_as_in_its_own_fit(features):
    model = {"model": f"{__name__}.UnseededEncoder", "model.n_layers": 1, "model.n_features": features}
    config = load_config("diabetes", model | {"trainer.max_epochs": 1})
    configs = [config.with_settings({"model.seed": seed}) for seed in range(3)]
    for member, outcome in zip(configs, train_stack(configs), strict=True):
        [alone] = train_stack([member])
        torch.testing.assert_close(outcome.checkpoint["state_dict"], alone.checkpoint["state_dict"])


def test_a_classical_model_trains_alone(tmp_path):
    parts = {
        "model": {"class_path": "tests.classical.Network"},
        "data": {"class_path": "tests.classical.Points"},
    }
    config = load_config(parts, {"trainer.max_epochs": 2, "programming.sigma": 0.01})
    [outcome] = train_stack([config])
    assert outcome.summary == train_stack([config])[0].summary
    assert outcome.summary["n_params"] == 3 and "g" not in outcome.summary
    torch.save(outcome.checkpoint, tmp_path / "member.ckpt")
    assert isinstance(Network.load_from_checkpoint(tmp_path / "member.ckpt", weights_only=True), Network)
    with pytest.raises(InputError, match="cannot be stacked"):
        train_stack([config, config])


def test_configs_that_differ_in_more_are_refused():
    with pytest.raises(InputError, match="may differ only"):
        train_stack([load_config("diabetes", {"optimizer.lr": rate}) for rate in (0.1, 0.2)])
