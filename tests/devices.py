"""IBM's calibration files, read as files from the package that ships them, and Qiskit Aer's answers."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

BACKENDS = Path(find_spec("qiskit_ibm_runtime").origin).parent / "fake_provider/backends"


def props(name):
    return str(BACKENDS / name / f"props_{name}.json")


@cache
def figures(name):
    return json.loads(Path(props(name)).read_bytes())
