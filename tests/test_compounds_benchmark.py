"""The default model for molecules on measured solubilities, where a copy of ESOL is at hand."""

import os
from pathlib import Path

import pytest

from benchmarks.compounds import ESOL_VARIABLE, MODEL, measure
from qgnn.studies.validation.bonds import NO_BONDS


@pytest.mark.skipif(ESOL_VARIABLE not in os.environ, reason=f"{ESOL_VARIABLE} is not set")
def test_a_short_fit_beats_the_training_mean_on_every_data_set(tmp_path):
    short = {"trainer.max_epochs": 15, "data.n_train": 160, "data.batch_size": 16}
    for errors in measure(Path(os.environ[ESOL_VARIABLE]), tmp_path, 1, short, workers=1).values():
        assert len(errors) == 5 and NO_BONDS in errors
        assert errors[MODEL][0] < 0.8 * errors["Training mean"][0]
