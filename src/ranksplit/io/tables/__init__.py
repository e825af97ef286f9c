"""Tables as people save them: CSV, TSV, Excel and Parquet.

Cells are read as text and only then cast, because a reader's own type guess misreads some files
silently. `delimited` and `workbook` cut a file into cells, `layout` finds the table among them,
`numbers` and `dates` give cells their values, and `reader` runs these steps. `packing` keeps a long
file small in memory.
"""

from ranksplit.io.tables.dates import read_times
from ranksplit.io.tables.model import Column, Dialect, Table, counted, listed
from ranksplit.io.tables.options import ReadOptions
from ranksplit.io.tables.reader import read_table
from ranksplit.io.tables.writer import write_changed, write_csv, write_like

__all__ = [
    "Column",
    "Dialect",
    "ReadOptions",
    "Table",
    "counted",
    "listed",
    "read_table",
    "read_times",
    "write_changed",
    "write_csv",
    "write_like",
]
