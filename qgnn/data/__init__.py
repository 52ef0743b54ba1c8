"""What models, callbacks and datamodules agree on: samples, batches and splits."""

from qgnn.data.batches import Batches, MemberBatch, unpack
from qgnn.data.history import History, recall_history
from qgnn.data.molecules import Molecules
from qgnn.data.samples import Samples
from qgnn.data.scaling import Scaling
from qgnn.data.splits import SPLITS, Split, SplitDataModule, samples_of, whole_split

__all__ = [
    "SPLITS",
    "Batches",
    "History",
    "MemberBatch",
    "Molecules",
    "Samples",
    "Scaling",
    "Split",
    "SplitDataModule",
    "recall_history",
    "samples_of",
    "unpack",
    "whole_split",
]
