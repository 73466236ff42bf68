"""The cost-sensitive SVM as a scikit-learn classifier."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import column_or_1d

from certune._arrays import Floats, Ints
from certune._data.array_source import labels_of
from certune._data.classes import Classes
from certune._data.instances import Instances
from certune._data.labels import label_text
from certune._design.design import Design
from certune._errors import InputError
from certune._estimators import folds
from certune._estimators.classes import coded
from certune._estimators.linear import Linear, alpha_vector, dense
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.penalty_values import Alpha, Bounds
from certune._models.penalised.svm import CostSensitiveSVM


@dataclass(frozen=True)
class _Table:
    """The rows as the tuner reads them: numbers only, a target of ±1, and a cost group for each."""

    X: Floats
    signs: Floats
    weight: Floats
    cost_group: NDArray[Any]
    design: Design
    labels: NDArray[Any]

    def instances(self, folds: list[tuple[Ints, Ints]]) -> Instances:
        train, held = zip(*folds, strict=True)

        def each(values: NDArray[Any], parts: Iterable[Ints]) -> list[NDArray[Any]]:
            return [values[rows] for rows in parts]

        return Instances.from_arrays(
            *(each(values, parts) for parts in (train, held) for values in (self.X, self.signs)),
            cost_groups=each(self.cost_group, train),
            weights=each(self.weight, train),
            weights_val=each(self.weight, held),
        )


class _Classifier(ClassifierMixin, Linear):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def decision_function(self, X: Any) -> Floats:
        """Above zero for `classes_[1]`."""
        return self._scores(X)[:, 0]

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        # A score of exactly zero is the negative class, as it is for the tuner.
        labels: NDArray[Any] = self.classes_[(scores >= 0 if self._reversed else scores > 0).astype(int)]
        return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With a result's rule for the classes, such as ">=15", y may be the raw target."""
        predictions = self.predict(X)
        if self._saved is not None:
            y = coded(column_or_1d(y), self._saved.classes).signs > 0
            predictions = predictions == self.classes_[int(not self._reversed)]
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def _table(self, X: Any, y: Any, weight: Any, cost_group: Any, saved: Any, named: Any) -> _Table:
        """`named` may map cost groups to values. These are known even if no row here is theirs."""
        X, y, weight, meaning = self._read(X, y, weight, saved)
        if saved is not None and meaning.classes is None:
            raise InputError("This preprocessing is a regression's. Use MultiRidge or WeightedGroupLasso.")
        if saved is not None and (cost_group is None) != (meaning.cost_groups is None):
            raise InputError(
                "The result was tuned with cost groups, so fit needs them too: fit(X, y, cost_group=...)."
                if cost_group is None
                else "The result was tuned with a cost for each class, so fit takes no cost_group."
            )
        signs, classes, labels = coded(y, meaning.classes)
        names = [classes.negative, classes.positive]
        if cost_group is None:
            cost_group = np.where(signs > 0, names[1], names[0])
        else:
            if (given := np.asarray(cost_group)).shape != y.shape:
                raise InputError(f"cost_group must have the shape {y.shape}, not {given.shape}.")
            groups = labels_of("cost_group", given)
            cost_group = np.array(groups.levels)[groups.codes]
            seen = groups[np.flatnonzero(weight)].seen()
            names = list(dict.fromkeys([*seen, *(_by_label(named) if isinstance(named, Mapping) else ())]))
        numeric = replace(
            Design.of_numbers([f"x{place}" for place in range(meaning.width)]),
            shift=meaning.shift,
            scale=meaning.scale,
            classes=Classes("-1", "1", "pair"),
            cost_groups=meaning.cost_groups or tuple(names),
        )
        return _Table(dense(X), signs, weight, cost_group, numeric, labels)

    def _criterion(self, table: _Table, fixed: Any = None) -> PenalisedCriterion:
        model = CostSensitiveSVM(lam=self.lam, fixed=_by_label(fixed), intercept=self.fit_intercept)
        return PenalisedCriterion(model, table.design)

    def _finish(self, criterion: PenalisedCriterion, table: _Table, alpha: Floats) -> Self:
        whole = Instances.from_arrays(
            table.X[None], table.signs[None], cost_groups=table.cost_group[None], weights=table.weight[None]
        )
        fitted = criterion.fit_all(folds.dataset(criterion, whole), alpha, 1, rows="whole")
        # scikit-learn's metrics take the greater label for the one that a positive score stands for.
        self._reversed = bool(table.labels[0] > table.labels[1])
        fitted = criterion.design.in_data_units(fitted) * (-1 if self._reversed else 1)
        self.classes_, self.alpha_ = np.sort(table.labels), criterion.space.values(alpha)
        self.coef_, self.intercept_ = fitted[:, :-1], fitted[:, -1]
        return self


def _by_label(values: Any) -> Any:
    """Cost groups are named by text, so that 1, 1.0 and "1" are one group."""
    if not isinstance(values, Mapping):
        return values
    return {label_text(name): value for name, value in values.items()}


class CostSensitiveSVC(_Classifier):
    """Minimise λ/2 ‖w‖² + (1/n) Σ α_c(j) max(0, 1 − y_j x_jᵀw), for two classes.

    Args:
        alpha: One cost for all rows, or costs by name or in order: for the classes, or for the cost groups
            that `fit` is given.
        lam: λ. Only α/λ matters.
        fit_intercept: Whether to add a constant column, which is penalised like the others.
        preprocessing: A tuned result's scales, text levels and classes. `Result.estimator` sets it.
    """

    def __init__(
        self,
        alpha: float | Alpha = 1.0,
        *,
        lam: float = 1.0,
        fit_intercept: bool = True,
        preprocessing: Mapping[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.lam = lam
        self.fit_intercept = fit_intercept
        self.preprocessing = preprocessing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cost_group: Any = None) -> Self:
        """`cost_group` has a label for each row. By default it is the row's class."""
        table = self._table(X, y, sample_weight, cost_group, self.preprocessing, self.alpha)
        criterion = self._criterion(table)
        return self._finish(criterion, table, alpha_vector(criterion, _by_label(self.alpha)))


class CostSensitiveSVCCV(_Classifier, folds.Splitting):
    """`CostSensitiveSVC` with the costs whose mean hinge cross-validates best.

    Folds share their rows, so they are not independent draws, and there is no certificate. `fixed`, `bounds`,
    `cv` and `threads` are as in `MultiRidgeCV`; a number of folds means stratified ones.
    """

    def __init__(
        self,
        *,
        lam: float = 1.0,
        fixed: Mapping[str, float] | None = None,
        bounds: Bounds | None = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        threads: int | None = None,
    ) -> None:
        self.lam = lam
        self.fixed = fixed
        self.bounds = bounds
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.threads = threads

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, cost_group: Any = None
    ) -> Self:
        """Tune the costs on the folds, then fit all rows. `groups` labels the rows, for the splitter."""
        table = self._table(X, y, sample_weight, cost_group, None, None)
        criterion = self._criterion(table, self.fixed)
        splits = folds.splits(self.cv, table.X, table.signs, table.weight, groups, classifier=True)
        alpha, self.cv_loss_ = folds.search(
            criterion, [table.instances(splits)], _by_label(self.bounds), self.threads
        )
        return self._finish(criterion, table, alpha)
