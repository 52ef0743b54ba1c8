"""How a user's SMILES become graphs: what happens to a salt, and which molecules are too large."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize.rdMolStandardize import Uncharger
from rdkit.Chem.rdMolDescriptors import CalcExactMolWt

from datamodules.featurisation import DisconnectedError, Graph, graph_of
from qgnn.errors import InputError, check_choice, check_integer

_CARBON = Chem.MolFromSmarts("[#6]")

logger = logging.getLogger(__name__)


class Stripped(Graph):
    """The graph of a salt's largest fragment."""


@dataclass(frozen=True)
class Compounds:
    """The datamodule's settings of these names."""

    salts: str | None = None
    max_atoms: int | None = None

    def __post_init__(self) -> None:
        if self.salts is not None:
            check_choice("data.salts", self.salts, ("refuse", "largest", "whole"))
        if self.max_atoms is not None:
            check_integer("data.max_atoms", self.max_atoms)

    def salts_for(self, trained: str | None, met_salts: bool = True) -> str:
        """A model reads salts as it was ``trained`` to. One that saw none can also take their parents."""
        if trained is None or (self.salts == "largest" and (trained == "refuse" or not met_salts)):
            return self.salts or "refuse"
        if self.salts not in (None, trained):
            logger.warning("The model was trained with data.salts=%s, and keeps to that", trained)
        return trained

    def graph(self, smiles: str) -> Graph:
        try:
            graph = graph_of(smiles, connected=self.salts != "whole")
        except DisconnectedError as error:
            if self.salts != "largest":
                raise DisconnectedError(f"{error}; data.salts=largest keeps its largest fragment") from None
            graph = Stripped(*graph_of(parent_of(smiles)))
        if self.max_atoms is not None and len(graph.atoms) > self.max_atoms:
            raise InputError(
                f"the molecule is too large: {len(graph.atoms)} heavy atoms, "
                f"and data.max_atoms is {self.max_atoms}"
            )
        return graph


def report_stripped(records: Sequence[Any]) -> None:
    """Counts the records that have lost a fragment."""
    if stripped := [record for record in records if isinstance(record.inputs, Stripped)]:
        logger.warning(
            "data.salts=largest kept only the largest fragment in %d of %d rows. The first is %s, now %s",
            len(stripped),
            len(records),
            stripped[0].origin,
            stripped[0].inputs.smiles,
        )


def parent_of(smiles: str) -> str:
    """The largest fragment of a valid SMILES, organic if any is, and neutral if protons can make it so.

    Neutralising makes one molecule of an acid and its salts, however they are written.

    Example:
        >>> parent_of("C[NH3+].[O-]S(=O)(=O)O"), parent_of("[Na+].CC(=O)[O-]")
        ('CN', 'CC(=O)O')
    """
    with rdBase.BlockLogs():
        fragments = Chem.GetMolFrags(Chem.MolFromSmiles(smiles.strip()), asMols=True)
        return max(map(_ranked, map(_neutral, fragments)))[-1]


def _neutral(fragment: Chem.Mol) -> Chem.Mol:
    """A charge that makes a ring aromatic, as in cyclopentadienide, has to stay."""
    neutral = Uncharger().uncharge(fragment)
    return fragment if Chem.MolFromSmiles(Chem.MolToSmiles(neutral)) is None else neutral


def _ranked(fragment: Chem.Mol) -> tuple[bool, int, float, str]:
    """The weight and the SMILES break ties, so that the order of the fragments does not."""
    size, weight = fragment.GetNumHeavyAtoms(), round(CalcExactMolWt(fragment), 3)
    return fragment.HasSubstructMatch(_CARBON), size, weight, Chem.MolToSmiles(fragment)
