"""What the six estimators share: reading X, y and weights, and the linear score."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from certune._arrays import Floats
from certune._data.array_source import real_numbers
from certune._data.dataset import Features
from certune._data.feature_columns import read_features
from certune._data.labelled import require_same_order
from certune._data.outliers import named, suspects
from certune._data.ranges import TO_PREDICT, column_ranges, shortened, unlike
from certune._data.source import Ranges
from certune._design.design import Design
from certune._errors import InputError, listed
from certune._io import ReadOptions, frame_table
from certune._memory import check_memory
from certune._models.penalised.criterion import PenalisedCriterion
from certune._notices import Notice, advice

Matrix = Any  # a NumPy array or a SciPy CSR matrix, of float64
FEWER = "Use fewer columns."
_AS_MATRIX = {"accept_sparse": "csr", "dtype": np.float64}


class Linear(BaseEstimator):  # type: ignore[misc]
    coef_: Floats
    intercept_: Any
    _ranges: Ranges

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(
        self, X: Any, y: Any, weight: Any, saved: Any, **target: bool
    ) -> tuple[Matrix, Any, Floats, Design]:
        """X with its text as indicators, y, the weights, and the meaning of X's columns."""
        self._saved = _restored(saved)
        warn_if_reordered(X, y=y, sample_weight=weight)
        if self._saved is None:
            X, y = validate_data(self, X, y, **_AS_MATRIX, **target)
            names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(X.shape[1])])
            preprocessing = Design.of_numbers(list(names))
            self._ranges = {} if sparse.issparse(X) else column_ranges(list(names), X)
        else:
            preprocessing, self._ranges = self._saved, self._saved.ranges
            X, y = check_X_y(_expanded(X, preprocessing, "training rows"), y, **_AS_MATRIX, **target)
            self.n_features_in_ = len(preprocessing.sources)
            self.feature_names_in_ = np.array(preprocessing.sources, dtype=object)
        self.coef_names_ = np.array(preprocessing.layout.columns, dtype=object)
        weight = _weights(weight, len(y))
        columns = {} if sparse.issparse(X) else {self.coef_names_[at]: X[:, at] for at in suspects(X)}
        if target.get("y_numeric") and y.ndim == 1 and y.dtype.kind in "fiu":
            columns["y"] = y.astype(np.float64)
        remedy = "If it means missing, leave out its rows."
        _warn(shortened(named(columns, np.flatnonzero(weight), "row {}".format, lambda _: remedy)))
        return X, y, weight, preprocessing

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        if self._saved is None:
            X = validate_data(self, X, reset=False, **_AS_MATRIX)
            _compare(self._ranges, {}, Features(tuple(self.coef_names_), X), TO_PREDICT)
        else:
            X = _expanded(X, self._saved, TO_PREDICT)
        return np.asarray(X @ self.coef_.T + self.intercept_)


def alpha_vector(criterion: PenalisedCriterion, alpha: Any) -> Floats:
    """One number stands for the same value everywhere."""
    return criterion.vector(criterion.shared(float(alpha)) if isinstance(alpha, Real) else alpha)


def _restored(saved: Any) -> Design | None:
    if saved is None:
        return None
    try:
        return Design.of(dict(saved))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            "preprocessing must be None, or a result's own: result.to_dict()['preprocessing']."
        ) from None


def _compare(ranges: Ranges, levels: Mapping[str, Sequence[str]], features: Features, whose: str) -> None:
    _warn(unlike(ranges, levels, features, np.arange(features.numbers.shape[0]), whose))


def warn_if_reordered(X: Any, **by_row: Any) -> None:
    """scikit-learn pairs by position, and so must its estimators."""
    for name, values in by_row.items():
        try:
            require_same_order(name, values, X)
        except InputError as error:
            _warn([advice(error.message)])


def _warn(found: list[Notice]) -> None:
    for each in found:
        warnings.warn(str(each), stacklevel=2)


def _expanded(X: Any, saved: Design, whose: str) -> Matrix:
    """A table is read by name, exactly as `Result.fit` reads it. A matrix is read by position."""
    if not nw.dependencies.is_into_dataframe(X):
        is_plain = all(term.is_identity for term in saved.terms) and saved.fills is None
        kind = {"dtype": object if saved.levels else np.float64, "ensure_all_finite": saved.fills is None}
        X = check_array(X, **(_AS_MATRIX if is_plain else kind))
        if X.shape[1] != len(saved.sources):
            raise InputError(
                f"X has {X.shape[1]:,} columns, but the result was tuned on {len(saved.sources):,}: "
                f"{listed(saved.sources)}. Give those in that order, or a data frame."
            )
        if is_plain:
            _compare(saved.ranges, {}, Features(saved.sources, X), whose)
            return X
        X = pl.DataFrame(
            {name: pl.Series(list(X[:, place]), dtype=pl.Object) for place, name in enumerate(saved.sources)}
        )
    features, frame = read_features(
        frame_table(X, ReadOptions()), saved.sources, list(saved.levels), saved.fills is not None
    )
    if not features.has_gaps and (gaps := [column.name for column in frame if column.null_count()]):
        raise InputError(f"X has missing values in {listed(gaps)}. Drop those rows, or fill them in.")
    _compare(saved.ranges, saved.levels, features, whose)
    return saved.expanded(features, np.arange(len(frame)))


def _weights(given: Any, rows: int) -> Floats:
    if given is None:
        return np.ones(rows)
    weight = real_numbers("sample_weight", np.full(rows, given) if isinstance(given, Real) else given)
    if weight.shape != (rows,):
        raise InputError(f"sample_weight must have the shape {(rows,)}, not {weight.shape}.")
    if weight.min() < 0:
        raise InputError(f"sample_weight holds {weight.min():g}. Weights cannot be negative.")
    if not weight.any():
        raise InputError("Every weight in sample_weight is zero, so there is nothing to fit.")
    return weight


def dense(X: Matrix) -> Floats:
    if sparse.issparse(X):
        check_memory(32 * math.prod(X.shape), f"a sparse matrix of shape {X.shape} as a dense one", FEWER)
    matrix: Floats = X.toarray() if sparse.issparse(X) else X
    return matrix
