"""What it is to split records, and the splits of the bundled data sets, whose positions are fixed."""

from dataclasses import dataclass, field

import numpy as np

from datamodules.records import Contents, Record, keys_of
from qgnn.data import SPLITS, History, Split
from qgnn.data.keys import ROW
from qgnn.errors import InputError


@dataclass
class Draw:
    """Each split's records, the keys that a model must remember, and what the user should be told."""

    splits: dict[Split, list[Record]] = field(default_factory=dict)
    keys: dict[Split, np.ndarray] = field(default_factory=dict)
    remembered: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Splitter:
    """A way to split records. Its fields bear the names of the datamodule's settings."""

    def draw(self, contents: Contents, history: History, fitting: bool) -> Draw:
        """Splits in which no validation or test row is one that ``history`` trained on."""
        raise NotImplementedError


class FixedSplit(Splitter):
    """A protocol that names each split's rows. Those that a model was trained on are left out of a score."""

    def rows(self, count: int) -> dict[Split, np.ndarray]:
        """Each split's positions among ``count`` records."""
        raise NotImplementedError

    def draw(self, contents: Contents, history: History, fitting: bool) -> Draw:
        draw, rows = Draw(), self.rows(len(contents.records))
        trained = history.keys("train")[:, ROW]
        for split in SPLITS:
            records = [contents.records[row] for row in rows[split]]
            keys, ties = keys_of(records)
            known = history.trained_on(keys, ties)
            if split == "train" and history.rows and not fitting and not np.isin(keys[:, ROW], trained).all():
                draw.notes.append(
                    "The training scores and gen_gap are those of this split, not of the model's training"
                )
            if split != "train" and known.any():
                if known.all():
                    raise InputError(
                        f"the model was trained on all {len(records)} rows of this {split} split"
                    )
                draw.notes.append(
                    f"Left out {known.sum()} of {len(records)} {split} rows: the model was trained on them"
                )
                records, keys = [records[row] for row in np.flatnonzero(~known)], keys[~known]
            draw.splits[split], draw.keys[split] = records, keys
            # Of the held-out rows, only those that happen to equal a training row could be mistaken.
            draw.remembered[split] = keys[np.isin(keys[:, ROW], draw.keys["train"][:, ROW])]
        return draw
