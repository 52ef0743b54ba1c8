"""The user's own Python files behind a name, such as "circuit.py:ansatz" or "package.module.Class".

They are found and read without running any of them, by following their import statements.
"""

from __future__ import annotations

import ast
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qgnn.user_code.pinned_imports import PinnedImports, Source, lineage

_LIBRARIES = sys.stdlib_module_names | {
    *("qgnn", "datamodules", "callbacks"),
    *("torch", "torch_geometric", "pytorch_lightning", "lightning_fabric", "pennylane"),
}
MODEL_CODE_KEYS = ("model.circuit", "model.encoder")
"""The settings that name code which the model loads itself, and the parser does not."""
_running: list[UserCode] = []


@dataclass(frozen=True)
class UserCode:
    """For each file or module that was named, its source, and then those of all that it imports."""

    sources: Mapping[str, tuple[Source, ...]] = field(default_factory=dict)

    @classmethod
    def find(cls, names: Iterable[str], folder: Path | None = None) -> UserCode:
        """The code that these names stand for here, or in ``folder``. Libraries' names are left out.

        Whatever is ``running`` comes first, whether or not its files have changed or exist.
        """
        homes = dict.fromkeys(home_of(name) for name in names)
        return cls({home: found for home in homes if home and (found := _gather(home, folder))})

    def __iter__(self) -> Iterator[Source]:
        return (source for sources in self.sources.values() for source in sources)

    def digests(self) -> dict[Path, str]:
        """The SHA-256 of each file, as it was read."""
        return {source.path: hashlib.sha256(source.text).hexdigest() for source in self}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this, the names stand for exactly these sources, in any folder and on any machine."""
        _running.append(self)
        try:
            with self._imports().in_force():
                yield
        finally:
            _running.remove(self)

    def leave_importable(self) -> None:
        """For objects that outlive ``running``, whose classes pickle and whose methods import by name."""
        self._imports().leave_importable()

    def load(self, home: str) -> Mapping[str, Any]:
        """Runs a file or module, unless it has run as it is now, and gives its variables."""
        if is_file(home):
            return _run_file(self.sources[home])
        with self.running():
            return vars(import_module(home))

    def with_own_imports(self, home: str, function: Callable) -> Callable:
        """The function, such that an import inside it gets these sources, whenever it is called."""
        sources = self.sources.get(home, ())
        return _with_imports(function, sources) if len(sources) > 1 else function

    def _imports(self) -> PinnedImports:
        # A circuit file's helpers are pinned for its own calls alone, so they may share a class's names.
        modules = [source for home, found in self.sources.items() if not is_file(home) for source in found]
        return _imports(tuple(modules))


def home_of(name: str) -> str:
    """The file or module of "file.py:name" or "module.name"; empty for any other text."""
    home = name.rpartition(":" if ":" in name else ".")[0]
    return home if is_file(home) or all(map(str.isidentifier, home.split("."))) else ""


def is_file(home: str) -> bool:
    return home.endswith(".py")


def is_library(name: str) -> bool:
    home = home_of(name)
    return not home or (not is_file(home) and home.partition(".")[0] in _LIBRARIES)


def texts_in(node: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a config, after its dotted key, which leaves out ``init_args``."""
    if isinstance(node, str):
        yield key.removeprefix("."), node
    elif isinstance(node, Mapping):
        for name, child in node.items():
            yield from texts_in(child, key if name == "init_args" else f"{key}.{name}")
    elif isinstance(node, list):
        for child in node:
            yield from texts_in(child, key)


def names_in(config: Mapping[str, Any]) -> list[str]:
    """A config's classes and circuit, and the functions that its parser has imported as arguments."""
    return [text for key, text in texts_in(config) if is_code_key(key) or _is_imported(text)]


def is_code_key(key: str) -> bool:
    return key in MODEL_CODE_KEYS or key.endswith(".class_path")


def locate(module: str, first: Path | None = None) -> Path | None:
    """A module's file. An installed package is never shadowed; else ``first`` is searched first."""
    top, *rest = module.split(".")
    stems = _importable_stems(top)
    if not any(map(_is_installed, stems)):
        stems = [*([first / top] if first else []), *stems, Path.cwd() / top]
    # Folders without an __init__.py add up to one package, unless a real one has the name.
    stems = [stem for stem in stems if _file_of(stem)][:1] or stems
    return next(filter(None, (_file_of(stem.joinpath(*rest)) for stem in stems)), None)


def _gather(home: str, folder: Path | None) -> tuple[Source, ...]:
    pinned = next((code.sources[home] for code in reversed(_running) if home in code.sources), ())
    known = {source.module: source for source in pinned}
    found: dict[str, Source | None] = {}
    if is_file(home):
        path = Path(folder or "", Path(home).expanduser()).resolve()
        if not pinned and not path.is_file():
            return ()
        script = found[""] = pinned[0] if pinned else Source("", path, path.read_bytes())
        folder, wanted = script.path.parent, list(_imported_by(script))
    else:
        known = {source.module: source for code in _running for source in code if source.module} | known
        wanted = lineage(home)[::-1]
    for module in wanted:
        if module not in found:
            source = found[module] = known.get(module) or _read(module, folder, home)
            wanted += _imported_by(source) if source else ()
    return tuple(filter(None, found.values()))


def _read(module: str, folder: Path | None, home: str) -> Source | None:
    top = module.partition(".")[0]
    if module == home == "__main__":
        script = Path(getattr(sys.modules[module], "__file__", "")).absolute()
        return Source(module, script, script.read_bytes()) if script.is_file() else None
    if top in _LIBRARIES or top == "__main__" or not (path := locate(module, folder)):
        return None
    # An installed package is the user's own if the config names it.
    if _is_installed(path) and (is_file(home) or top != home.partition(".")[0]):
        return None
    return Source(module, path, path.read_bytes())


@lru_cache(maxsize=1024)
def _imported_by(source: Source) -> tuple[str, ...]:
    """Whatever may be a module among the names that a file imports anywhere, with their packages."""
    try:
        nodes = ast.walk(ast.parse(source.text))
    except (SyntaxError, ValueError):
        return ()  # running it will say so
    package = source.module.split(".")[: None if source.is_package else -1]
    names = []
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                names += [alias.name for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level):
                start = package[: len(package) + 1 - level] if level else []
                names += [".".join(filter(None, [*start, module, alias.name])) for alias in aliases]
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    names.append(".".join(package) + name if name.startswith(".") else name)
            case ast.Assign(targets=[ast.Name(id="__all__")], value=ast.List(elts=items)) if (
                source.is_package
            ):
                # These may be submodules, which `from package import *` imports.
                names += [
                    f"{source.module}.{item.value!s}" for item in items if isinstance(item, ast.Constant)
                ]
    return tuple(module for name in names for module in lineage(name) if module)


def _importable_stems(top: str) -> list[Path]:
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec and spec.submodule_search_locations:
        return [Path(folder).absolute() for folder in spec.submodule_search_locations]
    return (
        [Path(spec.origin).absolute().with_suffix("")] if spec and spec.origin and spec.has_location else []
    )


def _file_of(stem: Path) -> Path | None:
    return next(filter(Path.is_file, [stem / "__init__.py", stem.with_name(f"{stem.name}.py")]), None)


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_imported(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    return callable(getattr(sys.modules.get(module), "__dict__", {}).get(attribute))


@lru_cache(maxsize=64)
def _imports(sources: tuple[Source, ...]) -> PinnedImports:
    return PinnedImports(sources)


@lru_cache(maxsize=16)
def _run_file(sources: tuple[Source, ...]) -> dict[str, Any]:
    script = sources[0]
    scope = {"__name__": script.path.stem, "__file__": str(script.path)}
    with _imports(sources).in_force():
        exec(compile(script.text, script.path, "exec", dont_inherit=True), scope)
    return scope


@lru_cache(maxsize=16)
def _with_imports(function: Callable, sources: tuple[Source, ...]) -> Callable:
    @wraps(function)
    def pinned(*arguments: Any, **keywords: Any) -> Any:
        with _imports(sources).in_force():
            return function(*arguments, **keywords)

    return pinned
