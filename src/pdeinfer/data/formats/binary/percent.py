"""Which cells of a workbook are formatted as percent. Calamine, which reads the values, does not say."""

import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

Cells = dict[str, list[tuple[int, int]]]  # for each sheet, rows and columns from 0

_PERCENT_STYLE = re.compile(rb"""numFmtId=["'](?:9|10)["']|formatCode=["'][^>]*%""")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # 0.0"%" adds the sign, and does not multiply by 100
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_MOST_CELLS = 30_000_000


def percent_cells(path: Path) -> Cells | None:
    """None for the binary formats, .xls and .xlsb."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        if "content.xml" in members:
            return _in_open_document(archive.read("content.xml"))
        if "xl/workbook.bin" in members:
            return None
        if "xl/styles.xml" not in members or not _PERCENT_STYLE.search(archive.read("xl/styles.xml")):
            return {}
    return _in_excel(path)


def _in_excel(path: Path) -> Cells:
    import openpyxl  # type: ignore[import-untyped]

    cells: Cells = {}
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            cells[sheet.title] = [
                (cell.row - 1, cell.column - 1)
                for row in sheet.iter_rows()
                for cell in row
                if cell.value is not None and "%" in _LITERAL.sub("", cell.number_format)
            ]
    return cells


def _in_open_document(content: bytes) -> Cells:
    if b"percentage" not in content:
        return {}
    return {
        table.get(f"{_TABLE}name", ""): list(itertools.islice(_in_table(table), _MOST_CELLS))
        for table in ElementTree.fromstring(content).iter(f"{_TABLE}table")
    }


def _in_table(table: ElementTree.Element) -> Iterator[tuple[int, int]]:
    """An element stands for a run of equal rows or cells."""
    top = 0
    for row in table.iter(f"{_TABLE}table-row"):
        bottom, left = top + int(row.get(f"{_TABLE}number-rows-repeated", 1)), 0
        for cell in row:
            right = left + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            if cell.get(f"{_OFFICE}value-type") == "percentage":
                yield from ((i, j) for i in range(top, bottom) for j in range(left, right))
            left = right
        top = bottom
