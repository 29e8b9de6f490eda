"""Parquet files and Excel workbooks as tab-separated text, so that a table's rules hold."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from ..options import ReadOptions
from .columns import role_of
from .content import OverLimit, check_archive, check_counts, check_size, check_xml, parsing

_MAX_SHEET_ROWS = 2**20  # as in Excel
_BREAK = re.compile(r"[\r\n]+")
_PLAIN_TYPE = re.compile(r"(dictionary<values=)?(u?int|(half)?float|double|bool|decimal|\w*string)")


class Sheet(NamedTuple):
    kind: str
    text: bytes  # Every name is in quotes, so that none passes for a comment.
    name_cell: Callable[[int, int], str]  # from its line and column in the text


def open_parquet(data: bytes, options: ReadOptions) -> Sheet:
    from pyarrow import compute, nulls, parquet, record_batch, types
    from pyarrow.csv import WriteOptions, write_csv

    text, size = io.BytesIO(), 0
    with parsing("Parquet"):
        schema = parquet.read_schema(io.BytesIO(data))
        # pandas stores its index last, and in a CSV writes it first and without a name.
        index = [name for name in schema.names if name.startswith("__index_level_")]
        order = index + [name for name in schema.names if name not in index]
        names = [""] * len(index) + order[len(index) :]
        kinds = [str(schema.field(name).type) for name in order]
        used = [order[i] for i in _used_columns(names, kinds, options)]
        # A text that many rows repeat stays packed until its size has been counted.
        file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=used)
        check_counts(edges=file.metadata.num_rows)
        groups = file.metadata.to_dict()["row_groups"]
        chunks = [c for group in groups for c in group["columns"] if c["path_in_schema"] in used]
        check_size(sum(chunk["total_uncompressed_size"] for chunk in chunks), len(data))
        for batch in file.iter_batches(columns=used):
            for column in batch.columns:
                if types.is_dictionary(column.type):
                    lengths = compute.binary_length(column.dictionary.cast("binary"))
                    size += compute.sum(lengths.take(column.indices)).as_py() or 0
            check_size(max(size, text.tell()), len(data))
            columns = [batch[name] if name in used else nulls(len(batch)) for name in order]
            style = WriteOptions(include_header=not text.tell(), delimiter="\t")
            write_csv(record_batch(columns, names=names), text, style)
    return Sheet("Parquet", text.getvalue(), lambda line, i: f"row {line - 1} of {order[i]!r}")


def _used_columns(names: list[str], types: list[str], options: ReadOptions) -> list[int]:
    """The columns that flags or names ask for, and any that could be an end that those leave."""
    flags = {flag.casefold() for flag in (options.source, options.target, options.weight) if flag}
    roles = set(map(role_of, names))
    knows_ends = (options.source or "source" in roles) and (options.target or "target" in roles)
    used = []
    for i, (name, type_name) in enumerate(zip(names, types, strict=True)):
        is_flagged = name.casefold() in flags or str(i + 1) in flags
        is_end = role_of(name) in ("source", "target") or i - names.count("") in (0, 1)
        is_wanted = not knows_ends or role_of(name) or name.casefold() == "type"
        is_readable = _PLAIN_TYPE.match(type_name) or (is_end and "<" not in type_name)
        used += [i] if is_flagged or (is_wanted and is_readable) else []
    return used


def open_workbook(data: bytes, options: ReadOptions) -> Sheet:
    """The sheet that --part names, the one named `edges`, or else the only one with a table."""
    import openpyxl

    for name in (archive := check_archive(data)).namelist():
        if name.endswith((".xml", ".rels")):
            check_xml(archive.read(name))
    sheets: dict[str, list[list[object]]] = {}
    size, wanted = 0, (options.part or "edges").casefold()
    with parsing("Excel data"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in [s for s in book.worksheets if s.title.casefold() == wanted] or book:
            sheet.reset_dimensions()  # Some writers record too few rows.
            rows = []
            for row in sheet.values:  # Without line breaks, each row keeps its number as a line.
                rows.append([_BREAK.sub(" ", cell) if type(cell) is str else cell for cell in row])
                size += sum(len(cell) if isinstance(cell, str) else 1 for cell in row)
                check_size(size, len(data))
                if len(rows) > _MAX_SHEET_ROWS:
                    raise OverLimit(f"a sheet is over the limit of {_MAX_SHEET_ROWS:,} rows")
            if any(len(row) - row.count(None) > 1 for row in rows):  # or else it holds notes
                sheets[sheet.title] = rows
    if not sheets:
        raise ValueError("the workbook is empty, or has only one column")
    name, *others = sheets
    if others or (options.part and name.casefold() != wanted):
        raise ValueError(f"pass --part with the sheet that holds the graph: {list(sheets)[:20]}")
    used = {i for row in sheets[name] for i, cell in enumerate(row) if cell is not None}
    columns = range(min(used), max(used) + 1)
    check_size(len(sheets[name]) * len(columns), len(data))
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([row[i] if i < len(row) else None for i in columns] for row in sheets[name])

    def name_cell(line: int, column: int) -> str:
        return f"cell {openpyxl.utils.get_column_letter(columns[column] + 1)}{line} (row {line})"

    return Sheet(f"Excel sheet {name!r} (--part)", text.getvalue().encode(), name_cell)
