"""LightningDataModules and molecule featurisation.

Names load on first use, so that a run on a table does not wait for RDKit or PyG.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "DiabetesDataModule": "diabetes",
    "GraphDataModule": "graphs",
    "PCQM4Mv2DataModule": "pcqm4mv2",
    "QM9DataModule": "qm9",
    "SmilesDataModule": "smiles",
    "TableDataModule": "table",
    "featurize": "featurisation",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"datamodules has no {name!r}; it offers {', '.join(_MODULES)}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
