"""Fitting a task's classical controls, on a table's features or on Morgan count fingerprints."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from qgnn.data import Molecules, Samples
from qgnn.studies.data.folds import Fold, Partition, partitions, shares
from qgnn.studies.settings import as_loss
from qgnn.tasks import Metric

_MORGAN_RADIUS, _MORGAN_SIZE = 2, 2048
Row = dict[str, Any]


def entry(metric: Metric, name: str, setting: str, cv: float | None = None, fits: Sequence[Row] = ()) -> Row:
    """A model's row in a comparison: its held-out score ``cv``, and the means of its ``fits``' summaries.

    Example:
        >>> entry(Metric("auc", "AUC"), "SVM", "C 1", 0.3, [{"train_auc": 0.2}])
        {'name': 'SVM', 'setting': 'C 1', 'cv_auc': 0.3, 'train_auc': 0.2, 'test_auc': None}
    """
    return {"name": name, "setting": setting, f"cv_{metric.name}": cv} | {
        key: float(np.mean([fit[key] for fit in fits])) if fits and key in fits[0] else None
        for key in (f"train_{metric.name}", f"test_{metric.name}")
    }


def classical_controls(train: Samples, test: Samples | None, folds: Sequence[Fold]) -> Iterator[Row]:
    """An ``entry`` for each of the task's controls, at the candidate that the folds choose."""
    task, metric, parts = train.task, train.task.scoring.primary, partitions(train, folds)
    on_molecules = isinstance(train.inputs, Molecules)
    splits = {"train": train} | ({"test": test} if test else {})
    features = {name: _features(one.inputs) for name, one in splits.items()}

    def score(predict: Any, inputs: Any, targets: Any) -> float:
        return float(task.scores(predict(inputs), _array(targets))[metric.name])

    def held_out(fit: Any, part: Partition) -> float:
        own = part.rescaled(train)
        x, y = features["train"] if on_molecules else _features(own.inputs), own.targets
        predict = fit(x[part.kept], _array(y[part.kept]))
        return score(predict, x[part.held_out], y[part.held_out]) * part.factor(metric)

    for name, candidates, uses_inputs in task.controls:
        name += " on Morgan fingerprints" * (on_molecules and uses_inputs)
        if uses_inputs and not all(x.shape[1] for x in features.values()):
            yield entry(metric, name, "needs each molecule's SMILES")
            continue
        cv = {key: shares(parts) @ [held_out(fit, part) for part in parts] for key, fit in candidates.items()}
        best = min(cv, key=lambda key: np.nan_to_num(as_loss(metric, cv[key]), nan=np.inf))
        predict = candidates[best](features["train"], _array(train.targets))
        fit = {f"{key}_{metric.name}": score(predict, x, splits[key].targets) for key, x in features.items()}
        yield entry(metric, name, best, float(cv[best]), [fit])


def _array(tensor: Any) -> np.ndarray:
    return tensor.double().numpy(force=True)


def _features(inputs: Any) -> np.ndarray | sparse.csr_array:
    """(samples, features), with no features if a molecule has no SMILES."""
    if not isinstance(inputs, Molecules):
        return _array(inputs).reshape(len(inputs), -1)
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=_MORGAN_RADIUS, fpSize=_MORGAN_SIZE)
    matrix = sparse.lil_array((len(inputs), _MORGAN_SIZE))
    for row, smiles in enumerate(inputs.smiles):
        if not smiles or (molecule := Chem.MolFromSmiles(smiles)) is None:
            return np.empty((len(inputs), 0))
        counts = generator.GetCountFingerprint(molecule).GetNonzeroElements()
        matrix[row, list(counts)] = list(counts.values())
    return matrix.tocsr()
