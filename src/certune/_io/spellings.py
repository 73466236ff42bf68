"""One id or label that programs write in several ways."""

import re

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from certune._io.cells import without_exponents
from certune._io.dates import is_date, read_dates
from certune._io.missing import AMONG_NUMBERS

_TRUTHS = {"true": "1", "false": "0"}
_WHOLE_FLOAT = r"^(-?[1-9][0-9]*|0)[.,](?:00?|0{4,})$"  # 7.000 may be seven thousand
_FROM_R = r"^-?[1-9](?:\.[0-9]+)?[eE]\+[0-9]{2}$"  # 1E5 may be a code
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MOST_SHAPES = 50
_WHOLE, _NUMBER = re.compile("0|-?[1-9][0-9]*"), re.compile("[-+0-9.,' eE]*")
_WORD = re.compile("[!-~]+(?: [!-~]+)*")


def meanings(names: pl.Series, zone: str | None = None) -> pl.Series:
    """A text for each name that is equal where they surely mean the same. `zone` is that of bare dates."""
    names = names.alias("")
    if len(distinct := names.drop_nulls().unique()) <= 8 and are_truths(distinct):
        return names.str.to_lowercase().replace(_TRUTHS)
    names = names.str.replace(_WHOLE_FLOAT, "${1}")
    if len(short := names.filter(names.str.contains(_FROM_R)).unique()):
        names = names.replace(short, without_exponents(short))
    if not names.str.contains(f"^{_DAY}" + "[ T]" * (zone is None)).any():
        return names
    local = names.str.replace(f"^({_DAY})T", "${1} ").str.replace(
        f"^({_DAY} [0-9]{{2}}:[0-9]{{2}})($|[Z+-])", "${1}:00${2}"
    )
    instants = local.str.replace("(?:Z| UTC)$", "+00:00").str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f%#z", time_unit="ns", time_zone="UTC", strict=False
    )
    if zone is not None:
        days = local.str.to_datetime("%Y-%m-%d", time_unit="ns", strict=False)
        midnights = days.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        instants = instants.fill_null(midnights.dt.convert_time_zone("UTC"))
    naive = local.str.replace(rf"^({_DAY} [0-9:]{{8}})\.0+$", "${1}").str.strip_suffix(" 00:00:00")
    return instants.dt.to_string("%Y-%m-%d %H:%M:%S%.fZ").fill_null(naive)


def is_whole(name: str) -> bool:
    """Written in the one way that all programs write a whole number."""
    return _WHOLE.fullmatch(name) is not None


def is_word(name: str) -> bool:
    """Whether only a name with the same letters, in another case or width, could be taken for it."""
    return (
        _WORD.fullmatch(name) is not None
        and not _NUMBER.fullmatch(name)
        and name.lower() not in AMONG_NUMBERS
        and name.lower() not in _TRUTHS
        and not is_date(name)
    )


def are_truths(names: pl.Series) -> bool:
    return bool(names.str.contains(r"^(?:true|True|TRUE|false|False|FALSE|[01])$").all())


def look_alike(ids: pl.DataFrame, source: ArrayLike) -> tuple[int, int] | None:
    """Two rows of different sources, with different ids that a program may have made one from the other.

    A source that holds both spellings of any id shows that such ids are distinct, and then there is no pair.
    """
    for date_order in ("dmy", "mdy"):
        loose, has_dates = zip(*(_loosely(column.alias(""), date_order) for column in ids), strict=True)
        rows = pl.DataFrame(
            {"id": _packed(ids.get_columns()), "loose": _packed(list(loose)), "source": np.asarray(source)}
        )
        rows = rows.with_row_index("row").unique(["id", "source"], keep="first", maintain_order=True)
        rows = rows.filter(pl.col("id").n_unique().over("loose") > 1)
        if len(rows) and not rows.select("loose", "source").is_duplicated().any():
            first = rows.filter(pl.col("loose") == pl.col("loose").first())
            other = first.filter(pl.col("id") != pl.col("id").first())
            return first["row"][0], other["row"][0]
        if not any(has_dates):
            break
    return None


def _packed(columns: list[pl.Series]) -> pl.Series:
    return pl.select(pl.concat_str([pl.lit(each) for each in columns], separator="\x1f")).to_series()


def _loosely(names: pl.Series, date_order: str) -> tuple[pl.Series, bool]:
    """Without what a spreadsheet changes: zeros, separators, letter case and the form of a date."""
    distinct = names.drop_nulls().unique(maintain_order=True)
    loose = (
        distinct.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace(r"^\+?0*([0-9]+(?:\.[0-9]*[1-9])?)(?:\.?0*)??$", "${1}")
    )
    grouped = distinct.str.contains("^[1-9][0-9]{0,2}(?:[, '][0-9]{3})+$")
    loose = loose.str.replace_all("[, ']", "").zip_with(grouped, loose)
    # Dates that one program wrote have one shape, but for their leading zeros.
    shapes = distinct.str.replace_all("[0-9]{4}", "Y").str.replace_all(r"[0-9]+|[^\W0-9Y]+", "x")
    has_dates = False
    for shape in shapes.unique() if 1 < shapes.n_unique() <= _MOST_SHAPES else ():
        places = (shapes == shape).arg_true()
        if len(shape) > 2 and is_date(distinct[places[0]]):
            keys = read_dates(distinct.gather(places), None if shape[0] == "Y" else date_order)
            if isinstance(keys, pl.Series):
                loose = loose.scatter(places, "\0" + keys.cast(pl.String))
            has_dates = True
    return names.replace_strict(distinct, loose, default=None, return_dtype=pl.String), has_dates
