"""Read CSV, TSV and their kin as text.

Polars does the parsing. It fills short rows with nulls and takes a quote anywhere as the start of a quoted
cell, so the quoting is first made regular and each row's cells are counted.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from certune._arrays import Flags, Ints
from certune._errors import InputError
from certune._io.cells import Cells, shown
from certune._io.decoding import to_utf8
from certune._io.dialect import Dialect, find_dialect, find_notes
from certune._io.layout import table_below
from certune._io.limits import TEXT_CELL_BYTES, check_columns
from certune._io.options import ReadOptions
from certune._io.parts import Origin, Part
from certune._memory import check_memory
from certune._notices import option

_CHUNK_BYTES = 2**20
_ROW_BYTES = 80  # the arrays of _Rows, while they are built
_WIDE = 500
_QUOTED = rb'"(?:[^"]++|"")*+"'
_ROW = rb"(?:(?<![^%%b ])%b|[^\n])*+\n?" % _QUOTED


@dataclass(frozen=True)
class _Rows:
    """Where each row lies in the text. The header is row 0."""

    text: bytes
    starts: Ints
    ends: Ints
    widths: Ints
    lines: Ints

    def __getitem__(self, row: int) -> bytes:
        return self.text[self.starts[row] : self.ends[row]]


def read_delimited(content: bytes, name: str, options: ReadOptions) -> Part:
    """Read UTF-8 text whose lines end in a line feed."""
    dialect = find_dialect(content, name, options)
    return _read_rows(content[dialect.header_start :], dialect, dialect.header_line, True, name, options)


def read_pieces(pieces: Iterable[tuple[bytes, bool]], name: str, options: ReadOptions) -> Iterator[Part]:
    """Read a file's bytes, some whole rows at a time. Each piece says whether it is the last."""
    dialect, header, above, encoding = None, b"", 0, options.encoding
    for piece, is_last in pieces:
        encoding = "utf_8" if piece.startswith(codecs.BOM_UTF8) else encoding
        content, notes = to_utf8(piece, name, encoding, above)
        if dialect is None:
            dialect = find_dialect(content, name, options)
            text, line = content[dialect.header_start :], dialect.header_line
            header = re.match(_ROW % re.escape(dialect.separator.encode()), text)[0]  # type: ignore[index]
        else:
            text, line = header + content, above + 1 - header.count(b"\n")
        part = _read_rows(text, dialect, line, is_last, name, options)
        part.origins[0].notes += notes
        above += _lines(content)
        yield part


def _read_rows(
    text: bytes, dialect: Dialect, line: int, is_last: bool, name: str, options: ReadOptions
) -> Part:
    """`text` is the header and some rows, numbered as if it started at `line`."""
    separator = dialect.separator
    footer = find_notes(text, separator) if is_last else None
    text = text[:footer]
    text = _with_regular_quotes(text if text.endswith(b"\n") else text + b"\n", separator, name, line)
    rows = _find_rows(text, separator, line, name)
    is_unbroken, rows.lines[0] = rows.lines[-1] == line + len(rows.lines) - 1, dialect.header_line
    named = int(rows.widths[0])
    check_columns(named, name)
    width = _check_widths(rows, separator, name)
    # Twice over, because Polars grows its buffers by doubling.
    check_memory(2 * (len(rows.ends) * max(width, named) * TEXT_CELL_BYTES + len(text)), name)

    grid = (_parse_wide if named > _WIDE else _parse)(rows, separator, max(width, named))
    header = [(column[0] or "").strip() for column in grid]
    body = [Cells(column.slice(1)) for column in grid]
    if width < named and any(header[width:]):
        raise _ragged(rows, _first_of_width(rows, width), name)
    if width > named and (body[-1].values.str.strip_chars().str.len_bytes() > 0).any():
        if not _has_row_names(rows, body[0].values, separator):
            raise _ragged(rows, _first_of_width(rows, width), name)
        header = ["", *header[:-1]]

    origin = Origin(name, len(rows.ends) - 1, "line", first=line + 1, header_line=dialect.header_line)
    if not is_unbroken:
        origin.lines = pl.Series(rows.lines[1:])
    if dialect.skipped_text:
        origin.notes.append(
            f"Took line {dialect.header_line} of {name} as the header, and left out what is above."
        )
    if footer is not None:
        line += text.count(b"\n")
        origin.notes.append(f"Left out the notes from line {line} of {name} on.")
    return table_below(header, body, origin, options, separator)


def _lines(text: bytes) -> int:
    """Several times quicker than `count`."""
    data = np.frombuffer(text, np.uint8)
    return sum(
        int(np.count_nonzero(data[at : at + _CHUNK_BYTES] == 10)) for at in range(0, len(data), _CHUNK_BYTES)
    )


def _with_regular_quotes(text: bytes, separator: str, name: str, first_line: int) -> bytes:
    """The same cells, with quotes only around whole cells and doubled inside them."""
    if separator == " ":  # columns may be lined up with runs of spaces
        runs = rb"((?<![^ \n])%b)|(?<![^\n]) ++| ++(?=\n)|( ) *+" % _QUOTED
        text = re.sub(runs, rb"\1\2", text)
    if b'"' not in text:
        return text
    ends = re.escape(separator.encode()) + rb"\n"
    cell_start, cell_end = rb"(?<![^%b])" % ends, rb"(?=[%b])" % ends
    if re.fullmatch(rb'(?:[^"]*+%b%b%b)*+[^"]*+' % (cell_start, _QUOTED, cell_end), text):
        return text

    def mend(cell: re.Match[bytes]) -> bytes:
        if cell[1]:
            return cell[1]
        if cell[0].lstrip(b" ").startswith(b'"'):
            line = first_line + text.count(b"\n", 0, cell.start())
            raise InputError(
                f"The quote that opens {shown(cell[0].decode())} at line {line} of {name} does not close "
                'at the end of a cell. Put the whole cell in quotes, and double any quote ("") inside it.'
            )
        return b'"%b"' % cell[0].replace(b'"', b'""')  # an inch mark, as in 5" pipe

    padding = b"" if separator == " " else b" *+"
    with_quotes = rb'%b(?:%b(%b)%b%b|[^"%b]*+"[^%b]*+)'
    return re.sub(with_quotes % (cell_start, padding, _QUOTED, padding, cell_end, ends, ends), mend, text)


def _find_rows(text: bytes, separator: str, first_line: int, name: str) -> _Rows:
    data, has_quotes = np.frombuffer(text, np.uint8), b'"' in text
    ends, cuts_so_far, last_lines = [], [], []
    cuts_before, lines_before, inside = 0, 0, False
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        breaks, cuts = np.flatnonzero(chunk == ord("\n")), chunk == ord(separator)
        row_ends = np.arange(len(breaks))
        if has_quotes:
            quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ inside
            row_ends, cuts, inside = row_ends[~quoted[breaks]], cuts & ~quoted, bool(quoted[-1])
        ends.append(start + breaks[row_ends])
        cuts_so_far.append(cuts_before + _counted_before(cuts, breaks[row_ends]))
        last_lines.append(lines_before + row_ends)
        cuts_before, lines_before = cuts_before + int(np.count_nonzero(cuts)), lines_before + len(breaks)
        check_memory(lines_before * _ROW_BYTES, name)
    all_ends = np.concatenate(ends)
    return _Rows(
        text,
        starts=np.concatenate([[0], all_ends[:-1] + 1]),
        ends=all_ends,
        widths=np.diff(np.concatenate(cuts_so_far), prepend=0).astype(np.int64) + 1,
        lines=first_line + np.concatenate([[0], np.concatenate(last_lines)[:-1] + 1]),
    )


def _counted_before(flags: Flags, places: Ints) -> Ints:
    """The flags before each place, counted 64 at a time."""
    packed = np.packbits(flags, bitorder="little")
    words = np.pad(packed, (0, -len(packed) % 8)).view("<u8")
    word, bit = np.divmod(places, 64)
    from_there = np.bitwise_count(words[word] >> bit.astype(np.uint64))
    return np.asarray(np.cumsum(np.bitwise_count(words), dtype=np.int64)[word] - from_there)


def _check_widths(rows: _Rows, separator: str, name: str) -> int:
    """The one width of the data rows, which may differ from the header's only if they all agree."""
    named = int(rows.widths[0])
    has_text = rows.ends - rows.starts >= rows.widths
    has_text[0] = False
    odd = (int(row) for row in np.flatnonzero(has_text & (rows.widths != named)))
    padding = b' \t"\0' + separator.encode()
    first = next((row for row in odd if rows[row].strip(padding)), None)
    if first is None:
        return named
    width = int(rows.widths[first])
    others = np.flatnonzero(has_text & (rows.widths != width))
    if width > named + 1:
        raise _ragged(rows, first, name)
    for row in map(int, others):
        if rows[row].strip(padding):
            fits_header = rows.widths[row] == named or len(others) > has_text.sum() / 2
            raise _ragged(rows, first if fits_header else row, name)
    return width


def _first_of_width(rows: _Rows, width: int) -> int:
    return int(np.argmax(rows.widths == width))


def _ragged(rows: _Rows, row: int, name: str) -> InputError:
    width, named = rows.widths[row], rows.widths[0]
    remedy = (
        "Put quotes around a cell that holds the separator"
        if width > named
        else "Complete or delete the line"
    )
    return InputError(
        f"Line {rows.lines[row]} of {name}, {shown(rows[row].decode())}, has {width:,} "
        f"cell{'s' * int(width != 1)} where the header at line {rows.lines[0]} has {named:,}. "
        f"{remedy}, or check {option('separator')} and {option('header_line')}."
    )


def _has_row_names(rows: _Rows, first_column: pl.Series, separator: str) -> bool:
    """Whether this is R's write.table, which leaves the first column out of the header."""
    names = first_column.drop_nulls()
    if rows[0].startswith(b'"') and rows[1].startswith(b'"'):
        return bool(names.is_unique().all())
    # With commas, an unquoted decimal comma in each row would look the same.
    return separator != "," and names.equals(pl.int_range(1, len(names) + 1, eager=True).cast(pl.String))


def _parse(rows: _Rows, separator: str, width: int) -> list[pl.Series]:
    return _read_csv(rows.text, separator, "\n", width, guard=rows.widths[0] != width)


def _parse_wide(rows: _Rows, separator: str, width: int) -> list[pl.Series]:
    """Parse as one long column, because Polars sets aside some 40 KB for each column of text."""
    text = np.frombuffer(rows.text, np.uint8).copy()
    text[rows.ends] = ord(separator)
    (cells,) = _read_csv(text.tobytes(), "\n", separator, 1)
    cells = cells.extend_constant(None, 1).rechunk()  # the last stands in for what a blank row lacks
    firsts = np.cumsum(rows.widths) - rows.widths
    places, height = np.arange(width)[:, None], len(firsts)
    cells = cells.gather(np.where(places < rows.widths, firsts + places, len(cells) - 1).ravel())
    return [cells.slice(at * height, height) for at in range(width)]


def _read_csv(text: bytes, separator: str, row_end: str, width: int, guard: bool = False) -> list[pl.Series]:
    # Polars skips empty rows and a byte-order mark at the start, and takes "x^" there for a zlib stream.
    # It also wants the first row to be of the full width.
    guard = guard or not text[:1].isalnum() or text.startswith(b"x")
    grid = pl.read_csv(
        (separator.join("0" * width) + row_end).encode() + text if guard else text,
        has_header=False,
        separator=separator,
        eol_char=row_end,
        schema={f"column_{at + 1}": pl.String for at in range(width)},
        truncate_ragged_lines=True,
    )
    return grid.slice(int(guard)).get_columns()
