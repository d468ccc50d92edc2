from math import gamma, log, pi, sqrt

import numpy as np
import pytest
from scipy.stats import qmc

from pdeinfer.errors import InputError
from pdeinfer.model.meshing import Cuboid, Polygon, curved, fitting, triangulate, triangulation
from pdeinfer.model.symbolic.parser import parse_test
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.symbols import symbol
from tests.model.meshing.shapes import CUBE, SQUARE, area, halved, is_unfolded, least_quality, meshed, volume

pytest.importorskip("netgen")

STAR = "sqrt(x**2 + y**2) < 0.5 + 0.15*cos(5*atan2(y, x))"


@pytest.mark.parametrize(
    ("shape", "region", "expected"),
    [
        (SQUARE, "sqrt((x - 0.1)**2 + y**2) < 0.5", pi / 4),
        (SQUARE, "(x + y)**2/0.5 + (x - y)**2/0.1 < 1", pi * sqrt(0.05) / 2),
        (SQUARE, "x**2/0.25 + y**2/0.09 < 1", 0.15 * pi),
        (SQUARE, "y > x**2", 4 / 3),
        (SQUARE, "x*y > 0.25", 1.5 - log(4) / 2),
        (SQUARE, "x*y < 0", 2),
        (SQUARE, "x**2 < 0.25", 2),
        (SQUARE, "abs(x) + abs(y) < 0.5", 0.5),
        (SQUARE, "max(abs(x - 0.1), abs(y)) < 0.3", 0.36),
        (SQUARE, "0.4 < sqrt(x**2 + y**2) < 0.6 and not y < 0", pi / 10),
        (SQUARE, "(abs(x) - 0.5)**2 + y**2 < 0.04", 0.08 * pi),
        (SQUARE, "where(x < 0, y, y - 0.3) < 0", 2.3),
        (SQUARE, "x**2 + y**2 > 1", 4 - pi),
        (SQUARE, "x > 5", 0),
        (SQUARE, "x < 5", 4),
        (Polygon(((0, 0), (0, 1), (2, 0))), "x < 1", 0.75),
        (Cuboid(((0, 1e-6), (0, 1e-6))), "x**2 + y**2 < 2.5e-13", pi / 16 * 1e-12),
        (Cuboid(((5e5, 500200), (5e6, 5000100))), "(x - 500100.3)**2 + (y - 5000050.7)**2 < 1e-4", pi * 1e-4),
        (Cuboid(((0, 1000), (0, 1))), "(x - 300)**2 + (y - 0.5)**2 < 0.04", 0.04 * pi),
        (CUBE, "x + y + z > 2", 1 / 6),
        (CUBE, "x**2/0.5 + y**2/0.5 + (z - 1)**2/0.2 < 1", pi * sqrt(0.2) / 3),
        (CUBE, "z > x**2", 8 / 3),
    ],
)
def test_quadrics_are_meshed_exactly(shape, region, expected, monkeypatch):
    monkeypatch.delattr(fitting, "cut")
    mesh = meshed(shape, region=region).mesh(4)
    widths = np.ptp(shape.ranges, axis=1)
    outline = 3 + sqrt(5) if isinstance(shape, Polygon) else 2 * np.sum(widths.prod() / widths)
    assert volume(mesh, "region") == pytest.approx(expected, rel=2e-5, abs=0)
    assert area(mesh) == pytest.approx(outline, rel=1e-8, abs=0)  # there is no crack around the region
    assert is_unfolded(mesh)


@pytest.mark.parametrize(
    ("shape", "hole", "expected_volume", "expected_area"),
    [
        (SQUARE, "x > 0 and y > 0", 3, 2),
        (SQUARE, "x**2 + (y - 0.5)**2 < 0.25", 4 - pi / 4, pi),
        (CUBE, "x**2 + y**2 + (z - 1)**2 < 0.25", 8 - pi / 12, pi / 2),
        (CUBE, "x**2 + y**2 < 0.25 or x**2 + z**2 < 0.25", 8 - pi + 2 / 3, 4 * pi - 4),
    ],
)
def test_a_hole_names_its_surface(shape, hole, expected_volume, expected_area):
    mesh = halved(meshed(shape, hole)).mesh(4)
    assert volume(mesh) == pytest.approx(expected_volume, rel=1e-6)
    assert area(mesh, "hole") == pytest.approx(expected_area, rel=1e-5)


@pytest.mark.parametrize(
    ("shape", "region", "expected"),
    [
        (SQUARE, STAR, pi * (0.25 + 0.15**2 / 2)),
        (SQUARE, "x**4 + y**4 < 0.7**4", 4 * 0.49 * gamma(1.25) ** 2 / gamma(1.5)),
        (SQUARE, "exp(-((x - 0.2)**2 + y**2)/0.001) > 0.5", pi * 0.001 * log(2)),
        (SQUARE, "sin(5*x)*sin(5*y) > 0", 2),
        (SQUARE, "x**2 + y**2 < 0.25 and atan2(y, x) > 1", (pi - 1) / 8),
        (SQUARE, "log(x) < -1", 2 / np.e),
        (SQUARE, "x**2 - y**2 < 1e-4", 2 + 2e-4 * np.arccosh(100) + 2 * (1 - sqrt(1 - 1e-4))),
        (CUBE, "z < 0.2*sin(2*x)*cos(y) + 0.1", 4.4),
    ],
)
def test_other_tests_are_meshed_from_their_levels(shape, region, expected):
    mesh = meshed(shape, region=region).mesh(4)
    assert volume(mesh, "region") == pytest.approx(expected, rel=2e-5)
    assert is_unfolded(mesh)
    assert least_quality(mesh) > 0.005


def test_refinement_converges_to_a_level():
    coarse = meshed(SQUARE, STAR)
    errors = [abs(volume(each.mesh(3)) - 4 + pi * (0.25 + 0.15**2 / 2)) for each in (coarse, halved(coarse))]
    assert errors[1] < errors[0] / 8
    mesh = halved(coarse).mesh(3)
    x, y = mesh.nodes[mesh.facet_nodes(mesh.boundaries["hole"])].T
    assert np.hypot(x, y) == pytest.approx(0.5 + 0.15 * np.cos(5 * np.arctan2(y, x)), abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "hole", "boundary"),
    [
        (SQUARE, "x > 0 and y > 0", "x == 0"),
        (CUBE, "x**2 + y**2 < 0.25", "x**2 + y**2 < 0.2501"),
        (CUBE, None, "z < -0.999"),
    ],
)
def test_a_boundary_that_selects_faces_changes_no_cell(shape, hole, boundary):
    mesh = meshed(shape, hole, boundary=boundary).mesh(4)
    expected = {"x == 0": 1, "z < -0.999": 4}.get(boundary, 2 * pi)
    assert area(mesh, "boundary") == pytest.approx(expected, rel=1e-5)
    assert np.array_equal(mesh.nodes, meshed(shape, hole).mesh(4).nodes)


@pytest.mark.parametrize(
    ("shape", "hole", "boundary", "expected"),
    [
        (SQUARE, None, "y < -1 + 1e-6 and x < 0.3", 1.3),
        (SQUARE, "x**2 + y**2 < 0.25", "x**2 + y**2 < 0.2501 and y > 0.25", pi / 3),
        (CUBE, None, "z > 0.999 and (x - 0.3)**2 + y**2 < 0.01", pi / 100),
        (CUBE, "x**2 + y**2 < 0.25", "x**2 + y**2 < 0.2501 and z < 0.3", 1.3 * pi),
    ],
)
def test_the_mesh_conforms_to_part_of_a_face(shape, hole, boundary, expected):
    mesh = meshed(shape, hole, boundary=boundary).mesh(4)
    assert area(mesh, "boundary") == pytest.approx(expected, rel=2e-5)
    assert is_unfolded(mesh)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_given_mesh_keeps_its_shape_and_names(degree):
    given = meshed(SQUARE, "x**2 + y**2 > 1").mesh(degree)
    assert np.array_equal(meshed(given).mesh(degree).centres.round(9), given.centres.round(9))
    mesh = halved(meshed(given, region="(x - 0.2)**2 + y**2 < 0.09", boundary="x**2 + y**2 > 0.9999")).mesh(4)
    assert volume(mesh) == pytest.approx(volume(given), rel=1e-10)
    assert volume(mesh, "region") == pytest.approx(0.09 * pi, rel=1e-6)
    assert area(mesh, "hole") == area(mesh, "boundary") == pytest.approx(area(given), rel=1e-10)


@pytest.mark.parametrize("shape", [SQUARE, CUBE])
def test_repeated_local_refinement_conforms_and_keeps_its_angles(shape):
    dimension = len(shape.ranges)
    current = meshed(shape, "x**2 + y**2 < 0.25")
    first = current.mesh(3)
    target = np.array([0.3, 0.4, 0.0][:dimension])
    for _ in range(10):
        distances = np.linalg.norm(current.mesh(1).centres - target, axis=1)
        current = current.refined(distances <= np.sort(distances)[3])
    mesh = current.mesh(3)
    assert mesh.diameters.min() < first.diameters.min() / 200
    assert area(mesh) == pytest.approx(area(first), rel=1e-4)
    assert area(mesh, "hole") == pytest.approx(area(first, "hole"), rel=1e-4)
    assert least_quality(mesh) > least_quality(first) / 5
    assert len(mesh.cells) < 10 * len(first.cells)


def _random_test(generator):
    (a, b), (p, q) = generator.uniform(-1, 1, 2).round(1), generator.uniform(0.1, 0.7, 2).round(1)
    return generator.choice(
        [
            f"(x - {a})**2/{p}**2 + (y - {b})**2/{q}**2 < 1",
            f"abs(x - {a}) < {p} and abs(y - {b}) < {q}",
            f"{a}*x + {b}*y > {p} or (x - {b})**2 + (y - {a})**2 < {q}**2",
            f"y > {p} + {q / 2}*sin({4 * a}*x + {b}*y)",
            f"(x - {a})**4 + (y - {b})**4 < {p + 0.2}**4",
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_agree_with_counted_points(seed):
    generator = np.random.default_rng(seed)
    hole, region, boundary = (_random_test(generator) for _ in range(3))
    mesh = halved(meshed(SQUARE, hole, region, boundary)).mesh(3)
    x, y = 2 * qmc.Sobol(2, rng=0).random(2**15).T - 1
    in_hole, in_region = (
        evaluate(parse_test(text, symbol), {symbol("x"): x, symbol("y"): y}) for text in (hole, region)
    )
    assert volume(mesh) / 4 == pytest.approx(np.mean(~in_hole), abs=1e-3)
    assert volume(mesh, "region") / 4 == pytest.approx(np.mean(in_region & ~in_hole), abs=1e-3)
    on_sides = mesh.nodes[mesh.facet_nodes(np.setdiff1d(mesh.outer_facets, mesh.boundaries["hole"]))]
    assert np.abs(on_sides).max(axis=2) == pytest.approx(1, abs=1e-9)
    assert is_unfolded(mesh)


def test_meshing_is_deterministic():
    first = meshed(CUBE, "x**2 + y**2 + z**2 < 0.3").mesh(2)
    triangulation._triangulate.cache_clear()
    triangulation._with_cells.cache_clear()
    assert np.array_equal(first.nodes, meshed(CUBE, "x**2 + y**2 + z**2 < 0.3").mesh(2).nodes)


def test_overlapping_holes_share_out_their_surfaces():
    holes = {
        name: parse_test(f"(x - {a})**2 + y**2 < 0.16", symbol)
        for name, a in [("left", -0.2), ("right", 0.2)]
    }
    mesh = triangulate(SQUARE, ("x", "y"), holes, {}, {}).mesh(4)
    assert [area(mesh, name) for name in holes] == pytest.approx([0.4 * 4 * pi / 3] * 2, rel=1e-5)


@pytest.mark.parametrize("hole", ["x < 5", "sin(x) < 5"])
def test_holes_may_not_cover_everything(hole):
    with pytest.raises(InputError, match="cover the whole domain"):
        meshed(SQUARE, hole)


def test_too_many_cells_are_refused(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_ADDED_CELLS", 1000)
    with pytest.raises(InputError, match="too intricate"):
        meshed(SQUARE, "sin(1000*x) > 0")
    monkeypatch.setattr(curved, "MAX_CELLS", 300)
    with pytest.raises(InputError, match="more than 300 cells"):
        halved(meshed(SQUARE))


def test_a_very_thin_bore_is_refused_at_once():
    with pytest.raises(InputError, match="more than 2,000,000 cells"):
        meshed(CUBE, "x**2 + y**2 < 1e-8")
