"""A scenario of ASlib, the algorithm selection library (Bischl and others, 2016)."""

import math
from pathlib import Path
from typing import Any

import arff  # type: ignore[import-untyped]
import numpy as np
import polars as pl
import yaml  # type: ignore[import-untyped,unused-ignore]

from certune._arrays import Floats
from certune._errors import InputError, listed
from certune._notices import option
from certune._select.scenario import Scenario

_PENALTY = 10  # times the limit, for a run that did not finish: PAR10
_ID = "instance_id"


def read_scenario(folder: Path) -> Scenario:
    if not (file := folder / "description.txt").is_file():
        raise InputError(
            f"{folder} is no ASlib folder: it has no description.txt. "
            f"With a table of costs, give {option('features')} too."
        )
    try:
        return _scenario(folder, yaml.safe_load(_text(file)))
    except InputError:
        raise
    except (
        yaml.YAMLError,
        pl.exceptions.PolarsError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise InputError(
            f"{folder} does not follow ASlib's format: {cause}. Check description.txt against the tables."
        ) from None


def _scenario(folder: Path, description: dict[str, Any]) -> Scenario:
    measure, kind, maximize = (
        np.ravel(description[key])[0] for key in ("performance_measures", "performance_type", "maximize")
    )
    runs = _read(folder / "algorithm_runs.arff")
    ids, algorithms = runs[_ID].unique().sort(), runs["algorithm"].unique().sort()
    places = tuple(each.search_sorted(runs[each.name]).to_numpy().astype(int) for each in (ids, algorithms))
    np.add.at(repeats := np.zeros((len(ids), len(algorithms))), places, 1)
    for row, column in np.argwhere(repeats == 0)[:1].tolist():
        raise InputError(f"algorithm_runs.arff has no run of {algorithms[column]!r} on {ids[row]!r}. Add it.")

    def by_instance(values: Floats) -> Floats:
        np.add.at(sums := np.zeros(repeats.shape), places, values)
        return np.asarray(sums / repeats)

    steps = _default_steps(description)
    provided = (name for step in steps for name in description["feature_steps"][step]["provides"])
    features = _by_id(folder / "feature_values.arff", ids, list(dict.fromkeys(map(str, provided))))
    values = runs[str(measure)].cast(pl.Float64).to_numpy()
    charged = clip = None
    if kind == "runtime":
        limit = description.get("algorithm_cutoff_time")
        limit = math.inf if limit in (None, "?") else float(limit)
        values = np.where((runs["runstatus"] == "ok").fill_null(False).to_numpy(), values, np.nan)

        def penalised(times: Floats) -> Floats:
            return by_instance(np.where(times <= limit, times, _PENALTY * limit))

        costs, clip = penalised(values), _PENALTY * limit if limit < math.inf else None
        if (file := folder / "feature_costs.arff").exists():
            paid = np.nansum(_by_id(file, ids, steps).cast(pl.Float64).to_numpy(), axis=1)
            if (file := folder / "feature_runstatus.arff").exists():
                is_presolved = (_by_id(file, ids, steps).to_numpy() == "presolved").any(axis=1)
                values = np.where(is_presolved[places[0]], 0.0, values)
            charged = penalised(values + paid[places[0]])
    else:
        costs = by_instance(-values if str(maximize).lower() == "true" else values)
        costs = np.where(np.isnan(costs), np.fmax.reduce(costs, axis=1, keepdims=True), costs)
    for row in np.flatnonzero(~np.isfinite(costs).all(axis=1))[:1].tolist():
        raise InputError(
            f"A run on {ids[row]!r} has no cost. Give it one, or give algorithm_cutoff_time in description.txt."
        )
    folds = None
    if (file := folder / "cv.arff").exists():
        folds = _by_id(file, ids, ["fold"], repeated=False)["fold"].cast(pl.Int64).fill_null(0).to_numpy()
    return Scenario(algorithms.to_list(), costs, features, ids, charged, clip, folds, [_ID])


def _default_steps(description: dict[str, Any]) -> list[str]:
    """With those that they require."""
    steps = list(description.get("default_steps") or description["feature_steps"])
    for step in steps:
        required = np.ravel(description["feature_steps"][step].get("requires") or []).tolist()
        steps += [each for each in required if each not in steps]
    return steps


def _by_id(file: Path, ids: pl.Series, names: list[str], repeated: bool = True) -> pl.DataFrame:
    """A row for each of `ids`. Repetitions of a number are averaged, or else the first counts."""
    table, names = _read(file), list(map(str, names))
    if lacking := [name for name in names if name not in table.columns]:
        raise InputError(f"{file} has no attribute {listed(lacking)}, which the scenario needs. Add it.")
    if absent := sorted(set(ids) - set(table[_ID])):
        raise InputError(
            f"{file} has no row for {listed(absent, most=3)}. Add one, with ? for what is unknown."
        )
    table = table.sort("repetition", maintain_order=True) if "repetition" in table.columns else table
    columns = (pl.nth(table.get_column_index(name)) for name in names)
    merged = table.group_by(_ID).agg(
        column.mean() if repeated and table[name].dtype == pl.Float64 else column.first()
        for name, column in zip(names, columns, strict=True)
    )
    return ids.to_frame().join(merged, on=_ID, how="left", maintain_order="left").drop(_ID)


def _read(file: Path) -> pl.DataFrame:
    try:
        content = arff.loads(_text(file))
    except arff.ArffException as error:
        raise InputError(f"Cannot read {file}: {error} Mend that line.") from None
    if not content["data"]:
        raise InputError(f"There are no rows of data in {file}. Check how it was made.")
    columns = []
    for (name, kind), values in zip(content["attributes"], zip(*content["data"], strict=True), strict=True):
        if kind not in ("NUMERIC", "REAL", "INTEGER"):
            columns.append(pl.Series(name, values, pl.String))
        elif name in (_ID, "algorithm"):
            columns.append(pl.Series(name, [f"{value:.17g}" for value in values]))
        else:
            columns.append(pl.Series(name, values, pl.Float64, strict=False).fill_nan(None))
    return pl.DataFrame(columns)


def _text(file: Path) -> str:
    try:
        try:
            return file.read_text(encoding="utf-8-sig")
        except UnicodeError:  # Weka writes in the machine's own encoding
            return file.read_text(encoding="latin-1")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. An ASlib folder needs it.") from None
