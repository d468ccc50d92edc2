import datetime as dt
import zipfile

import openpyxl
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather


def read(path, units, **columns):
    problem = Problem(
        fields="X", equations="X_t = 1", domain={"t": [0, 99]}, units=units, data={"columns": columns}
    )
    rows = gather(problem, path).quantities["X"]
    return rows.points[:, 0].tolist(), rows.values.tolist()


def write(path, columns):
    """Each column is its header, the format of its cells, and the numbers that are stored."""
    book = openpyxl.Workbook()
    for column, (header, style, values) in enumerate(columns, 2):
        book.active.cell(3, column, header)
        for row, value in enumerate(values, 4):
            book.active.cell(row, column, value).number_format = style
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("header", "style", "unit", "values"),
    [
        ("X [%]", "0.0%", "%", [7, 100]),
        ("X [%]", "0%", "1", [0.07, 1]),
        ("X [%]", "0.00%", None, [7, 100]),
        ("X", "0.00%", "%", [7, 100]),
        ("X", "0.00%", None, [0.07, 1]),
        ("X [%]", '0.00"%"', "%", [0.07, 1]),
        ("X [%]", "General", "%", [0.07, 1]),
    ],
)
def test_a_cell_counts_as_it_is_shown(tmp_path, header, style, unit, values):
    path = write(tmp_path / "d.xlsx", [("t", "General", [1, 2]), (header, style, [0.07, 1])])
    assert read(path, {"X": unit} if unit else {})[1] == pytest.approx(values)


def test_percentages_of_an_open_document(tmp_path):
    names = " ".join(
        f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{k}:1.0"' for k in ("office", "table")
    )
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    rows = [
        (1, cell("string", "string-value", "t") + cell("string", "string-value", "X [%]")),
        (2, cell("float", "value", 1) + cell("percentage", "value", 0.4)),
        (1, cell("float", "value", 2) + cell("percentage", "value", 0.5)),
    ]
    table = "".join(
        f'<table:table-row table:number-rows-repeated="{n}">{row}</table:table-row>' for n, row in rows
    )
    body = f'<office:spreadsheet><table:table table:name="a">{table}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(tmp_path / "d.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {names}>{body}</office:document-content>")
    assert read(tmp_path / "d.ods", {"X": "%"}) == ([1, 1, 2], [40, 40, 50])


def test_small_percentages_are_asked_about_where_formats_cannot_be_seen(tmp_path, monkeypatch):
    monkeypatch.setattr("pdeinfer.data.formats.binary.workbook.percent_cells", lambda _: None)
    path = write(tmp_path / "d.xlsx", [("t", "General", [1]), ("X [%]", "0%", [0.4])])
    with pytest.raises(InputError, match=r"0\.4% or 40%"):
        read(path, {"X": "%"})
    assert read(path, {"X": "%"}, X={"scale": 100})[1] == [40]


DAY = (dt.date(2026, 3, 14) - dt.date(1899, 12, 30)).days


@pytest.mark.parametrize(
    ("columns", "origin"),
    [
        ([("t", "yyyy-mm-dd hh:mm", [DAY + 0.75, DAY + 1, DAY + 1.25])], "2026-03-14"),
        ([("t", "dd/mm/yy", [DAY, DAY + 1, DAY + 1]), ("Time", "h:mm AM/PM", [0.75, 0, 0.25])], "2026-03-14"),
        ([("t", "h:mm:ss", [0.75, 0, 0.25])], "0:00"),
        ([("t", "[h]:mm:ss", [0.75, 1, 1.25])], None),
        ([("t", "h:mm:ss", [0.75, 1, 1.25])], None),
    ],
)
def test_dates_times_and_durations_in_cells(tmp_path, columns, origin):
    path = write(tmp_path / "d.xlsx", [*columns, ("X", "General", [1, 2, 3])])
    assert read(path, {"t": "h"}, t={"origin": origin})[0] == pytest.approx([18, 24, 30])
