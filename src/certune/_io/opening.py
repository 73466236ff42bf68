"""Open files and frames as tables, sending each file to the reader for its format."""

import io
import re
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from certune._errors import InputError
from certune._io.decoding import to_utf8
from certune._io.delimited import read_delimited
from certune._io.json_lines import read_json
from certune._io.limits import check_file_size
from certune._io.options import ReadOptions
from certune._io.parquet import ParquetPart
from certune._io.parts import Part
from certune._io.sources import Source, find_sources
from certune._io.table import Table
from certune._io.unpacking import read_all, unpack

_DEFAULTS = ReadOptions()
# The byte after the magic word starts Thrift data, and sets Parquet apart from a column called PAR1.
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*(?:\{|\]\s*$))')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.(?:gz|bz2|xz|zip|zst))?$", re.I)
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|table)\b", re.I)


def open_table(sources: str | Path | Sequence[str | Path], options: ReadOptions = _DEFAULTS) -> Table:
    """The rows of these files and folders, one after another. "-" is standard input."""
    files, notes = find_sources(sources)
    parts = []
    for source in files:
        part = _read(source, options)
        part.origins[0].folders = source.folders
        parts.append(part)
    # Joined files are read as one, which is faster and lets each settle the others' doubts.
    runs = groupby(parts, lambda part: (type(part), part.layout(), tuple(part.origins[0].folders)))
    joined = [first.joined(rest) if rest else first for first, *rest in (run for _, run in runs)]
    return Table(joined, options, notes)


def frame_table(frame: Any, options: ReadOptions = _DEFAULTS) -> Table:
    """The rows of a pandas, Polars or Arrow table, or of any other frame that Narwhals takes."""
    from certune._io.frames import read_frame  # only frames need Narwhals

    return Table([read_frame(frame)], options, [])


def _read(source: Source, options: ReadOptions) -> Part:
    try:
        if source.path is None:
            return read_content(_standard_input(), source.name, options)
        with source.path.open("rb") as file:
            if source.path.is_file():
                if _PARQUET.match(file.peek(5)):
                    return ParquetPart(source.path, source.name)
                check_file_size(source.path.stat().st_size, source.name)
            content = read_all(file, source.name)
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}. Check the path.") from None
    return read_content(content, source.name, options)


def _standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe a table in, or name a file.")
    stream = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())
    return read_all(stream, "standard input")


def read_content(content: bytes, name: str, options: ReadOptions) -> Part:
    """Read a whole file's bytes, whatever their format."""
    content, is_workbook = unpack(content, name)
    if is_workbook:
        from certune._io.workbook import read_workbook  # fastexcel loads pyarrow if it can

        return read_workbook(content, name, options)
    if _PARQUET.match(content):
        return ParquetPart(content, name)
    content, notes = to_utf8(content, name, options.encoding)
    if _MARKUP.match(content):
        raise InputError(f"{name} is a web page or XML, not a table. Save it as CSV or as an .xlsx workbook.")
    is_json = _JSON.match(content) or _JSON_NAME.search(name)
    part = read_json(content, name) if is_json else read_delimited(content, name, options)
    part.origins[0].notes += notes
    return part
