"""docs/api.md lists the public names, and the notebook runs."""

import ast
import json
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from qgnn import theory

ROOT = Path(__file__).parent.parent
LISTED = set(re.findall(r"\[`([\w.]+)`\]\(", (ROOT / "docs/api.md").read_text(encoding="utf-8")))


def public_names():
    """Those that the users' packages export, and any that the manual's examples import."""
    for package in ("qgnn", "qgnn.tasks", "datamodules", "callbacks"):
        yield from (f"{package}.{name}" for name in import_module(package).__all__)
    for name, value in vars(theory).items():
        if not name.startswith("_") and getattr(value, "__module__", None) == theory.__name__:
            yield f"qgnn.theory.{name}"
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        imports = r"^from ((?:qgnn|datamodules|callbacks)[\w.]*) import (.+)"
        for module, names in re.findall(imports, page.read_text(encoding="utf-8"), re.MULTILINE):
            yield from (f"{module}.{name}" for name in names.split(", "))


def test_no_public_name_is_missing():
    assert set(public_names()) - LISTED == set()


def test_every_listed_name_exists_and_has_help():
    assert [name for name in LISTED if not resolve_name(name).__doc__] == []


def test_the_notebook_runs_and_stores_no_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "examples/tour.ipynb").read_bytes())["cells"]
    scope, shown = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert (cell["outputs"], cell["execution_count"]) == ([], None)
        tree = ast.parse("".join(cell["source"]))
        last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, "cell", "exec"), scope)
        shown += [eval(ast.unparse(last), scope)] if last else []
    predicted, _, drawing, table, _ = shown
    assert predicted["prediction"].tolist() == ["setosa", "virginica"]
    assert "depolarizing" in repr(drawing)
    assert table.index.tolist() == [0, 0.03, 0.3]
