"""The classical models of DataSense's Table 8, whose settings it does not give."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

_LEAST_PROBABILITY = 1e-4
_FOLDS = 3


def _stack(*names: str) -> Callable[[int], Any]:
    return lambda seed: StackingClassifier(
        [(name, _MEMBERS[name](seed)) for name in names],
        LogisticRegression(max_iter=300),
        cv=_FOLDS,
    )


_ALONE: dict[str, Callable[[int], Any]] = {
    "svm": lambda seed: SVC(C=10),
    "knn": lambda seed: KNeighborsClassifier(),
    "random-forest": lambda seed: RandomForestClassifier(n_jobs=-1, random_state=seed),
    "decision-tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "logistic-regression": lambda seed: LogisticRegression(max_iter=300),
    "naive-bayes": lambda seed: GaussianNB(var_smoothing=1e-3),
    "xgboost": lambda seed: XGBClassifier(colsample_bytree=0.3, max_bin=64, random_state=seed),
}
_MEMBERS = _ALONE | {"mlp": lambda seed: MLPClassifier(max_iter=20, random_state=seed)}
CLASSICAL = _ALONE | {
    "hybrid-1": _stack("random-forest", "svm", "knn"),
    "hybrid-2": _stack("random-forest", "knn", "mlp"),
}
COSTLY = ("svm", "hybrid-1", "hybrid-2")
"""Their cost grows with the square of the rows, so they train on a quarter of the usual most."""


class Classical:
    def __init__(
        self, name: str, seed: int, values: np.ndarray, labels: np.ndarray, classes: int
    ) -> None:
        self.estimator, self._classes = CLASSICAL[name](seed), classes
        if isinstance(self.estimator, StackingClassifier):  # every fold must hold every class
            scarce = np.flatnonzero(np.bincount(labels)[labels] < _FOLDS)
            rows = np.append(np.arange(len(labels)), scarce.repeat(_FOLDS - 1))
            values, labels = values[rows], labels[rows]
        self._seen, dense = np.unique(labels, return_inverse=True)  # XGBoost allows no gaps
        self.estimator.fit(values, dense)

    def logits(self, values: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            scores = np.log(self.estimator.predict_proba(values) + _LEAST_PROBABILITY)
        else:
            scores = self.estimator.decision_function(values)
            scores = scores if scores.ndim == 2 else np.column_stack([-scores, scores])
        logits = np.full((len(values), self._classes), scores.min() - 10, np.float32)
        logits[:, self._seen] = scores
        return logits


def parameters_of(model: Any) -> int:
    """Weights; for trees, nodes; for neighbours and support vectors, the values kept."""
    match model:
        case StackingClassifier():
            return sum(map(parameters_of, [*model.estimators_, model.final_estimator_]))
        case RandomForestClassifier():
            return sum(map(parameters_of, model.estimators_))
        case DecisionTreeClassifier():
            return model.tree_.node_count
        case XGBClassifier():
            return sum(tree.count("\n") for tree in model.get_booster().get_dump())
        case KNeighborsClassifier():
            return model.n_samples_fit_ * model.n_features_in_
        case MLPClassifier():
            return sum(np.size(weights) for weights in (*model.coefs_, *model.intercepts_))
    kept = ("support_vectors_", "dual_coef_", "coef_", "intercept_", "theta_", "var_")
    return sum(np.size(getattr(model, name, ())) for name in kept)
