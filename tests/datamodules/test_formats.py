"""Compressed files, SMILES lists, SD files, and formats that are named as the cause."""

import csv
import gzip

import pytest
from rdkit import Chem

import qgnn
from datamodules import SmilesDataModule, TableDataModule, file_source
from qgnn.errors import InputError

MOLECULES = [("CCO", 1.5), ("C[N+](=O)[O-]", -2.0), ("c1cc[nH]c1", 30.0)]
CSV = "smiles,y\n" + "".join(f"{smiles},{y}\n" for smiles, y in MOLECULES)


def record(smiles, y, title="a title"):
    molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
    molecule.SetProp("_Name", title)
    return f"{Chem.MolToMolBlock(molecule)}>  <y>\n{y}\n\n$$$$\n"


SDF = "".join(record(*pair) for pair in MOLECULES)
FILES = {
    "m.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "m.smi": CSV.replace(",", "  "),
    "tabs.SMI": "#" + CSV.replace(",", "\t").replace("\n", "\r\n"),
    "m.sdf": SDF,
    "m.sdf.gz": gzip.compress(SDF.encode(), mtime=0),
}


def read(path, target="y", **settings):
    data = SmilesDataModule(path, target, test_fraction=0, **settings)
    return sorted((record.inputs.smiles, record.target) for record in data.records("train"))


def predict(path, out):
    SmilesDataModule(path).write_predictions(qgnn.QuantumGNN(), out)
    with out.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", FILES)
def test_each_format_trains_and_predicts_as_the_csv_does(write, tmp_path, name):
    assert read(write(FILES[name], name)) == sorted(MOLECULES)
    found, expected = (predict(path, tmp_path / "out.csv") for path in (write(FILES[name], name), write(CSV)))
    assert [float(row["prediction"]) for row in found] == [float(row["prediction"]) for row in expected]


def test_a_smiles_list_needs_no_header(write, tmp_path):
    rows = predict(write("CCO ethyl alcohol\nCN\nC1\tbroken\n", "m.smi"), tmp_path / "out.csv")
    assert [(row["smiles"], row["name"], bool(row["prediction"])) for row in rows] == [
        ("CCO", "ethyl alcohol", True),
        ("CN", "", True),
        ("C1", "broken", False),
    ]
    assert read(write("CCO 7\n", "m.smi"), "name") == [("CCO", 7)]


def test_a_bad_record_of_an_sd_file_keeps_its_place(write, tmp_path):
    pentavalent = record("C=O", 1).replace("  1  2  2", "  1  2  3")
    path = write(
        record("CC", 1) + "junk\n\n\n  9  9\nM  END\n$$$$\n" + pentavalent + record("CO", 2), "m.sdf"
    )
    with pytest.raises(InputError, match=r"m.sdf, record 2: RDKit cannot read"):
        read(path)
    assert read(path, drop_invalid=True) == [("CC", 1), ("CO", 2)]
    rows = predict(path, tmp_path / "out.csv")
    assert [bool(row["prediction"]) for row in rows] == [True, False, False, True]
    assert "valence" in rows[2]["reason"] and rows[3]["name"] == "a title"


def test_the_size_limit_is_of_the_unpacked_file(write, monkeypatch):
    monkeypatch.setattr(file_source, "LARGEST_LABELLED_FILE", 1000)
    with pytest.raises(InputError, match="too large"):
        read(write(gzip.compress((CSV + "C,1\n" * 1000).encode(), mtime=0), "m.csv.gz"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.xlsx", b"PK\x03\x04\xff", r"Excel workbook \(.xlsx\); save the table as CSV"),
        ("m.csv.gz", CSV, "not a gzip file"),
        ("m.csv.gz", FILES["m.csv.gz"][:-9], "damaged"),
        ("m.sdf.gz", FILES["m.sdf.gz"][:-9], "damaged"),
        ("m.sdf", CSV, "no molecule"),
        ("m.sdf", record("C", 1, "caf\xe9").encode("cp1252"), "not utf-8"),
        ("m.smi", "\n", "is empty"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(write, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content, name))
    with pytest.raises(InputError, match=message):
        predict(write(content, name), tmp_path / "out.csv")


@pytest.mark.parametrize(("last", "advised"), [("3,3 kg,4", False), ("3,4,4", True)])
def test_dropping_is_advised_only_if_it_would_leave_a_row(write, last, advised):
    with pytest.raises(InputError, match="row 2: column 'note'") as refusal:
        TableDataModule(write(f"x,note,y\n1,1 kg,2\n2,2 kg,3\n{last}\n"), "y").samples("train")
    assert ("drop_invalid" in str(refusal.value)) == advised
