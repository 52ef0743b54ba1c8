"""Ridge regression and the forest, against scikit-learn on features that are worked out here."""

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from rdkit.Chem.rdMolDescriptors import Properties
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from datamodules import DiabetesDataModule, QM9DataModule
from qgnn.studies.data.folds import Fold, partitions
from qgnn.studies.validation.classical import classical_controls
from qgnn.studies.validation.features import DESCRIPTORS
from qgnn.tasks.controls import PENALTIES, RIDGE

FOLDS = [Fold(3, 0, part) for part in range(3)]


def controls_of(data):
    train, test = data.samples("train"), data.samples("test")
    parts = partitions(train, FOLDS, own_scaling=False)
    return train, test, parts, [*classical_controls(train, test, parts, train.task.scoring.primary)]


def test_on_molecules_they_read_morgan_counts_and_descriptors_scaled_within_each_fold():
    train, test, parts, (_, ridge, forest) = controls_of(QM9DataModule(n_train=60, n_test=100))
    molecules = [Chem.MolFromSmiles(smiles) for smiles in (*train.inputs.smiles, *test.inputs.smiles)]
    counts = np.array([*map(GetMorganGenerator(radius=2, fpSize=2048).GetCountFingerprintAsNumPy, molecules)])
    values = np.array([list(Properties(list(DESCRIPTORS)).ComputeProperties(one)) for one in molecules])
    y = np.append(train.targets, test.targets)

    def error(model, kept, scored):
        varied = values[:, np.ptp(values[kept], axis=0) > 0]
        x = np.hstack([counts, StandardScaler().fit(varied[kept]).transform(varied)])
        return np.mean((model.fit(x[kept], y[kept]).predict(x[scored]) - y[scored]) ** 2)

    scores = [np.mean([error(Ridge(value), one.kept, one.held_out) for one in parts]) for value in PENALTIES]
    best, whole = PENALTIES[np.argmin(scores)], (np.arange(60), np.arange(60, 160))
    assert ridge["setting"] == f"penalty {best:g}"
    assert (ridge["cv_mse"], ridge["test_mse"]) == pytest.approx((min(scores), error(Ridge(best), *whole)))
    full = RandomForestRegressor(max_features=1 / 3, random_state=1)
    assert forest["test_mse"] == pytest.approx(error(full, *whole), rel=0.15)


def test_on_a_table_the_forest_is_scikit_learns():
    train, test, parts, (*_, forest) = controls_of(DiabetesDataModule(features=["age", "bmi", "bp", "s5"]))

    def error(kept, scored):
        model = RandomForestRegressor(max_features=1 / 3, random_state=0).fit(kept.inputs, kept.targets)
        return np.mean((model.predict(scored.inputs) - scored.targets.numpy()) ** 2)

    assert forest["test_mse"] == pytest.approx(error(train, test))
    held_out = [error(train.take(part.kept), train.take(part.held_out)) for part in parts]
    assert forest["cv_mse"] == pytest.approx(np.mean(held_out))


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_ridge_is_scikit_learns_at_every_penalty(shape, kind):
    rng = np.random.default_rng(0)
    (x, new), y = rng.poisson(0.5, (2, *shape)).astype(float), rng.random((shape[0], 2))
    for penalty, predict in zip(PENALTIES, RIDGE.fit_all(kind(x), y), strict=True):
        np.testing.assert_allclose(predict(kind(new)), Ridge(penalty).fit(x, y).predict(new), atol=1e-9)
