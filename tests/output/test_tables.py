"""Each format is read back by another library than the one that wrote it, where there is one."""

import csv
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdeinfer import InputError
from pdeinfer.output import tables
from pdeinfer.output.tables import write_table
from pdeinfer.output.text import EXACT

NAMES = ["=1+1", "007", 'µ, "θ"', "https://example.org", "<r><t>a</t></r>", "{=A1}"]
TABLE = pd.DataFrame({"name": NAMES, "u": [0.1 * 3, np.nan, -2e-300, 1e22, 5, np.inf], "count": range(6)})


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.TSV", "\t"), ("a.dat", ","), ("a", ",")])
def test_text(tmp_path, name, separator):
    write_table(TABLE, tmp_path / name)
    with (tmp_path / name).open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert rows[:4] == [
        ["name", "u", "count"], ["'=1+1", "0.3", "0"], ["007", "", "1"], ['µ, "θ"', "-2e-300", "2"],
    ]  # fmt: skip


@given(st.lists(st.tuples(st.text('a,"\n\t µ'), st.floats(allow_nan=False)), min_size=1, max_size=4))
def test_any_text_and_number_survive(tmp_path_factory, rows):
    rows = [(f"a{text}", number) for text, number in rows]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_table(pd.DataFrame(rows, columns=["text", "number"]), path, numbers=EXACT)
    with path.open(encoding="utf-8") as file:
        assert [(row["text"], float(row["number"])) for row in csv.DictReader(file)] == rows


def test_a_workbook_keeps_text_as_text(tmp_path):
    write_table(TABLE, tmp_path / "a.XLSX")
    names, values, counts = openpyxl.load_workbook(tmp_path / "a.XLSX").active.iter_cols(min_row=2)
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in names] == [(n, "s", None) for n in NAMES]
    assert [cell.value for cell in values] == [0.3, None, -2e-300, 1e22, 5, "inf"]
    assert [cell.value for cell in counts] == list(range(6))


def test_parquet_in_several_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", 4)
    write_table(TABLE, tmp_path / "a.Parquet")
    assert (tmp_path / "a.Parquet").read_bytes()[:4] == b"PAR1"
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.Parquet"), TABLE, check_exact=True)


def test_netcdf(tmp_path):
    write_table(TABLE, tmp_path / "a.NC", units={"u": "µm"})
    with h5py.File(tmp_path / "a.NC") as file:
        assert file["name"].asstr()[:].tolist() == NAMES and file["u"].attrs["units"] == "µm"
        np.testing.assert_array_equal(file["u"], TABLE.u)


def test_a_table_too_wide_for_a_sheet_is_refused(tmp_path):
    with pytest.raises(InputError, match="16,385 columns"):
        write_table(pd.DataFrame(np.zeros((1, 16_385))), tmp_path / "a.xlsx")


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
def test_a_large_table_is_not_held_twice(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("pdeinfer.output.text._BLOCK", 500)
    table = pd.DataFrame({"x": np.linspace(0, 1, 100_000)})
    write_table(table[:2], tmp_path / f"a{suffix}")
    tracemalloc.start()
    write_table(table, tmp_path / f"a{suffix}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.x.nbytes / 2


FILLING = """
import pathlib, resource, numpy, pandas
from pdeinfer import InputError
from pdeinfer.output.tables import write_table
table = pandas.DataFrame({"x": numpy.random.default_rng(0).random(5000)})
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for suffix in (".csv", ".xlsx", ".parquet", ".nc"):
    try:
        write_table(table, pathlib.Path("a" + suffix))
    except InputError as error:
        print(error)
"""


def test_a_full_disk_is_named_in_every_format(tmp_path):
    pytest.importorskip("resource", reason="the limit on a file's size is that of Unix")
    done = subprocess.run([sys.executable, "-B", "-c", FILLING], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("File too large. Free some space")) == (0, "", 4)
    assert not list(tmp_path.iterdir())
