"""Later rows with targets, matched with the instances that were fitted."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from certune import _progress
from certune._arrays import Floats, Ints
from certune._certify.partition import HELD_OUT_SAMPLE
from certune._certify.statements import draw_means
from certune._data.dataset import Dataset
from certune._data.instances import Instances
from certune._data.matching import Ids, doubtful_pair, places_among
from certune._data.source import Source
from certune._deploy import intervals
from certune._deploy.models import InstanceModels
from certune._deploy.predicting import Predictor
from certune._deploy.recorded import Recorded
from certune._errors import InputError, listed
from certune._io import frame_table
from certune._models.rows import RowLearned
from certune._notices import option
from certune._store.record import Record
from certune._store.settings import DataSettings
from certune._wording import counted


@dataclass(frozen=True)
class Observations:
    learned: RowLearned
    source: Source
    data: Dataset
    models: InstanceModels | None
    instance: Ints  # each one's place among the fitted, or −1
    fitted_to: str | None  # the last period that was fitted
    latest: str | None  # the last of these rows

    def known(self, record: Record) -> tuple[Dataset, Ints, Floats, Floats]:
        """The instances that have a model, and for each of their rows that model's place, its loss and its mean."""
        assert self.models is not None
        if record.settings.loss == "relative":
            raise InputError(
                "A relative loss needs the old rows' variance. To score later rows, tune with the absolute one."
            )
        data = self.data.take(self.instance >= 0)
        rows = data.whole()
        instance = self.instance[self.instance >= 0][rows.instance]
        scores = self.models.scores(data.features, rows.rows, instance)
        family = self.learned.family
        means = (scores > 0).astype(np.float64) if family.gives_classes else family.mean(scores)
        return data, instance, self.learned.row_losses(data, rows, scores), means

    def early_rows(self, data: Dataset) -> Ints:
        """Those of some of these instances that are from no later than the last period that was fitted."""
        times, rows = data.features.times, data.whole().rows
        if times is None or self.fitted_to is None or self.models is None:
            return rows[:0]
        if np.isnan(last := np.fmax.reduce(self.models.fits["latest"])):
            last = time_of(self.fitted_to)
        return np.asarray(rows[times[rows] <= last])


def time_of(period: str) -> float:
    """NaN if its name alone does not tell."""
    try:
        return float(frame_table(pl.DataFrame({"period": [period]})).load(order=["period"]).item())
    except InputError:
        return np.nan


def read(result: Recorded, rows: Instances, predictor: Predictor | None) -> Observations:
    reader, every = result.read(rows, "later", threads=1)  # they are read as one shard
    data, settings, learned = every.gather(), reader.settings, result.of_rows()
    models = predictor.models if predictor else None
    for notice in (models.learned if models else learned).notices(every.spaced(HELD_OUT_SAMPLE), "later"):
        _progress.warn(notice)
    if predictor is None:
        return Observations(learned, reader.source, data, None, np.full(len(data), -1), None, every.latest)
    instance = places(data, settings, predictor.known, predictor.fitted.data)
    return Observations(learned, reader.source, data, models, instance, predictor.fitted.latest, every.latest)


def places(data: Dataset, settings: DataSettings, known: Ids, before: DataSettings) -> Ints:
    """Of the data's instances among the `known` ones, or −1."""
    if data.ids.width != known.frame.width or (not before.has_ids and len(data) != len(known.frame)):
        raise InputError(
            "The new rows must name their instances as the fitted ones did: by the same columns, or ids."
        )
    new = Ids(data.ids, settings.id_zones())
    instance = places_among(known, new)
    if (pair := doubtful_pair(known, new, instance)) and not settings.keeps_apart():
        raise InputError(
            f"The new rows have the instance {pair[1]!r}, and the fitted ones have {pair[0]!r}, which may be the same. "
            f"Spell them alike, or name their column under {option('categorical')} to keep them apart."
        )
    return instance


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
    data, instance, losses, _ = later.known(record)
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
