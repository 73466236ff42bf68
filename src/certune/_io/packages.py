"""Read the files of Stata, SPSS and SAS."""

import io
import re
from typing import Any

import polars as pl

from certune._errors import InputError
from certune._io.cells import Cells, as_text, tidy_name
from certune._io.limits import check_columns
from certune._io.options import ReadOptions
from certune._io.parts import Origin, Part
from certune._io.unpacking import first_line
from certune._notices import option

# Each group is named after pyreadstat's reader for it.
PACKAGE = re.compile(
    rb"(?P<dta><stata_dta>|[\x68-\x73][\x01\x02]\x01\0)|(?P<sav>\$FL[23]@)"
    rb"|(?P<sas7bdat>\0{12}\xc2\xea\x81\x60)|(?P<xport>HEADER RECORD\*{7}LIB)"
)


def read_package(content: bytes, kind: str, name: str, options: ReadOptions) -> Part:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    try:
        frame, about = read(io.BytesIO(content), output_format="polars", encoding=options.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"Cannot read {name} ({first_line(error)}). Copy it again, or give {option('encoding')} "
            "if its text is at fault."
        ) from None
    check_columns(frame.width, name)
    cells = {}
    for column in frame.get_columns():
        is_single = about.readstat_variable_types[column.name] == "float" and column.dtype.is_float()
        values = column.alias("").cast(pl.Float32 if is_single else column.dtype)
        cells[tidy_name(column.name)] = _labelled(values, about.variable_value_labels.get(column.name, {}))
    return Part(cells, [Origin(name, frame.height)])


def _labelled(values: pl.Series, labels: dict[Any, str]) -> Cells:
    """Categories if every value has a label of its own. An age with a label for its top value is a number."""
    if not labels or not values.dtype.is_numeric():
        return Cells(values)
    codes = values.drop_nulls().unique().sort()
    levels = [labels.get(code, "") for code in codes]
    if not all(levels) or len(set(levels)) < len(levels):
        return Cells(values)
    return Cells(as_text(values).replace(as_text(codes), levels).cast(pl.Enum(levels)), codes=values)
