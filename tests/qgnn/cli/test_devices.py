"""A device's noise through the commands, and what a run says of it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from qgnn import theory
from qgnn.calibration import read_calibration
from qgnn.data import take
from qgnn.models import location_chances
from qgnn.runs import RunConfig, SavedRun, build_datamodule, build_model, load_config, train_stack
from qgnn.studies.sweep.results import load_runs
from tests.devices import CHIP, LAYERED, MOLECULES, props

QUICK = "--trainer.max_epochs=2 --trainer.logger=false"
SMALL = f"fit -c diabetes --model.n_layers=1 --data.n_test=8 {QUICK}"
DRIFT = "--model.noise.drift.spread=0.3 --model.noise.drift.correlation_time=3"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def stored(run):
    settings = yaml.safe_load((run.folder / "config.yaml").read_text(encoding="utf-8"))
    return settings["model"]["init_args"]["noise"]["calibration"]


def own_s2(run):
    """From a simulation's own locations, by multiplying out their polynomials."""
    saved = SavedRun.load(run.folder)
    config = RunConfig.from_dict(saved.settings)
    inputs = build_datamodule(config).samples("train").inputs
    model = build_model(config, saved)
    each = (location_chances(model, take(inputs, np.array([row]))) for row in range(len(inputs)))
    return np.mean([(weights([chance for _, chance in found.values()]) ** 2).sum() for found in each])


def weights(chances):
    product = np.ones(1)
    for chance in chances:
        product = np.convolve(product, [1 - chance, chance])
    return product


def test_a_run_needs_its_file_only_once(qgnn, monkeypatch, tmp_path):
    shutil.copy(props("manila"), "device.json")
    flags = f"{SMALL} --model.noise.calibration=device.json --model.noise.layout=[3,2,1,0] {DRIFT}"
    first, whole = qgnn(flags), qgnn(f"{flags} --trainer.max_epochs=5")
    assert stored(first) == read_calibration(props("manila")).as_dict()
    [route] = first.summary["routes"]
    assert route["qubits"] == [3, 2, 1, 0] and route["gate_counts"]["CNOT"] and route["duration_ns"] > 1000
    assert first.out.startswith("ibmq_manila, qubits [3, 2, 1, 0]: ")
    folder, summary, expected = first.folder.absolute(), first.summary, whole.weights

    write("device.json", "{}")
    write("elsewhere/new.csv", "bmi,s5\n25,4.5\n")
    monkeypatch.chdir("elsewhere")
    tested = qgnn("test --ckpt_path", folder)
    assert (tested.summary["test_mse"], tested.summary["s2"]) == (summary["test_mse"], summary["s2"])
    assert tested.out.startswith("ibmq_manila")
    assert torch.equal(qgnn("fit --trainer.max_epochs=5 --ckpt_path", folder).weights, expected)
    assert qgnn("fit -c", folder / "config.yaml").summary["test_mse"] == summary["test_mse"]
    assert qgnn("predict --data.path new.csv --ckpt_path", folder).status == 0

    write("chip.yaml", CHIP)
    moved = qgnn("test --model.noise.calibration=chip.yaml --ckpt_path", folder)
    assert stored(moved)["name"] == "chip" and moved.summary["test_mse"] != summary["test_mse"]
    assert (
        "routes"
        not in qgnn(
            "test --model.noise.calibration=null --model.noise.layout=null --ckpt_path", folder
        ).summary
    )


def test_every_way_to_name_a_device(qgnn):
    write("lab/chip.yaml", CHIP)
    write("chip.yaml", CHIP.replace("5e-3", "0.1"))
    inline = " ".join(yaml.safe_dump(yaml.safe_load(CHIP), default_flow_style=True).split())
    for name, value in {"beside": "chip.yaml", "from_here": "lab/chip.yaml", "inline": inline}.items():
        write(f"lab/{name}.yaml", f"model: {{noise: {{calibration: {value}}}}}")
    ways = [f"--config=lab/{name}.yaml" for name in ("beside", "from_here", "inline")]
    for way in [*ways, f"--model.noise.calibration={inline}", "--model.noise.calibration=lab/chip.yaml"]:
        noise = yaml.safe_load(qgnn("fit -c diabetes --print_config", way).out)["model"]["init_args"]["noise"]
        assert noise["calibration"]["figures"] == read_calibration("lab/chip.yaml").figures, way


def test_a_sweeps_runs_follow_the_figures(qgnn):
    def ids(name, text):
        write(f"lab/{name}.yaml", text)
        write("lab/sweep.yaml", f"base: diabetes\ngrid: {{model.noise.calibration: [{name}.yaml]}}")
        assert qgnn(f"sweep lab/sweep.yaml --out out --workers 1 --model.n_layers=1 {QUICK}").status == 0
        return [run.id for run in load_runs("out")]

    assert ids("monday", CHIP) == ids("renamed", CHIP) != ids("monday", CHIP.replace("5e-3", "6e-3"))


def test_a_users_module_keeps_the_figures_too(qgnn):
    write("chip.yaml", CHIP)
    write("layered_net.py", LAYERED)
    run = qgnn(
        f"fit --model=layered_net.Net --data=datamodules.DiabetesDataModule {QUICK}",
        "--model.noise.calibration=chip.yaml",
    )
    assert run.out.startswith("chip, qubits") and stored(run)["name"] == "chip"
    assert run.summary["s2"] == pytest.approx(own_s2(run), rel=1e-10)
    Path("chip.yaml").unlink()
    assert qgnn("test --ckpt_path", run.folder).summary["test_mse"] == run.summary["test_mse"]


@pytest.mark.parametrize(
    "noise",
    [
        ["--model.noise.calibration=chip.yaml", "--model.readout=local"],
        [
            "--model.noise.rules=[{channel: bit_flip, beta: 2e-2, gate_width: 2}]",
            "--model.noise.readout_error=0.1",
        ],
    ],
)
def test_each_molecule_has_its_own_errors(qgnn, noise):
    write("chip.yaml", CHIP)
    write("few.csv", MOLECULES)
    run = qgnn(f"fit -c smiles --data.path=few.csv --data.target=y {QUICK}", *noise)
    assert run.summary["s2"] == pytest.approx(own_s2(run), rel=1e-10)
    if "chip" in noise[0]:
        assert len(run.summary["routes"][0]["molecule"]) == 3 and "each molecule" in run.out


def test_s2_of_each_member_is_the_papers_where_the_rate_is_one():
    base = load_config("diabetes", {"trainer.max_epochs": 1, "model.n_layers": 2, "model.noise.beta": 0.02})
    plain, *scaled = [
        outcome.summary
        for outcome in train_stack([base.with_settings({"model.noise.scale": k}) for k in (1, 0, 3)])
    ]
    assert "s2" not in plain
    assert [one["s2"] for one in scaled] == pytest.approx(theory.purity([0, 0.06], plain["g"]), rel=1e-12)

    spared = base.with_settings({"model.noise.protected": ["layer1/IsingXX/0/beta/1"]})
    assert train_stack([spared])[0].summary["s2"] == pytest.approx(
        theory.purity(0.02, plain["g"] - 1), rel=1e-12
    )

    drifting = base.with_settings({"model.noise.drift": {"spread": 0.5, "correlation_time": 1}})
    u = np.linspace(-7, 7, 701)
    mixed = np.average(theory.order_weights(0.02 * np.exp(u / 2), round(plain["g"])), 0, np.exp(-(u**2) / 2))
    assert train_stack([drifting])[0].summary["s2"] == pytest.approx(mixed @ mixed, rel=1e-6)


@pytest.mark.parametrize("count", [0, 3, 400])
def test_the_weights_of_unequal_locations(count):
    chances = np.random.default_rng(0).uniform(0, 0.1, count)
    found = theory.location_weights([*chances, 1, 0.5, 0], [1] * count + [1, 2, 5])
    expected = weights([*chances, 1, 0.5, 0.5, *[0] * 5])
    assert found == pytest.approx(expected[: len(found)], abs=1e-14) and expected[len(found) :].sum() < 1e-15


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model.noise.layout=[0,1,2,9]", "names qubit 9"),
        ("--model.noise.calibration=dead.yaml --model.noise.layout=[0,1,2,3]", "which is dead"),
        ("--model.n_qubits=6", "the circuit has 6 wires"),
        ("--model.noise.calibration=weeks.yaml", "unknown unit 'weeks'"),
        ("--model.noise.calibration=other.json", "other.json: it must be"),
        ("--model.noise.calibration=gone.csv", "gone.csv: No such file"),
        ("--model.noise.scale=500", "unphysical"),
        ("--model.noise.protected=[layer9/X/0/device/1]", "no noisy location"),
    ],
)
def test_bad_input_leaves_no_folder(qgnn, flags, message):
    write("chip.yaml", CHIP)
    write("dead.yaml", CHIP.replace("5e-3", "1"))
    write("weeks.yaml", CHIP.replace("120 us", "1 weeks"))
    write("other.json", json.dumps({"a": 1}))
    result = qgnn(f"{SMALL} --model.noise.calibration=chip.yaml {flags}")
    error = result.err.rpartition("qgnn: error: ")[2]
    assert result.status == 2 and message in error and len(error) < 200
    assert not Path("runs").exists()
