"""Imports point one way, as docs/architecture.md draws them."""

import ast
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SIMULATION = {"qgnn.internals", "qgnn.noise", "qgnn.engines", "qgnn.compiler", "qgnn.layer"}
TRAINING = SIMULATION | {"qgnn.user_code", "qgnn.theory", "qgnn.tasks", "qgnn.data", "qgnn.models"}
MAY_IMPORT = {
    "qgnn.errors": set(),
    "qgnn.files": set(),
    "qgnn.processes": set(),
    "qgnn.internals": set(),
    "qgnn.spreadsheet": set(),
    "qgnn.streams": set(),
    "qgnn.user_code": set(),
    "qgnn.reading": set(),
    "qgnn.calibration": set(),
    "qgnn.noise": {"qgnn.calibration"},
    "qgnn.safe_noise": {"qgnn.noise"},
    "qgnn.theory": set(),
    "qgnn.engines": {"qgnn.noise", "qgnn.internals"},
    "qgnn.compiler": {"qgnn.calibration", "qgnn.noise", "qgnn.internals", "qgnn.engines"},
    "qgnn.tasks": set(),
    "qgnn.data": {"qgnn.internals", "qgnn.tasks"},
    "qgnn.layer": SIMULATION,
    "qgnn.device": SIMULATION - {"qgnn.layer"},
    "qgnn.models": TRAINING,
    "qgnn.runs": TRAINING,
    "qgnn.studies": TRAINING | {"qgnn.runs", "qgnn.theory"},
    "qgnn.cli": TRAINING | {"qgnn.runs", "qgnn.studies"},
    "datamodules": {"qgnn.data", "qgnn.tasks"},
    "callbacks": {"qgnn.internals", "qgnn.tasks", "qgnn.data", "qgnn.models"},
}
OURS = ("qgnn", "datamodules", "callbacks")
ONLY_LIBRARIES = {
    "qgnn.theory": {"numpy", "scipy"},
    "qgnn.noise": {"numpy"},
    "qgnn.engines": {"numpy", "torch", "numba", "llvmlite", "cachetools"},
    "qgnn.compiler": {"numpy", "torch", "pennylane", "networkx", "qiskit"},
    "qgnn.layer": {"numpy", "torch", "pennylane", "autoray", "cloudpickle"},
}


def imports_in(path):
    """Also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_of(part):
    base = ROOT.joinpath(*part.split("."))
    for path in base.rglob("*.py") if base.is_dir() else [base.with_suffix(".py")]:
        yield from imports_in(path)


def circle_among(root, tops):
    """Files that import each other, directly or not. A name taken from a package comes from its __init__."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for top in tops
        for path in (root / top).rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports_in(path)} - {module}
        for module, path in paths.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])


def part_of(name):
    return ".".join(name.split(".")[: 2 if name.startswith("qgnn.") else 1])


def test_every_part_has_a_place():
    found = {f"qgnn.{path.stem}" for path in (ROOT / "qgnn").iterdir() if path.suffix in ("", ".py")}
    assert {name for name in found if "__" not in name} == {name for name in MAY_IMPORT if "." in name}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_those_below_it(part):
    imported = {part_of(name) for name in imports_of(part) if name.split(".")[0] in OURS}
    assert imported <= MAY_IMPORT[part] | {
        part,
        "qgnn.errors",
        "qgnn.files",
        "qgnn.processes",
        "qgnn.spreadsheet",
        "qgnn.streams",
        "qgnn.reading",
    }


@pytest.mark.parametrize("part", ONLY_LIBRARIES)
def test_the_lower_parts_know_few_libraries(part):
    imported = {name.split(".")[0] for name in imports_of(part)}
    assert imported - sys.stdlib_module_names - {"qgnn"} <= ONLY_LIBRARIES[part]


def test_no_files_import_each_other():
    assert circle_among(ROOT, [*OURS, "benchmarks"]) is None


def test_a_circle_would_be_found(tmp_path):
    (tmp_path / "top").mkdir()
    (tmp_path / "top/__init__.py").write_text("from top.a import A")
    (tmp_path / "top/a.py").write_text("if TYPE_CHECKING:\n    from top import b")
    (tmp_path / "top/b.py").write_text("def late():\n    from top import A")
    assert circle_among(tmp_path, ["top"]) == {"top", "top.a", "top.b"}


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"][
        "packages"
    ]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for top in OURS for path in (ROOT / top).rglob("*.py")
    }
    assert set(listed) == found | {"qgnn.configs"}
