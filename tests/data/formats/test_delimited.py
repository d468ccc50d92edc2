import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdeinfer import InputError, Problem
from pdeinfer.data.formats import text as text_files
from pdeinfer.data.gather import gather

ENTRIES = {"fields": "u", "equations": "u_x = 0", "domain": {"x": [0, 5000]}}
EXPECTED = [[0.5, -0.25], [1.125, 2.0], [1234.5, 0.003]]


def read(tmp_path, text, **entries):
    (tmp_path / "d.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    rows = gather(Problem(**{**ENTRIES, **entries}), tmp_path / "d.csv").quantities["u"]
    return np.column_stack([rows.points, rows.values])


SAME = {
    "clean": "x,u\n0.5,-0.25\n1.125,2\n1234.5,3e-3\n",
    "windows": "\ufeffx,u\r\n0.5,-0.25\r\n1.125,2\r\n1234.5,3e-3",
    "old mac": "x,u\r0.5,-0.25\r1.125,2\r1234.5,3e-3\r",
    "semicolons and decimal commas": "x;u\n0,5;-0,25\n1,125;2\n1.234,5;3,0E-3\n",
    "quoted decimal commas": 'x,u\n"0,5","-0,25"\n"1,125",2\n"1234,5","0,003"\n',
    "spaces and decimal commas": "x u\n0,5 -0,25\n1,125 2\n1234,5 0,003\n",
    "thousands": 'x,u\n0.5,-0.25\n1.125,2\n"1,234.5",0.003\n',
    "tabs and labels": "run\tx\tu\nrun 1\t0.5\t-0.25\nrun 2\t1.125\t2\nrun 2\t1234.5\t0.003\n",
    "lined up with tabs": "x\t\tu\n0.5\t\t-0.25\n1.125\t\t2\n1234.50000\t0.003\n",
    "lined up with spaces": "  x (m)   u (m/s)\n  0.5    -0.25\n  1.125   2\n\n1234.5  3.0D-03  \n",
    "padded": " X , U \n 0.5 , \u22120.25\n1.125 , 2\n1234.5 , 0.003\n",
    "titles": "Run 12, 3 March\nRate,100\n\nx,u\n0.5,-0.25\n1.125,2\n1234.5,0.003\n\nEnd of run 12\n",
    "header in a comment": "# x is the distance\n# x (m), u (m/s)\n0.5 -0.25\n1.125 2\n1234.5 0.003\n",
    "comments": "% made by hand\nx,u\n0.5,-0.25 # first\n#9,9\n1.125,2\n1234.5,0.003\n",
    "empty rows and cells": ",,\nx,u,\n0.5,-0.25,\n,,\n7,,\n8,#N/A,\n9,nan,\n\n1.125,2,\n1234.5,0.003,\n",
    "a row of units": "x,u\nm,m/s\n0.5,-0.25\n1.125,2\n1234.5,0.003\n",
    "files joined": "x,u\n0.5,-0.25\nx,u\n1.125,2\n1234.5,0.003\n",
    "an index column": ",x,u\n0,0.5,-0.25\n1,1.125,2\n2,1234.5,0.003\n",
    "excel's hint": "sep=;\nx;u\n0.5;-0.25\n1.125;2\n1234.5;0.003\n",
    "a title in another encoding": "20 °C\nx,u\n0.5,-0.25\n1.125,2\n1234.5,0.003\n".encode("cp1252"),
    "a number in the header": "x,u,100\n0.5,-0.25,1\n1.125,2,1\n1234.5,0.003,1\n",
    "labels": "x,u,label\n1,,a\n0.5,-0.25,b\n1.125,2,c\n1234.5,0.003,d\n",
    "a hash in a label": "label,x,u\nrun # 1,0.5,-0.25\nrun # 2,1.125,2\nrun # 3,1234.5,0.003\n",
    "tabs and times": "Logger 17\nwhen\tx\tu\n2026-03-14 09:00\t0.5\t-0.25\n2026-03-14 09:01\t1.125\t2\n"
    "2026-03-14 09:02\t1234.5\t0.003\n",
    "a quoted comment": '"% x","u"\n"0.5","-0.25"\n"1.125","2"\n"1234.5","0.003"\n',
    "a summary": "x,u\n0.5,-0.25\n1.125,2\n1234.5,0.003\nMean,0.58\nMax,2\n",
    "a summary beside an index": "n,x,u\n1,0.5,-0.25\n2,1.125,2\n3,1234.5,0.003\nTotal,1236.1,1.75\n",
    "summary by labels": "n,x,u\na,0.5,-0.25\nb,1.125,2\nc,1234.5,0.003\nMin,0.5,-0.25\nMean,412,0.584\n",
    "labels like a summary": "n,x,u\nmin,0.5,-0.25\nmid,1.125,2\nmax,1234.5,0.003\n",
    "spaced labels": "n x u note\nA 0.5 -0.25 ok\nctrl 1.125 2 NaN\nEnd of run 1\nB 1234.5 0.003 ok\n",
    "a total that is measured": "n,x,u\nbound,0.5,-0.25\nfree,1.125,2\ntotal,1234.5,0.003\n",
    "a footer": "x,u\n0.5,-0.25\n1.125,2\n1234.5,0.003\n\nSamples,3\nStopped by,user,at,step,4,of,9\n",
    "first row unmeasured": "x,u\n3,\n4,NA\n0.5,-0.25\n1.125,2\n1234.5,0.003\n",
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(tmp_path, name):
    np.testing.assert_allclose(read(tmp_path, SAME[name]), EXPECTED)


@pytest.mark.parametrize("top", ["", "Probe 7\n", "Rate,100\nwhere,what\n", "# a b\n"])
def test_columns_by_position_lose_no_row(tmp_path, top):
    table = read(tmp_path, top + "-0.25,0.5\n2,1.125\n0.003,1234.5\n", data={"columns": {"x": 2, "u": 1}})
    np.testing.assert_allclose(table, EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("x,u\n", "no rows of numbers"),
        ("x,u\n1,2\n\n3,4..5\n", "line 4: 'u' holds '4..5'"),
        ("x,u\n1,2\n3,inf\n", "line 3.*no measurement"),
        ("x,u\n1,2\n,4\n", "line 3: x is empty"),
        ("x,u\n1,2\nfinal,4\n", "line 3.*'final'"),
        ("x,u\n1,2\n\n,4\n", "line 4: x is empty"),
        ("x u\n1 2\n\nu x\n3 4\n", "line 4: a new header has 'u' where the first has 'x'"),
        ("# x u\n1 2\n# x v\n3 4\n", "line 3: a new header has 'v'"),
        ("x,u\nm,V\n1,2\nx,u\nm,mV\n3,4\n", r"line 4: a new header has 'u \[mV\]'"),
        ("x,u\n0,5,1,5\n", "line 2.*Decimal commas"),
        ("x,u\n" + "1,2\n" * 700 + "1,2,3,4,5,6,7\n", "line 702.*more cells"),
        ('x,u\n"1,234",2\n', "line 2.*thousands"),
        ("x;u\n1.234;0,5\n", "line 2.*thousands"),
        ("x v u\n1 2 3\n4 5\n6 7 8\n", "line 3.*fewer than 3 cells"),
        ("x,u,u\n1,2,3\n", "columns 2 and 3 could both be u"),
        ("1,2\n3,4\n", "no header"),
        ("x,speed\n1,2\n", "no column for u.*'speed'"),
        ('x,u\n1,"2\n3,4\n', "quotation mark"),
        ("x,u\n1,2\n".encode("utf-16-le"), "byte-order mark"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_doubt_gives_a_message_and_no_guess(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_mistyped_first_row_is_not_taken_for_a_title(tmp_path):
    with pytest.raises(InputError, match="line 1"):
        read(tmp_path, "0.5x,1\n2,3\n4,5\n", data={"columns": {"x": 1, "u": 2}})


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, SAME["clean"])


@given(
    st.lists(st.tuples(st.floats(0, 5000), st.floats(-1e9, 1e9)), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("  ", "."), ("|", ".")]),
    st.sampled_from(["", "A title\n\n", "# note 1\n"]),
    st.sampled_from([".6e", ".5f"]),
)
def test_random_tables_come_back(tmp_path_factory, rows, marks, title, layout):
    cells = [[format(value, layout) for value in row] for row in rows]
    text = title + "\n".join(marks[0].join(row).replace(".", marks[1]) for row in [["x", "u"], *cells])
    np.testing.assert_allclose(
        read(tmp_path_factory.getbasetemp(), text), np.array(cells, dtype=float), atol=1e-300
    )


@given(st.text('01.,;\t \n"#xu-e', max_size=40))
def test_random_text_is_read_or_refused(tmp_path_factory, text):
    try:
        assert np.isfinite(read(tmp_path_factory.getbasetemp(), "x,u\n" + text)).all()
    except InputError as error:
        assert "d.csv" in str(error)


@pytest.mark.parametrize(
    ("path", "x", "u", "rows", "first"),
    [
        ("pumping-test/piezometer_h30.txt", "time (min)", "head (m)", 34, [0.1, -0.04]),
        ("wall-profiles/TBLData.txt", "y+", "U+", 513, [0, 0]),
        ("wall-profiles/Re2000.prof", "y+", "U+", 317, [0, 0]),
        ("wall-profiles/RoughWallData.txt", "y", "U", 42, [0.1, 1.063471]),
        ("cavity/ghia_et_al_1982_lid_driven_cavity.dat", 1, 2, 17, [0, 0]),
    ],
)
def test_real_files(shared_data, tmp_path, path, x, u, rows, first):
    table = read(tmp_path, (shared_data / path).read_bytes(), data={"columns": {"x": x, "u": u}})
    assert (len(table), table[0].tolist()) == (rows, first)


LONG = ["x,u", *(f"{x / 8},{x % 7}.25" for x in range(40_000))]


@pytest.mark.parametrize("line", ["", "# a note", "End of run", "x,u", "5,NA", "5,#N/A", "6,,"])
@pytest.mark.parametrize("separator", [",", " "])
def test_a_long_file_gets_the_same_care(tmp_path, line, separator):
    text = "\r\n".join(["Title", *LONG[:30_000], line.replace(",,", ",nan"), *LONG[30_000:]])
    table = read(tmp_path, text.replace(",", separator))
    np.testing.assert_equal(table, np.column_stack([np.arange(40_000) / 8, np.arange(40_000) % 7 + 0.25]))


@pytest.mark.parametrize("line", ["1,2,3", "1,2x", ",2", "1,inf"])
def test_a_fault_deep_in_a_long_file_is_found(tmp_path, line):
    with pytest.raises(InputError, match="line 30001"):
        read(tmp_path, "\n".join([*LONG[:30_000], line, *LONG[30_000:]]))


def test_a_row_that_is_commented_out_stays_out_beside_labels(tmp_path):
    rows = [f"run,{row}" for row in LONG]
    assert len(read(tmp_path, "\n".join([*rows, "#run,1,1", *rows[1:100]]))) == 40_099


@pytest.mark.parametrize("cut", range(2, 11))
def test_a_file_that_ends_within_a_row_is_refused(tmp_path, cut):
    text = "x,u\n" + "".join(f"{x:.4f},{x / 4:.4f}\n" for x in range(60))
    assert len(read(tmp_path, text[:-1])) == 60
    with pytest.raises(InputError, match="line 61: the file ends in the middle"):
        read(tmp_path, text[:-cut])


@pytest.mark.parametrize("header", ["x/mm", "x / mm", "X mm", "x in mm", "X [MM]"])
def test_units_without_brackets(tmp_path, header):
    assert read(tmp_path, f"{header},u\n500,1\n", units={"x": "m"}).tolist() == [[0.5, 1]]


IN_MILLIMETRES = {
    "a row": "x,u\nmm,mV\n",
    "a row in brackets": "x,u,\n(mm),[mV]\n\n",
    "a row above": "[mm],[mV]\nx,u\n",
    "a row before another": "x,u\nmm,mV\nSmp,Avg\n",
    "a row after another": "x,u\nStage,Probe\nmm,mV\n",
    "a row in a comment": "# x u\n# mm mV\n",
    "a labelled row": "Units,mm,mV\nx,u\n",
    "a list": "# units: mm, mV\nx,u\n",
    "pairs": "# Units: x = mm, u = mV\nx,u\n",
    "a comment": "# x [mm], u (mV)\nx,u\n",
    "descriptions": "# x: depth in mm\n# Column 2: signal (mV)\nx,u\n",
    "a line each": "Length unit: mm\nu unit = mV\nx,u\n",
    "one line": "# Length unit: mm, u unit: mV\nx,u\n",
    "a sentence below the header": "x,u\n# All lengths are in mm, and u in mV.\n",
    "axes": "Horizontal Units,mm\nVertical Units,mV\nx,u\n",
    "below each name": "x\nUNIT: mm\nu\nUNIT: mV\nx,u\n",
}


@pytest.mark.parametrize("name", IN_MILLIMETRES)
@pytest.mark.parametrize("columns", [{}, {"x": 1, "u": 2}])
def test_units_are_used_wherever_they_stand(tmp_path, name, columns):
    text = IN_MILLIMETRES[name] + "500,20\n750,30\n"
    table = read(tmp_path, text, units={"x": "m", "u": "V"}, data={"columns": columns})
    np.testing.assert_allclose(table, [[0.5, 0.02], [0.75, 0.03]])


@pytest.mark.parametrize(
    "title", ["Plot of u(s)", "u in water", "x (mm): 100", "Unit 7", "Unit: boiler", "# x (raw)", "Rate,100"]
)
def test_titles_that_state_no_unit(tmp_path, title):
    assert read(tmp_path, f"{title}\nx,u\n5,2\n", units={"x": "m", "u": "V"}).tolist() == [[5, 2]]


@pytest.mark.parametrize("seed", range(12))
def test_random_blocks_lose_no_row_and_can_be_chosen(tmp_path, seed):
    rng = np.random.default_rng(seed)
    separator = rng.choice([",", ";", "\t", " "])
    settings = ["Specimen,3", "", "Rate,10,Hz,1,2,3,4", "# note 4", "Channels,2"]
    blocks, lines = [rng.integers(1, 999, (rng.integers(3, 9), 2)) for _ in range(rng.integers(2, 5))], []
    for block in blocks:
        lines += [*rng.choice(settings, rng.integers(4)), "x,u", "(mm),(V)", *(f"{x},{u}" for x, u in block)]
    text = "\n".join([*lines, ""]).replace(",", separator)
    np.testing.assert_allclose(read(tmp_path, text, units={"x": "m"}), np.vstack(blocks) * [1e-3, 1])
    np.testing.assert_equal(read(tmp_path, text, data={"where": "block == 2"}), blocks[1])


def test_a_row_of_units_with_gaps_between_spaces(tmp_path):
    text = "step      x       u\n         mm      mV\n   1    500      20\n"
    assert read(tmp_path, text, units={"x": "m", "u": "V"}).tolist() == [[0.5, pytest.approx(0.02)]]


@pytest.mark.parametrize(
    ("between", "after"),
    [("", ""), ("\n", ""), ("\n", "sample,x,u\n2,9,9\n"), ("sample,x,u\n", ""), ("sample,x,u\n", "2,9,9\n")],
)
@pytest.mark.parametrize("separator", ", ")
def test_a_sample_with_a_name_among_numbered_ones_is_kept(tmp_path, between, after, separator):
    text = "sample,x,u\n" + "1,2,3\n" * 20 + between + "control,4,5\n" * 3 + after
    assert len(read(tmp_path, text.replace(",", separator))) == 23 + bool(after)


def test_units_in_a_footer(tmp_path):
    assert read(tmp_path, "x,u\n500,1\n\nx in mm\n", units={"x": "m"}).tolist() == [[0.5, 1]]


def test_a_long_file_with_labels_loses_only_its_summary(tmp_path):
    assert len(read(tmp_path, "\n".join([*(f"a,{row}" for row in LONG), "Mean,2500,3.25\n"]))) == 40_000
