import json
import subprocess
import sys

import pytest

from qgnn import InputError
from qgnn.runs import build_datamodule, can_stack, member_settings, resolve_config, with_member
from qgnn.runs.config import bundled_configs, parse_config


@pytest.fixture(scope="module")
def diabetes():
    return resolve_config("diabetes", {})


@pytest.mark.parametrize("name", bundled_configs())
def test_bundled_configs_are_plain_complete_and_on_the_cpu(name):
    config = parse_config([bundled_configs()[name]])
    assert json.loads(json.dumps(config)) == config == parse_config([config])
    assert (config["trainer"]["accelerator"], config["trainer"]["precision"]) == ("cpu", "64-true")


def test_overrides_change_their_keys_alone():
    config = resolve_config(
        "qm9_ha8", {"model.noise.beta": "1e-3", "data.n_train": 160, "gap.epochs": [1, 2]}
    )
    noise = config["model"]["init_args"]["noise"]
    assert (noise["channel"], noise["beta"], config["gap"]["epochs"]) == ("bit_flip", 0.001, [1, 2])
    assert len(build_datamodule(config).samples("train")) == 160


def test_with_member_gives_what_resolving_gives(diabetes):
    cheap = with_member(diabetes, seed=3, beta=1, sigma=1)
    resolved = resolve_config("diabetes", {"model.seed": 3, "model.noise.beta": 1, "programming.sigma": 1})
    assert json.dumps(cheap) == json.dumps(resolved)
    assert (member_settings(cheap), member_settings(diabetes)) == ((3, 1.0, 1.0), (0, 0.0, 0.0))


@pytest.mark.parametrize(
    "setting", [{"seed": -1}, {"seed": 0.5}, {"beta": 1.1}, {"beta": float("nan")}, {"sigma": -1}], ids=str
)
def test_with_member_checks_its_values(diabetes, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        with_member(diabetes, **setting)


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("model.noise.bta", 0.1, "bta"),
        ("model.n_layer", 2, "n_layer"),
        ("trainer.max_epoch", 2, "max_epoch"),
        ("modle.seed", 2, "modle"),
        ("model.n_layers", 0, "n_layers"),
        ("data.n_train", 500, "n_train"),
        ("optimizer.lr", -1, "learning rate"),
        ("gap.every_n_epochs", -1, "every_n_epochs"),
        ("programming.sigma", [0.1, 0.2], "sigma"),
    ],
)
def test_a_bad_override_is_named_in_one_line(key, value, named):
    with pytest.raises(InputError, match=named) as refusal:
        resolve_config("diabetes", {key: value})
    assert "\n" not in str(refusal.value) and len(str(refusal.value)) < 220


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"optimizer": "SGD", "lr_scheduler": "StepLR", "lr_scheduler.step_size": 5}, True),
        ({"optimizer": "LBFGS"}, False),
        ({"optimizer": "Adafactor"}, False),
        (
            {"lr_scheduler": "pytorch_lightning.cli.ReduceLROnPlateau", "lr_scheduler.monitor": "val_mse"},
            False,
        ),
        ({"trainer.callbacks": "EarlyStopping", "trainer.callbacks.monitor": "val_mse"}, False),
        ({"model": "tests.classical.Network"}, False),
    ],
)
def test_only_independent_members_stack(overrides, expected):
    assert can_stack(resolve_config("diabetes", overrides)) is expected


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from qgnn.cli import main\n"
        "for command in ([], ['fit'], ['predict'], ['sweep'], ['report'], ['reproduce'], ['tune']):\n"
        "    try: main([*command, '--help'])\n"
        "    except SystemExit as stop: assert stop.code == 0\n"
        "assert not {'torch', 'pennylane', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
