"""The diabetes study of Efron, Hastie, Johnstone and Tibshirani, as scikit-learn ships it."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from datamodules.assembled import AssembledDataModule, MinMax
from datamodules.records import Columns, Contents, Record, Source
from datamodules.splitting import FixedSplit
from qgnn.data import Split
from qgnn.errors import InputError, check_choice, check_integer

COLUMNS = ("age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6")
_PATIENTS = 442
_PAPER_FEATURES = ("bmi", "s5")
_PAPER_TEST_START = 40
_load = cache(np.loadtxt)


@dataclass(frozen=True)
class _Patients(Source):
    features: tuple[str, ...]

    def read(self, columns: Columns) -> Contents:
        names = columns.features or self.features
        for name in names:
            check_choice("on the diabetes data, a feature of the model", name, COLUMNS)
        values, targets = map(_load, self.files())
        rows = zip(values[:, [COLUMNS.index(name) for name in names]], targets.tolist(), strict=True)
        return Contents(
            [Record(f"patient {number}", *row) for number, row in enumerate(rows)], Columns(names)
        )

    def files(self) -> list[Path]:
        # Importing scikit-learn only to read two small files would add a second to every run.
        folder = Path(str(distribution("scikit-learn").locate_file("sklearn/datasets/data")))
        return [folder / "diabetes_data_raw.csv.gz", folder / "diabetes_target.csv.gz"]


@dataclass(frozen=True)
class _PaperSplit(FixedSplit):
    split_seed: int
    n_train: int
    n_val: int
    n_test: int

    def __post_init__(self) -> None:
        check_integer("data.split_seed", self.split_seed, least=0)
        check_integer("data.n_train", self.n_train)
        check_integer("data.n_test", self.n_test)
        check_integer("data.n_val", self.n_val, least=0)
        if self.n_train + self.n_val + self.n_test > _PATIENTS:
            raise InputError(
                f"data.n_train ({self.n_train}), data.n_val ({self.n_val}) and data.n_test ({self.n_test}) "
                f"add up to more than the {_PATIENTS} rows of the diabetes data"
            )

    def rows(self, count: int) -> dict[Split, np.ndarray]:
        order = np.random.default_rng(self.split_seed).permutation(count)
        used = self.n_train + self.n_val
        test_start = min(max(used, _PAPER_TEST_START), count - self.n_test)
        return {
            "train": order[: self.n_train],
            "val": order[self.n_train : used],
            "test": order[test_start : test_start + self.n_test],
        }


class DiabetesDataModule(AssembledDataModule):
    """Disease progression of 442 patients, from BMI and log triglycerides unless ``features`` names others.

    Args:
        split_seed: seeds the order of the patients.
        n_train: training rows, from the start of that order.
        n_test: test rows. They stay the same while n_train + n_val is at most 40.
        batch_size: None for full-batch training.
        n_val: validation rows, which follow the training rows.
        features: any of age, sex, bmi, bp and s1 to s6. None for bmi and s5.

    Example:
        Training features lie in [0, π] and targets in [−1, 1].

        >>> DiabetesDataModule().samples("train").inputs.shape
        torch.Size([40, 2])
    """

    _splitter: _PaperSplit

    def __init__(
        self,
        split_seed: int = 0,
        n_train: int = 40,
        n_test: int = 400,
        batch_size: int | None = None,
        n_val: int = 0,
        features: list[str] | None = None,
    ) -> None:
        if features is not None and not features:
            raise InputError("data.features is empty; name at least one column")
        for name in features or ():
            check_choice("data.features", name, COLUMNS)
        source = _Patients(tuple(features or _PAPER_FEATURES))
        # The paper lets a test row's angles run past the training range.
        super().__init__(
            source, _PaperSplit(split_seed, n_train, n_val, n_test), MinMax(clip=False), batch_size
        )

    def rows(self, split: Split) -> np.ndarray:
        """The split's row numbers in scikit-learn's table."""
        return self._splitter.rows(_PATIENTS)[split]
