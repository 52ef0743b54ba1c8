"""Every source of a device's figures gives the same noise, or says what is wrong with it."""

import csv
import json
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qgnn
from qgnn import InputError, Noise
from qgnn.calibration import read_calibration
from tests.devices import BACKENDS, figures, props
from tests.layers import samples
from tests.oracle import assert_same

DEVICE = """
name: ions
qubits:
  - {t1: 10 s, t2: 500 ms, readout_error: [0.001, 0.004]}
  - {t2: 0.4 s, readout_error: 0.002}
  - {}
gates:
  - {gate: rz}
  - {gate: rx, error: 1e-4, length: 10 us}
  - {gate: RXX, qubits: [[0, 1], [1, 2]], error: 5e-3, length: 200 µs}
  - {gate: rx, qubits: [2], error: 3e-4, length: 10us}
"""


def table_of(device, older=False):
    """The rows of IBM's download, from the same device's JSON."""
    given = figures(device)
    gates = {
        (gate["gate"], *gate["qubits"]): {entry["name"]: entry["value"] for entry in gate["parameters"]}
        for gate in given["gates"]
    }
    kind = next(name for name, *_ in gates if name in ("cx", "cz", "ecr"))
    columns = {"T1 (us)": "T1", "T2 (us)": "T2", "Readout assignment error": "readout_error"}
    columns |= {"Prob meas0 prep1": "prob_meas0_prep1", "Prob meas1 prep0": "prob_meas1_prep0"}
    header = ["Qubit", *columns, "Single-qubit gate length (ns)", "√x (sx) error", "Pauli-X error"]
    header += [f"{'CNOT' if kind == 'cx' else kind.upper()} error", "Gate length (ns)", "Operational"]
    rows = [[name + " " * older for name in header]]
    for qubit, entries in enumerate(given["qubits"]):
        own = {entry["name"]: entry["value"] for entry in entries}
        pairs = {on[1]: gate for (name, *on), gate in gates.items() if name == kind and on[0] == qubit}
        cells = [
            ";".join(f"{f'{qubit}_' * older}{other}:{gate[name]}" for other, gate in pairs.items())
            for name in ("gate_error", "gate_length")
        ]
        sx, x = gates["sx", qubit], gates["x", qubit]
        single = sx["gate_length"], sx["gate_error"], x["gate_error"]
        rows.append([qubit, *[own.get(name, "") for name in columns.values()], *single, *cells, "Yes"])
    return rows


def saved(folder, rows, encoding="utf-8-sig", **dialect):
    with (path := folder / "device.csv").open("w", newline="", encoding=encoding, errors="replace") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def assert_same_figures(source, device):
    assert read_calibration(source).figures == read_calibration(props(device)).figures


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("device", ["manila", "sherbrooke", "torino", "kingston"])
def test_the_table_gives_the_figures_of_the_json(device, older, tmp_path):
    assert_same_figures(saved(tmp_path, table_of(device, older)), device)


def test_a_table_saved_again_by_a_spreadsheet(tmp_path):
    header, *rows = table_of("torino")
    for row in rows:
        row[:9] = [str(cell).replace(".", ",").upper() for cell in row[:9]]
        if ";" not in row[9]:
            row[9:11] = "01:00,0", "0,088888889"
    rows = [
        ["Calibration of 3 May"],
        [],
        [name.upper().replace("√", "?") for name in header],
        *rows,
        [""] * 12,
    ]
    assert_same_figures(saved(tmp_path, rows, delimiter=";"), "torino")


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8", ",")])
def test_a_table_in_any_of_windows_encodings(encoding, delimiter, tmp_path):
    header, *rows = table_of("manila", older=True)
    header = [name.replace("(us)", "(µs)").replace("-", " ") for name in header]
    assert_same_figures(saved(tmp_path, [header, *rows], encoding, delimiter=delimiter), "manila")


def test_a_thousands_separator_is_not_taken_for_a_decimal_mark(tmp_path):
    rows = table_of("manila")
    rows[1][1] = "1,234"
    with pytest.raises(InputError, match=r"row 2: column 'T1' holds '1,234'") as refusal:
        read_calibration(saved(tmp_path, rows))
    assert "data." not in str(refusal.value)


def test_qubits_numbered_with_a_decimal_point():
    assert_same_figures(json.loads(Path(props("manila")).read_bytes(), parse_int=float), "manila")


def test_a_directed_pair_that_a_spreadsheet_has_changed_is_refused(tmp_path):
    rows = table_of("manila")
    rows[1][9] = "01:00.0"
    with pytest.raises(InputError, match=r"row 2: .* turned into a time"):
        read_calibration(saved(tmp_path, rows))


def test_a_qubit_that_is_not_operational_is_dead(tmp_path):
    rows = table_of("manila")
    rows[3][-1] = "FALSE"
    with pytest.raises(InputError, match="dead"):
        Noise(calibration=saved(tmp_path, rows), layout=[2])


def test_qiskits_objects():
    assert_same_figures(FakeManilaV2(), "manila")
    backend = GenericBackendV2(3, seed=0)
    for source in (backend, backend.target):
        device, gate = read_calibration(source), backend.target["cx"][0, 1]
        assert device.gates["cx", (0, 1)] == pytest.approx((gate.error, 1e9 * gate.duration))
        assert device.qubits[2].t2 == pytest.approx(1e9 * backend.target.qubit_properties[2].t2)
        assert device.qubits[1].up == backend.target["measure"][1,].error


def test_any_device_in_yaml(tmp_path):
    (path := tmp_path / "ions.yaml").write_text(DEVICE, encoding="utf-8")
    device = read_calibration(path)
    assert [*device.qubits.values()] == [
        (1e10, 5e8, 0.001, 0.004),
        (None, 4e8, 0.002, 0.002),
        (None, None, 0, 0),
    ]
    assert device.gates["rxx", (2, 1)] == (5e-3, 2e5) and device.gates["rx", (2,)] == (3e-4, 1e4)
    routed, logical = (
        qgnn.QuantumRegressor(n_qubits=3, n_layers=2, noise=noise)
        for noise in (Noise(calibration=path, scale=0), None)
    )
    assert_same(routed(samples(2, 2)), logical(samples(2, 2)))
    assert "IsingXX" in qgnn.draw(routed)


def test_a_checkpoint_holds_the_figures(tmp_path):
    (path := tmp_path / "device.json").write_bytes(Path(props("manila")).read_bytes())
    model = qgnn.QuantumRegressor(n_features=2, n_layers=1, noise=Noise(calibration=path))
    trainer = pl.Trainer(barebones=True, accelerator="cpu")
    trainer.strategy.connect(model)
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    path.unlink()
    loaded = qgnn.QuantumRegressor.load_from_checkpoint(tmp_path / "model.ckpt", weights_only=True)
    assert torch.equal(loaded(samples(2, 2)), model(samples(2, 2)))


def with_unit(unit):
    given = json.loads(Path(props("manila")).read_bytes())
    given["qubits"][0][0]["unit"] = unit
    return json.dumps(given)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", with_unit("weeks"), "T1 of qubit 0 has the unknown unit 'weeks'"),
        ("a.json", (BACKENDS / "manila/conf_manila.json").read_text(), "configuration; its calibration is"),
        ("a.json", '{"a": 1}', "must be IBM's calibration"),
        ("a.json", '{"backend_name": "x", "qubits": [[', "is damaged"),
        ("a.csv", "x,y\n1,2\n", "no column 'Qubit'"),
        ("a.csv", "Qubit,y\n1,2\n", "no column like 'T1'"),
        ("a.csv", "Qubit,T1 (h),T2 (us),(sx) error\n0,1,1,0\n", "unknown unit 'h'"),
        ("a.xlsx", "", "must be IBM's calibration"),
        ("a.yaml", DEVICE.replace("10 s", "10"), "t1 of qubit 0 needs a number and a unit"),
        ("a.yaml", DEVICE.replace("t2:", "T_2:"), "qubit 0 must be a mapping of t1, t2"),
        ("a.yaml", DEVICE.replace("[1, 2]]", "[1, 7]]"), "rxx needs 2 of the listed qubits"),
        ("a.yaml", DEVICE.replace("RXX", "ms"), r"gates\[2\].gate must be one of"),
        ("missing.json", None, "No such file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_by_name(name, text, message, tmp_path):
    if text is not None:
        (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Noise(calibration=tmp_path / name)


def test_without_qiskit_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "qiskit", None)
    monkeypatch.delitem(sys.modules, "qgnn.compiler.hardware.transpiling", raising=False)
    with pytest.raises(InputError, match=r"qgnn\[hardware\]"):
        qgnn.QuantumRegressor(n_layers=1, noise=Noise(calibration=props("quito")))(samples(1, 2))
