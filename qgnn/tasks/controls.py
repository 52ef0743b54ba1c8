"""Classical models that a task sets beside a quantum one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Predictor = Callable[[Any], np.ndarray]
"""From (samples, features) inputs, dense or sparse, to (samples, outputs) predictions."""
PENALTIES = tuple(float(f"{10 ** (power / 2):.0e}") for power in range(-6, 9))
# Smoothest first, since the first of equal scores is chosen, and accuracies are often equal.
_LOGISTIC_COSTS = (0.01, 0.1, 1, 10, 100)
_SVM_COSTS, _SVM_WIDTHS = (0.1, 1, 10, 100), (0.1, 1)
_ABSENT_LOGIT = -30.0
# Tuning fits it some 240 times, and a fit costs at least rows² × features.
_SVM_MOST_ROWS, _SVM_MOST_VALUES = 5000, 500_000


class Control(NamedTuple):
    """A model whose ``candidates``, by the words for their settings, map (inputs, targets) to a predictor.

    Cross-validation chooses among them. One without ``uses_inputs`` reads only the number of rows.
    ``refusal`` gives the reason not to fit it to these training inputs, or an empty string.
    """

    name: str
    candidates: Mapping[str, Callable[[Any, np.ndarray], Predictor]]
    uses_inputs: bool = True
    refusal: Callable[[Any], str] = lambda inputs: ""


def _fit_mean(inputs: Any, targets: np.ndarray) -> Predictor:
    return lambda new: np.tile(targets.mean(axis=0), (new.shape[0], 1))


def _fit_ridge(penalty: float, inputs: Any, targets: np.ndarray) -> Predictor:
    from sklearn.linear_model import Ridge  # slow to import, and most runs have no controls

    model = Ridge(penalty, tol=1e-8).fit(inputs, targets)
    return lambda new: model.predict(new).reshape(new.shape[0], -1)


def _fit_frequencies(classes: int, inputs: Any, targets: np.ndarray) -> Predictor:
    counts = np.bincount(targets.astype(int), minlength=classes)
    logits = np.log(counts, out=np.full(classes, _ABSENT_LOGIT), where=counts > 0)
    return lambda new: np.tile(logits, (new.shape[0], 1))


def _fit_classifier(
    fit: Callable[..., Predictor], classes: int, inputs: Any, targets: np.ndarray
) -> Predictor:
    """Standardises the inputs, and gives a logit also to the classes that these rows lack."""
    from sklearn.preprocessing import MaxAbsScaler, StandardScaler

    present = np.unique(targets).astype(int)
    if len(present) == 1:
        return _fit_frequencies(classes, inputs, targets)
    # Unit variance would make a fingerprint's rarest counts its largest.
    scaler = (StandardScaler() if isinstance(inputs, np.ndarray) else MaxAbsScaler()).fit(inputs)
    decide = fit(scaler.transform(inputs), present.searchsorted(targets))

    def predict(new: Any) -> np.ndarray:
        known = _as_logits(decide(scaler.transform(new)))
        logits = np.tile(known.min(axis=1, keepdims=True) + _ABSENT_LOGIT, classes)
        logits[:, present] = known
        return logits

    return predict


def _as_logits(decisions: np.ndarray) -> np.ndarray:
    return np.outer(decisions, [0, 1]) if decisions.ndim == 1 else decisions


def _fit_logistic(cost: float, inputs: Any, labels: np.ndarray) -> Predictor:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=cost, max_iter=5000).fit(inputs, labels).decision_function


def _fit_svm(cost: float, width: float, inputs: Any, labels: np.ndarray) -> Predictor:
    """Margins become logits by one factor, fitted on held-out halves. It changes no predicted class."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.svm import SVC

    gamma = width / inputs.shape[1]
    if not isinstance(inputs, np.ndarray):
        gamma = width / (inputs.power(2).sum() / inputs.shape[0] or 1)
    model, factor = SVC(C=cost, gamma=gamma), 1.0
    if np.bincount(labels).min() > 1:
        halves = StratifiedKFold(2, shuffle=True, random_state=0)
        margins = _as_logits(cross_val_predict(model, inputs, labels, cv=halves, method="decision_function"))
        # As in Platt's method, softened labels keep the factor finite where the classes separate.
        truth = (np.eye(margins.shape[1])[labels] * len(labels) + 1) / (len(labels) + margins.shape[1])
        best = minimize_scalar(lambda x: -(truth * log_softmax(np.exp(x) * margins, 1)).sum(), bounds=(-5, 5))
        factor = np.exp(best.x)
    model.fit(inputs, labels)
    return lambda new: factor * model.decision_function(new)


def _too_large_for_svm(inputs: Any) -> str:
    """It is left out whole: fitted to a sample of the rows, it would flatter the model beside it."""
    if inputs.shape[0] <= _SVM_MOST_ROWS and inputs.size <= _SVM_MOST_VALUES:
        return ""
    return f"too slow beyond {_SVM_MOST_ROWS:,} training rows or {_SVM_MOST_VALUES:,} values"


def classifiers(classes: int) -> tuple[Control, ...]:
    """The majority class, logistic regression and an SVM with an RBF kernel. All give logits."""

    def classifier(fit: Callable[..., Predictor], *settings: float) -> Callable[..., Predictor]:
        return partial(_fit_classifier, partial(fit, *settings), classes)

    logistic = {f"C {cost:g}": classifier(_fit_logistic, cost) for cost in _LOGISTIC_COSTS}
    svm = {
        f"C {cost:g}, gamma {width:g} × usual": classifier(_fit_svm, cost, width)
        for cost in _SVM_COSTS
        for width in _SVM_WIDTHS
    }
    return (
        Control("Majority class", {"": partial(_fit_frequencies, classes)}, uses_inputs=False),
        Control("Logistic regression", logistic),
        Control("SVM", svm, refusal=_too_large_for_svm),
    )


TRAINING_MEAN = Control("Training mean", {"": _fit_mean}, uses_inputs=False)
RIDGE = Control("Ridge regression", {f"penalty {value:g}": partial(_fit_ridge, value) for value in PENALTIES})
