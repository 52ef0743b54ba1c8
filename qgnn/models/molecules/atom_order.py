"""Noticing an RDKit that orders atoms otherwise, which would put them on other wires of a trained circuit."""

import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from qgnn.data.keys import digest
from qgnn.errors import InputError

# Each scaffold is tried with each substituent: chains, symmetry, fused and bridged rings, aromatics, charges.
_SCAFFOLDS = (
    *("CC(C)C(=O)O{}", "C=CC(C#C){}", "C1CC1(O){}", "C1OC2CC12{}", "C1CC2(CN2)C1{}", "C12C3C4C1C5C2C3C45{}"),
    *("C1CC2CCC1C2{}", "Cc1ccccc1{}", "n1cc[nH]c1{}", "o1nccc1{}", "O=c1[nH]cncc1{}", "c1ccc2scnc2c1{}"),
)
_SUBSTITUENTS = ("C", "N(C)C=O", "[N+](=O)[O-]", "C(F)(Cl)Br", "S(=O)(=O)N", "c1ccncc1")

logger = logging.getLogger(__name__)
_version = cache(version)


def describe() -> dict[str, Any]:
    """The entries of a checkpoint's header."""
    return {"rdkit": _version("rdkit"), "atom_order": _probe()}


def check(header: Mapping[str, Any]) -> None:
    ours = _version("rdkit")
    theirs = header.get("rdkit", ours)
    if theirs == ours:
        return
    versions = f"the checkpoint was trained with RDKit {theirs}, and this is {ours}"
    if "atom_order" not in header:
        logger.warning("Predictions may differ: %s, which may order atoms otherwise", versions)
    elif header["atom_order"] != _probe():
        raise InputError(f"{versions}, which orders atoms otherwise; install rdkit=={theirs}, or fit again")


@cache
def _probe() -> int:
    from rdkit import Chem

    molecules = (scaffold.format(group) for scaffold in _SCAFFOLDS for group in _SUBSTITUENTS)
    return digest(" ".join(Chem.CanonSmiles(smiles, useChiral=0) for smiles in molecules).encode())
