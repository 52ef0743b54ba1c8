"""Fitting a task's classical controls, on a table's features or on Morgan count fingerprints."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from qgnn.data import Molecules, Samples
from qgnn.studies.data.folds import Partition, shares
from qgnn.studies.settings import best_of
from qgnn.studies.validation.entries import Entry, entry
from qgnn.tasks import Metric

_MORGAN_RADIUS, _MORGAN_SIZE = 2, 2048


def classical_controls(
    train: Samples, test: Samples | None, parts: Sequence[Partition], metric: Metric
) -> Iterator[Entry]:
    """An entry for each of the task's controls, at the candidate with the best ``metric`` on the folds."""
    task, on_molecules = train.task, isinstance(train.inputs, Molecules)
    splits = {"train": train} | ({"test": test} if test else {})
    features = {name: _features(one.inputs) for name, one in splits.items()}

    def held_out(fits: Iterable[Any], part: Partition) -> Iterator[list[float]]:
        own = part.rescaled(train)
        x, y = features["train"] if on_molecules else _features(own.inputs), _array(own.targets)
        for fit in fits:
            predictions = fit(x[part.kept], y[part.kept])(x[part.held_out])
            scores = task.evaluate(predictions, y[part.held_out], part.scaling)
            yield [task.rescaled(scores, one, part.scaling, train.scaling) for one in task.metrics]

    def tuned(name: str, candidates: Mapping[str, Any]) -> Entry:
        by_fold = [[*held_out(candidates.values(), part)] for part in parts]
        means = [shares(parts) @ own for own in zip(*by_fold, strict=True)]
        best = best_of(metric, [own[task.metrics.index(metric)] for own in means])
        setting, fit = list(candidates.items())[best]
        predict, summary = fit(features["train"], _array(train.targets)), dict[str, float]()
        for split, samples in splits.items():
            scores = task.evaluate(predict(features[split]), _array(samples.targets), train.scaling)
            summary |= {f"{split}_{key}": score for key, score in scores.items()}
        cv = {one.name: score for one, score in zip(task.metrics, means[best], strict=True)}
        return entry(name, setting, task.metrics, cv, [summary])

    for name, candidates, uses_inputs, refusal in task.controls:
        name += " on Morgan fingerprints" * (on_molecules and uses_inputs)
        is_blind = uses_inputs and not all(x.shape[1] for x in features.values())
        if reason := "needs each molecule's SMILES" if is_blind else refusal(features["train"]):
            yield entry(name, reason, task.metrics)
            continue
        try:
            yield tuned(name, candidates)
        except ValueError as error:  # a user's inputs may hold what only their model can read, such as NaN
            yield entry(name, f"could not be fitted: {str(error).splitlines()[0]}", task.metrics)


def _array(tensor: Any) -> np.ndarray:
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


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
