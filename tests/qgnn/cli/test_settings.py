"""Every command reads a setting as ``fit`` does, and ``fit`` as it was spelt."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from qgnn.runs import load_config
from qgnn.studies.sweep.spec import load_sweep, parse_overrides

WORDS = ["NO", "010", "1e3", "1.50", "2020", "on", "1_000", "12:30", "0x10", "2024-01-05"]
NAMES = [*WORDS, "#atoms", "[eV]", "a: b", "NULL", "β"]
SHORT = "--data.path=t.csv --trainer.max_epochs=1 --model.n_layers=1 --model.n_qubits=2"


@pytest.fixture(autouse=True)
def table(qgnn):
    # The last five are what the names above would be mistaken for.
    columns = ["x", *NAMES, "false", "8", "10", "1000.0", "1.5"]
    with open("t.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *np.random.default_rng(0).random((20, len(columns)))])


@pytest.mark.parametrize("name", ["NO", "010", "1e3", "#atoms", "[eV]", "a: b", "NULL", "β"])
def test_a_column_name_outlasts_the_config_and_the_checkpoint(qgnn, name):
    first = qgnn(f"fit -c table {SHORT} --data.features=[x,1.50,on] --data.target", name)
    written = first.folder / "config.yaml"
    data = load_config(written).data.init_args
    assert (data["target"], data["features"]) == (name, ["x", "1.50", "on"])
    assert qgnn("test --ckpt_path", first.folder).summary["test_mse"] == first.summary["test_mse"]


def test_in_a_file_the_type_of_a_setting_decides_what_a_word_is():
    Path("c.yaml").write_text(f"""
model: {{class_path: qgnn.QuantumRegressor, init_args: {{seed: 010, noise: {{beta: 1e-3}}}}}}
data:
  class_path: datamodules.TableDataModule
  init_args: {{path: t.csv, target: NO, drop_invalid: NO, features: [{", ".join(WORDS[1:])}]}}
""")
    config = load_config("c.yaml")
    data, model = config.data.init_args, config.model.init_args
    assert (data["target"], data["drop_invalid"], data["features"]) == ("NO", False, WORDS[1:])
    assert (model["seed"], model["noise"]["beta"]) == (10, 0.001)


def test_sweep_files_and_flags_keep_names_and_read_numbers():
    Path("s.yaml").write_text(f"""
base: table
set: {{data.path: t.csv, data.features: [x, 010, NO], data.drop_invalid: NO}}
grid: {{data.target: [{", ".join(WORDS)}], model.seed: [010], optimizer.lr: [1e-2]}}
""")
    sweep = load_sweep("s.yaml")
    assert sweep.settings == {
        "data.path": "t.csv",
        "data.features": ["x", "010", "NO"],
        "data.drop_invalid": False,
    }
    [grid] = sweep.grids
    assert list(map(str, grid["data.target"])) == WORDS
    assert (grid["model.seed"], grid["optimizer.lr"]) == ([10], [0.01])
    [grid] = load_sweep("s.yaml", parse_overrides(["--data.target=[NO,1.50]"])).grids
    assert grid["data.target"] == ["NO", "1.50"]


@pytest.mark.parametrize("name", ["NO", "010", "1.50", "#atoms", "[eV]", "a: b"])
def test_a_sweeps_flag_is_read_as_fit_reads_it(name):
    Path("s.yaml").write_text("base: table\ngrid: {model.seed: [0]}")
    sweep = load_sweep("s.yaml", parse_overrides(["--data.path=t.csv", "--data.target", name]))
    assert load_config(sweep.base, sweep.settings).data.init_args["target"] == name


def test_names_are_kept_inside_a_sweeps_blocks_and_its_own_base():
    Path("s.yaml").write_text("""
base: {model: qgnn.QuantumRegressor, data: {class_path: datamodules.TableDataModule, init_args: {path: 010}}}
grid: {data: [{init_args: {target: NO, test_fraction: 0.50}}]}
""")
    sweep = load_sweep("s.yaml")
    [point] = sweep.points()
    assert point == {"data": {"init_args": {"target": "NO", "test_fraction": 0.5}}}
    assert load_config(sweep.base, point).data.init_args["path"] == "010"


def test_a_sweep_trains_on_the_columns_that_it_names(qgnn):
    Path("s.yaml").write_text("base: table\ngrid: {data.target: [NO, 010]}")
    assert qgnn(f"sweep s.yaml --out o --workers 1 {SHORT} --data.features=[x]").status == 0
    with open("o/results.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["data.target"] for row in rows] == ["NO", "010"]
    configs = [json.loads(Path("o/runs", row["run"], "config.json").read_text()) for row in rows]
    assert [config["data"]["init_args"]["target"] for config in configs] == ["NO", "010"]


def test_tune_takes_every_config_and_reads_flags_as_fit_does(qgnn):
    Path("more.yaml").write_text("optimizer: {init_args: {lr: 0.07}}")
    line = f"tune -c table -c more.yaml {SHORT} --data.features=[x] --data.target=010"
    done = qgnn(line, *["--out", "o", "--workers", "1", "--values", "0.1", "--folds", "2", "--repeats", "1"])
    assert done.status == 0, done.err
    config = load_config("o/tuned.yaml")
    assert (config.get("data.target"), config.get("optimizer.lr")) == ("010", 0.07)


def multiplied(form):
    levels = [f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 7)]
    return "{a0: &a0 {k: v}, " + ", ".join(levels) + "}"


RUNAWAYS = {
    "self": ("&a [*a]", "refers to itself"),
    "deep": ("[" * 600 + "]" * 600, "levels deep"),
    "deep by aliases": (
        "[&a0 [], " + ", ".join(f"&a{n} [*a{n - 1}]" for n in range(1, 99)) + "]",
        "levels deep",
    ),
    "classes": ("{class_path: A, init_args: {a: " * 7 + "1" + "}}" * 7, "classes nested"),
    "multiplied": (multiplied("[{}]"), "aliases"),
    "merged": (multiplied("{{<<: [{}]}}"), "aliases"),
    "quoted": (f"['{multiplied('[{}]')}']", "aliases"),
}


@pytest.mark.parametrize("kind", RUNAWAYS)
def test_runaway_yaml_is_refused_wherever_it_comes_from(qgnn, kind):
    value, reason = RUNAWAYS[kind]
    Path("c.yaml").write_text(f"gap:\n  epochs: {value}")
    Path("part.yaml").write_text(f"epochs: {value}")
    Path("s.yaml").write_text(f"base: diabetes\ngrid:\n  gap.epochs: {value}")
    for source, *words in [
        ("c.yaml", "fit -c diabetes -c c.yaml"),
        ("part.yaml", "fit -c diabetes --gap=part.yaml"),
        ("s.yaml", "sweep s.yaml --out o"),
        ("--gap.epochs", "fit -c diabetes --gap.epochs", value),
        ("--gap.epochs", "sweep demo --out o", f"--gap.epochs={value}"),
        ("--model.noise", "tune -c diabetes --out o", f"--model.noise={value}"),
    ]:
        done = qgnn(*words)
        assert done.status == 2 and source in done.err and reason in done.err and len(done.err) < 300
    assert not Path("o").exists() and not Path("runs").exists()


def test_a_config_that_includes_itself_is_refused(qgnn):
    Path("c.yaml").write_text("config: c.yaml")
    done = qgnn("fit -c diabetes -c c.yaml")
    assert done.status == 2 and "c.yaml includes itself" in done.err


def test_flags_are_bounded_where_a_checkpoint_names_the_users_code(qgnn):
    Path("bounded.py").write_text("from qgnn import QuantumRegressor\nclass Mine(QuantumRegressor): pass")
    first = qgnn(f"fit -c table {SHORT} --data.features=[x] --data.target=NO --model=bounded.Mine")
    done = qgnn("test --ckpt_path", first.folder, "--gap.epochs", RUNAWAYS["self"][0])
    assert done.status == 2 and "refers to itself" in done.err
