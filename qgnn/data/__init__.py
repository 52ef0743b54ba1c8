"""What models, callbacks and datamodules agree on: samples, batches and splits."""

from qgnn.data.batches import Batches, by_member, unpack
from qgnn.data.datamodule import SPLITS, Split, SplitDataModule
from qgnn.data.history import History, recall_history
from qgnn.data.keys import group_numbers
from qgnn.data.molecules import Molecules
from qgnn.data.samples import Samples, declared_task, sample_count, take
from qgnn.data.scaling import Scaling
from qgnn.data.split_reader import SplitReader, samples_of

__all__ = [
    "SPLITS",
    "Batches",
    "History",
    "Molecules",
    "Samples",
    "Scaling",
    "Split",
    "SplitDataModule",
    "SplitReader",
    "by_member",
    "declared_task",
    "group_numbers",
    "recall_history",
    "sample_count",
    "samples_of",
    "take",
    "unpack",
]
