"""Importing modules from source that was read beforehand, so that what was checked is what runs."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from itertools import accumulate
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Source:
    """A Python file as it was read. ``module`` is empty for a file that is run by its path."""

    module: str
    path: Path
    text: bytes = field(repr=False)

    @property
    def is_package(self) -> bool:
        return bool(self.module) and self.path.name == "__init__.py"

    @property
    def root(self) -> Path:
        """The folder that it is imported from."""
        return self.path.parents[self.module.count(".") + self.is_package]


def lineage(module: str) -> list[str]:
    """A module's packages, outermost first, and then itself."""
    return list(accumulate(module.split("."), "{}.{}".format))


class PinnedImports(MetaPathFinder):
    """While in force, these sources' names import them, and no other file or earlier version.

    Modules that the process has already imported from the same sources are shared with it. Others of the
    same names are set aside, and put back afterwards.
    """

    def __init__(self, sources: Iterable[Source]) -> None:
        sources = list(sources)
        self._roots = list(dict.fromkeys(str(source.root) for source in sources))
        self._sources = {source.module: source for source in sources if source.module not in ("", "__main__")}
        self._stems = {
            name: source.root.joinpath(*name.split("."))
            for module, source in self._sources.items()
            for name in lineage(module)
        }
        self._private: dict[str, ModuleType] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if source := self._sources.get(name):
            return spec_from_file_location(name, source.path, loader=_Loader(source))
        if name not in self._stems:
            return None
        package = ModuleSpec(name, None)  # a folder without an __init__.py
        package.submodule_search_locations = [str(self._stems[name])]
        return package

    @contextmanager
    def in_force(self) -> Iterator[None]:
        if not self._roots or sys.meta_path[0] is self:
            yield
            return
        present = self._imported()
        apart = bool(self._private) or not all(map(self._agrees, present.items()))
        if apart:
            _forget(present)
            sys.modules.update(self._private)
        # Spawned processes inherit the path, and imports by a computed name search it.
        added = [root for root in self._roots if root not in sys.path]
        sys.path += added
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for root in set(added).intersection(sys.path):
                sys.path.remove(root)
            new = {name: module for name, module in self._imported().items() if apart or name not in present}
            if apart or not all(map(self._is_on_path, new)):
                self._private = new
                _forget(new)
                sys.modules.update(present)

    def leave_importable(self) -> None:
        """Hands its modules and folders to the process, in so far as that has none of their names."""
        sys.path += [root for root in self._roots if root not in sys.path]
        for name, module in self._private.items():
            sys.modules.setdefault(name, module)

    def _imported(self) -> dict[str, ModuleType]:
        return {name: sys.modules[name] for name in self._stems if name in sys.modules}

    def _agrees(self, imported: tuple[str, ModuleType]) -> bool:
        name, module = imported
        return _source_of(module) == self._sources.get(name)

    def _is_on_path(self, name: str) -> bool:
        """Whether a plain import would find it in the same place."""
        top = name.partition(".")[0]
        spec = PathFinder.find_spec(top)
        places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        return any(Path(place).absolute().parent == self._stems[top].parent for place in places)


class _Loader(SourceLoader):
    """Uses no cached bytecode, which misses an edit of the same size within the same second."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def get_filename(self, name: str) -> str:
        return str(self.source.path)

    def get_data(self, path: str) -> bytes:
        return self.source.text if path == str(self.source.path) else Path(path).read_bytes()


def _forget(names: Iterable[str]) -> None:
    for name in names:
        sys.modules.pop(name, None)


def _source_of(module: ModuleType) -> Source | None:
    """What a module was run from: after a plain import, its file as first seen, unless edited by then."""
    spec = getattr(module, "__spec__", None)
    if spec is None or not spec.has_location:
        return None
    if isinstance(spec.loader, _Loader):
        return spec.loader.source
    # Kept on the spec, which importlib.reload replaces.
    if not hasattr(spec, "qgnn_source"):
        path, bytecode = Path(spec.origin).absolute(), Path(spec.cached or spec.origin)
        spec.qgnn_source = Source("", path, b"")
        with suppress(OSError):
            if not bytecode.exists() or bytecode.stat().st_mtime_ns >= path.stat().st_mtime_ns:
                spec.qgnn_source = Source(spec.name, path, path.read_bytes())
    return spec.qgnn_source
