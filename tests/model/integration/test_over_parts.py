"""Integrals of a known field over named boundaries and regions, against closed forms."""

import numpy as np
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.model import read
from pdeinfer.model.symbolic.composite import MeshEdges
from pdeinfer.model.symbolic.symbols import symbol

VALUES = {"A": 2.0, "a": 0.3712}
A, a = VALUES.values()
PI = np.pi
PLATE = {
    "domain": {"x": [0, 2], "y": [0, 1], "t": [0, 1]},
    "holes": {"pin": "(x - 1.5)**2 + (y - 0.5)**2 < 0.2**2"},
    "boundaries": {"right": "x > 2 - 1e-9"},
    "regions": {
        "spot": "(x - 0.5)**2 + (y - 0.5)**2 < 0.25**2",
        "growing": "(x - 0.5)**2 + (y - 0.5)**2 < a**2",
        "shifted": "(x - a)**2 + (y - 0.5)**2 < 0.1**2",
        "behind": "x < a*t",
        "ring": "growing and not spot",
    },
}


def problem_with(definition, **entries):
    define = {"total": definition, "used": "a*u"}
    return Problem(fields="u", equations="u = A*x", unknowns={"A": {}, "a": {}}, define=define, **entries)


def local(formulas, nodes):
    """With u = A*x: [points, (the value, by A, by a)]."""
    x = nodes[:, 0]
    for formula in formulas:
        shapes = {
            s: x if not any(s.orders) else 0 * x + (s.orders[0] == sum(s.orders) == 1) for s in formula.slots
        }
        value, by_slot, by_unknown = formula.expand(nodes, {s: A * shape for s, shape in shapes.items()})
        by_amplitude = sum(by_slot[s] * shapes[s] for s in by_slot) + by_unknown.get("A", 0 * x)
        yield np.column_stack([value, by_amplitude, by_unknown.get("a", 0 * x)])


def value_of(problem, points, edges=lambda axis: np.empty(0)):
    return read([problem.quantities["total"].at(VALUES)], np.array(points, float), local, edges)[0]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("integral(u*y*t, right)", [A / 2, 1 / 2, 0]),
        ("integral(1, pin)", [0.4 * PI, 0, 0]),
        # The normal points into the hole, so the divergence theorem gives minus its area.
        ("integral(u*n_x, pin)", [-0.04 * PI * A, -0.04 * PI, 0]),
        ("integral(where(n_x > 0.5, u_x, 0), right)/integral(1, right)", [A, 1, 0]),
        ("integral(integral(u*t*n_x, t), right)", [A, 1, 0]),
        ("diff(integral(u*t*n_x, right), t)", [2 * A, 2, 0]),
        ("integral(u, spot)", [PI / 32 * A, PI / 32, 0]),
        ("integral(u, growing)", [PI * a**2 * A / 2, PI * a**2 / 2, PI * a * A]),
        ("integral(u, shifted)", [0.01 * PI * A * a, 0.01 * PI * a, 0.01 * PI * A]),
        ("integral(u, behind)", [A * a**2 / 8, a**2 / 8, A * a / 4]),
        ("integral(1, ring)", [PI * (a**2 - 1 / 16), 0, 2 * PI * a]),
    ],
)
def test_integrals_in_a_plane(definition, expected):
    value = value_of(problem_with(definition, **PLATE), [[0, 0, 0.5]])
    np.testing.assert_allclose(value[0], expected, rtol=2e-3, atol=1e-9)


def test_each_time_has_its_own_integral():
    times = np.linspace(0, 1, 700)
    points = np.column_stack([times, 0 * times, times])[::-1]
    values = value_of(problem_with("integral(u*t, right)", **PLATE), points)
    np.testing.assert_allclose(values[:, 0], 2 * A * times[::-1], atol=1e-12)


def test_a_mesh_that_follows_a_moving_region_gives_the_inner_value_at_its_rim():
    problem = problem_with("integral(where(growing, 1, 5), growing)", **PLATE)
    rim = problem.domain.region_tests["growing"].subs(symbol("a"), a)
    mesh = problem.domain.triangulate({"interface": rim}).mesh(3)
    value = value_of(problem, [[0, 0, 0]], MeshEdges(mesh))
    np.testing.assert_allclose(value[0], [PI * a**2, 0, 2 * PI * a], rtol=2e-3)


def test_a_ball_that_grows():
    cube = dict.fromkeys("xyz", (-1, 1))
    problem = problem_with("integral(1, ball)", domain=cube, regions={"ball": "x**2 + y**2 + z**2 < 4*a**2"})
    value = value_of(problem, [[0, 0, 0]])
    np.testing.assert_allclose(value[0], [32 / 3 * PI * a**3, 0, 32 * PI * a**2], rtol=0.01)


def test_a_region_of_a_line():
    problem = problem_with("integral(u, start)", domain={"x": [0, 1]}, regions={"start": "x < a"})
    np.testing.assert_allclose(value_of(problem, [[0]])[0], [A * a**2 / 2, a**2 / 2, A * a])


def test_lines_and_sensors_in_a_polygon():
    """A thin wall, and a thin slot, are not passed over."""
    outline = [[0, 0], [1, 0], [1, 1], [0.502, 1], [0.502, 0.2], [0.5, 0.2], [0.5, 1], [0, 1]]
    entries = {"geometry": {"polygon": outline}}
    lengths = value_of(problem_with("integral(A, x)", **entries), [[0, 0.1], [0, 0.7]])
    np.testing.assert_allclose(lengths[:, 1], [1, 0.998], rtol=1e-6)
    np.testing.assert_allclose(value_of(problem_with("u(a, 0.9)", **entries), [[0, 0]])[0], [A * a, a, A])
    with pytest.raises(InputError, match="it is read outside the domain"):
        problem_with("u(0.50101, 0.90001)", **entries)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("integral(u, rigth)", "Did you mean 'right'. The names are spot, growing"),
        ("integral(u*n_x, spot)", "spot is a region, and has no normal"),
        ("diff(integral(u, behind), t)", "The rate of an integral over a moving region"),
    ],
)
def test_refusals(definition, message):
    with pytest.raises(InputError, match=message):
        problem_with(definition, **PLATE)
