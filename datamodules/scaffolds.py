"""Bemis-Murcko scaffolds, and which of them a split holds out."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from datamodules.records import Record
from qgnn.data.keys import digest


# The data is drawn again whenever its model has learnt more.
@lru_cache(maxsize=2**17)
def scaffold_of(smiles: str) -> str:
    """The SMILES of a molecule's rings and the chains that link them. Empty if it has no ring.

    A salt has that of its largest fragment.

    Example:
        >>> scaffold_of("Cc1ccc(Cc2ccccn2)cc1"), scaffold_of("CCO")
        ('c1ccc(Cc2ccccn2)cc1', '')
    """
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles  # a table does not wait for RDKit

    from datamodules.compounds import parent_of

    return MurckoScaffoldSmiles(parent_of(smiles) if "." in smiles else smiles)


def scaffold_digests(records: Sequence[Record]) -> list[int]:
    return [digest(b"scaffold " + scaffold_of(record.inputs.smiles).encode()) for record in records]


def scaffolds_to_hold_out(
    scaffolds: np.ndarray,
    classes: np.ndarray | None,
    fraction: float,
    free: np.ndarray,
    held: np.ndarray,
    trainable: np.ndarray,
) -> list[int]:
    """The scaffolds that bring a split nearest to its ``fraction`` of each class, then of all.

    Those of over half its size come last, since one would make the score that of a single family. Training
    keeps some of every class.

    Args:
        scaffolds: (rows,) numbers, as are the ``classes``.
        free: the scaffolds that may be chosen, in their drawn order.
        held: whether each scaffold is in the split already.
        trainable: whether each is in no held-out split.
    """
    classes = np.zeros_like(scaffolds) if classes is None else classes
    counts = np.zeros((len(held), classes.max() + 1))
    np.add.at(counts, (scaffolds, classes), 1)
    wanted, sizes = fraction * counts.sum(axis=0), counts.sum(axis=1)
    lacking, left = wanted - counts[held].sum(axis=0), counts[trainable].sum(axis=0)

    chosen: dict[int, None] = {}

    def can_spare(scaffold: int) -> bool:
        return scaffold not in chosen and bool((counts[scaffold] < np.maximum(left, 1)).all())

    is_small = sizes[free] <= wanted.sum() / 2
    small, large = free[is_small], sorted(free[~is_small], key=sizes.__getitem__)
    for by_class, candidates in ((True, small), (False, small), (False, large)):
        for scaffold in candidates:
            own = counts[scaffold]
            # The fall in the sum of lacking² / wanted, or in the square of all that is lacking.
            gains = 2 * lacking - own
            if (own @ (gains / wanted) if by_class else gains.sum()) > 0 and can_spare(scaffold):
                chosen[scaffold] = None
                lacking, left = lacking - own, left - own
    if chosen or held.any():
        return list(chosen)
    return sorted(filter(can_spare, free), key=sizes.__getitem__)[:1]
