"""What a short or new series takes from those with its traits: a size, and the shape of its seasons."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy.special import fdtri, ndtri

from certune._arrays import Floats, Ints
from certune._data import frames
from certune._data.labels import Labels
from certune._design.design import Design
from certune._models.series.columns import designed
from certune._models.series.inputs import SHORT
from certune._models.series.panel import Windows, decoded
from certune._models.series.seasons import Seasons
from certune._models.series.transforms import Transformed
from certune._store.record import Plain
from certune._store.view import restored

_LEVELS = np.arange(1, 40) / 40
_PENALTIES = 0.1 * 3.0 ** np.arange(10)
_RECENT, _MOST_FEATURES, _MOST_CELLS = 12, 600, 2_000_000
_LEAST_FREEDOM, _BY_CHANCE = 8, 0.02
_CYCLES = 6  # the last, which show the shared season


class _Ridge(NamedTuple):
    weights: Floats  # the intercept's first
    left_out: Floats  # each row's fit without it
    solver: Floats  # from targets to weights


class Borrowing(msgspec.Struct, frozen=True, kw_only=True):
    design: Design
    """Of the traits."""
    unit: float
    """A size is the inverse hyperbolic sine of a value over this: a logarithm that takes zero and less."""
    size: Floats
    """The weights of the features, after an intercept."""
    errors: Floats
    """The quantiles of a value about that size."""
    within: float
    between: float
    """The variances of a value about its series' own size, and of that about the traits'."""
    season: Floats | None
    """Weights again, for each wave."""
    is_whole: bool
    is_signed: bool

    @classmethod
    def of(cls, saved: Plain) -> "Borrowing":
        design = Design.of(saved["design"])
        found = replace(restored(saved | {"design": {"sources": (), "terms": ()}}, cls), design=design)
        if found.size.shape != (design.width + 1,) or found.errors.shape != _LEVELS.shape:
            raise ValueError("what new series borrow does not fit their traits")
        return found

    @classmethod
    def learned(cls, windows: Windows, numeric: list[str], seasons: Seasons) -> "Borrowing":
        """From one window of each series, all of which have a value. The `numeric` traits are measurements."""
        columns: dict[str, Floats | Labels] = {
            each.name: _numbers(each) if each.name in numeric else Labels.of_text(each)
            for each in windows.traits
        }
        design, values = designed(columns, _MOST_FEATURES), windows.values
        features, history = _features(design, windows.traits), Transformed.of(values)
        is_signed, sizes = bool(history.is_signed.mean() > 0.01), history.size[history.size > 0]
        unit = float(np.quantile(sizes, 0.5 if is_signed else 0.05) / 2) if len(sizes) else 1.0
        is_recent = (values == values) & (
            np.cumsum(values[:, ::-1] == values[:, ::-1], axis=1)[:, ::-1] <= _RECENT
        )
        recent = np.where(is_recent, np.arcsinh(values / unit), np.nan)
        own, counts = np.nanmean(recent, axis=1), is_recent.sum(axis=1)
        fit = _ridge(features, own[:, None])
        within = float((np.nansum((recent - own[:, None]) ** 2) + 0.1) / ((counts - 1).sum() + 1))
        between = float((np.sum((own - fit.left_out[:, 0]) ** 2 - within / counts) + 1) / (len(own) + 1))
        return cls(
            design=design,
            unit=unit,
            size=fit.weights[:, 0],
            errors=np.nanquantile(recent - fit.left_out, _LEVELS),
            within=within,
            between=max(between, within / SHORT),
            season=_shared_season(history.values[1], windows.origin, features, seasons),
            is_whole=bool(history.is_whole.all()),
            is_signed=is_signed,
        )

    def profile(self, windows: Windows, seasons: Seasons) -> Floats:
        """(windows, periods + steps): the season of those with each one's traits, as a share of its size."""
        count, periods = windows.known.shape[:2]
        found = np.zeros((count, periods))
        if self.season is not None:
            coefficients = _features(self.design, windows.traits) @ self.season
            for origin in np.unique(windows.origin):
                own, first = windows.origin == origin, origin - windows.values.shape[1] + 1
                found[own] = coefficients[own] @ seasons.waves(first + np.arange(periods)).T
        return found

    def blended(self, quantiles: Floats, scores: Floats, windows: Windows, seasons: Seasons) -> Floats:
        """(scores, windows, steps): between a series' own and a new one's, by the evidence on its size."""
        own, counts = np.arcsinh(windows.values / self.unit), (windows.values == windows.values).sum(axis=1)
        size, profile = _features(self.design, windows.traits) @ self.size, self.profile(windows, seasons)
        apart = np.nansum(own - size[:, None] - profile[:, : own.shape[1]], axis=1) / np.maximum(counts, 1)
        # A series that is far from its like is not one of them.
        between = self.between * (1 + (apart**2 / (self.between + self.within) / 6) ** 2)
        share = (self.within / (self.within + counts * between) * (1 - counts / SHORT))[:, None]
        inside = scores.clip(*(known := ndtri(_LEVELS))[[0, -1]])
        errors = np.interp(inside, known, self.errors) + (scores - inside) * np.ptp(self.errors) / np.ptp(
            known
        )
        new = size[:, None] + profile[:, own.shape[1] :] + errors[:, None, None]
        return np.asarray(self.unit * np.sinh(share * new + (1 - share) * np.arcsinh(quantiles / self.unit)))


def _numbers(column: pl.Series) -> Floats:
    return frames.unnamed(column).cast(pl.Float64, strict=False).to_numpy()


def _features(design: Design, traits: pl.DataFrame) -> Floats:
    """After an intercept. A trait that is missing or new has no effect."""
    levels: Mapping[str, tuple[str, ...]] = design.levels
    columns = [
        Labels.of_text(traits[name]).spelt_as(levels[name]).recoded(levels[name]).astype(np.float64)
        if name in levels
        else _numbers(traits[name])
        for name in design.sources
    ]
    own = np.nan_to_num(decoded(design, np.column_stack(columns))) if columns else np.empty((len(traits), 0))
    return np.column_stack([np.ones(len(traits)), own])


def _ridge(features: Floats, targets: Floats) -> _Ridge:
    """With the penalty that predicts best where each row is left out. The intercept has none."""
    means = features[:, 1:].mean(axis=0)
    squares, axes = np.linalg.eigh((centred := features[:, 1:] - means).T @ centred)
    turned, deviations = centred @ axes, targets - targets.mean(axis=0)

    def errors(penalty: float) -> Floats:
        leverage = 1 / len(targets) + turned**2 @ (1 / (squares + penalty))
        fitted = turned / (squares + penalty) @ (turned.T @ deviations)
        return np.asarray((deviations - fitted) / np.maximum(1 - leverage, 1e-9)[:, None])

    penalty = min(_PENALTIES, key=lambda each: np.sum(errors(each) ** 2))
    slopes = axes / (squares + penalty) @ turned.T
    solver = np.vstack([1 / len(targets) - means @ slopes, slopes])
    return _Ridge(solver @ targets, targets - errors(penalty), solver)


def _shared_season(values: Floats, origin: Ints, features: Floats, seasons: Seasons) -> Floats | None:
    """Each series' own harmonics about a trend, explained by its traits, less what shared shocks would give."""
    if not seasons.lengths:
        return None
    longest = seasons.lengths[-1]
    values = values[:, -int(_CYCLES * longest) :]
    periods, now = values.shape[1], int(np.quantile(origin, 0.5, method="lower"))
    usable = np.flatnonzero((origin == now) & ((values == values).sum(axis=1) > 1.1 * longest + 1))
    usable = usable[: _MOST_CELLS // periods]
    if len(usable) < 5:
        return None
    knots = np.linspace(0, periods - 1, max(int(periods / longest), 2))
    trend = np.column_stack([np.interp(np.arange(periods), knots, each) for each in np.eye(len(knots))])
    basis = np.hstack([seasons.waves(now - np.arange(periods)[::-1]), trend])
    seen, waves = values[usable] == values[usable], basis.shape[1] - len(knots)
    values = np.nan_to_num(values[usable])
    ridge = np.diag(np.append(np.full(waves, 0.1), np.full(len(knots), 1e-6)))
    own, whole = np.empty((len(values), basis.shape[1])), seen.all(axis=1)
    for rows in (*[np.flatnonzero(whole)] * bool(whole.any()), *np.flatnonzero(~whole)[:, None]):
        used = basis * seen[rows[0], :, None]
        own[rows] = np.linalg.solve(used.T @ used + ridge, used.T @ values[rows].T).T
    fit, features = _ridge(features[usable], own[:, :waves]), features[usable]
    shocks = features @ (fit.solver @ (seen * (values - own @ basis.T)))
    freedom = periods - np.trace(basis.T @ basis @ (inverse := np.linalg.inv(basis.T @ basis + ridge)))
    if freedom < _LEAST_FREEDOM:
        return None
    spreads = np.diag(inverse @ basis.T @ basis @ inverse)[:waves]
    noise, signal = (
        each.reshape(-1, 2).mean(axis=1).repeat(2) + 1e-300
        for each in (
            np.sum(shocks**2) / len(values) / (freedom - 2) * spreads,
            ((features @ fit.weights) ** 2).mean(axis=0),
        )
    )
    is_clear = (signal / noise).max() > fdtri(2, freedom, 1 - _BY_CHANCE / waves)
    return fit.weights * np.maximum(1 - 2 * noise / signal, 0) if is_clear else None
