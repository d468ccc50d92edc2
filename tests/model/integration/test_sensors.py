"""Values at other places and times, with their derivatives by the unknowns, against closed forms."""

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather
from pdeinfer.data.points import grid_points, needs
from pdeinfer.model import read

VALUES = {"A": 2.0, "p": 0.3}
A, p = VALUES.values()
x, t = 0.6, 0.8


def problem_with(define, unknowns=None, **more):
    entries = {
        "fields": "u",
        "equations": "u = A*x**2*(1 + t) + 0*u_x",
        "domain": {"x": [0, 1], "t": [0, 2]},
        "unknowns": {"A": {}, "p": {}} | (unknowns or {}),
        "define": {"flux": "-3*u_x", "used": "p*u"} | define,
    }
    return Problem(**entries | more)


def exact(formulas, nodes):
    """With u = A x²(1 + t): the value, by A and by p."""
    for formula in formulas:
        shapes = {}
        for slot in formula.slots:
            in_space = np.polynomial.Polynomial([0, 0, 1]).deriv(slot.orders[0])(nodes[:, 0])
            shapes[slot] = in_space * np.polynomial.Polynomial([1, 1]).deriv(slot.orders[1])(nodes[:, 1])
        value, by_slot, by_unknown = formula.expand(nodes, {slot: A * shapes[slot] for slot in shapes})
        by_amplitude = sum(by_slot[slot] * shapes[slot] for slot in by_slot) + by_unknown.get("A", 0 * value)
        yield np.column_stack([value, by_amplitude, by_unknown.get("p", 0 * value)])


def reading(text, define=None, **more):
    quantity = problem_with({"s": text, **(define or {})}, **more).quantities["s"].at(VALUES)
    return read([quantity], np.array([[x, t]]), exact, lambda axis: np.linspace(0, 1, 3))[0][0]


@pytest.mark.parametrize(
    ("text", "over_amplitude", "by_position", "coordinates"),
    [
        ("u(0.5, t)", 0.25 * (1 + t), 0, "t"),
        ("u(p, t) - u(0.5, t)", (p**2 - 0.25) * (1 + t), 2 * p * (1 + t), "t"),
        ("u_x(p, t)", 2 * p * (1 + t), 2 * (1 + t), "t"),
        ("flux(1, t)", -6 * (1 + t), 0, "t"),
        ("u(p*t, t)", (p * t) ** 2 * (1 + t), 2 * p * t**2 * (1 + t), "t"),
        ("diff(u(p*t, t), t)", p**2 * (2 * t + 3 * t**2), 2 * p * (2 * t + 3 * t**2), "t"),
        ("u(x, t - p)", x**2 * (1 + t - p), -(x**2), "xt"),
        ("u(x, t - 1 - p)", x**2, 0, "xt"),
        ("diff(u(x, t - 1 - p), t)", 0, 0, "xt"),
        ("u(t, x)", t**2 * (1 + x), 0, "xt"),
        ("u(x, 1)", 2 * x**2, 0, "x"),
        ("u(p, 1)", 2 * p**2, 4 * p, ""),
        ("u - u(1, t)", (x**2 - 1) * (1 + t), 0, "xt"),
        ("integral(u(p, t), t)", 4 * p**2, 8 * p, ""),
        ("total(t - p)", (1 + t - p) / 3, -1 / 3, "t"),
        ("probe(2*t)", p**2 * (1 + 2 * t), 2 * p * (1 + 2 * t), "t"),
        ("u(3.5*p*p/0.3, t)", 1.1 * (1 + t), 14 * (1 + t), "t"),  # along the tangent, past the face
    ],
)
def test_a_call_and_its_derivatives_are_exact(text, over_amplitude, by_position, coordinates):
    define = {"total": "integral(u, x)", "probe": "u(p, t)"}
    expected = [A * over_amplitude, over_amplitude, A * by_position]
    assert reading(text, define) == pytest.approx(expected, abs=1e-9)
    assert needs(problem_with({"s": text, **define}), "s") == list(coordinates)


def test_tables_and_formulas_take_their_arguments():
    tables = {
        "heater": {"of": "t", "data": {"t": [-1, 2], "heater": [-10, 20]}},
        "k": {"of": "u", "data": {"u": [0, 10], "k": [1, 21]}},
    }
    assert reading("heater(t - 1 - p)", tables=tables) == pytest.approx([10 * (t - 1 - p), 0, -10])
    assert reading("k(u(1, t)) - k(0.5)", tables=tables) == pytest.approx(
        [2 * A * (1 + t) - 1, 2 * (1 + t), 0]
    )
    problem = problem_with({"shape": "p*x*t", "peak": "shape(1, 2)"})
    assert problem.derived["peak"].at(VALUES)(np.zeros((1, 2)), {}) == pytest.approx(2 * p)


def test_a_periodic_position_wraps_around():
    assert reading("u(x + 0.9, t)", periodic=["x"])[0] == pytest.approx(A * 0.25 * (1 + t))


def test_a_declared_name_wins_over_a_built_in_one():
    assert reading("max(0.5, t)", {"max": "2*u"})[0] == pytest.approx(A / 2 * (1 + t))
    assert reading("abs + abs(-x)", {"abs": "abs(-u)"})[0] == pytest.approx(A * x**2 * (1 + t) + x)


def test_an_unknown_position_is_bounded_unless_the_equations_have_it():
    unknowns = problem_with({"s": "u(0.5 + 2*p, t) + u(A, t)"}).unknowns
    assert (unknowns["p"].low, unknowns["p"].high) == (-0.25, 0.25)
    assert unknowns["A"].high == np.inf


HOLE = {"holes": {"gap": "abs(x - 0.5) < 0.1"}}
TABLE = {"tables": {"k": {"of": "t", "data": {"t": [0, 2], "k": [1, 2]}}}}


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("u(20, t)", {}, r"x = 20 is outside the domain \[0, 1\]"),
        ("u(x + 2, t)", {}, "it is read outside the domain"),
        ("u(0.5, t)", HOLE, "in a hole"),
        ("u(p, t)", HOLE, "Give p another guess"),
        ("u(p, t)", {"unknowns": {"p": {"guess": 3}}}, "the guess p = 3 puts s outside"),
        ("u(0.5)", {}, r"called with 1 argument. Write u\(x, t\)"),
        ("u(u, t)", {}, "A position that depends on a field"),
        ("p(x, t)", {}, "'p' is not a function"),
        ("k(3)", TABLE, "never extrapolated"),
        ("u", {"equations": "u_t = A*u(x, t - 1)"}, "another place or time in an equation"),
        ("u", {"equations": "u_t = A*k(t - 1)", **TABLE}, "another place or time in an equation"),
        ("u", {"conditions": "u = u(1, t) at x = 0"}, "another place or time in an equation"),
    ],
)
def test_what_has_no_value_is_refused(text, more, message):
    with pytest.raises(InputError, match=message):
        problem_with({"s": text}, **more)


def test_a_row_is_refused_once_its_probe_has_left():
    with pytest.raises(InputError, match="s reads the fields outside the domain, as in 1 rows"):
        gather(problem_with({"s": "u(t, t)"}), {"t": [0.5, 1.5], "s": [1, 2]})


def test_a_logger_with_a_misplaced_sensor(tmp_path):
    problem = Problem(
        fields="T",
        equations="T_t(x, t) = alpha*T_xx",
        conditions=["T = cos(pi*x) at t = 0", "T_x = 0 at x = 0", "T_x = 0 at x = 1"],
        domain={"x": [0, 1], "t": [0, 1]},
        unknowns={"alpha": {"min": 0}, "p": {}},
        define={"TC1": "T(0.1, t)", "TC2": "T(p, t)", "end": "T(0, 1)"},
    )
    times = np.linspace(0.02, 1, 40)
    decay = np.exp(-0.2 * np.pi**2 * times)
    noise = np.random.default_rng(0).normal(0, 0.002, (2, 40))
    readings = np.cos(np.pi * np.array([[0.1], [0.7]])) * decay + noise
    pdeinfer.fit(problem, {"t": times, "TC1": readings[0], "TC2": readings[1]}).save(tmp_path / "fit.nc")
    result = pdeinfer.load(tmp_path / "fit.nc")
    assert result.unknowns.estimate.to_dict() == pytest.approx({"alpha": 0.2, "p": 0.7}, rel=5e-3)
    # At the start, the position is all that is uncertain.
    start = result.predict(pd.DataFrame({"t": [0.0]}))
    slope = np.pi * np.sin(0.7 * np.pi)
    assert start.TC2_sd[0] == pytest.approx(slope * result.unknowns.sd.p, rel=0.05)
    assert "T" not in start
    assert result.derived.estimate.end == pytest.approx(decay[-1], rel=0.01)


def test_a_lagged_reading_is_zero_before_a_dose_at_the_start():
    problem = Problem(
        fields="c",
        equations="c_t = -c + dirac(t)",
        conditions="c = 0 at t = 0",
        domain={"t": [0, 2]},
        define={"seen": "c(t - 0.5)"},
    )
    seen = pdeinfer.solve(problem).predict({"t": [0.2, 0.5, 1.5]}).seen
    np.testing.assert_allclose(seen, [0, 0, np.exp(-1)], atol=1e-5)


def test_a_formula_needs_only_its_own_coordinates():
    problem = problem_with({"s": "u(1, t)", "power": "p*exp(-t)", "width": "integral(1, x)"})
    assert needs(problem, "power") == needs(problem, "width") == ["t"]
    assert grid_points(problem, {"t": 3})[:, 1].tolist() == [0, 1, 2]
