"""Each export is a 4 by 3 grid with u = x + 10*y and v = -x, whose vector at (2, 1) is bad."""

import numpy as np
import pytest
from scipy.io import savemat

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather

BY_ROWS = [(x, y) for y in (1, 2, 3) for x in (1, 2, 3, 4)]
GOOD = sorted([x, y, x + 10 * y, -x] for x, y in BY_ROWS if (x, y) != (2, 1))


def rows(layout, good="", bad="", points=BY_ROWS, lost=0.0):
    cells = [
        (x, y, lost, lost, bad) if (x, y) == (2, 1) else (x, y, x + 10.0 * y, -1.0 * x, good)
        for x, y in points
    ]
    return "".join(layout.format(*row) + "\n" for row in cells)


COMMAS, TABS, SPACES = (mark.join(["{}"] * 5) for mark in ",\t ")
PIVLAB = "PIVlab, ASCII chart output\nFRAME: 1, filenames: a & b, conversion factor xy: 1, factor uv: 1\n"
EXPORTS = {
    "tsi": 'TITLE="E:\\zone\\1.vec" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", '
    'DATASETAUXDATA Application="PIV" ZONE I=4, J=3, F=POINT\n' + rows("{}, {}, {}, {}, {}", 2, -1),
    "tsi stereo": 'TITLE="a" VARIABLES="X mm","Y mm","Z mm","U m/s","V m/s","W m/s","CHC","Residual pixels" '
    'ZONE T="3D" I=4, J=3, K=1, F=POINT\n' + rows("{}, {}, 0, {}, {}, 1, {}, 0.1", 1, 0, lost=9.99e9),
    "tsi through a spreadsheet": "X mm;Y mm;U m/s;V m/s;CHC\n"
    + rows("{};{};{};{};{}", 1, -3).replace(".", ","),
    "davis 8": '#DaVis 8.1.6 2D-vector 32 3 4 "position" "mm" "position" "mm" "velocity" "m/s"\n'
    + rows("{}\t{}\t{}\t{}").replace(".", ","),
    "davis 7 stereo": '#DaVis 7.2.2 3D-vector 16 4 3 "" "mm" "" "mm" "velocity" "m/s"\n'
    + rows("{0}\t{1}\t{2}\t{3}\t{3}"),
    "davis 10": '#DaVis 10.x 2C vector field 4 3 4 "x [mm]";"y [mm]";"Vx [m/s]";"Vy [m/s]"\n'
    + rows("{};{};{};{}"),
    "davis csv": "x [mm];y [mm];Velocity u [m/s];Velocity v [m/s];isValid\n" + rows("{};{};{};{};{}", 1, 0),
    "davis tecplot": 'TITLE = "B0001"\nVARIABLES = "x", "y", "Vx", "Vy", "isValid"\n'
    'ZONE T="Frame 0", I=4, J=3, F=POINT\nSTRANDID=1, SOLUTIONTIME=0\n' + rows(SPACES, 1, 0),
    "openpiv flags": "# x\ty\tu\tv\tflags\tmask\n" + rows(TABS + "\t0", 0, 2, lost=7.0),
    "openpiv mask": "# x\ty\tu\tv\tflags\tmask\n" + rows("{}\t{}\t{}\t{}\t0\t{}", 0, 1),
    "openpiv bare": rows(TABS, 0.0, 1.0, lost=7.0),
    "openpiv bare with a ratio": rows("{} {} {} {} 1.7 {}", 0, 1),
    "openpiv through a spreadsheet": "x,y,u,v,mask,note,\n" + rows(COMMAS + ",a,", 0, 1, lost=7.0),
    "openpiv bare with a title": "Run 3,,,,\n" + rows(COMMAS, 0, 1, lost=7.0).replace("-", "\u2212"),
    "a mask of good vectors": "x,y,u,v,mask\n" + rows(COMMAS, 1, 0),
    "pivlab": PIVLAB + "x [mm],y [mm],u [m/s],v [m/s],vorticity [1/s]\n" + rows(COMMAS, 1, "NaN", lost="NaN"),
    "pivlab types": PIVLAB
    + "x [mm] y [mm] u [m/s] v [m/s] Vector type [-]\n"
    + rows(SPACES, 3, 2, sorted(BY_ROWS), 7.0),
    "pivlab bare": PIVLAB + rows(COMMAS, 1, 2, sorted(BY_ROWS), 7.0),
    "pivlab tecplot": '# PIVlab, TECPLOT output\nTITLE = "PIVlab frame: 1"\n'
    'VARIABLES = "x", "y", "u", "v", "isNaN"\nZONE I=4, J=3, K=1, F=POINT, T="1"\n' + rows(SPACES, 0, 1),
}


FACTORS = (
    "PIVlab, ASCII chart output - 14-Mar-2026\nFRAME: 1, filenames: A: a.tif & B: b.tif, "
    "conversion factor xy (px -> m): {}, conversion factor uv (px/frame -> m/s): {}\n"
)
DERIVED = rows(COMMAS + ",0,1,0,1,0,0,0", 1, 2, sorted(BY_ROWS), 7.0)
DANTEC = ["x", "y", "x (pix)[pix]", "y (pix)[pix]", "x (mm)[mm]", "y (mm)[mm]", "U[m/s]", "V[m/s]", "Status"]
OTHERS = {
    "dantec": ">>*HEADER*<<\nFileID:DSExport.TAB\nGridSize:{Width=4, Height=3}\n>>*DATA*<<\n"
    + "X (mm)[mm]\tY (mm)[mm]\tU[m/s]\tV[m/s]\tStatus[-]\n"
    + rows(TABS, 0, 16, lost=7.0),
    "dantec with indices": ",".join(DANTEC) + "\n" + rows("0,0,32,32," + COMMAS, 0, 1, lost=7.0),
    "dantec tecplot": 'VARIABLES = "{}"\nZONE I=4, J=3, F=POINT\n'.format('" "'.join(DANTEC))
    + rows("0 0 32 32 " + SPACES, 0, 17, lost=7.0),
    "davis saved again": '"#DaVis 10.x 2C vector field 4 3 4 ""x [mm]""";y [mm];Vx [m/s];Vy [m/s];\n'
    + rows("{};{};{};{};"),
    "pivlab tecplot": "# x [mm] y [mm] u [m/s] v [m/s] isNaN?\n" + EXPORTS["pivlab tecplot"],
}


def flow(**entries):
    domain = {"x": [-1e4, 1e4], "y": [-1e4, 1e4]}
    return Problem(fields=["u", "v"], equations="u_x + v_y = 0", domain=domain, **entries)


def read(tmp_path, text, **entries):
    if text is not None:
        (tmp_path / "d.txt").write_text(text, "utf-8", newline="\r\n")
    data = gather(flow(**entries), tmp_path / "d.*")
    u, v = data.quantities.values()
    return sorted(np.column_stack([u.points, u.values, v.values]).tolist()), data.notes[0]


@pytest.mark.parametrize("name", EXPORTS)
def test_marked_vectors_are_dropped_and_counted(tmp_path, name):
    table, note = read(tmp_path, EXPORTS[name])
    assert table == GOOD
    assert name == "pivlab" or "dropped 1 vectors" in note


@pytest.mark.parametrize("name", ["tsi", "davis 8", "davis 10", "davis csv", "pivlab types"])
def test_their_units_are_converted(tmp_path, name):
    table, _ = read(tmp_path, EXPORTS[name], units={"x": "m", "u": "cm/s"})
    np.testing.assert_allclose(table, np.multiply(GOOD, [1e-3, 1, 100, 1]))


@pytest.mark.parametrize("name", sorted(EXPORTS.keys() - {"pivlab"}))
@pytest.mark.parametrize("kept", [0, 4])
def test_an_export_that_is_cut_short_is_refused(tmp_path, name, kept):
    text = EXPORTS[name]
    if kept or ("spreadsheet" not in name and "csv" not in name):
        with pytest.raises(InputError, match=r"d.txt, line \d+: .*again"):
            read(tmp_path, text[: text.rindex("\n", 0, -1) + 1 + kept])


@pytest.mark.parametrize("name", OTHERS)
def test_marks_and_units_wherever_they_are_stated(tmp_path, name):
    table, _ = read(tmp_path, OTHERS[name], units={"x": "m", "u": "cm/s"})
    np.testing.assert_allclose(table, np.multiply(GOOD, [1e-3, 1, 100, 1]))


def test_pivlabs_title_gives_the_units_of_its_unnamed_columns(tmp_path):
    entries = {"units": {"x": "mm"}, "data": {"columns": {"x": 1, "y": 2, "u": 3, "v": 4}}}
    table, _ = read(tmp_path, FACTORS.format(0.001, 0.02) + DERIVED, **entries)
    np.testing.assert_allclose(table, np.multiply(GOOD, [1e3, 1, 1, 1]))
    with pytest.raises(InputError, match="'px' cannot be converted"):
        read(tmp_path, FACTORS.format(1, 1) + DERIVED, **entries)


def test_pivlabs_derived_columns_with_no_title(tmp_path):
    vectors = [(x, y, x + 10 * y, -x, 2 if (x, y) == (2, 1) else 1) for x, y in sorted(BY_ROWS)]
    text = "".join(f"{x},{y},{u},{v},{kind},0,{np.hypot(u, v)},0,0,0\n" for x, y, u, v, kind in vectors)
    assert read(tmp_path, text)[0] == GOOD


@pytest.mark.parametrize(
    ("steps", "layout", "count"),
    [((1, 1), "%g", 12), ((10, 0.5), "%g", 12), ((16, 16), "%g", 11), ((16, 8), "%8.4f", 11)],
)
def test_a_grid_read_by_position_needs_more_to_pass_for_piv(tmp_path, steps, layout, count):
    table = [[x * steps[0], y * steps[1], 0.5, 21, (x, y) == (2, 1)] for x, y in BY_ROWS]
    np.savetxt(tmp_path / "d.txt", table, layout, "\t")
    assert len(read(tmp_path, None, data={"columns": {"x": 1, "y": 2, "u": 3, "v": 4}})[0]) == count


@pytest.mark.parametrize("header", ["status", "type", "mask", "flags"])
def test_scattered_points_keep_their_rows_whatever_a_column_is_called(tmp_path, header):
    table = np.column_stack([np.random.default_rng(0).random((12, 4)), np.arange(12) % 2])
    np.savetxt(tmp_path / "d.txt", table, "%g", ",", header=f"x,y,u,v,{header}", comments="")
    assert len(read(tmp_path, None)[0]) == 12


def test_pivlabs_matlab_file(tmp_path):
    x, y = np.meshgrid([1.0, 2, 3, 4], [1.0, 2, 3])
    kinds = np.where((x == 2) & (y == 1), 0, 1)
    entries = {"u_original": x + 10 * y, "v_original": -x, "typevector_original": kinds, "u_filtered": []}
    savemat(tmp_path / "d.mat", {"x": x, "y": y, **entries})
    assert read(tmp_path, None)[0] == GOOD


def test_columns_that_are_not_a_programs_marks_drop_nothing(tmp_path):
    assert len(read(tmp_path, "x,y,u,v,mask,T\n" + rows(COMMAS + ",20", 0, 1, lost=7.0))[0]) == 12
    assert len(read(tmp_path, "x,y,u,v,status\n" + rows(COMMAS, 0, 1, lost=7.0))[0]) == 12
    assert len(read(tmp_path, "x,y,u,v,mask\n" + rows(COMMAS, 1, 2, lost=7.0))[0]) == 12
    assert len(read(tmp_path, rows(TABS, 51.2, 1.0))[0]) == 12
    assert len(read(tmp_path, "x,y,u,v\n" + rows("{},{},{},{}"))[0]) == 12
    assert read(tmp_path, EXPORTS["openpiv flags"], data={"where": "flags == 2"})[0] == [[2, 1, 7, 7]]


def test_pixels_are_no_length(tmp_path):
    text = "x [px],y [px],u [px/frame],v [px/frame]\n" + rows("{},{},{},{}")
    assert len(read(tmp_path, text, units={"x": "pixel", "u": "pixel/frame"})[0]) == 12
    with pytest.raises(InputError, match=r"line 1: .*'px' cannot be converted to 'm'"):
        read(tmp_path, text, units={"x": "m"})


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("tsi/Run000001.T000.D000.P000.H001.L.vec", 3616),
        ("davis.txt", 1566),
        ("PIVchallengeCaseAvelField.txt", 4977),
        ("exp1_001_b.txt", 660),
        ("openpiv-series/pass115.txt", 1633),
    ],
)
def test_real_exports(shared_data, path, count):
    assert len(gather(flow(), shared_data / "piv" / path)) == 2 * count


def test_a_real_file_of_zones(shared_data):
    columns = {"x": "x/c", "y": "y/c", "u": "u/Uinf", "v": "v/Uinf"}
    path = shared_data / "piv/noflow_vel_and_turb.exp.dat"
    assert len(gather(flow(data={"columns": columns}), path)) == 2 * 492
    assert len(gather(flow(data={"columns": columns, "where": "zone == 1"}), path)) == 2 * 50
