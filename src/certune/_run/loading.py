"""Opening what was saved: a result, and the fitted models if they lie beside it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import polars as pl

from certune._data.compatibility import require_same_roles
from certune._deploy.fitted import Fitted
from certune._deploy.models import InstanceModels
from certune._deploy.watch import Watch
from certune._models import catalogue
from certune._models.custom.custom import with_features
from certune._models.rows import RowLearned
from certune._models.series.model import NAME as FORECASTER
from certune._run.result import Result
from certune._select import selection
from certune._store import saved_models, storage


def load(path: str | Path, *, model: object = None, features: Callable[[Any], Any] | None = None) -> Any:
    """Open a saved `Result`, the `Fitted` models that were saved with one, or a `Selection`.

    Nothing that it names is imported or run, so a model of your own comes as `model`, and a portfolio's
    function as `features`.
    """
    if selection.is_saved(path):
        return selection.Selection.read(path)
    result = load_result(path, with_features(model, features))
    return load_fitted(path, result, storage.beside(path, "monitor.json")) or result


def load_result(path: str | Path, model: object = None) -> Result:
    stored = storage.read(path)
    record, data = stored.record, stored.record.settings.data
    if record.settings.model is None:
        return Result(stored, model)
    try:
        learned = (
            result := Result(stored, catalogue.built_in(record.model, record.settings.model))
        ).restored()
        if not record.certificate.floor < record.certificate.clip:
            raise ValueError("H is not above the least loss")
        if isinstance(learned, RowLearned):
            require_same_roles(data, data, learned.design.classes)
    except storage.MISFITS as error:
        raise storage.misfit(storage.files(path)[0], error) from None
    return result


def load_fitted(path: str | Path, result: Result, watch: Path | None = None) -> Fitted | None:
    if not (file := storage.models_file(path, result.record)).exists():
        return None
    origin = {file.resolve(): saved_models.revision(file)}
    ids, rows, arrays = saved_models.read(file, result.record)
    models: Any
    try:
        named = pl.DataFrame(ids, dict.fromkeys(ids, pl.String))
        if result.record.model == FORECASTER:
            from certune._deploy.series import Series

            models = Series.restored(
                cast(Any, result.restored()), named, len(rows.data.roles["instance"]), arrays
            )
        else:
            models = InstanceModels.restored(result.of_rows().with_levels(rows.levels), named, arrays)
    except (*storage.MISFITS, pl.exceptions.ShapeError) as error:
        raise storage.misfit(file, error) from None
    return Fitted(result, models, rows, Watch.read(watch) if watch else None, origin)
