"""All that the tuning draws fix besides the encoding, and its saved form."""

from dataclasses import dataclass, fields
from typing import Any

import msgspec
import numpy as np

from certune._arrays import Floats, Ints
from certune._models.mixed.encoding import Encoding, by_feature
from certune._models.mixed.trees import Trees
from certune._solvers.mixed.modes import Prior
from certune._solvers.mixed.stack import Panel
from certune._store.record import Plain


@dataclass(frozen=True)
class Learned:
    prior: Prior
    noise: float
    """φ, the variance of a row of weight 1 over its family's, in the encoding's units."""
    correlated: bool
    trees: Trees | None
    pooled: Floats
    """The model of an instance without rows: see pooled.py."""
    start: Prior
    """The marginal likelihood's prior, without trees. It and `alone` are baselines."""
    alone: float
    """The slopes' variance for an instance that borrows nothing from the others."""

    def completed(self, panel: Panel, parts: Ints | None = None) -> Panel:
        """With the trees' score as its last dense feature, if there are trees."""
        return panel.with_feature(self.trees.scores(panel, parts)) if self.trees else panel

    def plain(self) -> Plain:
        saved: Plain = msgspec.to_builtins(self, enc_hook=np.ndarray.tolist)
        return saved

    @classmethod
    def of(cls, saved: Plain, encoding: Encoding) -> "Learned":
        """Parts that do not fit the encoding raise a ValueError."""
        dense, traits, wide = (
            len(by_feature(each)) for each in (encoding.dense, encoding.traits, encoding.wide)
        )
        trees = msgspec.convert(saved["trees"], Trees | None)
        width = 1 + dense + (trees is not None)
        for forest in trees.forests if trees else ():
            if not np.isin(forest.columns, np.arange(dense + traits + wide)).all():
                raise ValueError("a tree reads a feature that the model lacks")

        def prior(parts: Plain, size: int) -> Prior:
            shapes = (size, 1 + traits + dense), (size, size), (wide,), (wide,), (), ()
            made = Prior(
                *(_array(parts[each.name], shape) for each, shape in zip(fields(Prior), shapes, strict=True))
            )
            if (
                np.linalg.eigvalsh(made.covariance)[0] <= 0
                or (made.variances <= 0).any()
                or made.dispersion < 0
            ):
                raise ValueError("a variance is not positive")
            return made

        return cls(
            prior(saved["prior"], width),
            _array(saved["noise"], ()),
            msgspec.convert(saved["correlated"], bool),
            trees,
            _array(saved["pooled"], (width + traits + 1,)),
            prior(saved["start"], 1 + dense),
            _array(saved["alone"], ()),
        )


def _array(values: Any, shape: tuple[int, ...]) -> Any:
    array = np.array(values, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"some learned values are not finite numbers of the shape {shape}")
    return array if shape else float(array)
