"""A linear mixed model's estimates, laid out as lme4's summary is."""

import html
import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from certune._data.frames import as_kind
from certune._report.text import as_plain_text, plain, table
from certune._store.estimates import Estimates
from certune._wording import about, counted

_SINGULAR = 1e-8


class Summary:
    """What `summary` returns. Its errors and intervals are approximate."""

    def __init__(self, estimates: Estimates, kind: str | None = None) -> None:
        """`kind` names the library of its tables."""
        from scipy.special import stdtr, stdtrit

        self._estimates, blocks = estimates, estimates.blocks
        self.formula, self.rows, self.log_likelihood = (
            estimates.formula,
            estimates.rows,
            estimates.log_likelihood,
        )
        self.noise = estimates.noise
        """Its standard deviation. None for classes and counts."""
        self.counts = {each.factor: len(each.levels) for each in blocks}
        estimate, error, freedom = (
            np.array([getattr(each, name) for each in estimates.effects])
            for name in ("estimate", "error", "freedom")
        )
        half, ratio = stdtrit(freedom, 0.975) * error, estimate / np.maximum(error, 1e-300)
        columns = {"estimate": estimate, "error": error, "lower": estimate - half, "upper": estimate + half}
        columns |= {"t": ratio, "df": freedom, "p": 2 * stdtr(freedom, -np.abs(ratio))}
        effects = pl.DataFrame({"feature": [each.feature for each in estimates.effects], **columns})
        spreads = [(each, np.sqrt(np.diag(each.covariance))) for each in blocks]
        named = (
            (each.factor, *pair) for each, sds in spreads for pair in zip(each.features, sds, strict=True)
        )
        variances = _frame(
            [(factor, name, sd, sd**2) for factor, name, sd in named],
            ("factor", "feature"), ("sd", "variance"),
        )  # fmt: skip
        correlations = _frame(
            [
                (each.factor, each.features[i], each.features[j], each.covariance[i][j] / (sds[i] * sds[j] or math.nan))
                for each, sds in spreads
                for i, j in combinations(range(len(sds)), 2)
            ],
            ("factor", "feature", "other"), ("correlation",),
        )  # fmt: skip
        self._kind, self._tables = (
            kind,
            {"effects": effects, "variances": variances, "correlations": correlations},
        )
        self.effects, self.variances, self.correlations = (
            as_kind(each, kind) for each in self._tables.values()
        )
        count = len(effects) + len(variances) + len(correlations) + (self.noise is not None)
        self.aic = None if self.log_likelihood is None else 2 * count - 2 * self.log_likelihood
        between = variances.filter(feature="(intercept)")["variance"].to_numpy().sum()
        # For classes, the noise is that of the logistic distribution which they may be thought to come from.
        within = {"gaussian": (self.noise or 0) ** 2, "binomial": math.pi**2 / 3}.get(estimates.family)
        self.icc = float(between / (between + within)) if within else None
        """The intraclass correlation: the random intercepts' share of the variance, where the features are 0."""

    @property
    def levels(self) -> Any:
        """Each level's own effects, with their errors and 95% intervals."""
        rows = [
            (block.factor, level, *each)
            for block in self._estimates.blocks
            for level, effects, errors in zip(block.levels, block.effects, block.errors, strict=True)
            for each in zip(block.features, effects, errors, strict=True)
        ]
        estimate, half = pl.col("estimate"), 1.959964 * pl.col("error")
        found = _frame(rows, ("factor", "level", "feature"), ("estimate", "error"))
        return as_kind(found.with_columns(lower=estimate - half, upper=estimate + half), self._kind)

    def to_dict(self) -> dict[str, object]:
        own = {name: each for name, each in vars(self).items() if not name.startswith("_")}
        return own | {name: each.fill_nan(None).to_dicts() for name, each in self._tables.items()}

    def __repr__(self) -> str:
        return as_plain_text(self.__rich__())

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'

    def __rich__(self) -> RenderableType:
        own = self._estimates
        laplace = ", by Laplace's approximation" * (own.family != "gaussian")
        lines = [
            f"Family: {own.family}, fitted by {own.method}{laplace}",
            f"Formula: {own.formula}",
        ]
        lines.append(
            f"{counted(own.rows, 'row')}; "
            + "; ".join(f"{counted(count, 'level')} of {name}" for name, count in self.counts.items())
        )
        if self.log_likelihood is not None:
            kind = "Restricted log" if own.method == "REML" else "Log"
            lines.append(f"{kind} likelihood {self.log_likelihood:,.2f}; AIC {self.aic:,.2f}")
        random, notes = table("Random effects", "", "variance", "sd", "correlations"), list(own.notes)
        for block in own.blocks:
            sds = np.sqrt(np.diag(block.covariance))
            for at, (name, sd) in enumerate(zip(block.features, sds, strict=True)):
                others = (
                    f"{block.covariance[at][j] / (sd * sds[j]):.2f}" if sd * sds[j] else "-"
                    for j in range(at)
                )
                random.add_row(
                    plain(f"  {block.factor}"), plain(name), about(sd**2), about(sd), " ".join(others)
                )
                notes += [
                    f"The variance of {name} by {block.factor} is zero: chance explains how its levels differ."
                ] * (not sd)
            if sds.all() and np.linalg.eigvalsh(block.covariance / np.outer(sds, sds))[0] < _SINGULAR:
                notes.append(
                    f"The effects of {block.factor} are perfectly correlated. Fewer of them would fit as well."
                )
        if self.noise is not None:
            random.add_row("  noise", "", about(self.noise**2), about(self.noise))
        fixed = table("Population effects", "estimate", "error", "t", "95% interval")
        for row in self._tables["effects"].iter_rows(named=True):
            numbers = about(row["estimate"]), about(row["error"], 3), f"{row['t']:.2f}"
            fixed.add_row(
                plain(f"  {row['feature']}"),
                *numbers,
                f"{about(row['lower'], 3)} to {about(row['upper'], 3)}",
            )
        notes[:0] = [f"The intraclass correlation is {self.icc or 0:.3f}."] * (self.icc is not None)
        return Group(
            *map(plain, lines),
            "",
            random,
            "",
            fixed,
            "",
            *map(plain, [*notes, "Errors and intervals are approximate."]),
        )


def _frame(
    rows: Sequence[tuple[object, ...]], text: tuple[str, ...], numbers: tuple[str, ...]
) -> pl.DataFrame:
    return pl.DataFrame(
        rows, dict.fromkeys(text, pl.String) | dict.fromkeys(numbers, pl.Float64), orient="row"
    )
