"""Which rows of a public set of molecules may be drawn."""

import re
from typing import NamedTuple

from datamodules.featurisation import DisconnectedError, SmilesError, graph_of

_ELEMENTS = frozenset({6, 7, 8, 9, 16, 17})  # C, N, O, F, S, Cl
# A bracket that holds anything but hydrogen, or the first letter of an element that needs no bracket.
_HEAVY_ATOM = re.compile(r"\[(?!\d*H[^a-z])[^\]]*\]|[BCNOPSFIbcnops*]")


class Selection(NamedTuple):
    """The molecules to draw from, in file order, with their gaps in eV and the rows left out, by cause."""

    smiles: list[str]
    gaps: list[float]
    left_out: dict[str, int]


def heavy_atoms_in(smiles: str) -> int:
    """A molecule's size from its text alone, in a small part of the time that parsing takes."""
    return len(_HEAVY_ATOM.findall(smiles))


class Screen:
    """Admits the first row of each connected molecule of the paper's elements."""

    def __init__(self) -> None:
        self._molecules: set[str] = set()
        self._objections: dict[str, str] = {}

    def objection(self, smiles: str) -> str | None:
        """Why the next row is left out, or None if it is kept."""
        cause = self._objections.get(smiles) or self._cause(smiles)
        self._objections[smiles] = cause or "repeated"
        return cause

    def _cause(self, smiles: str) -> str | None:
        try:
            graph = graph_of(smiles)
        except DisconnectedError:
            return "disconnected"
        except SmilesError:
            return "unparsable"
        if not _ELEMENTS.issuperset(graph.atoms[:, 0].tolist()):
            return "other elements"
        if graph.smiles in self._molecules:
            return "repeated"
        self._molecules.add(graph.smiles)
        return None
