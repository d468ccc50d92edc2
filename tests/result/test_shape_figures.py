"""Pictures of shapes, compared with geometry that is known exactly."""

import itertools
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, TriMesh
from scipy.spatial import Delaunay

import pdeinfer
from pdeinfer.cli.main import main
from pdeinfer.data.table import Measurements
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.mesh.subdivision import Subdivision
from pdeinfer.outcomes.posterior import NoFields
from pdeinfer.result.figures.meshes import triangles
from pdeinfer.result.figures.meshes.names import Names
from pdeinfer.result.figures.meshes.projection import Projection

PLATE = """
fields = ["u"]
equations = ["u_xx + u_yy = where(spot, 1, 0)"]
conditions = ["u = 0 at bore", "u = 1 at x = 4", "u_x*n_x + u_y*n_y = 0 at elsewhere"]
domain = { x = [0, 4], y = [0, 2] }
holes = { bore = "(x - 1)**2 + (y - 1)**2 < 0.25" }
regions = { spot = "(x - a)**2 + (y - 1)**2 < 0.09" }
constants = { a = 3 }
define = { probe = "u(2, 1.5)" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def hollow():
    """A cube with a spherical cavity, which no view of the surface shows."""
    return pdeinfer.Problem(
        fields="u",
        equations="u_xx + u_yy + u_zz = 0",
        conditions=["u = 1 at top", "u = 0 at elsewhere"],
        domain={name: [-1, 1] for name in "xyz"},
        holes={"cavity": "x**2 + y**2 + z**2 < 0.36"},
        boundaries={"top": "z > 0.999"},
    )


def test_check_draws_each_name_where_it_belongs():
    Path("p.toml").write_text(PLATE)
    Path("d.csv").write_text("x,y,u,probe\n2,0.5,0.4,\n,,,0.5\n")
    with pytest.raises(SystemExit, match="0"):
        main(["check", "p.toml", "d.csv", "--out", "shape.png"])
    assert Path("shape.png").read_bytes().startswith(b"\x89PNG")

    (axes,) = pyplot.gcf().axes
    places = {text.get_text(): getattr(text, "xy", text.get_position()) for text in axes.texts}
    assert set(places) == {"bore", "x = 4", "elsewhere", "spot"}
    assert np.hypot(*np.subtract(places["bore"], 1)) == pytest.approx(0.5, abs=1e-3)
    assert places["x = 4"][0] == pytest.approx(4) and places["spot"] == pytest.approx((3, 1), abs=0.05)
    assert sorted(axes.collections[-1].get_offsets().tolist()) == [[2, 0.5], [2, 1.5]]


def test_a_map_lies_on_the_mesh(annulus):
    (painted,) = (part for part in annulus.plot().axes[0].collections if isinstance(part, TriMesh))
    r = np.hypot(painted._triangulation.x, painted._triangulation.y)
    assert (r.min(), r.max()) == pytest.approx((1, 3), abs=1e-3) and painted.axes.get_aspect() == 1
    exact = np.where(r < 2, np.log(r), np.log(2) + 4 * np.log(r / 2))
    np.testing.assert_allclose(painted.get_array(), exact, atol=2e-3)


def test_the_report_gives_the_size_of_each_name(annulus):
    annulus.report("r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<td>bore</td><td>boundary</td><td>length 6.28</td>" in page
    assert "<td>sleeve</td><td>region</td><td>area 9.42</td>" in page


def test_a_region_is_drawn_where_the_fit_puts_it():
    problem = pdeinfer.Problem(
        **tomllib.loads(PLATE.replace("constants = { a = 3 }", "unknowns.a.guess = 3"))
    )
    names = Names.of(problem, Measurements(), {"a": 2.4})
    rule = names.scene.mesh.on_cells(names.regions["spot"], 3)
    assert rule.weights.sum() == pytest.approx(0.09 * np.pi, rel=1e-3)
    assert np.average(rule.points[..., 0], weights=rule.weights) == pytest.approx(2.4, abs=1e-3)


def test_a_solid_is_drawn_on_its_surface_in_cuts_and_through_time(wedge):
    by_title = {axes.get_title(): axes for axes in wedge.plot().axes}
    (cut,) = (axes.collections[0] for title, axes in by_title.items() if title.startswith("u at y"))
    np.testing.assert_allclose(cut.get_array(), cut._triangulation.y + 0.42, atol=1e-3)
    (bar,) = by_title["u at t = 1"].child_axes
    assert bar.get_ylim() == pytest.approx((0, 2), abs=0.01)


def test_a_result_with_no_solution_still_shows_its_shape(annulus):
    """It has no mesh, as a network's has none, so the domain's serves."""
    failed = replace(annulus, posteriors=(NoFields.of(annulus.problem),))
    (outline,) = (part for part in failed.plot().axes[0].collections if isinstance(part, LineCollection))
    radii = np.linalg.norm(outline.get_segments(), axis=2)
    assert set(radii.round(2).flat) == {1, 2, 3}


def test_a_box_has_no_shape_to_draw(decay):
    with pytest.raises(pdeinfer.InputError, match="no shape"):
        pdeinfer.check(decay).plot()


def test_a_solid_shows_the_names_that_are_in_sight(hollow):
    above, below, *_ = pdeinfer.check(hollow).plot().axes
    assert {text.get_text() for text in above.texts} == {*"xyz", "top", "elsewhere"}
    assert {text.get_text() for text in below.texts} == {*"xyz", "elsewhere"}


def test_a_cut_has_the_area_and_the_outline_of_the_section(hollow):
    cut = triangles.of_cut(hollow.domain.mesh, 1, 0.2)
    assert cut.nodes[:, 1] == pytest.approx(0.2)
    assert triangles.areas(cut).sum() == pytest.approx(4 - np.pi * 0.32, rel=1e-3)
    edges = cut.nodes[triangles.outline(cut.simplices)]
    length = np.linalg.norm(edges[:, 0] - edges[:, 1], axis=1).sum()
    assert length == pytest.approx(8 + 2 * np.pi * 0.32**0.5, rel=1e-3)


def test_a_cut_along_the_faces_of_cells_has_no_gaps():
    corners = np.array(list(itertools.product((0, 0.1, 0.3), repeat=3)))
    cells = Delaunay(corners).simplices
    cells = cells[np.abs(np.linalg.det(corners[cells[:, 1:]] - corners[cells[:, :1]])) > 1e-9]
    cut = triangles.of_cut(Mesh(corners, cells).with_degree(3), 0, 0.1)
    assert triangles.areas(cut).sum() == pytest.approx(0.09)


def test_a_projection_shows_the_nearer_of_two_crossing_triangles():
    """They have the same outline for a viewer who looks along y, and the depths y = x and y = 1 - x."""
    nodes = np.array([[0, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 1, 1.0]])
    surface = Subdivision(nodes, nodes, np.array([[0, 1, 2], [3, 4, 5]]), np.arange(2))
    projection = Projection(surface, np.array([0, -1, 0]))
    x, y = (projection.interpolate(nodes[:, axis]) for axis in (0, 1))
    np.testing.assert_allclose(y, np.minimum(x, 1 - x), atol=1e-9)
    assert np.mean(projection.pick(np.arange(2))) == pytest.approx(1 / 4, abs=0.005)
    assert projection.sees(np.array([[0.2, 0.2, 0.1], [0.2, 0.8, 0.1]])).tolist() == [True, False]
