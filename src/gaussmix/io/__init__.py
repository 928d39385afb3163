"""Tables in and out."""

from gaussmix._files import FileError, atomic_write, check_output
from gaussmix.io._errors import TableError
from gaussmix.io._read import read_table
from gaussmix.io._table import Features, Table
from gaussmix.io._write import output_format, write_table

__all__ = [
    "Features",
    "FileError",
    "Table",
    "TableError",
    "atomic_write",
    "check_output",
    "output_format",
    "read_table",
    "write_table",
]
