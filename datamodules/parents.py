"""The parent compounds of salts that are kept whole, by which the forms of one compound share a split."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from datamodules.records import Record
from qgnn.data.keys import digest


def parent_digests(records: Sequence[Record]) -> np.ndarray:
    """(records,), as the keys' column ``PARENT`` holds them."""
    smiles = (getattr(record.inputs, "smiles", "") for record in records)
    return np.array([_parent_digest(own) if "." in own else 0 for own in smiles], np.int64)


# The data is drawn again whenever its model has learnt more.
@lru_cache(maxsize=2**17)
def _parent_digest(smiles: str) -> int:
    from datamodules.compounds import Compounds  # a table does not wait for RDKit

    return digest(Compounds("largest").graph(smiles).smiles.encode())
