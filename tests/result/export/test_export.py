"""Exported files are read back by VTK, and compared with exact solutions."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkProbeFilter
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

import pdeinfer
from pdeinfer.cli.main import main
from pdeinfer.output.vtk import Frame, Piece, write_pvd


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    reader = vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def arrays(data):
    return {data.GetArrayName(k): vtk_to_numpy(data.GetArray(k)) for k in range(data.GetNumberOfArrays())}


def positions(grid):
    return vtk_to_numpy(grid.GetPoints().GetData())


def sizes(grid, measure):
    """Each cell's Length, Area or Volume."""
    sizer = vtkCellSizeFilter()
    sizer.SetInputData(grid)
    sizer.Update()
    return arrays(sizer.GetOutput().GetCellData())[measure]


def probed(grid, *coordinates):
    """The arrays as VTK interpolates them between the file's points."""
    points, cloud, probe = vtkPoints(), vtkPolyData(), vtkProbeFilter()
    padded = np.pad(np.column_stack(coordinates), [(0, 0), (0, 3 - len(coordinates))])
    points.SetData(numpy_to_vtk(padded, deep=True))
    cloud.SetPoints(points)
    probe.SetInputData(cloud)
    probe.SetSourceData(grid)
    probe.Update()
    return arrays(probe.GetOutput().GetPointData())


def collection(path):
    return [entry.attrib for entry in ElementTree.parse(path).iter("DataSet")]


@pytest.fixture(scope="module")
def rod():
    problem = pdeinfer.Problem(
        fields=["θ"],
        equations=["θ_t = D*θ_xx"],
        conditions=["θ = sin(x) at t = 0", "θ = 0 at x = 0", "θ = 0 at x = pi"],
        domain={"t": [0, 2], "x": [0, "pi"]},
        constants={"D": 1},
        define={"heat": "integral(θ, x)"},
    )
    return pdeinfer.solve(problem)


def test_a_box_is_filled_with_right_handed_cells():
    faces = [f"u = x*y - 2*z at {name} = {end}" for name in "xy" for end in (0, 1)]
    problem = pdeinfer.Problem(
        fields=["u"],
        equations=["u_xx + u_yy + u_zz = 0"],
        conditions=[*faces, "u = x*y at z = 0", "u = x*y - 6 at z = 3"],
        domain={"z": [0, 3], "x": [0, 1], "y": [0, 1]},
    )
    pdeinfer.solve(problem).export("u.vtu", grid={"y": 3, "z": 5, "x": 4})
    grid = read("u.vtu")
    assert sizes(grid, "Volume") == pytest.approx(np.full(24, 3 / 24))
    x, y, z = np.random.default_rng(0).random((3, 50))
    assert probed(grid, x, y, z)["u"] == pytest.approx(x * y - 2 * z, abs=1e-5)


def test_curved_cells_are_smooth_and_a_flux_jumps_between_regions(annulus):
    annulus.export("u.vtu")
    grid = read("u.vtu")
    areas, is_sleeve = sizes(grid, "Area"), arrays(grid.GetCellData())["sleeve"]
    assert [areas.sum(), areas @ is_sleeve] == pytest.approx([8 * np.pi, 3 * np.pi], rel=2e-4)
    assert np.isfinite(arrays(grid.GetPointData())["u_high"]).all()

    r = np.append(np.linspace(1.01, 2.99, 200), [1.995, 2.005])
    angles = np.arange(len(r))
    values = probed(grid, r * np.cos(angles), r * np.sin(angles))
    assert values["u"] == pytest.approx(np.where(r < 2, np.log(r), np.log(2) + 4 * np.log(r / 2)), abs=1e-3)
    assert values["k"] == pytest.approx(np.where(r < 2, 4, 1))
    assert values["slope"] == pytest.approx(np.where(r < 2, 1, 4) / r, rel=0.01)
    assert probed(grid, [0.5, 2], [1.5, 0])["chord"] == pytest.approx(
        [2 * (8.75**0.5 - 0.75**0.5), 2 * 5**0.5], rel=1e-3
    )


def test_a_grid_has_no_cells_in_a_hole(annulus):
    annulus.export("u.vtu", grid={"x": 25, "y": 25})
    grid = read("u.vtu")
    values = probed(grid, [0, 2.9, 1.5], [0, 2.9, 0])
    assert grid.GetNumberOfPoints() == 625 and values["vtkValidPointMask"].tolist() == [0, 0, 1]


def test_a_solid_goes_through_time(wedge):
    wedge.export("u.pvd", times=[0.5, 1])
    for entry in collection("u.pvd"):
        grid = read(entry["file"])
        volumes = sizes(grid, "Volume")
        assert volumes.min() > 0 and volumes.sum() == pytest.approx(4)
        exact = positions(grid)[:, 2] + float(entry["timestep"])
        np.testing.assert_allclose(arrays(grid.GetPointData())["u"], exact, atol=1e-3)


def test_a_collection_has_a_file_for_each_time(rod):
    rod.export("rod.pvd", grid={"t": 5}, set={"D": 0.5})
    entries = collection("rod.pvd")
    assert [float(entry["timestep"]) for entry in entries] == [0, 0.5, 1, 1.5, 2]
    x = np.linspace(0.1, 3, 17)
    for entry in entries:
        values = probed(read(entry["file"]), x)
        decay = np.exp(-float(entry["timestep"]) / 2)
        assert values["θ"] == pytest.approx(decay * np.sin(x), abs=1e-3)
        assert values["heat"] == pytest.approx(2 * decay, abs=1e-3)
        assert np.all((values["θ_low"] <= values["θ"]) & (values["θ"] <= values["θ_high"]))


@pytest.mark.parametrize(("options", "time"), [([], 2), (["--times", "0.3"], 0.3)])
def test_a_single_file_has_one_time(rod, options, time, capsys):
    rod.save("rod.nc")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "rod.nc", "--out", "rod.VTU", *options])
    assert ("last time" in capsys.readouterr().err) == (not options)
    grid = read("rod.VTU")
    assert sizes(grid, "Length").sum() == pytest.approx(np.pi)
    assert arrays(grid.GetPointData())["θ"] == pytest.approx(
        np.exp(-time) * np.sin(positions(grid)[:, 0]), abs=1e-3
    )


@pytest.mark.parametrize(
    ("given", "cells"), [({"grid": {"t": 3, "x": 7}}, 12), ({"points": {"x": [2, 1], "t": [0.5, 1]}}, 2)]
)
def test_several_times_in_a_single_file_lie_along_the_next_axis(rod, given, cells):
    rod.export("rod.vtu", **given)
    grid = read("rod.vtu")
    x, t, _ = positions(grid).T
    assert grid.GetNumberOfCells() == cells
    assert arrays(grid.GetPointData())["θ"] == pytest.approx(np.exp(-t) * np.sin(x), abs=1e-3)


def test_a_problem_in_time_alone_is_a_line_with_the_columns_of_a_table(decay_fit):
    decay_fit.export("c.vtu")
    grid = read("c.vtu")
    assert sizes(grid, "Length").sum() == pytest.approx(5)
    values = arrays(grid.GetPointData())
    assert set(values) == set(decay_fit.predict(grid={"t": 2}))
    assert values["c"] == pytest.approx(2 * np.exp(-0.7 * positions(grid)[:, 0]), abs=0.06)


def test_each_experiment_is_a_part_for_as_long_as_it_lasts():
    names = ['<a> & "b"', "µ"]
    for end in (1.5, 4):
        Path(f"{end}.csv").write_text("t,c,c_sd\n0.5,0.6065,0.001\n1,0.3679,0.001\n")
    problem = pdeinfer.Problem(
        fields=["c"],
        equations=["c_t = -k*c"],
        conditions=["c = 1 at t = 0"],
        domain={"t": [0, "end"]},
        unknowns={"k": {"guess": 1}},
        data=[
            {"path": f"{end}.csv", "experiment": name, "constants": {"end": end}}
            for name, end in zip(names, (1.5, 4), strict=True)
        ],
    )
    result = pdeinfer.fit(problem)
    result.export("c.pvd", grid={"t": 3})
    entries = collection("c.pvd")
    times = {name: [float(e["timestep"]) for e in entries if e["name"] == name] for name in names}
    assert list(times.values()) == [[0, 1.5], [0, 1.5, 2, 4]]
    assert arrays(read(entries[-1]["file"]).GetPointData())["c"] == pytest.approx([np.exp(-4)], rel=0.01)

    result.export("c.vtu")
    values = arrays(read("c.vtu").GetPointData())
    assert [values["t"][values["experiment"] == index].max() for index in (0, 1)] == [1.5, 4]


@pytest.mark.parametrize(
    ("path", "given", "message"),
    [
        ("u.csv", {}, "End it with .vtu"),
        ("u.vtu", {"times": [0, 1]}, "only one time"),
        ("u.pvd", {"times": [0, 3]}, "times from 0 to 2"),
        ("u.pvd", {"times": ["soon"]}, "must be numbers"),
        ("u.pvd", {"grid": {"t": 10**6}}, "over the limit"),
        ("u.pvd", {"grid": {"y": 5}}, "not a coordinate"),
        ("u.pvd", {"grid": {"t": 5}, "times": [1]}, "Leave one"),
        ("u.vtu", {"grid": {"x": 5}, "points": {"x": [1], "t": [1]}}, "no grid"),
    ],
)
def test_what_cannot_be_written_is_refused(rod, path, given, message):
    with pytest.raises(pdeinfer.InputError, match=message):
        rod.export(path, **given)
    assert not list(Path().iterdir())


def one_point(name, value):
    return Piece(np.zeros((1, 3)), "vertex", np.array([[0]]), {name: np.array([value])}, {name: np.ones(1)})


def test_names_stay_text():
    name = '"/><a & b> é 温'
    write_pvd([Frame(0, 0, name + "\x01", one_point(name, 2.0))], Path("a&b.pvd"))
    (entry,) = collection("a&b.pvd")
    grid = read(entry["file"])
    assert entry["name"] == name + "?"
    assert (arrays(grid.GetPointData()), arrays(grid.GetCellData())) == ({name: 2}, {name: 1})


def test_an_interrupted_collection_leaves_the_earlier_one():
    def frames(value):
        yield Frame(0, 0, "", one_point("u", value))
        if value > 1:
            raise KeyboardInterrupt

    write_pvd(frames(1.0), Path("u.pvd"))
    with pytest.raises(KeyboardInterrupt):
        write_pvd(frames(2.0), Path("u.pvd"))
    assert sorted(path.name for path in Path().iterdir()) == ["u.pvd", "u_0000.vtu"]
    assert arrays(read("u_0000.vtu").GetPointData()) == {"u": 1}
