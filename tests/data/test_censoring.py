"""Limits of detection, in cells and as stated."""

import re

import numpy as np
import pandas as pd
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather
from pdeinfer.data.tables import with_tables


def decay(noise=None, columns=None, where=None, **entries):
    data = {"noise": {"c": noise} if noise else {}, "columns": columns or {}, "where": where}
    return Problem(fields="c", equations="c_t = -c", domain={"t": [0, 100]}, data=data, **entries)


def read(problem, table):
    rows = gather(problem, table).quantities["c"]
    return rows.values.tolist(), None if rows.censoring is None else rows.censoring.tolist()


def written(tmp_path, text):
    path = tmp_path / "a.csv"
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "cell", ["<0.5", "< 0.5", "<=0.5", "\u22640.5", "<0,5", "<5e-1", "<.5", "< LOD", "n.d."]
)
@pytest.mark.parametrize("separator", [";", " "])
def test_a_cell_may_be_a_limit(tmp_path, cell, separator):
    mark = "," if "," in cell else "."
    rows = [("1", cell), ("2", f"1{mark}25"), ("3", "NA"), ("4", "> 100"), ("5", cell)]
    expected = [0.5, 1.25, 100, 0.5], [-1, 0, 1, -1]
    for step in (1, -1):  # as the last column, and as the first
        text = "".join(separator.join(row[::step]) + "\n" for row in [("t", "c"), *rows])
        assert (
            read(decay({"below": 0.5} if "d" in cell.lower() else None), written(tmp_path, text)) == expected
        )


def test_limits_are_read_from_every_kind_of_table(tmp_path):
    columns = {"t": [1, 2, 3, 4], "c": ["<0,5", 1.234, np.nan, ">100"]}
    frame = pd.DataFrame(columns)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    text = {**columns, "c": ["<0.5", "1.234", None, ">100"]}
    pd.DataFrame(text).to_parquet(tmp_path / "a.parquet")
    for table in (
        frame,
        text,
        pd.DataFrame(text, dtype="category"),
        tmp_path / "a.xlsx",
        tmp_path / "a.parquet",
    ):
        assert read(decay(), table) == ([0.5, 1.234, 100], [-1, 0, 1])


def test_first_rows_that_are_limits_are_no_preamble(tmp_path):
    path = written(tmp_path, "0,BLQ\n1,<= 0.3\n2,4.5\n3,3.5\n4,2.5\n")
    assert read(decay({"below": 0.5}, {"t": 1, "c": 2}), path) == (
        [0.5, 0.3, 4.5, 3.5, 2.5],
        [-1, -1, 0, 0, 0],
    )


def test_a_limit_in_an_ignored_column_shifts_no_other(tmp_path):
    assert read(decay(), written(tmp_path, "t lead c\n1 < 0.5 7\n2 < 0.5 8\n")) == ([7, 8], None)


def test_limits_are_converted():
    problem = decay({"above": 0.7}, units={"c": "mg/L"})
    for table in ({"c [ug/L]": ["<500", "600", "700"]}, {"c": ["<500 ug/L", "600 ug/L", "700 ug/L"]}):
        values, sides = read(problem, {"t": [1, 2, 3], **table})
        assert values == pytest.approx([0.5, 0.6, 0.7])
        assert sides == [-1, 0, 1]
    reversed_ = decay(columns={"c": {"scale": -2, "offset": 1}})
    assert read(reversed_, {"t": [1, 2], "c": ["<3", "1"]}) == ([-5, -1], [1, 0])


def test_a_value_at_or_past_a_stated_limit_says_only_that():
    problem = decay({"below": 0.1, "above": 90})
    table = {"t": range(5), "c": np.float32([0, 0.1, 5, 90, 95])}
    assert read(problem, table) == ([0.1, 0.1, 5, 90, 90], [-1, -1, 0, 1, 1])
    assert (
        gather(problem, table)
        .notes[0]
        .endswith(
            "2 of c censored below a limit of detection; 2 of c censored above a limit of detection; "
            "the errors of c are stated as below = 0.1, above = 90"
        )
    )
    assert read(problem, {"t": [1, 2], "c": [1, 2]}) == ([1, 2], None)
    assert read(problem, {"t": [1, 2, 3], "c": ["<0.05", ">ULOQ", "2"]}) == ([0.05, 90, 2], [-1, 1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,c\n1,2\n2,BLQ\n", "line 3: c is below a limit of detection that the cell does not give"),
        ("t,c\n1,2\n2,>ULOQ\n", "noise = { c = { above = "),
        ("t,c\n1,2\n<2,3\n", "line 3: 't' holds '<2', which is not a number. Only a measured value"),
        ("t,c,c_sd\n1,2,<0.1\n", "line 2: 'c_sd' holds '<0.1'"),
        ("site,t,c\nA,,BLQ\nA,1,2\n", "line 2: t is empty"),
        ("t,c\n1,2\n2,<1x\n", "line 3"),
        ("t,c\n1,<2\n2,<2\n", "every measurement is at or past a limit"),
    ],
)
def test_limits_that_cannot_be_used_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        gather(decay(), written(tmp_path, text))


def test_a_row_that_is_left_out_needs_no_limit():
    assert read(decay(where="t > 0"), {"t": [0, 1], "c": ["BLQ", "2"]}) == ([2], None)


def test_a_table_of_the_problem_has_no_limits(tmp_path):
    path = written(tmp_path, "c,k\n<0,1\n1,2\n")
    problem = Problem(
        fields="c", equations="c_t = -k", domain={"t": [0, 1]}, tables={"k": {"path": path, "of": "c"}}
    )
    with pytest.raises(InputError, match="line 2: 'c' holds '<0'"):
        with_tables(problem)
