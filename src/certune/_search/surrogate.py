"""A Gaussian process on the candidates' estimated losses. Neighbours share their evidence, as a race cannot."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from certune._arrays import Floats
from certune._search.parameters import Choice, Declared, Values
from certune._search.space import Space

_POINTS = 600  # at which it is searched
_PARENTS = 8
_FAR = 0.5  # the share of values that are drawn anew, in half of the points


class Surrogate:
    def __init__(
        self,
        declared: Declared,
        seen: Sequence[Values],
        losses: Floats,
        errors: Floats,
        kernel: list[float] | None,
        learn: bool,
    ) -> None:
        """`kernel` is an earlier surrogate's, which is kept unless it is to `learn` its own."""
        self._space = Space(declared)
        box = self._space.box
        self._low, self._width = (
            box.coordinates(box.lower),
            box.coordinates(box.upper) - box.coordinates(box.lower),
        )
        self._options = np.array(
            [len(each.options) if isinstance(each, Choice) else 0 for each in declared.values()]
        )
        self._whole = np.array([isinstance(each, Choice) or each.integer for each in declared.values()])
        scales = np.full(np.maximum(self._options, 1).sum(), 0.5)
        shape = ConstantKernel(1, (1e-2, 1e2)) * Matern(scales, (0.02, 10), nu=2.5) + WhiteKernel(
            1e-2, (1e-6, 1)
        )
        shape = shape if kernel is None else shape.clone_with_theta(np.array(kernel))
        # Only the good region matters, and a cliff to very bad losses would make all of it look rough.
        least = losses.min()
        scale = max(float(np.median(losses) - least), float(np.median(errors)), 1e-12)
        heights = np.log1p((losses - least) / scale)
        noise = (errors / (scale + losses - least)) ** 2
        self._alphas = np.array([self._space.alpha(each) for each in seen])
        self._process = GaussianProcessRegressor(
            shape, alpha=noise + 1e-10, optimizer=_roughly if learn or kernel is None else None
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            self._process.fit(self._features(self._alphas), heights - np.quantile(heights, 0.75))
        self.kernel: list[float] = self._process.kernel_.theta.tolist()
        # A narrow dip in a plateau looks like noise to the process, so a candidate's own losses count too.
        views = self._process.predict(self._features(self._alphas)), losses + errors
        self.ranking = list(dict.fromkeys(np.argsort(views, kind="stable").T.ravel().tolist()))
        """The candidates from the best down, by each view in turn."""

    def proposals(self, optimism: Sequence[float], rng: np.random.Generator) -> list[Values]:
        """For each number of standard deviations, the variation of the best candidates that might be lowest."""
        box = self._space.box
        parents = self._alphas[rng.choice(self.ranking[:_PARENTS], _POINTS)]
        steps = rng.normal(size=parents.shape) * rng.choice([0.02, 0.07, 0.2], size=(_POINTS, 1))
        alphas = box.alpha(box.coordinates(parents) + self._width * steps)
        far = rng.random(parents.shape) < _FAR * (np.arange(_POINTS) % 2)[:, None]
        alphas = np.where(far, box.alpha(self._low + self._width * rng.beta(0.5, 0.5, parents.shape)), alphas)
        redrawn = rng.integers(np.maximum(self._options, 1), size=parents.shape)
        alphas = np.where(
            self._options > 0, np.where(rng.random(parents.shape) < 0.2, redrawn, parents), alphas
        )
        alphas = np.where(self._whole, np.rint(alphas), alphas)
        means, deviations = self._process.predict(self._features(alphas), return_std=True)
        return [self._space.values(alphas[np.argmin(means - each * deviations)]) for each in optimism]

    def _features(self, alphas: Floats) -> Floats:
        shares = (self._space.box.coordinates(alphas) - self._low) / np.where(self._width > 0, self._width, 1)
        return np.column_stack(
            [
                alphas[:, [at]] == np.arange(count) if count else shares[:, at]
                for at, count in enumerate(self._options)
            ]
        ).astype(float)


def _roughly(objective: Any, start: Floats, bounds: Floats) -> tuple[Floats, float]:
    found = optimize.minimize(
        objective, start, jac=True, bounds=bounds, options={"maxiter": 12, "ftol": 1e-3}
    )
    return found.x, found.fun
