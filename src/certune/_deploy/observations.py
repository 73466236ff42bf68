"""Later rows with targets, matched with the instances that were fitted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from certune import _progress
from certune._arrays import Floats, Ints
from certune._certify.statements import draw_means
from certune._data import frames
from certune._data.dataset import Dataset
from certune._data.instance_set import InstanceSet
from certune._data.instances import Instances
from certune._data.matching import Ids, doubtful_pair, places_among
from certune._data.source import Source
from certune._data.table_source import TableSource
from certune._deploy import intervals
from certune._errors import InputError, listed
from certune._models.rows import InstanceModels, RowSolution
from certune._store.record import Record
from certune._store.settings import DataSettings
from certune._wording import counted

if TYPE_CHECKING:
    from certune._run.result import Result


@dataclass(frozen=True)
class Observations:
    solution: RowSolution
    source: Source
    data: Dataset
    models: InstanceModels | None
    instance: Ints  # each one's place among the fitted, or −1
    latest: str | None = None  # the last period that was fitted

    def known(self, record: Record) -> tuple[Dataset, Ints, Floats]:
        """The instances that have a model, and for each of their rows that model's place and its loss."""
        assert self.models is not None
        if record.settings.loss == "relative":
            raise InputError(
                "A relative loss needs the old rows' variance. To score later rows, tune with the absolute one."
            )
        data = self.data.take(self.instance >= 0)
        rows = data.whole()
        instance = self.instance[self.instance >= 0][rows.instance]
        scores = self.models.scores(data.features, rows.rows, instance)
        if (means := self.models.means(scores)) is not None and data.classes:
            means = means.clip(1e-15, 1 - 1e-15)
        return data, instance, self.solution.row_losses(data, rows, scores if means is None else means)


def read(
    result: "Result",
    rows: Instances,
    models: InstanceModels | None,
    fitted_on: DataSettings,
    latest: str | None = None,
) -> Observations:
    reader, every = result._read(rows, whose="later")
    data, settings = every.gather(), reader.settings
    if models is None:
        return Observations(result._row_solution(), reader.source, data, None, np.full(len(data), -1))
    if data.ids.width != models.ids.width or (not fitted_on.has_ids and len(data) != len(models.ids)):
        raise InputError(
            "The new rows must name their instances as the fitted ones did: by the same columns, or ids."
        )
    known, new = Ids(models.ids, fitted_on.id_zones()), Ids(data.ids, settings.id_zones())
    instance = places_among(known, new)
    if (pair := doubtful_pair(known, new, instance)) and not settings.keeps_apart():
        raise InputError(
            f"The new rows have the instance {pair[1]!r}, and the fitted ones have {pair[0]!r}, which may be the same. "
            "Spell them alike, or name their column under --categorical to keep them apart."
        )
    return Observations(result._row_solution(), reader.source, data, models, instance, latest)


def last_period(record: Record, source: Source, data: InstanceSet) -> str | None:
    """The name of the latest of these rows' periods, if their table has the result's order."""
    order = record.settings.data.roles.get("order")
    if not (order and isinstance(source, TableSource) and isinstance(data, Dataset)):
        return None
    try:
        moments = frames.gather(source.table.load(order=[order]).to_series(), rows := data.whole().rows)
    except InputError:  # most models fit without it
        return None
    last = moments.arg_max()
    return None if last is None else str(source.table.load(ids=[order]).item(int(rows[last]), 0))


def scored(record: Record, later: Observations) -> dict[str, float | None]:
    if (unknown := later.instance < 0).all():
        raise InputError(
            "None of these rows is of an instance that was fitted. For new instances, use result.certify."
        )
    if unknown.any():
        names = listed(later.data.names(np.flatnonzero(unknown)))
        _progress.warn(
            f"Left out {counted(int(unknown.sum()), 'instance')} that had no rows before: {names}."
        )
    data, instance, losses = later.known(record)
    rows, coverage = data.whole(), None

    def mean(values: Floats, clip: float = np.inf) -> float:
        by_instance = np.minimum(np.bincount(rows.instance, data.shares(rows) * values), clip)
        return float(draw_means(by_instance, data.draws(), None).mean())

    if later.models and (predictive := later.models.predictive(data.features, rows.rows, instance)):
        low, high = intervals.limits(predictive, record.intervals, intervals.USUAL_LEVEL).T
        coverage = mean(1.0 * ((low <= data.targets(rows)) & (data.targets(rows) <= high)))
    clipped = mean(losses, record.certificate.clip)
    return {
        "loss": mean(losses),
        "clipped_loss": clipped,
        "coverage": coverage,
        "instances": len(data),
        "rows": len(losses),
    }
