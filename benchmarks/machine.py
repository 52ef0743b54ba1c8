"""The hardware and the libraries that a measurement ran on."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

_LIBRARIES = ("qgnn", "torch", "numba", "numpy", "pennylane", "jax", "tensorcircuit-ng", "cotengra")


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    names = re.findall(r"model name\s*: (.*)", text) or [platform.machine()]
    features = [name for name in ("avx2", "fma", "avx512f") if name in text.split()]
    return (
        f"{', '.join([names[0], *features])}; {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}; "
        f"load {os.getloadavg()[0]:.1f} at the start.\n"
        f"Python {platform.python_version()}, {', '.join(map(_with_version, _LIBRARIES))}."
    )


def _with_version(name: str) -> str:
    try:
        return f"{name} {version(name)}"
    except PackageNotFoundError:
        return f"no {name}"
