"""A formula's terms as features, coded as R codes them, and the estimates from them."""

from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import gammaln, xlogy

from certune._arrays import Floats, Ints
from certune._data.dataset import Dataset
from certune._data.expressions import columns_of, evaluated
from certune._design import families
from certune._design.terms.product import Product, as_labels, combinations
from certune._errors import InputError, listed
from certune._memory import check_memory
from certune._models.formula.notation import Formula, Interaction
from certune._solvers.laplace.likelihood import Block, Likelihood, Rows, Solution
from certune._store import estimates

INTERCEPT = Product(source="(intercept)")
_MOST_FIXED, _MOST_RANDOM, _MOST_VARIANCES = 2000, 50, 500


class Grouped(NamedTuple):
    """A block of random effects."""

    factor: tuple[str, ...]
    terms: list[Product]
    levels: list[tuple[str, ...]]
    level: Ints  # of each row

    @property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]


class Coded:
    """On the rows of `data` that have every column. Its instances must be the levels of one of the factors."""

    def __init__(
        self, formula: Formula, data: Dataset, family: str, reml: bool, is_quasi: bool = False
    ) -> None:
        """If `is_quasi`, counts have a noise of their own, beyond Poisson's."""
        self.formula, self.family, self.is_quasi = formula, family, is_quasi
        self.reml, whole = reml and families.named(family).quadratic, data.whole()
        kept = ~np.isnan(data.features.numbers[whole.rows]).any(axis=1)
        self.column = partial(data.features.column, rows=whole.rows[kept])
        self._text, self._target = (
            data.features.text,
            families.named(family).response(data.targets(whole))[kept],
        )
        self._weight = data.weights(whole)[kept]
        fixed, random = self._coded(formula.fixed), [self._coded(each.terms) for each in formula.random]
        _require_few(_width(fixed), [_width(each) for each in random])
        self.fixed, self.left_out = self._independent(fixed)
        used, instance = np.unique(whole.instance[kept], return_inverse=True)
        self.random = []
        for (factor, _), terms in zip(formula.random, random, strict=True):
            if {*factor} == {*data.ids.columns}:
                grouped = Grouped(factor, [], data.ids[used].rows(), instance)
            else:
                grouped = Grouped(
                    factor, [], *combinations([as_labels(self.column(name)) for name in factor])
                )
            self.random.append(grouped._replace(terms=self._independent(terms)[0]))
            self._require_levels(self.random[-1])
        self.random.sort(key=lambda each: each.level is not instance)
        self.of_instances = sum(each.level is instance for each in self.random)

    def _require_levels(self, block: Grouped) -> None:
        name, effects = ":".join(block.factor), len(block.levels) * len(block.names)
        if len(block.levels) < 2 or not effects:
            raise InputError(
                f"The factor {name!r} needs two levels or more, and a term that is not always 0."
            )
        if effects >= len(block.level) and families.named(self.family).quadratic:
            raise InputError(
                f"The factor {name!r} has {effects:,} effects for {len(block.level):,} rows, so they cannot be told "
                "from the noise. Give it fewer terms, or leave it out."
            )

    def _coded(self, terms: list[Interaction]) -> list[Product]:
        """A column of levels loses its first where the model has the same term without that column."""
        present, coded = {frozenset(term) for term in terms}, []
        for term in terms:
            labels = [each for each in term if each.is_factor or each.expression in self._text]
            numbers = [each for each in term if each not in labels]
            if wrong := [
                name for each in numbers for name in columns_of(each.expression) if name in self._text
            ]:
                raise InputError(f"The formula computes with {listed(wrong)}, which is text.")
            number = reduce(lambda a, b: ("*", a, b), (each.expression for each in numbers)) if numbers else 1
            columns, cells = (
                [as_labels(self.column(each.expression)) for each in labels],
                list[tuple[str, ...]]([()]),
            )
            if labels:
                cells = combinations(columns)[0]
            for at, (variable, column) in enumerate(zip(labels, columns, strict=True)):
                if (without := frozenset(term) - {variable}) in present:
                    first = column.levels[column.codes.min()]
                    cells = [cell for cell in cells if cell[at] != first]
                elif not without:  # all its levels span an intercept
                    present.add(without)
            names, source = tuple(each.expression for each in labels), ":".join(each.text for each in numbers)
            coded.append(
                Product(source=source, number=number, labels=names, cells=tuple(cells)) if term else INTERCEPT
            )
        return coded

    def matrix(self, terms: list[Product]) -> Floats:
        rows, width = len(self._target), _width(terms)
        check_memory(
            40 * rows * width, f"{rows:,} rows of {width:,} effects", "Make a column of many levels a factor."
        )
        parts = [np.ones((rows, 1)) if term is INTERCEPT else term.features(self.column) for term in terms]
        for term, part in zip(terms, parts, strict=True):
            if count := int(np.isnan(part).any(axis=1).sum()):
                raise InputError(
                    f"{term.source} is not a number in {count:,} of the rows. Change it, or drop those."
                )
        return np.hstack([np.empty((rows, 0)), *parts])

    def _independent(self, terms: list[Product]) -> tuple[list[Product], list[str]]:
        """Without the features that earlier ones span, and those features' names."""
        root, kept, left_out = np.linalg.qr(self.matrix(terms), mode="r"), [], []
        columns, basis, rank = iter(np.transpose(root)), np.empty(np.shape(root)[::-1]), 0
        for term in terms:
            cells = []
            for cell, name, column in zip(term.cells, term.names, columns, strict=False):
                rest = column - (basis[:rank] @ column) @ basis[:rank]
                if (size := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(column):
                    basis[rank], rank = rest / size, rank + 1
                    cells.append(cell)
                else:
                    left_out.append(name)
            kept += [term if len(cells) == len(term.cells) else replace(term, cells=tuple(cells))] * bool(
                cells
            )
        return kept, left_out

    @cached_property
    def _x(self) -> Floats:
        return self.matrix(self.fixed)

    @cached_property
    def solution(self) -> Solution:
        family, offset = families.named(self.family), self.formula.offset
        offsets = np.zeros(len(self._x)) + (0 if offset is None else evaluated(offset, self.column))
        if count := int(np.isnan(offsets).sum()):
            raise InputError(
                f"The offset is not a number in {count:,} of the rows. Change it, or drop those."
            )
        if len(self._x) <= self._x.shape[1]:
            raise InputError(
                f"The formula has as many effects as the {len(self._x):,} rows. Use fewer terms."
            )
        # The solver eliminates the factor that has the most effects.
        first = max(self.random, key=lambda each: len(each.levels) * len(each.names)).factor
        is_other = [each.factor != first for each in self.random]
        order = np.argsort(is_other, kind="stable")
        blocks = [
            Block(is_other[at], self.random[at].level, self.matrix(self.random[at].terms)) for at in order
        ]
        # Orthonormal columns keep the equations well conditioned, whatever the units.
        x, root = np.linalg.qr(self._x)
        rows, back = Rows(x, self._target, self._weight, offsets), np.linalg.inv(root)
        found = Likelihood(rows, blocks, family, self.has_noise, self.reml).maximised()
        criterion = found.criterion + 2 * self.reml * np.log(np.abs(np.diag(root))).sum() + self._constant()
        by_block = (
            [each[at] for at in np.argsort(order)] for each in (found.roots, found.levels, found.errors)
        )
        return Solution(
            back @ found.effects, back @ found.covariance @ back.T, found.noise, criterion, *by_block
        )

    @property
    def has_noise(self) -> bool:
        return self.family not in ("binomial", "poisson") or (self.is_quasi and self.family == "poisson")

    def _constant(self) -> float:
        """The part of minus twice the log likelihood that the deviance lacks."""
        y, weight = self._target, self._weight
        if self.family == "binomial":
            return float(
                -2 * np.sum(gammaln(weight + 1) - gammaln(weight * y + 1) - gammaln(weight * (1 - y) + 1))
            )
        if self.family == "poisson":
            return float(-2 * weight @ (xlogy(y, y) - y - gammaln(y + 1)))
        return float(-np.log(weight).sum())

    def _freedom(self) -> Floats:
        """For each effect: the fewest levels that it is learned from, less the effects that those must also give."""
        names = [name for term in self.fixed for name in term.names]
        freedom = np.full(len(names), len(self._x) - len(names), dtype=np.float64)
        for block in self.random:
            first = np.unique(block.level, return_index=True)[1]
            is_constant = np.equal(self._x, self._x[first[block.level]]).all(axis=0)
            own = np.where(is_constant, len(first) - is_constant.sum(), len(first) - 1)
            freedom = np.where(is_constant | np.isin(names, block.names), np.minimum(freedom, own), freedom)
        return np.maximum(freedom, 1)

    def estimates(self, text: str, notes: list[str]) -> estimates.Estimates:
        found, names = self.solution, [name for term in self.fixed for name in term.names]
        numbers = zip(found.effects, np.sqrt(np.diag(found.covariance)), self._freedom(), strict=True)
        blocks = [
            estimates.Block(
                factor=":".join(block.factor),
                features=block.names,
                covariance=(found.noise * root @ root.T).tolist(),
                levels=[":".join(each) for each in block.levels],
                effects=effects.tolist(),
                errors=errors.tolist(),
            )
            for block, root, effects, errors in zip(
                self.random, found.roots, found.levels, found.errors, strict=True
            )
        ]
        is_likelihood = not self.has_noise or families.named(self.family).quadratic
        return estimates.Estimates(
            formula=text,
            family=self.family,
            method="REML" if self.reml else "maximum likelihood" if is_likelihood else "quasi-likelihood",
            rows=len(self._x),
            effects=[
                estimates.Effect(name, *map(float, each)) for name, each in zip(names, numbers, strict=True)
            ],
            blocks=sorted(blocks, key=lambda each: -len(each.levels)),
            noise=float(np.sqrt(found.noise)) if self.has_noise else None,
            log_likelihood=float(-found.criterion / 2) if is_likelihood else None,
            notes=[
                *notes,
                *[f"Left out {listed(self.left_out)}, which earlier effects span."] * bool(self.left_out),
            ],
        )


def _width(terms: list[Product]) -> int:
    return sum(len(term.cells) for term in terms)


def _require_few(fixed: int, random: list[int]) -> None:
    """`random` has each block's number of features."""
    variances = sum(each * (each + 1) // 2 for each in random)
    for count, most, what, remedy in (
        (
            fixed,
            _MOST_FIXED,
            "population effects",
            "Use fewer terms, or write a column of many levels as (1 | column).",
        ),
        (
            sum(random),
            _MOST_RANDOM,
            "random slopes and intercepts",
            "Use fewer, or write (1 | g:column) for a column of levels.",
        ),
        (
            variances,
            _MOST_VARIANCES,
            "variances and correlations",
            "Use fewer random slopes, or write || for independent ones.",
        ),
    ):
        if count > most:
            raise InputError(f"The formula has {count:,} {what}, and the limit is {most:,}. {remedy}")
