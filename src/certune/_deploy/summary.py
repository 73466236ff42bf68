"""The summary of a hierarchical model: a plain linear one of the same columns, which no trees or tuning distort."""

from dataclasses import dataclass

import numpy as np

from certune._data.dataset import Dataset
from certune._data.shards import Shards
from certune._errors import listed
from certune._models.formula.notation import Formula, Random, Variable
from certune._models.mixed.learned import MixedLearned
from certune._store.estimates import Estimates

_MOST_CELLS, _MOST_SLOPES, _MOST_LEVELS = 3_000_000, 4, 24
_MOST_EFFECTS = 1500  # of the further factors, whose cube every save would wait for


@dataclass(frozen=True)
class Summarised:
    """All that the estimates need. They wait until they are asked for or saved."""

    learned: MixedLearned
    data: Dataset
    target: str
    is_sample: bool

    @classmethod
    def of(cls, learned: MixedLearned, data: Shards, target: str) -> "Summarised":
        structure = learned.structure
        cells = int(data.counts.sum()) * (structure.dense.width + structure.traits.width + 10 * _MOST_SLOPES)
        some = data.spaced(max(len(data) * _MOST_CELLS // cells, 30))
        return cls(learned, some.gather().detached(), target, len(some) < len(data))

    def estimates(self) -> Estimates:
        from certune._models.formula.coding import Coded

        structure, ids = self.learned.structure, tuple(self.data.ids.columns)
        options, levels = structure.options, structure.design.levels
        used = dict.fromkeys(name for name in options.columns if name != options.offset)
        factors = [
            name for name in used if name in options.factors or len(levels.get(name, ())) > _MOST_LEVELS
        ]
        fixed, slopes = [name for name in used if name not in factors], self._slopes(factors)
        sizes = {
            name: len(self.data.features.column(name, self.data.whole().rows).seen()) for name in factors
        }
        factors.sort(key=sizes.__getitem__)
        count = int(np.searchsorted(np.cumsum([sizes[name] for name in factors]), _MOST_EFFECTS, "right"))
        factors, too_large = factors[:count], factors[count:]
        random = [
            Random(ids, [(), *((Variable(name, name),) for name in slopes)]),
            *(Random((name,), [()]) for name in factors),
        ]
        formula = Formula(
            self.target, None, [(), *((Variable(name, name),) for name in fixed)], random, options.offset
        )
        parts = [*fixed, *[f"offset({options.offset})"] * bool(options.offset)]
        parts += [f"({' + '.join(['1', *slopes])} | {':'.join(ids)})", *(f"(1 | {name})" for name in factors)]
        notes = [
            "This is a linear model of the same columns. The predictions may also use curves, trees and tuning."
        ]
        notes += [f"It is of a sample of {len(self.data):,} instances. A formula takes all."] * self.is_sample
        notes += [f"It lacks {listed(too_large)}, as there are too many levels."] * bool(too_large)
        pairs = self._interactions()
        notes += [f"The predictions also have the interactions {listed(pairs)}."] * bool(pairs)
        coded = Coded(formula, self.data, structure.form.family, reml=True, is_quasi=True)
        return coded.estimates(f"{self.target} ~ {' + '.join(parts)}", notes)

    def _interactions(self) -> list[str]:
        """Of slopes with traits, the strongest first. Each moves the score by a tenth of the noise or more."""
        structure, population = self.learned.structure, self.learned.population
        slopes, traits = structure.dense.layout.sources, structure.traits.layout.sources
        sizes = np.abs(population.start.centre[1:, 1 : 1 + len(traits)]) / np.sqrt(population.noise)
        found = sorted(np.argwhere(sizes > 0.1).tolist(), key=lambda at: -sizes[tuple(at)])
        return list(dict.fromkeys(f"{slopes[slope]}:{traits[trait]}" for slope, trait in found))

    def _slopes(self, factors: list[str]) -> list[str]:
        """Those in which the instances differ most, as far as their rows allow."""
        structure, variances = self.learned.structure, np.diag(self.learned.population.start.covariance)[1:]
        room = int(np.clip(self.data.counts.mean() - 2, 0, _MOST_SLOPES)) * structure.form.slopes
        terms = (structure.dense.by_feature[at] for at in np.argsort(-variances))
        single = (each.source for each in terms if len(each.names) == 1 and not each.sees_gaps)
        names = [
            name
            for name in dict.fromkeys(single)
            if name in structure.options.columns and name not in factors
        ]
        return sorted(names[:room], key=structure.options.columns.index)
