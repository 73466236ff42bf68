"""Opening what was saved: a result, and the fitted models if they lie beside it."""

from pathlib import Path
from typing import Any

import polars as pl

from certune._data.compatibility import require_same_roles
from certune._data.source import Range
from certune._deploy.fitted import Fitted
from certune._deploy.monitor import Watch
from certune._models import catalogue
from certune._models.learner import Tunable
from certune._models.rows import RowSolution
from certune._run.result import Result
from certune._store import saved_models, storage

_MISFITS = (LookupError, TypeError, ValueError, AttributeError)


def load(path: str | Path, *, model: Tunable | None = None) -> Any:
    """Open a saved result, or the fitted models that were saved with one.

    Nothing that it names is imported or run, so a model of your own comes as `model`.
    """
    result = load_result(path, model)
    if (fitted := load_fitted(path, result)) is None:
        return result
    fitted._watch = Watch.read(storage.beside(path, "monitor.json"))
    return fitted


def load_result(path: str | Path, model: Tunable | None = None) -> Result:
    stored = storage.read(path)
    record, data = stored.record, stored.record.settings.data
    if record.settings.model is None:
        return Result(stored, model)
    try:
        solution = catalogue.model_class(record.model)._rebuilt(record.settings.model)._saved_solution(record)
        if not record.certificate.floor < record.certificate.clip:
            raise ValueError("H is not above the least loss")
        if isinstance(solution, RowSolution):
            require_same_roles(data, data, solution.preprocessing.classes)
    except _MISFITS as error:
        raise storage.damaged(storage.files(path)[0], f"its parts do not fit together ({error})") from None
    return Result(stored, solution)


def load_fitted(path: str | Path, result: Result) -> Fitted | None:
    if not (file := storage.models_file(path, result._record)).exists():
        return None
    solution, (header, arrays) = result._row_solution(), saved_models.read(file)
    try:
        models = solution.restored(pl.DataFrame(header.ids, dict.fromkeys(header.ids, pl.String)), arrays)
        ranges = {name: Range(*each) for name, each in header.ranges.items()}
    except (*_MISFITS, pl.exceptions.ShapeError) as error:
        raise storage.damaged(file, f"its parts do not fit together ({error})") from None
    return Fitted(result, models, header.columns, header.data, ranges, header.latest)
