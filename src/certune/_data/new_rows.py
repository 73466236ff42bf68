"""A table of rows to predict, read as the fitted rows were and compared with them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from certune._arrays import Flags, Ints
from certune._data import hashing, literal
from certune._data.dataset import Features
from certune._data.matching import Ids, doubtful_pair, places_among
from certune._data.source import Request
from certune._data.table_source import read_features
from certune._data.usual import TO_PREDICT, unlike
from certune._errors import InputError, listed
from certune._io import ReadOptions, Table
from certune._record.settings import DataSettings
from certune._wording import counted


@dataclass(frozen=True)
class NewRows:
    features: Features
    ids: pl.DataFrame
    instance: Ints
    """Each row's place among the fitted instances, or −1."""
    complete: Flags
    """Where no feature is missing, or the gaps are filled."""
    with_gaps: list[str]
    notes: list[str]

    @classmethod
    def read(cls, table: Table, request: Request, fitted: pl.DataFrame, before: DataSettings) -> "NewRows":
        """`fitted` are the ids of the instances that were fitted, and `before` describes their table."""
        table = table.following(ReadOptions(**before.lasting_options))
        try:
            names = [table.resolve(name) for name in (*fitted.columns, *request.features)][: fitted.width]
        except InputError as error:
            raise InputError(f"The rows to predict need every column that the models use. {error}") from None
        features, frame = read_features(table, request.features, request.text or (), request.fills)
        ids = table.load(ids=fitted.columns)
        known, new = Ids(fitted, before.id_zones()), Ids(ids, [table.zones.get(name) for name in names])
        instance = places_among(known, new)
        notes = [
            *table.notes,
            *unlike(request.ranges, request.levels, features, np.arange(len(ids)), TO_PREDICT),
        ]
        if pair := doubtful_pair(known, new, instance):
            doubt = f"The rows to predict have the instance {pair[1]!r}, and the fitted ones have {pair[0]!r}"
            if set(names).isdisjoint(table.options.categorical):
                raise InputError(
                    f"{doubt}, which may be the same. Spell them alike, or name {listed(names)} under "
                    "--categorical to keep them apart."
                )
            notes.append(f"{doubt}, which are kept apart.")
        with_gaps = [column.name for column in frame if column.null_count()]
        return cls(features, ids, instance, literal.complete(frame) | request.fills, with_gaps, notes)

    def unpredicted(self) -> list[str]:
        """Notes for a model that needs an instance's own rows, and all its features."""
        notes = []
        if len(unknown := hashing.keys(self.ids.filter(self.instance < 0)).fill_null("")):
            names = listed(map(hashing.readable, unknown.unique(maintain_order=True)))
            notes.append(
                f"No prediction for {counted(len(unknown), 'row')} of instances with no training rows: {names}."
            )
        if lacking := int((~self.complete).sum()):
            notes.append(
                f"No prediction for {counted(lacking, 'row')} with a value missing in {listed(self.with_gaps)}."
            )
        return notes
