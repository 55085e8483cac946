"""Data, model and export formats."""

from .data.dataset import Dataset, Layout
from .data.encoding import ColumnEncoding
from .data.reader import read_data
from .table_writer import write_table

__all__ = ["ColumnEncoding", "Dataset", "Layout", "read_data", "write_table"]
