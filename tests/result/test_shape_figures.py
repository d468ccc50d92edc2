"""Pictures of shapes, compared with geometry that is known exactly."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import pdeinfer
from pdeinfer.cli.main import main
from pdeinfer.model.mesh.subdivision import Subdivision
from pdeinfer.result.figures.meshes import triangles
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


def test_a_projection_shows_the_nearer_of_two_crossing_triangles():
    """They have the same outline for a viewer who looks along y, and the depths y = x and y = 1 - x."""
    nodes = np.array([[0, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 1, 1.0]])
    surface = Subdivision(nodes, nodes, np.array([[0, 1, 2], [3, 4, 5]]), np.arange(2))
    projection = Projection(surface, np.array([0, -1, 0]))
    x, y = (projection.interpolate(nodes[:, axis]) for axis in (0, 1))
    np.testing.assert_allclose(y, np.minimum(x, 1 - x), atol=1e-9)
    assert np.mean(projection.pick(np.arange(2))) == pytest.approx(1 / 4, abs=0.005)
    assert projection.sees(np.array([[0.2, 0.2, 0.1], [0.2, 0.8, 0.1]])).tolist() == [True, False]
