"""From a data set's columns to a panel: which are traits, which are kept dense, and their scales."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy import sparse

from certune._arrays import Flags, Floats, Ints
from certune._data.batch import places, starts_of
from certune._data.classes import Classes
from certune._data.dataset import Dataset, Features
from certune._data.outliers import without_outliers
from certune._data.ranges import ranges_of
from certune._data.source import Range, Request
from certune._design.old_families import FAMILIES
from certune._design.scales import is_constant_within
from certune._errors import InputError
from certune._models.mixed.columns import (
    AnyBlock,
    Block,
    Curve,
    Levels,
    Logarithm,
    Missing,
    Number,
    numbers,
)
from certune._models.mixed.options import Options
from certune._solvers.mixed.stack import Panel

MOST_DENSE, _MOST_DENSE_LEVELS = 64, 24
_LARGEST_OFFSET = 50
_FEWEST_COUNTS = 8  # distinct values
_ROUNDING = 1e-13


class Encoding(Struct, frozen=True, kw_only=True, dict=True):
    family: str
    sources: tuple[str, ...]
    text: tuple[str, ...]
    blocks: tuple[AnyBlock, ...]
    offset: str | None
    classes: Classes | None
    # A panel holds (target − shift) / scale, and weight / mean_weight.
    shift: float = 0.0
    scale: float = 1.0
    mean_weight: float = 1.0
    damping: tuple[float, ...] = ()
    """For each dense feature: its variance within instances over that between them."""
    ranges: dict[str, Range] = {}

    @cached_property
    def dense(self) -> list[Block]:
        return [each for each in self.blocks if each.group is not None and not each.wide]

    @cached_property
    def wide(self) -> list[Block]:
        return [each for each in self.blocks if each.wide]

    @cached_property
    def traits(self) -> list[Block]:
        return [each for each in self.blocks if each.group is None and not each.wide]

    @cached_property
    def varies(self) -> Flags:
        """The wide features that are not traits."""
        return np.array([each.group is not None for each in by_feature(self.wide)], dtype=bool)

    def request(self) -> Request:
        levels = {
            each.source: (*filter(None, [each.reference]), *each.levels)
            for each in self.blocks
            if isinstance(each, Levels)
        }
        return Request(
            self.sources, self.classes is not None, self.text, self.classes, True, levels, self.ranges
        )

    def panel(self, data: Dataset) -> Panel:
        whole = data.whole()
        target = data.targets(whole)
        FAMILIES[self.family].require_valid(target)
        period = np.zeros(len(target), dtype=np.int64)
        if data.order is not None and len(target):
            steps = np.cumsum(np.append(False, data.order[whole.rows[1:]] != data.order[whole.rows[:-1]]))
            period = steps - steps[whole.starts[whole.instance]]
        weight = np.ones(len(target)) if data.weight is None else data.weight[whole.rows] / self.mean_weight
        dense, wide, traits, offset = self._rows(data.features, whole.rows)
        totals = np.add.reduceat(traits * weight[:, None], whole.starts[:-1], axis=0)
        target = np.maximum(target, 0) if self.classes else (target - self.shift) / self.scale
        return Panel(data.counts, dense, wide, totals / totals[:, :1], target, weight, offset, period)

    def single_rows(self, features: Features, rows: Ints) -> Panel:
        """Each row as an instance of its own, without a target."""
        (dense, wide, traits, offset), ones = self._rows(features, rows), np.ones(len(rows), dtype=np.int64)
        return Panel(ones, dense, wide, traits, np.zeros(len(rows)), np.ones(len(rows)), offset, 0 * ones)

    def _rows(self, features: Features, rows: Ints) -> tuple[Floats, Any, Floats, Floats]:
        """The dense features, the wide ones, the traits and the offset of each row."""
        dense, traits = (
            np.hstack([np.ones((len(rows), 1)), *(each.dense(features, rows) for each in blocks)])
            for blocks in (self.dense, self.traits)
        )
        wide = sparse.csr_array((len(rows), 0))
        if self.wide:
            wide = sparse.hstack([each.sparse(features, rows) for each in self.wide], format="csr")
        return dense, wide, traits, self.offsets(features, rows)

    def offsets(self, features: Features, rows: Ints) -> Floats:
        if self.offset is None:
            return np.zeros(len(rows))
        values = numbers(features, self.offset, rows)
        if np.isnan(values).any():
            raise InputError(
                f"The offset {self.offset!r} has missing values. Fill them in, or drop those rows."
            )
        if self.family != "gaussian" and (largest := np.abs(values).max(initial=0)) > _LARGEST_OFFSET:
            raise InputError(
                f"The offset {self.offset!r} reaches {largest:g}, and it is added to the logarithm of the mean or of "
                "the odds. Give the logarithm of an exposure, not the exposure."
            )
        return values / self.scale


def by_feature(blocks: Sequence[Block]) -> list[Block]:
    return [each for each in blocks for _ in each.names]


def learn(roles: Options, pilot: Dataset, sample: Dataset) -> Encoding:
    """Numbers take their scales and knots from the pilot. The larger `sample` has more levels and more gaps."""
    family, ranges, pilot = roles.family, ranges_of(pilot), without_outliers(pilot)
    features, whole, few = sample.features, sample.whole(), pilot.whole()
    for role, names in (("A spline", roles.splines), ("The offset", [roles.offset])):
        if wrong := [name for name in names if name in features.text]:
            raise InputError(f"{role} needs numbers, and {wrong[0]!r} is text.")
    group_of = {column: name for name, columns in roles.groups.items() for column in columns}
    blocks: list[Block] = []
    for source in features.names:
        if source in group_of or source in roles.traits:
            text = features.text.get(source)
            values: Any = text.codes[whole.rows] if text else numbers(features, source, whole.rows)
            is_trait = source in roles.traits or is_constant_within(values, whole.starts)
            group = None if is_trait else group_of[source]
            if text:
                blocks += _of_text(source, group, text.seen(whole.rows))
            else:
                own = numbers(pilot.features, source, few.rows)
                own = own if len(np.unique(own[~np.isnan(own)])) > 1 else values
                blocks += _of_numbers(source, group, own, source in roles.splines, family == "poisson")
                if np.isnan(values).any():
                    blocks.append(Missing(source=source, group=group))
    encoding = Encoding(
        family=family,
        sources=features.names,
        text=tuple(features.text),
        blocks=tuple(_standardised(each, pilot.features, few.rows) for each in _placed(blocks)),
        offset=roles.offset,
        classes=sample.classes,
        ranges=ranges,
        mean_weight=1.0 if pilot.weight is None else float(pilot.weight[few.rows].mean()),
    )
    if family == "gaussian":
        rest = pilot.targets(few) - encoding.offsets(pilot.features, few.rows)
        encoding = replace(encoding, shift=float(rest.mean()), scale=_spread(rest))
    return replace(encoding, damping=_damping(encoding.panel(pilot)))


def _of_text(source: str, group: str | None, levels: list[str]) -> list[Block]:
    if len(levels) == 2:
        return [Levels(source=source, group=group, levels=(levels[1],), reference=levels[0])]
    return [Levels(source=source, group=group, levels=tuple(levels))] if len(levels) > 2 else []


def _of_numbers(
    source: str, group: str | None, values: Floats, curved: bool, log_link: bool
) -> Iterator[Block]:
    known = values[~np.isnan(values)]
    if len(known) and known.min() < known.max():
        limits = (float(known.min()), float(known.max())) if log_link else None
        # The scale is set here, as the pilot may hold one value only.
        yield Number(source=source, group=group, limits=limits, scale=_spread(known))
        if log_link and _is_skewed_count(known):
            yield Logarithm(source=source, group=group and f"{source} (log)", scale=_spread(np.log1p(known)))
        if curved and (curve := Curve.through(values, source, group and f"{source} (curve)")):
            yield curve


def _is_skewed_count(values: Floats) -> bool:
    if values.min() < 0 or (values % 1).any() or len(np.unique(values)) < _FEWEST_COUNTS:
        return False
    return bool(np.mean(((values - values.mean()) / values.std()) ** 3) > 1)


def _placed(blocks: list[Block]) -> Iterator[Any]:
    """Features are dense in the data's order while there is room, and so are traits."""
    room = {True: MOST_DENSE - 1, False: MOST_DENSE - 1}
    for block in blocks:
        width, is_trait = len(block.names), block.group is None
        wide = width > min(room[is_trait], _MOST_DENSE_LEVELS)
        room[is_trait] -= 0 if wide else width
        yield replace(block, wide=wide)


def _standardised(block: Any, features: Features, rows: Ints) -> Any:
    if block.wide and isinstance(block, Levels | Missing):
        return block
    raw = block.raw(features, rows)
    raw = raw[~np.isnan(raw[:, 0])]
    if not len(raw) or (block.wide and 2 * np.count_nonzero(raw) <= raw.size):
        return block
    scale = float(np.sqrt(raw.var(axis=0).sum())) if isinstance(block, Curve) else 0
    return replace(block, shift=tuple(raw.mean(axis=0).tolist()), scale=scale or block.scale)


def _spread(values: Floats) -> float:
    spread, size = float(values.std()), float(np.abs(values).max())
    return spread if spread > _ROUNDING * size else size or 1.0


def _damping(panel: Panel) -> tuple[float, ...]:
    """By a one-way analysis of variance. It is huge where the instances' means differ by chance alone."""
    x, counts = panel.dense[:, 1:], panel.counts
    means = np.add.reduceat(x, starts_of(counts)[:-1], axis=0) / counts[:, None]
    within = np.square(x - means[panel.owner]).sum(axis=0) / max(np.count_nonzero(places(counts)), 1)
    between = means.var(axis=0) - within * np.mean(1 / counts)
    return tuple(((within + 1e-12) / np.maximum(between, 1e-6 * within + 1e-18)).tolist())
