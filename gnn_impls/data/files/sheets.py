"""Parquet files and Excel workbooks as tab-separated text, so that a table's rules hold."""

import csv
import io
from importlib import import_module
from types import ModuleType

from .content import check_archive, check_xml, parsing
from .limits import OverLimit, check_counts, check_size
from .options import ReadOptions

_MAX_SHEET_ROWS = 2**20  # as in Excel


def parquet_as_text(data: bytes) -> bytes:
    arrow = _library("pyarrow", "Parquet", "parquet")
    from pyarrow import compute, parquet
    from pyarrow.csv import WriteOptions, write_csv

    text, size = io.BytesIO(), 0
    with parsing("Parquet"):
        schema = parquet.read_schema(io.BytesIO(data))
        flat = [field.name for field in schema if not arrow.types.is_nested(field.type)]
        # A text that many rows repeat stays packed until its size has been counted.
        file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=flat)
        check_counts(edges=file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), len(data))
        # pandas stores its index last, and in a CSV writes it first and without a name.
        index = [name for name in schema.names if name.startswith("__index_level_")]
        order = index + [name for name in schema.names if name not in index]
        names = [""] * len(index) + order[len(index) :]
        for batch in file.iter_batches(columns=flat):
            for column in batch.columns:
                if arrow.types.is_dictionary(column.type):
                    lengths = compute.binary_length(column.dictionary.cast("binary"))
                    size += compute.sum(lengths.take(column.indices)).as_py() or 0
            check_size(max(size, text.tell()), len(data))
            columns = [batch[name] if name in flat else arrow.nulls(len(batch)) for name in order]
            style = WriteOptions(include_header=not text.tell(), delimiter="\t")
            write_csv(arrow.record_batch(columns, names=names), text, style)
    return text.getvalue()


def workbook_as_text(data: bytes, options: ReadOptions) -> tuple[bytes, str]:
    """One sheet's text, in which each row keeps its number, and the sheet's name."""
    openpyxl = _library("openpyxl", "an Excel workbook", "excel")
    for name in (archive := check_archive(data)).namelist():
        if name.endswith((".xml", ".rels")):
            check_xml(archive.read(name))
    sheets: dict[str, list[tuple[object, ...]]] = {}
    size = 0
    with parsing("Excel data"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record too few rows.
            rows = []
            for row in sheet.values:
                rows.append(row)
                size += sum(len(cell) if isinstance(cell, str) else 1 for cell in row)
                check_size(size, len(data))
                if len(rows) > _MAX_SHEET_ROWS:
                    raise OverLimit(f"a sheet is over the limit of {_MAX_SHEET_ROWS:,} rows")
            if any(len(row) - row.count(None) > 1 for row in rows):  # or else it holds notes
                sheets[sheet.title] = rows
    if not sheets:
        raise ValueError("the workbook is empty, or has only one column")
    likely = [name for name in sheets if name.casefold() == "edges"] or list(sheets)
    name = options.choose_part("sheet", list(sheets), likely)
    used = {i for row in sheets[name] for i, cell in enumerate(row) if cell is not None}
    columns = range(min(used), max(used) + 1)
    check_size(len(sheets[name]) * len(columns), len(data))
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([row[i] if i < len(row) else None for i in columns] for row in sheets[name])
    return text.getvalue().encode(), name


def _library(module: str, kind: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f"reading {kind} needs {module}. Save the table as CSV, or install the {extra} extra: "
            f'pip install ".[{extra}]" in a checkout of gnn-impls'
        ) from error
