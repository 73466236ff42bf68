"""A table of rows to predict, read as the fitted rows were and compared with them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl

from certune._arrays import Flags, Ints
from certune._data import frames, hashing
from certune._data.dataset import Features
from certune._data.feature_columns import read_features, with_times
from certune._data.matching import Ids, doubtful_pair, places_among
from certune._data.ranges import TO_PREDICT, unlike
from certune._data.source import Request
from certune._errors import InputError, listed
from certune._io import ReadOptions, Stretches, Table
from certune._notices import Notice, advice, distinct, option
from certune._store.settings import DataSettings
from certune._wording import counted

CELLS_IN_A_RUN = 6_000_000  # smaller runs decode more pages of their neighbours


@dataclass(frozen=True)
class NewRows:
    features: Features
    stretches: Stretches
    unknown: pl.DataFrame
    """The distinct ids that were not fitted."""
    instance: Ints
    """Each row's place among the fitted instances, or −1."""
    complete: Flags
    """Where no feature is missing, or the gaps are filled."""
    with_gaps: list[str]
    notices: list[Notice]


class RowsToPredict:
    """`read` takes the `runs` in any order, and `count` in theirs. The `notices` come last."""

    def __init__(
        self, table: Table, request: Request, known: Ids, before: DataSettings, rest: Iterable[Table] = ()
    ) -> None:
        """`known` are the fitted instances, and `before` describes their table. The `rest` continue `table`."""
        fitted = known.frame
        self.table = table = table.following(earlier := ReadOptions(**before.lasting_options))
        try:
            self._names = [table.resolve(name) for name in (*fitted.columns, *request.features)][
                : fitted.width
            ]
        except InputError as error:
            raise InputError(
                f"The rows to predict need every column that the models use. {error.message}"
            ) from None
        self._request, self._known = request, known
        self._zones = [table.zones.get(name) for name in self._names]
        rows = max(CELLS_IN_A_RUN // (len(table.columns) + 3), 1)
        runs = chain(
            table.runs(rows) if table.is_lazy and table.height > rows else [table],
            (each.following(earlier) for each in rest),
        )
        first = list(islice(runs, 2))
        self.runs, self.has_several = chain(first, runs), len(first) > 1
        self._found, self._unknown = np.zeros(len(fitted), dtype=bool), list[pl.DataFrame]()
        self._notices = list(map(advice, table.notes))
        self._with_gaps: dict[str, None] = {}
        self._incomplete = self.unknown_rows = 0

    def read(self, run: Table) -> NewRows:
        request = self._request
        features, frame = read_features(run, request.features, request.text or (), request.fills)
        stretches = run.stretches(self._known.frame.columns)
        places = places_among(self._known, Ids(stretches.ids, self._zones))
        unknown = frames.rows(stretches.ids, places < 0)
        whose = TO_PREDICT + f" in the {run.height:,} from {run.place(0)} on" * self.has_several
        return NewRows(
            with_times(features, run, request.period),
            stretches,
            hashing.afresh(frames.rows(unknown, hashing.first_seen(unknown)[1])),
            np.repeat(places, stretches.lengths),
            frames.complete(frame) | request.fills,
            [column.name for column in frame if column.null_count()],
            [
                *map(advice, run.notes),
                *unlike(request.ranges, request.levels, features, np.arange(run.height), whose),
            ],
        )

    def count(self, new: NewRows) -> None:
        is_known = new.instance >= 0
        self._found[new.instance[is_known]] = True
        self._unknown += [new.unknown] * bool(len(new.unknown))
        self.unknown_rows += int((~is_known).sum())
        self._incomplete += int((~new.complete).sum())
        self._with_gaps |= dict.fromkeys(new.with_gaps)
        self._notices = distinct([*self._notices, *new.notices])

    def notices(self, predicts_unseen: bool) -> list[Notice]:
        """Raises if an unknown instance may be a fitted one."""
        notes, unknown = [], pl.concat(self._unknown) if self._unknown else pl.DataFrame()
        if len(unknown):
            found = np.flatnonzero(self._found)
            new = Ids(pl.concat([self._known.frame[found], unknown]), self._zones)
            if pair := doubtful_pair(self._known, new, np.append(found, np.full(len(unknown), -1))):
                doubt = (
                    f"The rows to predict have the instance {pair[1]!r}, and the fitted ones have {pair[0]!r}"
                )
                if set(self._names).isdisjoint(self.table.options.categorical):
                    raise InputError(
                        f"{doubt}, which may be the same. Spell them alike, or give "
                        f"{option('categorical', self._names)} to keep them apart."
                    )
                notes.append(f"{doubt}, which are kept apart.")
        if len(unknown) and not predicts_unseen:
            names = listed(
                map(hashing.readable, hashing.keys(unknown).fill_null("").unique(maintain_order=True))
            )
            notes.append(
                f"No prediction for {counted(self.unknown_rows, 'row')} of instances with no training rows: {names}."
            )
        if self._incomplete and not predicts_unseen:
            lacking = counted(self._incomplete, "row")
            notes.append(f"No prediction for {lacking} with a value missing in {listed(self._with_gaps)}.")
        return [*self._notices, *map(advice, notes)]
