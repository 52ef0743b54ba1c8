"""Files as people save them, through both datamodules that read them."""

import pytest

from datamodules import SmilesDataModule, TableDataModule
from qgnn.errors import InputError

CLEAN = "smiles,dose mg,gap\nCCO,1.5,-7.25\nCCN,2,1e-3\nCC#N,0.125,1200.5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()
    ),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Results, second batch\n\n" + CLEAN,
    "padded title": "gap;;\n;;\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "header case and spaces": CLEAN.replace("smiles,dose mg,gap", " SMILES , Dose_MG,Gap\u00a0"),
    "wrapped header": CLEAN.replace("dose mg", '"dose\nmg"'),
    "padded cells": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "minus sign": CLEAN.replace("-7", "−7"),
}


def table(path, **settings):
    data = TableDataModule(path, "gap", **{"features": ["dose mg"], "test_fraction": 0, **settings})
    return sorted((record.target, *record.inputs) for record in data.records("train"))


def molecules(path, **settings):
    data = SmilesDataModule(path, "gap", test_fraction=0, **settings)
    return sorted((record.target, record.inputs.smiles) for record in data.records("train"))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(write, form):
    path = write(FORMS[form])
    assert table(path) == [(-7.25, 1.5), (0.001, 2), (1200.5, 0.125)]
    assert molecules(path) == [(-7.25, "CCO"), (0.001, "CCN"), (1200.5, "CC#N")]


@pytest.mark.parametrize("read", [table, molecules])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("smiles,dose mg,gap\n", "no rows"),
        ("Title\n" + CLEAN.replace("gap", "y"), "no column 'gap'; its columns are 'smiles', 'dose mg', 'y'"),
        ("smiles,dose mg,gap,gap\nC,1,2,3\n", "2 columns named 'gap'"),
        (CLEAN + "\nC,1,\n", "row 6: column 'gap' is empty"),
        (CLEAN + "C,1,n/a\n", "row 5: column 'gap' holds 'n/a'"),
        (CLEAN + "C,1,nan\n", "row 5.*not a plain number"),
        (CLEAN + "C,1,1_0\n", "row 5.*not a plain number"),
        (CLEAN + "C,1,1e999\n", "row 5.*beyond"),
        (CLEAN + 'C,1,"1,200.5"\n', "row 5.*not a plain number"),
        (CLEAN + 'C,1,"1,200"\n', "row 5.*decimal mark of this file"),
        (EUROPEAN + "C;1;1.200\n", "row 5.*decimal mark of this file"),
        ("smiles;dose mg;gap\nC;1;1.200\n", "row 2.*thousands separator. Set data.decimal"),
        ('smiles,dose mg,gap\nC,1,"1,200"\n', "row 2.*thousands separator. Set data.decimal"),
        (CLEAN + "C,1,5,2\n", "row 5.*unquoted ','"),
        ("smiles,dose mg,gap,note\nC,1,5,2,\n", "row 2.*unquoted ','"),
        (CLEAN + "C,1\n", "row 5.*3 columns but the row has 2"),
        (CLEAN + '"C,1,2\nC,1,2\n', "row 5.*quotation marks"),
        (CLEAN + "Total,3.625,1193.251\n", "row 5.*summary"),
        ("C,1,2\n" + CLEAN, "row 1 looks like data"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*data.encoding"),
        pytest.param("x" * 2_000_000, "a line of over", id="one endless line"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, read, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_settings_settle_what_a_file_leaves_open(write):
    assert table(write("dose mg;gap\n1;1.200\n"), decimal=".") == [(1.2, 1)]
    assert table(write("dose mg:gap\n1:2\n"), delimiter=":") == [(2, 1)]
    assert table(write(CLEAN.encode("utf-16")), encoding="utf-16") == table(write(CLEAN))


def test_features_and_target_share_one_decimal_mark(write):
    assert table(write("dose mg\tgap\n0,5\t1,200\n")) == [(1.2, 0.5)]
    with pytest.raises(InputError, match="decimal mark of this file"):
        table(write("dose mg;gap\n0.5;1,200\n"))


def test_letter_case_counts_where_it_tells_columns_apart(write):
    assert table(write("t,T,gap\n1,2,3\n"), features=["T"]) == [(3, 2)]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv does not exist"):
        table(str(tmp_path / "absent.csv"))
