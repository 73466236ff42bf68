"""Open files and frames as tables, sending each file to the reader for its format."""

import codecs
import io
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from certune._errors import InputError
from certune._forks import require_live_threads
from certune._io import spooling
from certune._io.decoding import to_utf8
from certune._io.delimited import read_delimited, read_pieces
from certune._io.json_lines import read_json
from certune._io.limits import check_file_size
from certune._io.options import ReadOptions
from certune._io.packages import PACKAGE, read_package
from certune._io.parquet import ParquetPart, reading
from certune._io.parts import Origin, Part
from certune._io.paths import File, find_files
from certune._io.table import Table
from certune._io.unpacking import decompressed, read_all, unpack, unpacking
from certune._io.workbook import read_workbook

_DEFAULTS = ReadOptions()
# The byte after the magic word starts Thrift data, and sets Parquet apart from a column called PAR1.
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*(?:\{|\]\s*$))')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.(?:gz|bz2|xz|zip|zst))?$", re.I)
_MARKUP = re.compile(rb"\s*<(?:\?xml|!doctype|html|table)\b", re.I)
# Three control characters early on, in what is not UTF-16 or UTF-32.
_BINARY = re.compile(rb"(?!\xff\xfe|\xfe\xff|.?\0.\0|\0\0)(?:.{0,40}?[\x01-\x08\x0e-\x19]){3}", re.S)


def open_table(
    paths: str | Path | Sequence[str | Path], options: ReadOptions = _DEFAULTS, *, verbatim: bool = True
) -> Table:
    """The rows of these files and folders, one after another. "-" is standard input.

    Unless `verbatim`, long text may forget how it spelt its floats.
    """
    require_live_threads()
    return _table(*find_files(paths), options, verbatim)


def open_pieces(
    paths: str | Path | Sequence[str | Path], options: ReadOptions = _DEFAULTS
) -> Iterator[Table]:
    """The same rows for a single pass, in which one file of long text needs no copy on disk."""
    require_live_threads()
    files, notes = find_files(paths)
    if len(files) > 1:  # which settle each other's doubts
        yield _table(files, notes, options, True)
        return
    parts: list[Part] = []
    for part in _parts(files, options, spooling.Spool(options, True)):
        if part.height and any(each.height for each in parts):
            yield Table(parts, options, notes)
            parts = []
        parts.append(part)
    yield Table(parts, options, notes)


def _table(files: list[File], notes: list[str], options: ReadOptions, verbatim: bool) -> Table:
    spool = spooling.Spool(options, verbatim)
    parts = [spool.stored(part) for part in _parts(files, options, spool)]
    parts = [spool.stored(part) for part in parts]  # those that came before it was needed
    # Joined files are read as one, which is faster and lets each settle the others' doubts.
    runs = groupby(parts, lambda part: (type(part), part.layout(), tuple(part.origins[0].folders)))
    joined = [first.joined(rest) if rest else first for first, *rest in (run for _, run in runs)]
    return Table(joined, options, notes)


def frame_table(frame: Any, options: ReadOptions = _DEFAULTS) -> Table:
    """The rows of a pandas, Polars or Arrow table, or of any other frame that Narwhals takes."""
    from certune._io.frames import read_frame  # only frames need Narwhals

    require_live_threads()
    return Table([read_frame(frame, Origin("the data frame", 0, "position", first=0))], options, [])


def _parts(files: list[File], options: ReadOptions, spool: spooling.Spool) -> Iterator[Part]:
    for file in files:
        for part in _read(file, options, spool):
            part.origins[0].folders = file.folders
            yield part


def _read(file: File, options: ReadOptions, spool: spooling.Spool) -> Iterator[Part]:
    if file.path is None:
        yield _read_content(_standard_input(), file.name, options, spool)
        return
    try:
        with file.path.open("rb") as stream:
            if file.path.is_file():
                if _PARQUET.match(stream.peek(5)):
                    yield ParquetPart(file.path, file.name)
                    return
                if _is_long_text(file.path, file.name):
                    spool.bytes += spooling.MOST_BYTES_HELD + 1
                    text = decompressed(stream, stream.peek(10))
                    yield from read_pieces(spooling.pieces(text, file.name), file.name, options)
                    return
                check_file_size(file.path.stat().st_size, file.name)
            content = read_all(stream, file.name)
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror}. Check the path.") from None
    yield _read_content(content, file.name, options, spool)


def _is_long_text(path: Path, name: str) -> bool:
    """Whether it is too long to hold, and is delimited text that can be cut at its line feeds."""
    if path.stat().st_size < spooling.MOST_BYTES_HELD // 64 or _JSON_NAME.search(name):
        return False
    with path.open("rb") as stream, unpacking(name):
        text = decompressed(stream, stream.peek(10))
        head = text.read(2**22)
        start = head[:4096].removeprefix(codecs.BOM_UTF8)
        if (
            b"\0" in start
            or b"\n" not in head
            or any(each.match(start) for each in (_BINARY, _JSON, _MARKUP, PACKAGE))
        ):
            return False
        return text.seek(spooling.MOST_BYTES_HELD) == spooling.MOST_BYTES_HELD and bool(text.read(1))


def _standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe a table in, or name a file.")
    stream = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())
    return read_all(stream, "standard input")


def _read_content(content: bytes, name: str, options: ReadOptions, spool: spooling.Spool) -> Part:
    """Read a whole file's bytes, whatever their format."""
    content, is_workbook = unpack(content, name)
    if is_workbook:
        return read_workbook(content, name, options)
    if _PARQUET.match(content):
        return ParquetPart(content, name)
    if package := PACKAGE.match(content):
        return read_package(content, str(package.lastgroup), name, options)
    if content.startswith(b"ARROW1\0"):
        from certune._io.frames import read_frame

        with reading(name, "Feather"):
            return read_frame(pl.read_ipc(content), Origin(name, 0))
    if content[257:263] in (b"ustar\0", b"ustar ") and b"\0" in content[:257]:
        raise InputError(f"{name} is a tar archive. Unpack it and give the files or folder.")
    if not options.encoding and _BINARY.match(content):
        raise InputError(
            f"{name} is not a kind of table that certune reads. Save it as CSV, Excel or Parquet."
        )
    content, notes = to_utf8(content, name, options.encoding)
    if _MARKUP.match(content):
        raise InputError(f"{name} is a web page or XML, not a table. Save it as CSV or as an .xlsx workbook.")
    is_json = _JSON.match(content) or _JSON_NAME.search(name)
    part = read_json(content, name) if is_json else read_delimited(content, name, options)
    part.origins[0].notes += notes
    spool.bytes += len(content) * (not is_json)
    return part
