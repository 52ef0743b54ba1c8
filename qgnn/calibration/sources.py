"""Telling the kinds of calibration apart."""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from qgnn.calibration import figures
from qgnn.calibration.figures import Calibration
from qgnn.calibration.ibm import from_properties, from_target
from qgnn.calibration.ibm_csv import from_csv
from qgnn.calibration.plain import from_plain
from qgnn.errors import InputError
from qgnn.reading.yaml_text import load_yaml, meaning, read_yaml

_LARGEST_BYTES = 20_000_000
_KINDS = "IBM's calibration as .json or .csv, a device described in .yaml, or a Qiskit backend or Target"


def read_calibration(source: Any) -> Calibration:
    """From a file's path, such a file's mapping, ``Calibration.as_dict``, or a Qiskit backend or Target."""
    is_file = isinstance(source, str | os.PathLike) and source != ""
    where = f"noise.calibration: {source}" if is_file else "noise.calibration"
    try:
        if not is_file:
            return _from_object(source, "device")
        path = Path(source).expanduser()
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"it is larger than {_LARGEST_BYTES // 10**6} MB")
        return _from_file(path, path.read_bytes())
    except OSError as error:
        raise InputError(f"{where}: {error.strerror}") from None
    except InputError as error:
        raise InputError(
            f"{'noise.calibration' if is_file and str(source) in str(error) else where}: {error}"
        ) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{where} is damaged, or is not {_KINDS} ({type(error).__name__}: {error})"
        ) from None


@lru_cache(maxsize=16)
def _from_file(path: Path, content: bytes) -> Calibration:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return from_csv(path)
    if suffix == ".json":
        return _from_object(json.loads(content), path.stem)
    if suffix in (".yaml", ".yml"):
        return _from_object(meaning(load_yaml(read_yaml(path))), path.stem)
    raise InputError(f"it must be {_KINDS}")


def _from_object(source: Any, name: str) -> Calibration:
    if hasattr(source, "operation_names") and not hasattr(source, "target"):
        return from_target(source, source.description or name)
    if isinstance(source, Mapping):
        if "figures" in source:
            return figures.stored(str(source["name"]), source["figures"])
        if "qubits" in source and {"backend_name", "last_update_date"} & set(source):
            return from_properties(source, name)
        if "coupling_map" in source:
            raise InputError(
                "this is a device's configuration; its calibration is the props_*.json beside it"
            )
        if "qubits" in source and "gates" in source:
            return from_plain(source, name)
    elif hasattr(source, "target"):
        # Only IBM's own properties tell the two readout errors apart.
        properties = source.properties() if hasattr(source, "properties") else None
        return (
            from_properties(properties.to_dict(), name)
            if properties
            else from_target(source.target, source.name)
        )
    raise InputError(f"it must be {_KINDS}")
