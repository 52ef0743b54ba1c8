"""The slope of a trained model's loss by each noisy location, on the training and validation data."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from qgnn.data import Samples, Split, SplitReader
from qgnn.errors import InputError
from qgnn.models import describe_routes, location_chances, noise_slopes, noises_of
from qgnn.noise.locations import Site
from qgnn.runs import RunConfig, SavedRun
from qgnn.runs.training.assembly import assemble_model, assemble_trainer
from qgnn.runs.training.progress import LossCurve
from qgnn.runs.training.quiet import quiet_lightning
from qgnn.theory import Floats

SPLITS: dict[Split, str] = {"train": "training", "val": "validation"}
GROUPS = ("gate", "qubit", "layer", "source")
_SAMPLES_AT_ONCE = 256
_IDLE_TRAINER = {
    **dict.fromkeys(["callbacks", "plugins", "profiler", "min_epochs", "min_steps"]),
    **dict.fromkeys(["logger", "enable_progress_bar", "fast_dev_run"], False),
    **{"accelerator": "cpu", "devices": 1, "num_nodes": 1, "strategy": "auto", "max_epochs": 0},
}


@dataclass(frozen=True)
class SplitSlopes:
    """∂ loss / ∂ (a factor on one location's noise), with standard errors over the samples: (locations,)."""

    samples: Samples
    loss: float
    slopes: Floats
    errors: Floats


@dataclass(frozen=True)
class Budget:
    """Arrays are (locations,).

    Attributes:
        chances: of an error, as a mean over the samples whose circuits have the location.
        shares: of the samples whose circuits have it.
        routes: a line for each circuit on a device, and for any noise that is added to the device's.
    """

    locations: list[Site]
    chances: Floats
    shares: Floats
    splits: dict[Split, SplitSlopes]
    routes: list[str]

    @property
    def ranked_on(self) -> Split:
        return "val" if "val" in self.splits else "train"

    def strongest(self, sign: int) -> list[int]:
        """The locations that hurt, for a sign of 1, or that help, for −1; the strongest first."""
        slopes = sign * self.splits[self.ranked_on].slopes
        # A location that cannot reach the output has a slope of rounding error.
        felt = slopes > 1e-9 * np.abs(slopes).max()
        return [k for k in np.argsort(-slopes, kind="stable").tolist() if felt[k]]

    def sums(self, group: str) -> dict[str, tuple[int, dict[Split, float]]]:
        """The number of locations and their summed slopes. A pair's slope is shared between its qubits."""
        members = defaultdict(list)
        for k, site in enumerate(self.locations):
            names = site.wires if group == "qubit" else [str(getattr(site, group))]
            for name in names:
                members[name].append((k, 1 / len(names)))
        return {
            name: (
                len(members[name]),
                {
                    split: float(sum(part * own.slopes[k] for k, part in members[name]))
                    for split, own in self.splits.items()
                },
            )
            for name in sorted(members, key=numbers_first)
        }


def numbers_first(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name


@quiet_lightning()
def measure_budget(config: RunConfig, saved: SavedRun) -> Budget:
    """Under a Trainer that trains nothing, so that the model gets its batches as it did in its fit."""
    model, datamodule = assemble_model([config], saved=saved)
    found = []

    def measure(trainer: pl.Trainer, module: pl.LightningModule) -> None:
        saved.load_weights(module)  # again, now that the module has the Trainer's precision
        found.append(_measure(module, SplitReader(trainer)))

    settings = config.as_dict()
    settings["trainer"] |= _IDLE_TRAINER
    for group in ("gap", "d_eff", "gamma"):
        settings[group]["enabled"] = False
    hook = pl.callbacks.LambdaCallback(on_fit_start=measure)
    assemble_trainer([RunConfig.from_dict(settings)], LossCurve(), hook).fit(model, datamodule=datamodule)
    return found[0]


def _measure(model: pl.LightningModule, reader: SplitReader) -> Budget:
    if not noises_of(model):
        raise InputError(
            f"{type(model).__name__} has no circuit with a qgnn.Noise, so it has no noise budget"
        )
    if not reader.size("train"):
        raise InputError("a noise budget needs the training data; give its config with -c")
    met: dict[Site, Floats] = defaultdict(lambda: np.zeros(2))
    splits = [split for split in SPLITS if reader.size(split)]
    for split in splits:
        for inputs, _, _ in reader.batches(split, batch_size=_SAMPLES_AT_ONCE):
            for site, figures in location_chances(model, inputs).items():
                met[site] += figures
    columns = {site: k for k, site in enumerate(site for site, (_, chances) in met.items() if chances > 0)}
    if not columns:
        raise InputError(
            "the run is noiseless, so it has no noise budget; "
            "set model.noise.beta or model.noise.calibration, and model.noise.scale above 0"
        )
    counts, chances = np.array([met[site] for site in columns]).T
    slopes = {split: _split_slopes(model, reader, split, columns) for split in splits}
    routes = describe_routes(model, reader, splits)
    return Budget([*columns], chances / counts, counts / sum(map(reader.size, splits)), slopes, routes)


def _split_slopes(model: Any, reader: SplitReader, split: Split, columns: dict[Site, int]) -> SplitSlopes:
    # The last column takes the locations that make no errors.
    (totals, squares), loss, size = np.zeros((2, len(columns) + 1)), 0.0, reader.size(split)
    labels_a_sample = int((~reader.targets(split).isnan()).sum()) / size
    for inputs, targets, _ in reader.batches(split, batch_size=_SAMPLES_AT_ONCE):
        locations, predictions, jacobian = noise_slopes(model, inputs)
        predictions = predictions.double().requires_grad_()
        weight = int((~targets.isnan()).sum()) / labels_a_sample  # the batch's size, if no label is missing
        summed = weight * reader.task.loss(predictions[None], targets[None]).sum()
        each = torch.einsum("so,sol->sl", torch.autograd.grad(summed, predictions)[0], jacobian).numpy()
        places = [columns.get(site, -1) for site in locations]
        totals[places] += each.sum(0)
        squares[places] += (each**2).sum(0)
        loss += summed.item() / size
    means = totals[:-1] / size
    variances = (squares[:-1] / size - means**2).clip(0) / (size - 1 or np.nan)
    return SplitSlopes(reader.all_samples()[split], loss, means, np.sqrt(variances))
