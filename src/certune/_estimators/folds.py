"""A splitter's folds as the tuner's instances."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from certune._arrays import Floats, Ints
from certune._data.dataset import Dataset
from certune._data.duplicates import duplicate_rows
from certune._data.instances import Instances
from certune._data.source import Request
from certune._errors import InputError
from certune._estimators.linear import Matrix
from certune._models.penalised.criterion import PenalisedCriterion
from certune._models.penalised.penalty_values import Bounds
from certune._notices import Notice
from certune._search.diagonal import best_shared
from certune._search.mean_loss import MeanLoss
from certune._search.search import Search
from certune._threads import thread_count

_EXACT = 1e-8  # a share of the largest loss in the box


class Splitting(BaseEstimator):  # type: ignore[misc]
    """An estimator that has a `cv`."""

    def get_metadata_routing(self) -> Any:
        """`groups` is requested as the splitter requests it, unless `set_fit_request` has said otherwise."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            alias = get_routing_for_object(self.cv).split.requests.get("groups")
            request.fit.add_request(param="groups", alias=alias or False)
        return request


def splits(
    cv: Any, X: Matrix, y: Any, weight: Floats, groups: Any, *, classifier: bool
) -> list[tuple[Ints, Ints]]:
    """Each fold's training and validation rows. A row of no weight is as good as absent."""
    splitter, every = check_cv(cv, y, classifier=classifier), np.arange(len(weight))
    if groups is not None and "groups" not in _consumed(splitter):
        raise InputError(
            f"groups was given to fit, but the splitter {type(splitter).__name__} ignores it. "
            "Use one that keeps groups apart, such as cv=GroupKFold()."
        )
    found = []
    for split in splitter.split(X, y, groups):
        train, validation = (every[rows][weight[rows] > 0] for rows in split)
        if len(train) and len(validation):
            found.append((train, validation))
    if not found:
        raise InputError("cv gave no fold that has both training and validation rows of positive weight.")
    for notice in _duplicates(X, y, weight) if groups is None else ():
        warnings.warn(str(notice), stacklevel=3)
    return found


def _duplicates(X: Matrix, y: Any, weight: Floats) -> list[Notice]:
    source = Instances.from_arrays([X], [np.reshape(y, (len(y), -1))[:, 0]], weights=[weight]).source
    data = source.load(Request(source.schema().features, classify=False))
    return duplicate_rows(data, "row {}".format)


def _consumed(splitter: Any) -> set[str]:
    """Whether the splitter reads `groups`. One that does not say is trusted to."""
    if not type(splitter).__module__.startswith("sklearn."):
        return {"groups"}
    return {name for name, alias in splitter.get_metadata_routing().split.requests.items() if alias}


def dataset(criterion: PenalisedCriterion, instances: Instances) -> Dataset:
    return instances.source.load(criterion.design.request())


def search(
    criterion: PenalisedCriterion, sets: Iterable[Instances], bounds: Bounds | None, threads: int | None
) -> tuple[Floats, float]:
    """The best alpha, and its loss: the mean over `sets` of the mean over their instances."""
    datasets, threads = [dataset(criterion, each) for each in sets], thread_count(threads)

    def default() -> tuple[float, float]:
        ranges = np.array([criterion.default_bounds(data) for data in datasets])
        return float(ranges.min()), float(ranges.max())

    box = criterion.bounded(bounds, default).box
    means = [MeanLoss.of(criterion, data, threads) for data in datasets]
    batches = [replace(each, shares=each.shares / len(means)) for mean in means for each in mean.batches]
    mean, searching = replace(means[0], batches=batches), Search(box, 0)
    shared = box.clip(best_shared(searching, mean, precise=False).alpha)
    # Where the folds are already predicted exactly, a search would follow rounding errors.
    if (loss := mean(shared).loss) <= _EXACT * max(searching.moves[0].losses):
        return shared, loss
    best = searching.best(mean, shared)
    return best.alpha, best.loss
