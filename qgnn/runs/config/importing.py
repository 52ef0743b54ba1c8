"""Importing the classes that a config names: ours, and those in the user's folder."""

import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from qgnn.errors import InputError

# Our top-level packages whose names a user's own file may well have.
_BUNDLED = ("callbacks", "datamodules")
_HOME = Path(__file__).resolve().parents[3]


def import_class(class_path: str) -> Any:
    import_from_current_folder()
    try:
        return resolve_name(class_path)
    except (ImportError, AttributeError) as error:
        raise InputError(with_clashes_named(f"cannot import {class_path}: {error}")) from error


def import_from_current_folder() -> None:
    """Puts the folder last on the path, so that a user's random.py or callbacks.py shadows nothing."""
    if str(Path.cwd()) in sys.path:
        return
    if any(Path(name).exists() or Path(f"{name}.py").exists() for name in _BUNDLED):
        # An editable install is otherwise found only after the whole path.
        sys.path.append(str(_HOME))
    sys.path.append(str(Path.cwd()))


def with_clashes_named(message: str) -> str:
    """Adds to the message of a failed import which file has the name of one of our packages."""
    for name in _BUNDLED:
        spec = find_spec(name) if f"{name}." in message else None
        for path in [*([Path(spec.origin)] if spec and spec.origin else []), Path(f"{name}.py")]:
            if path.is_file() and path.resolve().parent != _HOME / name:
                own = path.parent if path.name == "__init__.py" else path
                return f"{message}. Your {own.absolute()} has the name of qgnn's package {name}; rename it"
    return message
