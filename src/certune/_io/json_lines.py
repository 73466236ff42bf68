"""Read JSON Lines, or one JSON array of records.

Polars' reader is faster, but it keeps one of two equal keys in silence and rounds numbers to floats.
"""

import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from certune._errors import InputError
from certune._io.cells import Cells, from_text_and_numbers, shown, text_series, tidy_name, unreadable
from certune._io.limits import TEXT_CELL_BYTES, check_columns
from certune._io.parts import MemoryPart, Origin, check_distinct, stacked
from certune._memory import check_memory

_BATCH = 2_000
_OBJECT_BYTES_PER_BYTE = 12


class _RepeatedKey(Exception):
    pass


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKey(key)
            seen.add(key)
    return record


# Numbers are kept as bytes, which preserves their digits and sets them apart from strings.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_record, parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode
)


def read_json(content: bytes, name: str) -> MemoryPart:
    is_array = content[:4096].lstrip().startswith(b"[")
    unit = "record" if is_array else "line"
    records = _array(content, name) if is_array else _lines(content, name)
    pieces: dict[str, list[Cells]] = {}
    lines: list[int] = []
    while batch := list(islice(records, _BATCH)):
        for line, record in batch:
            if not isinstance(record, dict):
                raise InputError(
                    f'{unit.capitalize()} {line} of {name} is not a record such as {{"sales": 3}}. '
                    "Write one for each row."
                )
        keys = dict.fromkeys(chain(pieces, *(record for _, record in batch)))
        check_columns(len(keys), name)
        new_cells = len(keys) * len(batch) + (len(keys) - len(pieces)) * len(lines)
        check_memory(TEXT_CELL_BYTES * (new_cells + len(keys) * len(lines)), name)
        for key in keys:
            if key not in pieces:
                pieces[key] = [Cells(pl.repeat(None, len(lines), dtype=pl.String, eager=True))]
            pieces[key].append(_cells([record.get(key) for _, record in batch]))
        lines += [line for line, _ in batch]
    if not pieces:
        raise InputError(f"{name} is empty. It needs one record for each row.")
    names = [tidy_name(key) for key in pieces]
    check_distinct(names, name)
    cells = {column: _whole(pieces.pop(key)) for column, key in zip(names, list(pieces), strict=True)}
    return MemoryPart(cells, [Origin(name, len(lines), unit, pl.Series(lines))])


def _lines(content: bytes, name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(io.BytesIO(content), 1):
        if line.strip():
            yield number, _decode(line.rstrip(), name, number)


def _array(content: bytes, name: str) -> Iterator[tuple[int, Any]]:
    return enumerate(_decode(content, name, None), 1)


def _decode(text: bytes, name: str, line: int | None) -> Any:
    check_memory(len(text) * _OBJECT_BYTES_PER_BYTE, name)
    try:
        return _DECODER.decode(text.decode())
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {line or error.lineno} of {name} is not valid JSON ({error.msg}, at character "
            f"{error.colno}). Write one whole record on each line."
        ) from None
    except _RepeatedKey as error:
        problem = f"has the key {shown(error.args[0])} twice. Rename one."
    except RecursionError:
        problem = "is nested too deeply. Write flat records."
    raise InputError(f"{f'Line {line}' if line else 'A record'} of {name} {problem}")


def _cells(values: list[Any]) -> Cells:
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        return unreadable(len(values))
    if bool in kinds:
        values = [("true" if value else "false") if type(value) is bool else value for value in values]
    if bytes not in kinds:
        return Cells(text_series(values))
    text = [None] * len(values)
    if kinds & {str, bool}:
        text = [None if type(value) is bytes else value for value in values]
        values = [value if type(value) is bytes else None for value in values]
    numbers = pl.Series(values=values, dtype=pl.Binary).cast(pl.String).replace("NaN", None)
    return from_text_and_numbers(text_series(text), numbers)


def _whole(pieces: list[Cells]) -> Cells:
    if any(piece.values.dtype != pl.String for piece in pieces):
        return unreadable(sum(len(piece.values) for piece in pieces))
    return stacked(pieces)
