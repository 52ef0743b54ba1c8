"""The bundled tasks' losses, metrics and controls, against scikit-learn and torch."""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qgnn.data import Scaling
from qgnn.tasks import Classification, Regression


def scaling_of(targets):
    return Scaling.fit([], np.empty((len(targets), 0)), targets)


def evaluated(task, predictions, targets, scaling):
    scaled = scaling.scale_targets(predictions).reshape(len(targets), -1)
    return task.evaluate(scaled, scaling.scale_targets(targets), scaling)


@pytest.mark.parametrize("names", [(), ("a", "b c")])
def test_regression_is_scored_in_the_files_units_beside_the_scaled_mse(names):
    task, rng = Regression(names), np.random.default_rng(0)
    targets, predictions = (5 + rng.normal(size=(2, 30, 2)) * [100, 0.1])[..., slice(None) if names else 0]
    fold, whole = scaling_of(targets[:9]), scaling_of(targets)
    found = evaluated(task, predictions, targets, fold)
    expected = {"mse": metrics.mean_squared_error(*map(fold.scale_targets, (targets, predictions)))}
    scorers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    for name, score in zip(("rmse", "mae", "r2"), scorers, strict=True):
        expected[name] = score(targets, predictions)
        if names:
            expected[f"{name}_a"], expected[f"{name}_b_c"] = score(
                targets, predictions, multioutput="raw_values"
            )
    assert found == pytest.approx(expected) and set(found) == {metric.name for metric in task.metrics}
    assert [metric.name for metric in task.metrics if metric.is_scaled] == ["mse"]
    rescaled = {metric.name: task.rescaled(found, metric, fold, whole) for metric in task.metrics}
    assert rescaled == pytest.approx(evaluated(task, predictions, targets, whole))


@pytest.mark.parametrize(("classes", "outputs"), [(2, 1), (2, 2), (4, 4)])
def test_classification_is_scored_as_scikit_learn_scores_it(classes, outputs):
    task, rng = Classification(tuple("abcd"[:classes])), np.random.default_rng(0)
    given, labels = (
        rng.normal(size=(20, outputs)).repeat(3, axis=0),
        rng.integers(classes, size=60),
    )  # with ties
    chances = softmax(np.pad(given, [(0, 0), (classes - outputs, 0)]), axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, chances.argmax(1)),
        "auc": metrics.roc_auc_score(labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr"),
        "loss": metrics.log_loss(labels, chances),
    }
    assert task.scores(given, labels) == pytest.approx(expected)
    assert task.loss(torch.tensor(given)[None], torch.tensor(labels)[None]) == pytest.approx(expected["loss"])


def test_an_undefined_metric_is_nan():
    assert np.isnan(Classification(("a", "b")).scores(np.eye(2), np.ones(2))["auc"])
    assert np.isnan(Regression().scores(np.ones((3, 1)), np.full(3, 0.1))["r2"])


def test_targets_with_like_names_keep_their_metrics_apart():
    assert len({metric.name for metric in Regression(("a+", "a-")).metrics}) == 10


@pytest.mark.parametrize("kept", [(0, 1, 2), (0, 2)])
def test_a_classifiers_controls_are_scikit_learns_on_standardised_inputs(kept):
    task, (inputs, labels) = Classification(("a", "b", "c")), load_wine(return_X_y=True)
    train = np.isin(labels, kept) & (np.arange(len(labels)) % 2 == 0)
    x, y = inputs[train], labels[train].astype(float)
    majority, logistic, svm, forest = task.controls
    shares = task.probabilities(majority.candidates[""](x, y)(inputs))
    np.testing.assert_allclose(shares[0], np.bincount(labels[train]) / len(y), atol=1e-9)
    expected = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(x, y).predict_proba(inputs)
    found = task.probabilities(logistic.candidates["C 0.1"](x, y)(inputs))
    np.testing.assert_allclose(found[:, kept], expected, atol=1e-9)
    fit = svm.candidates["C 1, gamma 1 × usual"]
    logits, reference = fit(x, y)(inputs), make_pipeline(StandardScaler(), SVC(break_ties=True)).fit(x, y)
    np.testing.assert_array_equal(logits.argmax(1), reference.predict(inputs))
    held_out = np.isin(labels, kept) & ~train
    assert task.scores(logits[held_out], labels[held_out])["loss"] < 0.2
    [grow] = forest.candidates.values()
    trees = make_pipeline(StandardScaler(), RandomForestClassifier(max_features=4, random_state=0))
    shares = trees.fit(x, y).predict_proba(inputs)
    found = task.probabilities(grow(x, y)(inputs))
    np.testing.assert_allclose(found[:, kept], (100 * shares + 0.5) / (100 + len(kept) / 2), atol=1e-9)
    assert fit(sparse.csr_array(x), y)(sparse.csr_array(inputs)).shape == (len(labels), 3)
