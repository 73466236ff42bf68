"""Read JSON Lines, or one JSON array of records.

Polars' reader is faster, but it keeps one of two equal keys in silence and rounds numbers to floats.
"""

import io
import json
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from certune._errors import InputError
from certune._io.cells import Cells, Digits, from_objects, shown, tidy_name
from certune._io.limits import TEXT_CELL_BYTES, check_columns
from certune._io.parts import Origin, Part, check_distinct, stacked
from certune._memory import check_memory

_BATCH = 2_000
_OBJECT_BYTES_PER_BYTE = 16


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


_DECODER = json.JSONDecoder(
    object_pairs_hook=_record, parse_float=Digits, parse_int=Digits, parse_constant=Digits
)


def read_json(content: bytes, name: str) -> Part:
    records: Iterator[tuple[int, Any]]
    if content[:4096].lstrip().startswith(b"["):
        unit, records = "record", enumerate(_decode(content, name, None), 1)
    else:
        numbered = enumerate(io.BytesIO(content), 1)
        unit, records = (
            "line",
            ((at, _decode(line.rstrip(), name, at)) for at, line in numbered if line.strip()),
        )
    pieces: dict[str, list[Cells]] = {}
    lines: list[int] = []
    while batch := dict(islice(records, _BATCH)):
        if stray := next((line for line, record in batch.items() if not isinstance(record, dict)), None):
            raise InputError(
                f'{unit.capitalize()} {stray} of {name} is not a record such as {{"sales": 3}}. '
                "Write one for each row."
            )
        keys = dict.fromkeys(chain(pieces, *batch.values()))
        check_columns(len(keys), name)
        check_memory(TEXT_CELL_BYTES * len(keys) * (len(batch) + 2 * len(lines)), name)
        for key in keys:
            if key not in pieces:
                pieces[key] = [Cells(pl.repeat(None, len(lines), dtype=pl.String, eager=True))]
            pieces[key].append(from_objects([record.get(key) for record in batch.values()]))
        lines += batch
    if not pieces:
        raise InputError(f"{name} is empty. It needs one record for each row.")
    check_distinct([tidy_name(key) for key in pieces], name)
    cells = {tidy_name(key): stacked(pieces.pop(key)) for key in list(pieces)}
    return Part(cells, [Origin(name, len(lines), unit, pl.Series(lines))])


def _decode(text: bytes, name: str, line: int | None) -> Any:
    check_memory(len(text) * _OBJECT_BYTES_PER_BYTE, name)
    try:
        return _DECODER.decode(text.decode())
    except json.JSONDecodeError as error:
        line = line or error.lineno
        problem = f"is not valid JSON ({error.msg}, at character {error.colno}). Write one whole record on each line."
    except KeyError as error:
        problem = f"has the key {shown(error.args[0])} twice. Rename one."
    except RecursionError:
        problem = "is nested too deeply. Write flat records."
    raise InputError(f"{f'Line {line}' if line else 'A record'} of {name} {problem}")
