"""Trains the ten-wire dressed circuit of Bowles, Ahmed and Schuld on two of their sets, over five seeds.

    python -m benchmarks.dressed FOLDER

The folder holds SET_train.csv and SET_test.csv, with the classes in the column `label`.
"""

import statistics
import sys
from pathlib import Path

from benchmarks.tables import duration, print_table
from benchmarks.timing import timed
from qgnn.runs import load_config, train_stack

_LAYERS = {"hidden_manifold": 15, "two_curves": 5}
_SEEDS, _EPOCHS = 5, 200


def _row(folder: Path, name: str) -> list[object]:
    model = {"n_qubits": 10, "n_layers": _LAYERS[name], "bias": False, "linear_std": 0.1, "noise.beta": 0}
    model["circuit"] = "dressed"
    data = {"path": str(folder / f"{name}_train.csv"), "test_path": str(folder / f"{name}_test.csv")}
    data |= {"target": "label", "task": "classification"}
    settings = {
        f"{part}.{key}": value
        for part, own in {"model": model, "data": data}.items()
        for key, value in own.items()
    }
    settings["optimizer.weight_decay"] = 0
    config = load_config(
        "hybrid", settings | {"trainer.max_epochs": _EPOCHS, "d_eff.enabled": False, "gamma.enabled": False}
    )
    seconds, outcomes = timed(
        train_stack, [config.with_settings({"model.seed": seed}) for seed in range(_SEEDS)]
    )
    scores = [
        [outcome.summary[key] for outcome in outcomes]
        for key in ("train_loss", "train_accuracy", "test_accuracy")
    ]
    shown = [f"{statistics.fmean(own):.3f} ± {statistics.stdev(own):.3f}" for own in scores]
    return [name, _LAYERS[name], *shown, duration(seconds)]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    columns = ["Set", "Layers", "Training loss", "Training accuracy", "Test accuracy", "All five runs"]
    print_table("The dressed circuit", columns, (_row(Path(sys.argv[1]), name) for name in _LAYERS))
