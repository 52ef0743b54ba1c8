"""The controls that need no circuit: the training mean and ridge regression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from qgnn.data import Molecules, Samples
from qgnn.studies.data.folds import Fold, partitions, shares

PENALTIES = tuple(float(f"{10 ** (power / 2):.0e}") for power in range(-6, 9))
_MORGAN_RADIUS, _MORGAN_SIZE = 2, 2048


def mean_control(train: Samples, test: Samples | None, folds: Sequence[Fold]) -> dict[str, Any]:
    y = _targets(train)
    parts = partitions(train, folds)
    return {
        "name": "Training mean",
        "setting": "",
        "cv_mse": float(shares(parts) @ [_mse(y[part.kept].mean(), y[part.held_out]) for part in parts]),
        "train_mse": _mse(y.mean(), y),
        "test_mse": _mse(y.mean(), _targets(test)) if test else None,
    }


def ridge_control(train: Samples, test: Samples | None, folds: Sequence[Fold]) -> dict[str, Any]:
    """Ridge on the model's inputs, or on Morgan count fingerprints; the folds choose its penalty."""
    from sklearn.linear_model import Ridge  # slow to import, and most sweeps have no controls

    x, y = _features(train), _targets(train)
    name = "Ridge regression" + (" on Morgan fingerprints" if isinstance(train.inputs, Molecules) else "")
    if x is None:
        return absent_control(name, "needs each molecule's SMILES")

    def fitted(penalty: float, inputs: Any, targets: np.ndarray) -> Ridge:
        return Ridge(penalty, tol=1e-8).fit(inputs, targets)

    parts, errors = partitions(train, folds), []
    for part in parts:
        # Ridge follows any scaling of the targets exactly, so only a table's features need the fold's own.
        own: Any = x if isinstance(train.inputs, Molecules) else _features(part.rescaled(train))
        models = (fitted(penalty, own[part.kept], y[part.kept]) for penalty in PENALTIES)
        errors.append([_mse(model.predict(own[part.held_out]), y[part.held_out]) for model in models])
    scores = shares(parts) @ errors
    best = int(np.argmin(scores))
    model = fitted(PENALTIES[best], x, y)
    x_test = _features(test) if test else None
    return {
        "name": name,
        "setting": f"penalty {PENALTIES[best]:g}",
        "cv_mse": float(scores[best]),
        "train_mse": _mse(model.predict(x), y),
        "test_mse": _mse(model.predict(x_test), _targets(test)) if test and x_test is not None else None,
    }


def absent_control(name: str, why: str) -> dict[str, Any]:
    return {"name": name, "setting": why, "cv_mse": None, "train_mse": None, "test_mse": None}


def _features(samples: Samples) -> np.ndarray | sparse.csr_array | None:
    if not isinstance(samples.inputs, Molecules):
        return samples.inputs.double().numpy(force=True).reshape(len(samples), -1)
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=_MORGAN_RADIUS, fpSize=_MORGAN_SIZE)
    matrix = sparse.lil_array((len(samples), _MORGAN_SIZE))
    for row, smiles in enumerate(samples.inputs.smiles):
        if not smiles or (molecule := Chem.MolFromSmiles(smiles)) is None:
            return None
        counts = generator.GetCountFingerprint(molecule).GetNonzeroElements()
        matrix[row, list(counts)] = list(counts.values())
    return matrix.tocsr()


def _targets(samples: Samples) -> np.ndarray:
    return samples.targets.double().numpy(force=True)


def _mse(predictions: np.ndarray | float, targets: np.ndarray) -> float:
    return float(np.mean((predictions - targets) ** 2))
