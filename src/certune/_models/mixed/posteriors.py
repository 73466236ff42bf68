"""Each instance's posterior under the learned prior, and its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from certune._arrays import Floats, Ints
from certune._data.dataset import Dataset, Features
from certune._data.instance_set import InstanceSet
from certune._design.old_families import FAMILIES
from certune._design.predictive import Predictive
from certune._memory import check_memory
from certune._models.mixed import pooled, structure, uncertainty
from certune._models.mixed.columns import Curve, Logarithm
from certune._models.mixed.encoding import Encoding, by_feature
from certune._models.mixed.fitting import Posterior, batches, fitted, joined
from certune._models.mixed.population import Learned
from certune._models.mixed.updates import updated
from certune._models.rows import InstanceModels, shaped
from certune._solvers.mixed.stack import Panel
from certune._threads import in_parallel

_ROWS_AT_A_TIME = 2**15


def _of_shard(
    encoding: Encoding, learned: Learned, training_only: bool, data: Dataset, threads: int
) -> Posterior:
    work = partial(fitted, encoding, learned, training_only=training_only)
    return joined(in_parallel(work, batches(encoding, data), threads), np.arange(len(data)))


@dataclass(frozen=True)
class Posteriors(InstanceModels):
    encoding: Encoding
    learned: Learned
    ids: pl.DataFrame
    posterior: Posterior

    predicts_unseen = True

    @classmethod
    def of(
        cls, encoding: Encoding, learned: Learned, data: InstanceSet, threads: int, training_only: bool
    ) -> Self:
        parts, order = data.each(partial(_of_shard, encoding, learned, training_only), threads)
        return cls(encoding, learned, data.ids, joined(parts, order))

    def updated(self, data: Dataset, instance: Ints) -> Self:
        """With more rows. `instance` has each one's place among `ids`, or −1 for a new one, which is appended."""
        encoding, learned, known = self.encoding, self.learned, instance >= 0
        parts, order, done = [self.posterior], np.arange(len(self.ids)), 0
        for batch in batches(encoding, data.take(known)) if known.any() else ():
            places, done = instance[known][done : done + len(batch)], done + len(batch)
            parts.append(updated(encoding, learned, self.posterior.take(places), batch))
        if not known.all():
            parts.append(_of_shard(encoding, learned, False, data.take(~known), 1))
        order[instance[known]] = len(order) + np.arange(done)
        order = np.append(order, len(order) + np.arange(done, len(data)))
        whole = joined(parts, np.arange(len(self.ids) + len(data))).take(order)
        return replace(self, ids=pl.concat([self.ids, data.take(~known).ids]), posterior=whole)

    def coefficients(self) -> tuple[list[str], Floats]:
        encoding, trees, own = self.encoding, self.learned.trees, self.posterior
        blocks = [*encoding.dense, *encoding.wide]
        names, width = [name for each in blocks for name in each.names], own.mode.shape[1] - bool(trees)
        check_memory(
            24 * len(self.ids) * len(names), "the table of coefficients", "Fit fewer instances at a time."
        )
        slopes = np.hstack([own.mode[:, 1:width], own.wide.toarray() + self.learned.prior.common])
        slopes *= encoding.scale / np.array([each.scale for each in by_feature(blocks)])
        shifts = [shift for each in blocks for shift in each.shift or [0.0] * len(each.names)]
        intercepts = own.mode[:, 0] * encoding.scale + encoding.shift - slopes @ shifts
        last = [own.mode[:, width] / trees.scale] if trees else []
        names += [structure.TREES] * len(last)
        return [*names, structure.INTERCEPT], np.column_stack([slopes, *last, intercepts])

    def scores(self, features: Features, rows: Ints, instance: Ints) -> Floats:
        scores = np.empty(len(rows))
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            scores[part] = self._scores(self._panel(features, rows[part], instance[part]), instance[part])
        return scores * self.encoding.scale + self.encoding.shift

    def _panel(self, features: Features, rows: Ints, instance: Ints) -> Panel:
        panel = self.encoding.single_rows(features, rows)
        panel.traits[instance >= 0] = self.posterior.traits[instance[instance >= 0], : panel.traits.shape[1]]
        return self.learned.completed(panel)

    def _scores(self, panel: Panel, instance: Ints) -> Floats:
        learned, own, known = self.learned, self.posterior, instance >= 0
        scores = np.einsum("rd,rd->r", panel.dense, own.mode[instance]) + panel.wide @ learned.prior.common
        if own.wide.nnz:
            cells = panel.wide.tocoo()
            scores += np.bincount(
                cells.row, cells.data * own.wide[instance[cells.row], cells.col], len(known)
            )
        return np.where(known, scores + panel.offset, pooled.scores(learned.prior, learned.pooled, panel))

    def means(self, scores: Floats) -> Floats:
        return FAMILIES[self.encoding.family].mean(scores)

    def predictive(self, features: Features, rows: Ints, instance: Ints) -> Predictive | None:
        encoding, learned, own = self.encoding, self.learned, self.posterior
        if encoding.classes:
            return None
        scores, leverage = np.empty((2, len(rows)))
        for part in (slice(start, start + _ROWS_AT_A_TIME) for start in range(0, len(rows), _ROWS_AT_A_TIME)):
            panel = self._panel(features, rows[part], instance[part])
            scores[part] = self._scores(panel, instance[part]) * encoding.scale + encoding.shift
            leverage[part] = uncertainty.leverages(learned, own.precision, panel, instance[part])
        noise = np.where(instance >= 0, own.noise[instance], learned.noise)
        return uncertainty.predictive(encoding, learned, self.means(scores), noise, leverage)

    def errors(self) -> Floats:
        return uncertainty.errors(self.encoding, self.learned, self.posterior.precision, self.posterior.noise)

    @property
    def scale(self) -> str:
        return FAMILIES[self.encoding.family].scale

    @property
    def not_effects(self) -> list[str]:
        curves = (each for each in self.encoding.blocks if isinstance(each, Curve | Logarithm))
        return [structure.TREES, *(name for each in curves for name in (each.source, *each.names))]

    def trait_effects(self) -> dict[str, float]:
        traits, centre = self.encoding.traits, self.learned.prior.centre[0, 1:] * self.encoding.scale
        scales = [(name, each.scale) for each in traits for name in each.names]
        return {name: float(centre[at] / scale) for at, (name, scale) in enumerate(scales)}

    def curves(self, features: Features) -> list[str]:
        """Trees may bend any column."""
        blocks = self.encoding.blocks
        bent = [each for each in blocks if isinstance(each, Curve | Logarithm)] + [*blocks] * bool(
            self.learned.trees
        )
        return [
            *dict.fromkeys(each.source for each in bent if each.source in features.numeric and each.group)
        ]

    def arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        for name, each in self.posterior._asdict().items():
            parts = ("data", "indices", "indptr") if sparse.issparse(each) else ()
            arrays |= {f"{name}.{part}": getattr(each, part) for part in parts} or {name: each}
        return arrays

    @classmethod
    def restored(
        cls, encoding: Encoding, learned: Learned, ids: pl.DataFrame, arrays: Mapping[str, Any]
    ) -> Self:
        count, width = len(ids), len(learned.prior.covariance)
        wide = sparse.csr_array(
            tuple(arrays[f"wide.{part}"] for part in ("data", "indices", "indptr")),
            (count, len(learned.prior.common)),
        )
        wide.check_format()
        shapes = {
            "mode": [width],
            "precision": [width * (width + 1) // 2],
            "traits": [learned.prior.centre.shape[1]],
        }
        shapes |= {"noise": [], "weight": [], "rows": []}
        fields = {name: shaped(arrays[name], count, *shape) for name, shape in shapes.items()}
        return cls(encoding, learned, ids, Posterior(**fields, wide=wide))
