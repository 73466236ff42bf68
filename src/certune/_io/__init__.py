"""The one reader and writer of tables: files and data frames in, typed columns out."""

from certune._io.dates import has_offset
from certune._io.opening import frame_table, open_pieces, open_table
from certune._io.options import ReadOptions
from certune._io.scalars import sure_dates, sure_number
from certune._io.spellings import is_whole, is_word, look_alike, meanings
from certune._io.table import Stretches, Table
from certune._io.writing import check_destination, write_table

__all__ = [
    "ReadOptions",
    "Stretches",
    "Table",
    "check_destination",
    "frame_table",
    "has_offset",
    "is_whole",
    "is_word",
    "look_alike",
    "meanings",
    "open_pieces",
    "open_table",
    "sure_dates",
    "sure_number",
    "write_table",
]
