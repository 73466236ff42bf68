"""Extra trees that score every algorithm at once, kept as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certune._arrays import Floats, Ints
from certune._memory import check_memory

TREES = 300
_QUANTILES = 256
_MOST_LEAVES = 1_000  # of a tree, so that a saved selector stays small however many instances there are
_MISSING = -0.25  # below every rank, so that a split can set the missing values apart
_AT_A_TIME, _TREES_AT_A_TIME = 250, 10


@dataclass(frozen=True)
class Selector:
    """The nodes of all trees are numbered together. A leaf's `feature` is −1, and its `left` is a row of `scores`."""

    quantiles: Floats
    roots: Ints
    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    scores: Floats

    @classmethod
    def learn(
        cls, costs: Floats, features: Floats, seed: int = 0, threads: int = 1, trees: int = TREES
    ) -> "Selector":
        """Both have a row for each instance. Costs are finite, and a missing feature is NaN."""
        from sklearn.ensemble import ExtraTreesRegressor

        levels = np.linspace(0, 1, _QUANTILES)
        present = (column[np.isfinite(column)] for column in features.T)
        quantiles = np.array(
            [np.quantile(each if len(each) else [0.0], levels, method="nearest") for each in present]
        )
        ranks, targets, least = (
            _ranks(features, quantiles),
            _targets(costs),
            max(2, len(costs) // _MOST_LEAVES),
        )
        batch, random, grown = max(_TREES_AT_A_TIME, 2 * threads), np.random.RandomState(seed % 2**32), []
        needed = 8 * (len(costs) // least) * costs.shape[1] * (trees + 4 * batch)
        check_memory(needed, f"the trees for {costs.shape[1]:,} algorithms", "Leave out the worst of them.")
        # scikit-learn's trees are eight times the size of what is kept, so few are held at once.
        for start in range(0, trees, batch):
            forest = ExtraTreesRegressor(
                min(batch, trees - start),
                max_features=1 / 3 if features.shape[1] > 9 else min(features.shape[1], 3),
                min_samples_leaf=least,
                random_state=random,
                n_jobs=threads,
            )
            grown += [_kept(each.tree_) for each in forest.fit(ranks, targets).estimators_]
        sizes = [len(tree[0]) for tree in grown]
        roots = np.cumsum([0, *sizes[:-1]])
        left, right, feature, threshold, scores = map(np.concatenate, zip(*grown, strict=True))
        is_leaf, offset = left < 0, roots.repeat(sizes)
        return cls(
            quantiles,
            roots,
            np.where(is_leaf, -1, feature),
            threshold,
            np.where(is_leaf, is_leaf.cumsum() - 1, left + offset),
            np.where(is_leaf, 0, right + offset),
            scores,
        )

    def choose(self, features: Floats) -> Ints:
        """For each row, the column of the costs that is expected to be least."""
        chosen = np.empty(len(features), np.int64)
        for start in range(0, len(features), _AT_A_TIME):
            ranks = _ranks(features[start : start + _AT_A_TIME], self.quantiles)
            nodes = np.tile(self.roots, len(ranks))
            going = np.arange(len(nodes))
            while len(going := going[self.feature[nodes[going]] >= 0]):
                at = nodes[going]
                is_left = ranks[going // len(self.roots), self.feature[at]] <= self.threshold[at]
                nodes[going] = np.where(is_left, self.left[at], self.right[at])
            scores = self.scores[self.left[nodes].reshape(len(ranks), -1)].sum(axis=1, dtype=np.float64)
            chosen[start : start + _AT_A_TIME] = scores.argmin(axis=1)
        return chosen

    def arrays(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def restored(cls, arrays: Mapping[str, Any], features: int, algorithms: int) -> "Selector":
        """The inverse of `arrays`. What is no forest of these sizes raises a ValueError or a LookupError."""
        made = cls(*(arrays[each.name] for each in fields(cls)))
        nodes, is_leaf = np.arange(len(made.feature)), made.feature < 0
        children = np.stack([made.left, made.right])[:, ~is_leaf]
        if not (
            all(each.dtype.kind == "i" for each in (made.roots, made.feature, children))
            and (made.quantiles.shape[0], made.scores.shape[1], made.threshold.shape)
            == (features, algorithms, nodes.shape)
            and made.feature.max() < features
            and (nodes[children] > nodes[~is_leaf]).all()  # so every walk ends
            and np.isfinite(made.scores[made.left[is_leaf]]).all()
            and len(nodes[made.roots])
        ):
            raise ValueError("its trees are broken")
        return made


def _kept(tree: Any) -> list[NDArray[Any]]:
    """Its nodes' children, features and thresholds, and its leaves' scores."""
    means = tree.value[tree.children_left < 0, :, 0]
    nodes = map(np.array, (tree.children_left, tree.children_right, tree.feature, tree.threshold))
    return [*nodes, means.reshape(len(means), 2, -1).sum(axis=1).astype(np.float32)]


def _ranks(features: Floats, quantiles: Floats) -> NDArray[np.float32]:
    """Extra trees cut a feature's range at random, and would waste their cuts on a long tail."""
    ranks = np.full(features.shape, _MISSING, np.float32)
    for column, values, knots in zip(ranks.T, features.T, quantiles, strict=True):
        distinct, counts = np.unique(knots, return_counts=True)
        present = ~np.isnan(values)
        column[present] = np.interp(values[present], distinct, (counts.cumsum() - counts / 2) / len(knots))
    return ranks


def _targets(costs: Floats) -> Floats:
    """The costs, which decide the mean, and their logarithms, which tell the algorithms apart on easy instances.

    Each instance's mean is taken off, so that no split is spent on how hard it is.
    """
    above = costs - min(costs.min(), 0)
    small = np.quantile(above[above > 0], 0.1) if above.any() else 1.0
    centred = [each - each.mean(axis=1, keepdims=True) for each in (above / small, np.log1p(above / small))]
    return np.hstack([each / (each.std() or 1.0) for each in centred])


def greedy_portfolio(costs: Floats, size: int) -> list[int]:
    """Up to `size` columns, the best single one first. Each next one lowers the mean of the rows' least costs most."""
    chosen = [int(costs.mean(axis=0).argmin())]
    while len(chosen) < size:
        savings = np.maximum(costs[:, chosen].min(axis=1, keepdims=True) - costs, 0).mean(axis=0)
        if not savings.any():
            break
        chosen.append(int(savings.argmax()))
    return chosen
