"""Integrals of a known field, with their derivatives by the unknowns, against closed forms."""

import numpy as np
import pytest
from scipy.special import erf

import pdeinfer
from pdeinfer import Problem
from pdeinfer.model import read

VALUES = {"A": 2.0, "a": 0.3712}
A, a = VALUES.values()


def integral_of(definition, domain=None, points=((0.0,),), **more):
    """With u = A*x on three panels: [points, (the value, by A, by a)]."""
    problem = Problem(
        fields="u",
        equations="u = A*x + 0*u_x",
        domain=domain or {"x": [0, 1]},
        unknowns={"A": {}, "a": {}},
        define={"total": definition, "used": "a*u"},
        **more,
    )

    def local(formulas, nodes):
        x = nodes[:, 0]
        for formula in formulas:
            shapes = {
                s: {0: x, 1: 1.0 * s.orders[0] + 0 * x}.get(sum(s.orders), 0 * x) for s in formula.slots
            }
            value, by_slot, by_unknown = formula.expand(nodes, {s: A * shape for s, shape in shapes.items()})
            by_amplitude = sum(by_slot[s] * shapes[s] for s in by_slot) + by_unknown.get("A", 0 * x)
            yield np.column_stack([value, by_amplitude, by_unknown.get("a", 0 * x)])

    total = problem.quantities["total"].at(VALUES)
    return read([total], np.array(points), local, lambda axis: np.linspace(0, 1, 4))[0]


ROOT_PI = np.sqrt(np.pi)


@pytest.mark.parametrize(
    ("integrand", "expected"),
    [
        ("u", [A / 2, 1 / 2, 0]),
        ("where(0.4 < x < 0.41, u, 0)/0.01", [0.405 * A, 0.405, 0]),
        ("where(abs(x - a) < 1e-6, u, 0)/2e-6", [A * a, a, A]),
        ("where(x < a, u, 0)", [A * a**2 / 2, a**2 / 2, A * a]),
        ("where(u > 1.1, 1, 0)", [1 - 1.1 / A, 1.1 / A**2, 0]),
        ("where(u > a, u, 0)", [A / 2 - a**2 / (2 * A), 1 / 2 + a**2 / (2 * A**2), -a / A]),
        ("sign(x - a)", [1 - 2 * a, 0, -2]),
        ("u*dirac(x - a)", [A * a, a, A]),
        ("u*(1 + 3*dirac(x - 1)) + u*dirac(x - 2)", [3.5 * A, 3.5, 0]),
        ("u*exp(-((x - a)/1e-5)**2)/1e-5", [ROOT_PI * A * a, ROOT_PI * a, ROOT_PI * A]),
        ("u*exp(-((x - 0.5)/1e-5)**2)/1e-5", [ROOT_PI * A / 2, ROOT_PI / 2, 0]),
        ("u*exp(-x/1e-5)/1e-10", [A, 1, 0]),
        ("u*max(0, 1 - abs(x - a)/1e-4)/1e-4", [A * a, a, A]),
        ("u*(tanh((x - a)/1e-6) - tanh((x - a - 1e-4)/1e-6))/2e-4", [A * (a + 5e-5), a + 5e-5, A]),
        ("exp(-((u - 1.1)/1e-4)**2)/1e-4", [ROOT_PI / A, -ROOT_PI / A**2, 0]),
        ("u*sin(200*pi*x)*200*pi", [-A, -1, 0]),
        ("where(sin(200*pi*x) > 0, 1, 0)*u_x", [A / 2, 1 / 2, 0]),
        ("sqrt(u)", [2 / 3 * A**0.5, A**-0.5 / 3, 0]),
        ("1/sqrt(u)", [2 * A**-0.5, -(A**-1.5), 0]),
    ],
)
def test_an_integral_and_its_derivatives_are_exact(integrand, expected):
    value, *derivatives = integral_of(f"integral({integrand}, x)")[0]
    assert value == pytest.approx(expected[0], rel=1e-5)
    assert derivatives == pytest.approx(expected[1:], rel=2e-3, abs=1e-4)


def test_a_divergent_integral_has_no_value():
    assert np.isnan(integral_of("integral(1/u, x)")[0, 0])


def test_rounding_errors_are_not_resolved():
    assert abs(integral_of("integral(exp(log(u + 1)) - u - 1, x)")[0, 0]) < 1e-14


def test_a_table_counts_between_the_nodes():
    window = {"of": "x", "data": {"x": [0, 0.4, 0.4001, 0.4002, 1], "w": [0, 0, 1e4, 0, 0]}}
    np.testing.assert_allclose(integral_of("integral(w*u, x)", tables={"w": window})[0, 0], 0.4001 * A)
    steps = {"of": "u", "between": "hold", "data": {"u": [0, 0.5, 1.5, 2], "w": [1, 3, 4, 4]}}
    expected = [4 - 2.5 / A, 2.5 / A**2, 0]
    np.testing.assert_allclose(integral_of("integral(w, x)", tables={"w": steps})[0], expected, atol=1e-7)


def test_a_window_may_move_with_another_coordinate():
    t = np.array([0.1, 0.55, 0.9])
    table = integral_of("integral(where(x < a*t, u, 0), x)", {"x": [0, 1], "t": [0, 1]}, np.c_[0 * t, t])
    np.testing.assert_allclose(table.T, np.outer([A * a**2 / 2, a**2 / 2, A * a], t**2), rtol=1e-7)


@pytest.mark.parametrize(
    ("weight", "area"),
    [
        ("where((x - a)**2 + (y - 0.7)**2 < 1e-6, 1, 0)", np.pi * 1e-6),
        ("exp(-((x - a)**2 + (y - 0.7)**2)/1e-6)", np.pi * 1e-6 * erf(300)),
        ("dirac(x - a)*dirac(y - 0.7)", 1),
    ],
)
def test_a_small_spot_in_a_plane_is_seen(weight, area):
    table = integral_of(f"integral(integral(u*{weight}, x), y)", {"x": [0, 1], "y": [0, 1]}, [[0.0, 0.0]])
    np.testing.assert_allclose(table[0] / area, [A * a, a, A], rtol=1e-4)


def test_a_small_hole_is_left_out():
    hole = {"disc": "(x - 0.6)**2 + (y - 0.7)**2 < 1e-4"}
    table = integral_of("integral(integral(u, x), y)", {"x": [0, 1], "y": [0, 1]}, [[0.0, 0.0]], holes=hole)
    assert table[0, 0] == pytest.approx(A / 2 - 0.6 * A * np.pi * 1e-4, abs=2e-6)


def test_a_strain_gauge_reads_the_mean_over_its_length():
    problem = Problem(
        fields="w",
        equations="E*w_xx = P*(300 - x)",
        conditions=["w = 0 at x = 0", "w_x = 0 at x = 0"],
        domain={"x": [0, 300], "P": [0, 10]},
        unknowns={"E": {"guess": 6e4, "min": 0}},
        define={"gauge": "integral(where(40 < x < 70, w_xx, 0), x)/30"},
    )
    loads = np.linspace(1, 10, 19)
    readings = loads * (300 - 55) / 69_000 + np.random.default_rng(0).normal(0, 1e-5, 19)
    result = pdeinfer.fit(problem, {"P": loads, "gauge": readings})
    assert pytest.approx(69_000, rel=1e-3) == result.unknowns.estimate.E
