"""The one reader and writer of tables: files and data frames in, typed columns out."""

from certune._data.tables.opening import frame_table, open_table
from certune._data.tables.options import ReadOptions
from certune._data.tables.table import Table
from certune._data.tables.writing import check_destination, write_table

__all__ = ["ReadOptions", "Table", "check_destination", "frame_table", "open_table", "write_table"]
