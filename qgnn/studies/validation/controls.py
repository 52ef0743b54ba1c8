"""Baselines that show whether noise does more than an ordinary regulariser, all tuned on the same folds."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from qgnn.data import samples_of
from qgnn.noise import Noise
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Planner, Trial
from qgnn.studies.settings import BETA, SIGMA
from qgnn.studies.validation.classical import classical_controls, entry
from qgnn.studies.validation.cross_validation import CrossValidation, Search, reseeded

WEIGHT_DECAYS = (0.0, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)
_DECAY, _DECAY_NAME = "optimizer.weight_decay", "Noiseless, tuned weight decay"


def without_noise(planner: Planner, trial: Trial) -> Trial:
    """The same run with no gate or readout noise and no noise programming."""
    config = trial.config
    settings: dict[str, Any] = {key: 0.0 for key in (BETA, SIGMA) if config.get(key) is not None}
    if config.noise and not config.noise.is_uniform:
        settings["model.noise"] = Noise(config.noise.channel).as_dict()
    return planner.trial(trial, settings)


class Controls:
    """The task's controls on one trial's data, and its noiseless model with weight decay, from ``seeds``."""

    def __init__(
        self, runner: Runner, trial: Trial, validation: CrossValidation, seeds: Iterable[int | None]
    ):
        self._runner, self._group, self._folds = runner, trial.group, validation.all_folds()
        self._seeds, decays = dict.fromkeys(seeds), () if trial.setting(_DECAY) is None else WEIGHT_DECAYS
        with trial.group.user_code.running():
            self.search = Search(runner, without_noise(runner.planner, trial), _DECAY, decays, validation)

    def refit_trials(self) -> list[Trial]:
        """Once the runner has computed the search's trials."""
        if not self.search.trials or np.isnan((scan := self.search.scan()).scores).all():
            return []
        return [reseeded(self.search.candidates[scan.best], seed) for seed in self._seeds]

    def entries(self) -> Iterator[dict[str, Any]]:
        """After the refit: an ``entry`` for each control."""
        data = self._runner.data
        train = data.training_set(self._group)
        yield from classical_controls(train, samples_of(data.datamodule(self._group), "test"), self._folds)
        fits = [self._runner.store.summary(trial.id) or {} for trial in self.refit_trials()]
        if fits and all(fits):
            scan = self.search.scan()
            yield entry(scan.metric, _DECAY_NAME, f"weight decay {scan.best:g}", scan.score(scan.best), fits)
        else:
            why = "its training failed" if self.search.trials else "needs an optimizer with weight_decay"
            yield entry(train.task.scoring.primary, _DECAY_NAME, why)
