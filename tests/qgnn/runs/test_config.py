import json
import subprocess
import sys

import pytest

from qgnn import InputError, Noise
from qgnn.runs import RunConfig, build_datamodule, load_config
from qgnn.runs.config.schema import bundled_configs

RULES = [
    {"channel": "bit_flip", "beta": 0.1, "gate_width": 2},
    {"channel": "thermal_relaxation", "t1": 50.0, "t2": 40.0, "gate_time": 0.1},
]
RATES = [
    {"model.seed": 3, "model.noise.beta": 1, "programming.sigma": 1},
    {"model.init_args.seed": "010", "model.noise.scale": 2, "model.noise.beta": "1e-3"},
    {"model.noise.rules.0.beta": 0.2, "model.noise.rules.1.t1": "60"},
    {"model.noise.readout_error": 0},
    {"model.noise.readout_error": [0, 0.1]},
    {"model.noise.channel": "phase_damping"},
]


@pytest.fixture(scope="module")
def diabetes():
    return load_config("diabetes", {"model.noise.rules": RULES})


@pytest.mark.parametrize("name", bundled_configs())
def test_bundled_configs_are_plain_complete_and_on_the_cpu(name):
    config = RunConfig.parse([bundled_configs()[name]])
    stored = json.loads(json.dumps(config.as_dict()))
    assert RunConfig.from_dict(stored) == config == RunConfig.parse([stored])
    assert (config.trainer["accelerator"], config.trainer["precision"]) == ("cpu", "64-true")


def test_overrides_change_their_keys_alone():
    config = load_config("qm9_ha8", {"model.noise.beta": "1e-3", "data.n_train": 160, "gap.epochs": [1, 2]})
    assert (config.noise.channel, config.noise.beta, config.get("gap.epochs")) == ("bit_flip", 0.001, [1, 2])
    assert len(build_datamodule(config).samples("train")) == 160


@pytest.mark.parametrize("settings", RATES, ids=str)
def test_rates_are_set_without_the_parser_as_flags_set_them_and_stack(diabetes, settings, monkeypatch):
    parsed = load_config("diabetes", {"model.noise.rules": RULES} | settings)
    monkeypatch.delattr(RunConfig, "parse")
    quick = diabetes.with_settings(settings)
    assert json.dumps(quick.as_dict()) == json.dumps(parsed.as_dict()) != json.dumps(diabetes.as_dict())
    assert quick.stack_key == diabetes.stack_key is not None


def test_any_setting_is_read_and_set_by_its_dotted_name(diabetes):
    settings = {"optimizer.lr": 0.5, "model.noise.rules.1.t2": 30.0, "model.noise.readout_error.2": 0.1}
    changed = diabetes.with_settings(settings)
    assert {key: changed.get(key) for key in settings} == settings
    assert [diabetes.get(key) for key in settings] == [0.01, 40, None]


def test_null_clears_one_noise_setting(diabetes):
    noisy = diabetes.with_settings({"model.noise.beta": 0.1})
    assert noisy.with_settings({"model.noise.rules": None}).noise == Noise(beta=0.1)


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer.lr": 0.5},
        {"model.noise.rules.0.gate_width": 1},
        {"model.noise.readout_error": {"0": 0.1}},
        {"model.noise.channel": "amplitude_damping"},
    ],
    ids=str,
)
def test_other_settings_make_another_stack(diabetes, settings):
    assert diabetes.with_settings(settings).stack_key not in (None, diabetes.stack_key)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.seed", -1),
        ("model.seed", 0.5),
        ("model.seed", ""),
        ("model.noise.beta", 1.1),
        ("model.noise.beta", float("nan")),
        ("model.noise.scale", 20),
        ("model.noise.rules.1.t2", 200),
        ("model.noise.rules.2.beta", 0.1),
        ("programming.sigma", -1),
    ],
)
def test_with_settings_checks_its_values(diabetes, key, value):
    with pytest.raises(InputError, match=key.rpartition(".")[2]):
        diabetes.with_settings({key: value})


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
        load_config("diabetes", {key: value})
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
    assert (load_config("diabetes", overrides).stack_key is not None) is expected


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
