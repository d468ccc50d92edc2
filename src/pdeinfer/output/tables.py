"""The one writer of tables. The file's suffix chooses the format."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pdeinfer.errors import InputError
from pdeinfer.output.drafts import replacing
from pdeinfer.output.formats import NETCDF, PARQUET, check_table
from pdeinfer.output.text import ROUNDED, write_text

if TYPE_CHECKING:
    import pandas as pd

MAX_SHEET_ROWS = 2**20 - 1  # below the header
_MAX_SHEET_COLUMNS = 2**14
_BLOCK = 100_000  # rows


def write_table(
    table: "pd.DataFrame",
    path: Path,
    *,
    units: Mapping[str, str] | None = None,
    grid: Mapping[str, int] | None = None,
    numbers: str = ROUNDED,
    missing: str = "",
) -> None:
    """`units` of the columns and `grid` are for NetCDF, and the forms of `numbers` and `missing` for text.

    `grid` has the length of each dimension that the rows fill, with the last varying fastest.
    """
    check_table(path)
    check_size(path, *table.shape)
    suffix = path.suffix.lower()
    with replacing(path) as draft:
        if is_workbook(path):
            _write_workbook(table, draft)
        elif suffix in PARQUET:
            _write_parquet(table, draft)
        elif suffix in NETCDF:
            from pdeinfer.output.netcdf import write_netcdf

            write_netcdf(table, draft, units or {}, grid)
        else:
            with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
                write_text(table, file, "\t" if suffix == ".tsv" else ",", numbers, missing)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def check_size(path: Path, rows: int, columns: int = 0) -> None:
    if is_workbook(path) and (rows > MAX_SHEET_ROWS or columns > _MAX_SHEET_COLUMNS):
        size = f"{rows:,} rows" if rows > MAX_SHEET_ROWS else f"{columns:,} columns"
        raise InputError(
            f"cannot write {size} to {path}: a sheet holds {MAX_SHEET_ROWS:,} rows and "
            f"{_MAX_SHEET_COLUMNS:,} columns. Ask for fewer, or end the name with .csv, .parquet or .nc."
        )


def _write_workbook(table: "pd.DataFrame", draft: Path) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    # In constant memory, the rows wait in a temporary file until the workbook is closed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(draft, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for position, name in enumerate(table):
            sheet.write_string(0, position, name)
        for row, values in enumerate(table.itertuples(index=False, name=None), 1):
            for position, value in enumerate(values):
                if isinstance(value, str) or math.isinf(value):
                    sheet.write_string(row, position, str(value))
                elif not math.isnan(value):
                    sheet.write_number(row, position, value)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _write_parquet(table: "pd.DataFrame", draft: Path) -> None:
    import pyarrow
    from pyarrow import parquet

    schema = pyarrow.Schema.from_pandas(table.iloc[:_BLOCK], preserve_index=False)
    with draft.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for start in range(0, len(table), _BLOCK):
            block = table.iloc[start : start + _BLOCK]
            writer.write_table(pyarrow.Table.from_pandas(block, schema, preserve_index=False))
