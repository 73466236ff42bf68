"""The penalised regressions as scikit-learn regressors."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from certune._arrays import Floats
from certune._data.schema import Columns
from certune._estimators import folds
from certune._estimators.least_squares import LeastSquares
from certune._estimators.linear import Linear, alpha_vector, dense
from certune._models.groups import Groups
from certune._models.penalised.elastic_net import ElasticNet
from certune._models.penalised.group_lasso import GroupLasso
from certune._models.penalised.penalty_values import Alpha, Bounds
from certune._models.penalised.regression import Regression
from certune._models.penalised.ridge import Ridge
from certune._threads import thread_count


class _Regressor(RegressorMixin, Linear):  # type: ignore[misc]
    _many_targets: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._many_targets
        return tags

    def predict(self, X: Any) -> Floats:
        return self._scores(X)

    def _model(self) -> Regression:
        raise NotImplementedError

    def _squares(self, X: Any, y: Any, weight: Any, saved: Any) -> tuple[LeastSquares, Any]:
        X, y, weight, meaning = self._read(
            X, dense(y), weight, saved, multi_output=self._many_targets, y_numeric=True
        )
        return LeastSquares.of(self._model(), meaning, X, y, weight, self.fit_intercept), y

    def _finish(self, squares: LeastSquares, y: Any, alpha: Floats, threads: int) -> Self:
        slopes, intercepts = squares.fit(alpha, threads)
        coefficients = np.zeros((len(slopes), len(self.coef_names_)))
        coefficients[:, squares.used] = slopes
        self.alpha_ = squares.criterion.space.values(alpha)
        self.coef_ = coefficients[0] if y.ndim == 1 else coefficients
        self.intercept_ = float(intercepts[0]) if y.ndim == 1 else intercepts
        return self


class _Fixed(_Regressor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        squares, y = self._squares(X, y, sample_weight, self.preprocessing)
        return self._finish(squares, y, alpha_vector(squares.criterion, self.alpha), threads=1)


class _SelfTuning(_Regressor, folds.Splitting):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune alpha on the folds, then fit all rows. Here `groups` labels the rows, for the splitter."""
        squares, y = self._squares(X, y, sample_weight, None)
        splits = folds.splits(self.cv, squares.X, y, squares.weight, groups, classifier=False)
        alpha, self.cv_loss_ = folds.search(
            squares.criterion, squares.instances(splits), self.bounds, self.threads
        )
        return self._finish(squares, y, alpha, thread_count(self.threads))


class MultiRidge(_Fixed):
    """Minimise ‖Xθ − y‖² + Σ α_i ‖D_i θ‖², for one target or for each of many.

    Args:
        alpha: One value for all, or values by name or in order.
        groups, penalties, unpenalized: As in `certune.Ridge`. A column named in none gets a coefficient of 0.
        preprocessing: A tuned result's scales, text levels and pooled centre. `Result.estimator` sets it.
    """

    _many_targets = True

    def __init__(
        self,
        alpha: float | Alpha = 1.0,
        *,
        groups: Groups = None,
        penalties: Any = None,
        unpenalized: Columns | None = None,
        fit_intercept: bool = True,
        preprocessing: Mapping[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.penalties = penalties
        self.unpenalized = unpenalized
        self.fit_intercept = fit_intercept
        self.preprocessing = preprocessing

    def _model(self) -> Regression:
        if isinstance(self.alpha, Real) and self.groups is self.penalties is self.unpenalized is None:
            return Ridge({"all": range(self.n_features_in_)})  # the same fit, without a group for each column
        return Ridge(self.groups, penalties=self.penalties, unpenalized=self.unpenalized)


class WeightedGroupLasso(_Fixed):
    """Minimise ‖Xθ − y‖² + Σ α_i ‖θ_i‖. The arguments are those of `MultiRidge`, but groups cannot overlap."""

    def __init__(
        self,
        alpha: float | Alpha = 1.0,
        *,
        groups: Groups = None,
        unpenalized: Columns | None = None,
        fit_intercept: bool = True,
        preprocessing: Mapping[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.unpenalized = unpenalized
        self.fit_intercept = fit_intercept
        self.preprocessing = preprocessing

    def _model(self) -> Regression:
        return GroupLasso(self.groups, unpenalized=self.unpenalized)


class WeightedElasticNet(WeightedGroupLasso):
    """Minimise ‖Xθ − y‖² + Σ (α_i ‖θ_i‖₁ + α′_i ‖θ_i‖²), with the hyperparameters of `certune.ElasticNet`."""

    def _model(self) -> Regression:
        return ElasticNet(self.groups, unpenalized=self.unpenalized)


class MultiRidgeCV(_SelfTuning):
    """`MultiRidge` with the alpha that cross-validates best. Many targets share one alpha.

    Folds share their rows, so they are not independent draws, and there is no certificate.

    Args:
        fixed: Values for the hyperparameters that are not to be tuned.
        bounds: One (low, high) pair, or pairs by name. By default they suit the data's scale.
        cv: A number of folds, any scikit-learn splitter, or pairs of training and validation rows.
        threads: How many to use; all cores by default. The result does not depend on it.
    """

    _many_targets = True

    def __init__(
        self,
        *,
        groups: Groups = None,
        penalties: Any = None,
        unpenalized: Columns | None = None,
        fixed: Mapping[str, float] | None = None,
        bounds: Bounds | None = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        threads: int | None = None,
    ) -> None:
        self.groups = groups
        self.penalties = penalties
        self.unpenalized = unpenalized
        self.fixed = fixed
        self.bounds = bounds
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.threads = threads

    def _model(self) -> Regression:
        return Ridge(self.groups, penalties=self.penalties, fixed=self.fixed, unpenalized=self.unpenalized)


class WeightedGroupLassoCV(_SelfTuning):
    """`WeightedGroupLasso` with the alpha that cross-validates best. The arguments are those of `MultiRidgeCV`."""

    def __init__(
        self,
        *,
        groups: Groups = None,
        unpenalized: Columns | None = None,
        fixed: Mapping[str, float] | None = None,
        bounds: Bounds | None = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        threads: int | None = None,
    ) -> None:
        self.groups = groups
        self.unpenalized = unpenalized
        self.fixed = fixed
        self.bounds = bounds
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.threads = threads

    def _model(self) -> Regression:
        return GroupLasso(self.groups, fixed=self.fixed, unpenalized=self.unpenalized)
