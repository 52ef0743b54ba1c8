"""The independent random streams that one seed gives."""

from enum import IntEnum, unique

import numpy as np


@unique
class Stream(IntEnum):
    """Changing a number changes results. 0 is the seed's own stream, from which the paper's models start."""

    SHUFFLE = 1
    PROGRAMMING = 2
    TRAINING_SHOTS = 3
    EVALUATION_SHOTS = 4
    DRIFT = 5
    TRAINING_CALLS = 6
    FOLDS = 7
    EVALUATION_CALLS = 8
    ENCODER = 10
    CIRCUIT = 11
    HEAD = 12

    def of(self, seed: int, *counts: int) -> np.random.Generator:
        """A new generator at the start of this stream. Other ``counts``, such as epochs, give other draws."""
        return np.random.default_rng([seed, self.value, *counts])
