"""Classical models that a task sets beside a quantum one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
# These bound a forest's cost at any size. Each tree draws its own rows, so all rows still count.
_TREES, _TREE_ROWS, _SPLIT_FEATURES, _FOREST_COUNTS = 100, 5000, 200, 512
_FOREST = f"{_TREES} trees of up to {_TREE_ROWS:,} rows"


class Control(NamedTuple):
    """A model whose ``candidates``, by the words for their settings, map (inputs, targets) to a predictor.

    Cross-validation chooses among them. One without ``uses_inputs`` reads only the number of rows.
    ``refusal`` gives the reason not to fit it to these training inputs, or an empty string.
    ``path`` fits all the candidates at once, in their order, where that is cheaper.
    """

    name: str
    candidates: Mapping[str, Callable[[Any, np.ndarray], Predictor]]
    uses_inputs: bool = True
    refusal: Callable[[Any], str] = lambda inputs: ""
    path: Callable[[Any, np.ndarray], Iterable[Predictor]] | None = None

    def fit_all(self, inputs: Any, targets: np.ndarray) -> Iterable[Predictor]:
        if self.path:
            return self.path(inputs, targets)
        return (fit(inputs, targets) for fit in self.candidates.values())


def allowing_gaps(control: Control) -> Control:
    """The control that, if some labels are NaN, fits each target to the rows that have it."""

    def path(own: Control, inputs: Any, targets: np.ndarray) -> Iterable[Predictor]:
        if targets.ndim == 1 or not np.isnan(targets).any():
            return own.fit_all(inputs, targets)
        return _each_target(own, inputs, targets)

    return _with_path(control, path)


def _each_target(control: Control, inputs: Any, targets: np.ndarray) -> Iterator[Predictor]:
    rows = (np.flatnonzero(~np.isnan(own)) for own in targets.T)
    fits = [[*control.fit_all(inputs[own], targets[own, target])] for target, own in enumerate(rows)]
    return (partial(_side_by_side, predictors) for predictors in zip(*fits, strict=True))


def _side_by_side(predictors: Sequence[Predictor], new: Any) -> np.ndarray:
    return np.hstack([predict(new) for predict in predictors])


def _with_path(control: Control, path: Callable[[Control, Any, np.ndarray], Iterable[Predictor]]) -> Control:
    """The control whose candidates, together or alone, are fitted through ``path``."""

    def alone(fit: Callable[..., Predictor], inputs: Any, targets: np.ndarray) -> Predictor:
        [predict] = path(Control("", {"": fit}), inputs, targets)
        return predict

    candidates = {setting: partial(alone, fit) for setting, fit in control.candidates.items()}
    return control._replace(candidates=candidates, path=partial(path, control))


def _fit_mean(inputs: Any, targets: np.ndarray) -> Predictor:
    return lambda new: np.tile(targets.mean(axis=0), (new.shape[0], 1))


def _fit_ridge(penalty: float, inputs: Any, targets: np.ndarray) -> Predictor:
    return next(_ridge_path([penalty], inputs, targets))


def _ridge_path(penalties: Sequence[float], inputs: Any, targets: np.ndarray) -> Iterator[Predictor]:
    """One decomposition, of the smaller Gram matrix, serves every penalty. scikit-learn would repeat it."""
    from scipy.linalg import eigh  # slow to import, and most runs have no controls

    used = np.flatnonzero((inputs != 0).sum(axis=0))
    x, y = inputs[:, used], targets.reshape(len(targets), -1)
    centre, is_wide = x.mean(axis=0), len(used) > len(y)
    if is_wide or isinstance(x, np.ndarray):
        x = x - centre
        gram = x @ x.T if is_wide else x.T @ x
    else:  # centring would make many fingerprints dense
        gram = x.T @ x - len(y) * np.outer(centre, centre)
    values, vectors = eigh(gram, driver="evd")
    projected = vectors.T @ (y - y.mean(axis=0) if is_wide else x.T @ (y - y.mean(axis=0)))
    for penalty in penalties:
        solved = vectors @ (projected / (values.clip(min=0) + penalty)[:, None])
        slopes = x.T @ solved if is_wide else solved
        yield partial(_linear, used, slopes, y.mean(axis=0) - centre @ slopes)


def _linear(columns: np.ndarray, slopes: np.ndarray, intercept: np.ndarray, new: Any) -> np.ndarray:
    return new[:, columns] @ slopes + intercept


def _grow(kind: Any, method: str, inputs: Any, targets: np.ndarray) -> Predictor:
    """This ``method`` of a fitted forest, each of whose splits tries a third of the features."""
    columns = np.arange(inputs.shape[1])
    if not isinstance(inputs, np.ndarray):
        # A fingerprint's rare counts seldom split a node, and the rest, made dense, fit thrice as fast.
        columns = np.sort((-(inputs != 0).sum(axis=0)).argsort(kind="stable")[:_FOREST_COUNTS])

    def dense(rows: Any) -> np.ndarray:
        return rows if isinstance(rows, np.ndarray) else rows[:, columns].astype(np.float32).toarray()

    tried, drawn = min(max(len(columns) // 3, 1), _SPLIT_FEATURES), min(len(targets), _TREE_ROWS)
    model = kind(_TREES, max_features=tried, max_samples=drawn, random_state=0).fit(dense(inputs), targets)
    return lambda new: getattr(model, method)(dense(new)).reshape(new.shape[0], -1)


def _fit_forest(inputs: Any, targets: np.ndarray) -> Predictor:
    from sklearn.ensemble import RandomForestRegressor

    return _grow(RandomForestRegressor, "predict", inputs, targets)


def _fit_forest_classifier(inputs: Any, labels: np.ndarray) -> Predictor:
    """Every class gets half a vote more, or one unanimous mistake would make the cross-entropy infinite."""
    from sklearn.ensemble import RandomForestClassifier

    votes = _grow(RandomForestClassifier, "predict_proba", inputs, labels)
    return lambda new: np.log(votes(new) + 0.5 / _TREES)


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
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.svm import SVC
    from sklearn.utils import gen_batches

    gamma = width / inputs.shape[1]
    if not isinstance(inputs, np.ndarray):
        gamma = width / (inputs.power(2).sum() / inputs.shape[0] or 1)
    # On fingerprints, one matrix product is far faster than the library's own kernel.
    model, kernel, factor = SVC(C=cost, kernel="precomputed"), rbf_kernel(inputs, gamma=gamma), 1.0
    if np.bincount(labels).min() > 1:
        halves = StratifiedKFold(2, shuffle=True, random_state=0)
        margins = _as_logits(cross_val_predict(model, kernel, labels, cv=halves, method="decision_function"))
        # As in Platt's method, softened labels keep the factor finite where the classes separate.
        truth = (np.eye(margins.shape[1])[labels] * len(labels) + 1) / (len(labels) + margins.shape[1])
        best = minimize_scalar(lambda x: -(truth * log_softmax(np.exp(x) * margins, 1)).sum(), bounds=(-5, 5))
        factor = np.exp(best.x)
    model.fit(kernel, labels)

    def decide(new: Any) -> np.ndarray:
        parts = (rbf_kernel(new[rows], inputs, gamma=gamma) for rows in gen_batches(new.shape[0], 1024))
        return factor * np.concatenate([*map(model.decision_function, parts)])

    return decide


def _too_large_for_svm(inputs: Any) -> str:
    """It is left out whole: fitted to a sample of the rows, it would flatter the model beside it."""
    if inputs.shape[0] <= _SVM_MOST_ROWS and inputs.size <= _SVM_MOST_VALUES:
        return ""
    return f"too slow beyond {_SVM_MOST_ROWS:,} training rows or {_SVM_MOST_VALUES:,} values"


def classifiers(classes: int) -> tuple[Control, ...]:
    """The majority class, logistic regression, an RBF-kernel SVM and a random forest. All give logits."""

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
        Control("Random forest", {_FOREST: classifier(_fit_forest_classifier)}),
    )


def yes_or_no_classifiers() -> tuple[Control, ...]:
    """A classifier for each target, which gives the logit of 1. An SVM for each would be too slow."""

    def logits(predict: Predictor, new: Any) -> np.ndarray:
        return np.diff(predict(new).reshape(new.shape[0], -1, 2))[..., 0]

    def path(control: Control, inputs: Any, targets: np.ndarray) -> Iterator[Predictor]:
        return (partial(logits, predict) for predict in _each_target(control, inputs, targets))

    majority, logistic, _, forest = classifiers(2)
    return tuple(_with_path(control, path) for control in (majority, logistic, forest))


TRAINING_MEAN = Control("Training mean", {"": _fit_mean}, uses_inputs=False)
RIDGE = Control(
    "Ridge regression",
    {f"penalty {value:g}": partial(_fit_ridge, value) for value in PENALTIES},
    path=partial(_ridge_path, PENALTIES),
)
FOREST = Control("Random forest", {_FOREST: _fit_forest})
