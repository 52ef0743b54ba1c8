"""The task's metrics on each whole split, and the gap between them."""

import warnings

import numpy as np
import pytorch_lightning as pl
import torch

from callbacks.measurement import Measurement
from callbacks.repeats import REPEATS, jackknife_means, standard_errors, without_bias
from qgnn.data import SPLITS, Split, by_member
from qgnn.errors import InputError
from qgnn.tasks import Classification, MultiLabel


class GeneralizationGap(Measurement):
    """The task's metrics on the splits that exist, such as ``train_mse`` and ``test_mse``, and ``gen_gap``.

    gen_gap is how much worse the test split scores than the training split, in MSE or cross-entropy.
    Without a test split the validation split takes its place. All are (members,), and NaN where undefined.
    """

    def measure(self, trainer: pl.Trainer, final: bool) -> None:
        scores = {split: self._scores(split) for split in SPLITS if self.splits.size(split)}
        results = {f"{split}_{name}": value for split, own in scores.items() for name, value in own.items()}
        held_out, gap = scores.get("test") or scores.get("val"), self.splits.task.scoring.gap
        if held_out and "train" in scores:
            rise = held_out[gap.name] - scores["train"][gap.name]
            results["gen_gap"] = -rise if gap.higher_is_better else rise
        self.record(trainer, self._corrected(results) if self.is_sampled else results)

    def _corrected(self, estimates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        # Counts and ranks move in jumps, which the jackknife would magnify.
        ranked = isinstance(self.splits.task, Classification | MultiLabel)
        return {
            name: values[:, 0]
            if ranked and name.split("_")[1] in ("accuracy", "auc")
            else without_bias(values)
            for name, values in estimates.items()
        } | standard_errors(estimates)

    def _scores(self, split: Split) -> dict[str, np.ndarray]:
        """Each is (members,), or under trajectories the jackknife's estimates."""
        task, scalings = self.splits.task, self.splits.scalings(self.members.count)
        if not self.is_sampled:
            return task.member_scores(*self._predicted(split), scalings)
        outputs, targets = zip(*(self._predicted(split) for _ in range(REPEATS)), strict=True)
        means = jackknife_means(torch.stack(outputs, 1).double()).unbind(1)
        each = [task.member_scores(mean, targets[0], scalings) for mean in means]
        return {name: np.stack([scores[name] for scores in each], 1) for name in each[0]}

    def _predicted(self, split: Split) -> tuple[torch.Tensor, torch.Tensor]:
        members, task = self.members, self.splits.task
        pairs = [
            (members.predict(inputs, rows), by_member(targets, rows, members.count))
            for inputs, targets, rows in self.splits.batches(split)
        ]
        outputs, targets = (torch.cat(parts, 1) for parts in zip(*pairs, strict=True))
        task.check_targets(targets[0])
        task.check_outputs(outputs.shape[2])
        if not outputs.isfinite().all():
            raise InputError(f"the model's {split} predictions are not finite; lower optimizer.lr")
        if isinstance(task, Classification) and not members.is_quantum and _are_probabilities(outputs):
            warnings.warn(
                f"{type(members.module).__name__} seems to give probabilities, but its cross-entropy, "
                "d_eff and γ take its outputs as logits. Return logits or log-probabilities from forward",
                stacklevel=1,
            )
        return outputs, targets


def _are_probabilities(outputs: torch.Tensor) -> bool:
    return bool((outputs >= 0).all() and ((outputs.sum(2) - 1).abs() < 1e-5).all())
