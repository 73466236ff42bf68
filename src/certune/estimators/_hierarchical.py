"""The hierarchical model behind scikit-learn's interface. X holds the instances' ids beside the features."""

from inspect import signature
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from certune._arrays import Floats
from certune._data.schema import Columns
from certune._errors import InputError
from certune._estimators.linear import warn_if_reordered
from certune._models.groups import Groups
from certune._run.fit import fit

_TARGET, _WEIGHT = "(target)", "(weight)"


class _Base(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        instance: Columns,
        *,
        groups: Groups = None,
        traits: Columns | None = None,
        factors: Columns | None = None,
        splines: Columns | None = None,
        offset: str | None = None,
        shared: str = "auto",
        correlated: Any = "auto",
        order: str | None = None,
        unit: Columns | None = None,
        holdout: float | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.instance, self.order, self.unit = instance, order, unit
        self.groups, self.traits, self.splines, self.offset = groups, traits, splines, offset
        self.factors, self.shared, self.correlated = factors, shared, correlated
        self.holdout, self.seed, self.threads = holdout, seed, threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: Any, weight: Any, family: str) -> Self:
        frame = nw.from_native(_table(X), eager_only=True)
        check_consistent_length(range(len(frame)), y, weight)
        self.n_features_in_, self.feature_names_in_ = (
            len(frame.columns),
            np.array(frame.columns, dtype=object),
        )
        added = {_TARGET: y} | ({} if weight is None else {_WEIGHT: column_or_1d(weight)})
        columns = [
            nw.new_series(name, values, backend=frame.implementation) for name, values in added.items()
        ]
        self.fitted_ = fit(
            frame.with_columns(*columns).to_native(),
            target=_TARGET,
            weight=None if weight is None else _WEIGHT,
            family=family,
            **{name: getattr(self, name) for name in signature(_Base).parameters},
        )
        self.result_ = self.fitted_.result
        return self

    def _rows(self, X: Any) -> Any:
        """A matrix is read by position."""
        check_is_fitted(self, "fitted_")
        return _table(X, [str(name) for name in self.feature_names_in_])


class HierarchicalRegressor(RegressorMixin, _Base):  # type: ignore[misc]
    """`certune.Hierarchical` for numbers or counts. `fit` tunes, certifies, and fits every instance.

    `instance`, `order` and `unit` name columns of X, as in `Instances.from_frame`. A matrix's are numbered from 0.
    After `fit`, `result_` has the certificate, and `fitted_` the instances' models.
    """

    def __init__(
        self,
        instance: Columns,
        *,
        family: str = "auto",
        groups: Groups = None,
        traits: Columns | None = None,
        factors: Columns | None = None,
        splines: Columns | None = None,
        offset: str | None = None,
        shared: str = "auto",
        correlated: Any = "auto",
        order: str | None = None,
        unit: Columns | None = None,
        holdout: float | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        super().__init__(
            instance, groups=groups, traits=traits, factors=factors, splines=splines, offset=offset, shared=shared,
            correlated=correlated, order=order, unit=unit, holdout=holdout, seed=seed, threads=threads,
        )  # fmt: skip
        self.family = family

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.family == "binomial":
            raise InputError("For two classes, use HierarchicalClassifier.")
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        return self._fit(X, column_or_1d(y, dtype=np.float64, warn=True), sample_weight, self.family)

    def predict(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.fitted_.predict(rows)

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        rows = self._rows(X)
        return self.fitted_.predict_interval(rows, level)


class HierarchicalClassifier(ClassifierMixin, _Base):  # type: ignore[misc]
    """As `HierarchicalRegressor`, for two classes."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"y has {len(self.classes_)} classes, and this takes two. For more, use OneVsRestClassifier."
            )
        return self._fit(X, codes, sample_weight, "binomial")

    def decision_function(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.fitted_.decision_function(rows)

    def predict_proba(self, X: Any) -> Floats:
        rows = self._rows(X)
        positive = self.fitted_.predict(rows)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> NDArray[Any]:
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(int)])


def _table(X: Any, names: list[str] | None = None) -> Any:
    if nw.dependencies.is_into_dataframe(X):
        return X
    matrix = check_array(X, dtype=None, ensure_all_finite="allow-nan")
    names = names or [str(place) for place in range(matrix.shape[1])]
    if len(names) != matrix.shape[1]:
        raise InputError(f"X has {matrix.shape[1]:,} columns, and the model was fitted on {len(names):,}.")
    kind = pl.Object if matrix.dtype == object else None
    return pl.DataFrame(
        [
            pl.Series(name, list(each) if kind else each, kind)
            for name, each in zip(names, matrix.T, strict=True)
        ]
    )
