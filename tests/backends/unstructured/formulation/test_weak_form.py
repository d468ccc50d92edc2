"""The weak form gives the exact solution, however the equations and conditions are written."""

import numpy as np
import pytest

import pdeinfer
from tests.backends.unstructured.shapes import (
    DISC,
    ELASTIC,
    FLOW,
    INSULATED,
    LAPLACE,
    PLATE,
    SQUARE,
    STRESSES,
    STRIP,
    assert_exact,
    through_time,
)

HARMONIC = {"exact": "exp(x)*sin(y)"}
WALLS = ["u = 0 at elsewhere", "v = 0 at elsewhere"]


@pytest.mark.parametrize(
    "condition",
    [
        "u = exact",
        "3*(u_x*n_x + u_y*n_y) + u = 3*(exact_x*n_x + exact_y*n_y) + exact",
        "u_x*(n_x - n_y) + u_y*(n_y + n_x) = exact_x*(n_x - n_y) + exact_y*(n_y + n_x)",
    ],
    ids=["value", "Robin", "oblique"],
)
def test_conditions_on_a_curved_boundary(condition):
    assert_exact(
        **LAPLACE, **PLATE, conditions=[f"{condition} at pin", "u = exact at elsewhere"], define=HARMONIC
    )


def test_a_nonlinear_coefficient_that_has_no_value_at_zero_and_radiation():
    # Kirchhoff's transform (u - 200)**1.5 is harmonic.
    radiation = (
        "k*(u_x*n_x + u_y*n_y) + 1e-9*u**4 = sqrt(exact - 200)*(exact_x*n_x + exact_y*n_y) + 1e-9*exact**4"
    )
    assert_exact(
        **PLATE,
        fields="u",
        equations="diff(k*u_x, x) + diff(k*u_y, y) = 0",
        conditions=[f"{radiation} at pin", "u = exact at elsewhere"],
        define={"k": "sqrt(u - 200)", "exact": "200 + (1000 + 2000*x*y)**(2/3)"},
    )


@pytest.mark.parametrize(
    ("equation", "exact"),
    [
        ("diff(k*u_x, x) + diff(k*u_y, y) = 0", "where(core, 2/11*x, x - 9/44*x/(x**2 + y**2))"),
        ("k*(u_xx + u_yy) = 0", "x"),
    ],
    ids=["the flux is continuous", "the gradient is continuous"],
)
def test_a_coefficient_that_jumps_means_what_is_written(equation, exact):
    regions = {"core": "x**2 + y**2 < 0.25"}
    define = {"k": "where(core, 10, 1)", "exact": exact}
    assert_exact(
        **DISC, fields="u", equations=equation, conditions="u = exact at rim", regions=regions, define=define
    )


def test_an_axis_of_symmetry_needs_no_condition():
    assert_exact(
        fields="u",
        equations="u_rr + u_r/r + u_zz = 0",
        conditions=["u = exact at z = 0", "u_r*n_r + u_z*n_z = exact_r*n_r + exact_z*n_z at dome"],
        domain={"r": [0, 1], "z": [0, 1]},
        holes={"dome": "r**2 + z**2 > 0.9"},
        define={"exact": "1/sqrt(r**2 + (z + 1)**2)"},
    )


def test_a_source_that_divides_by_a_coordinate_makes_no_axis():
    conditions = ["u_x = 1 at x = 0", "u = exact at elsewhere"]
    equation = "u_xx + u_yy = -sin(x) + 1e-12/x"
    assert_exact(**STRIP, fields="u", equations=equation, conditions=conditions, define={"exact": "sin(x)"})


def test_fluxes_as_fields():
    assert_exact(
        **PLATE,
        fields=["u", "a", "b"],
        equations=["a = -2*u_x", "b = -2*u_y", "a_x + b_y = 0"],
        conditions=["a*n_x + b*n_y = -2*(exact_x*n_x + exact_y*n_y) at pin", "u = exact at elsewhere"],
        define=HARMONIC,
    )


def test_a_comparison_that_holds_only_on_the_boundary():
    flux = "u_x*n_x + u_y*n_y = where(x <= 0, 1, 0) at elsewhere"
    assert_exact(**LAPLACE, **STRIP, conditions=[flux, "u = 0 at x = 1"], define={"exact": "1 - x"})


@pytest.mark.parametrize("half_width", [1e-2, 1e-5])
def test_a_narrow_heater_is_not_missed(half_width):
    flux = f"u_y = where(abs(x - 0.3) < {half_width}, -0.5/{half_width}, 0) at y = 0"
    problem = pdeinfer.Problem(
        **LAPLACE,
        **STRIP,
        conditions=[flux, "u_x*n_x + u_y*n_y = -u at elsewhere"],
        define={"loss": "integral(u, top) + integral(u(0, y), y) + integral(u(1, y), y)"},
    )
    assert pdeinfer.solve(problem).derived.estimate["loss"] == pytest.approx(1, abs=1e-3)


def test_a_point_source_gives_greens_function():
    equation = "u_xx + u_yy = -dirac(x)*dirac(y)"
    exact = {"exact": "-log(x**2 + y**2)/(4*pi)"}
    assert_exact(**DISC, fields="u", equations=equation, conditions="u = 0 at rim", define=exact)


def test_a_point_source_in_a_flux():
    assert_exact(
        **LAPLACE,
        **STRIP,
        conditions=["-2*u_y = 2*dirac(x - 0.4) at y = 0", "u = exact at elsewhere"],
        define={"exact": "-log((x - 0.4)**2 + y**2)/(2*pi)"},
    )


def test_a_free_body_has_no_rigid_motion_in_any_units():
    assert_exact(
        **ELASTIC,
        **DISC,
        conditions=["sxx*n_x + sxy*n_y = 1e6*n_x at rim", "sxy*n_x + syy*n_y = 0 at rim"],
        constants={"E": 2e11, "nu": 0.3},
        define=STRESSES | {"exact": "1e6/E*x"},
    )


def test_slip_along_a_curved_wall():
    assert_exact(
        **FLOW,
        **PLATE,
        conditions=[
            "u*n_x + v*n_y = 0 at pin",
            "2*(u_x - v_y)*n_x*n_y + (u_y + v_x)*(n_y**2 - n_x**2) = 0 at pin",
            "u = exact at elsewhere",
            "v = x - 0.5 at elsewhere",
        ],
        constants={"nu": 1},
        define={"exact": "0.5 - y"},
    )


@pytest.mark.parametrize(
    "outlet",
    [("p = 0", "v = 0"), ("p = 0", "u_x = 0", "v_x = 0"), ("p = 2*nu*u_x", "u_y + v_x = 5*(0.4 - 2*y)")],
    ids=["pressure", "three conditions", "traction"],
)
def test_poiseuille_flow_with_each_kind_of_outlet(outlet):
    conditions = ["p = 1 at x = 0", "v = 0 at x = 0", *(f"{text} at x = 1" for text in outlet), *WALLS]
    exact = {"exact": "5*y*(0.4 - y)"}
    assert_exact(1e-7, **FLOW, **STRIP, conditions=conditions, constants={"nu": 0.1}, define=exact)


def test_a_layer_that_is_too_thin_to_resolve_does_not_spoil_the_rest():
    problem = pdeinfer.Problem(
        **STRIP,
        fields="u",
        equations="u_x = 1 + 1e-7*(u_xx + u_yy)",
        conditions=["u = 0 at x = 0", "u = 0 at x = 1", f"{INSULATED} at elsewhere"],
    )
    result = pdeinfer.solve(problem, method="solver", accuracy=0.01)
    x = np.linspace(0.1, 0.9, 9)
    np.testing.assert_allclose(result.predict({"x": x, "y": 0 * x + 0.2}).u, x, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"conditions": "u = 0 at elsewhere", "equations": "u_xxxx + u_yyyy = 1"}, "up to the second"),
        ({"equations": "u_xx*u_yy = 1"}, "divergence of a flux"),
        ({"equations": "u_xx = u_yy"}, "hyperbolic"),
        ({"equations": "where(x < 0.5, 1, 2)*u_xx + u_yy = 1"}, "only some of the second"),
        ({"equations": "u_xx + u_yy = where(u > 0, 1, 2)"}, "jump with a field"),
        ({"equations": "u_xx + u_yy = dirac(x - 0.1)"}, "must be a point source"),
        ({"equations": "u_xx + u_yy = dirac(x - 0.5)*dirac(y - 0.5)"}, "outside the domain"),
        ({"conditions": "u = 0 at x = 0"}, "a condition is missing at "),
        (
            {"conditions": ["u = 0 at elsewhere", "u = 0 at pin", f"{INSULATED} at pin"]},
            "at pin are too many",
        ),
        ({"conditions": ["u = 0 at elsewhere", "u_y = 0 at x = 0"]}, "neither a value nor a flux"),
        ({"equations": "u_t = u_xx + u_yy", "domain": SQUARE | {"t": [0, 1]}}, "initial condition for u"),
        ({"periodic": "x"}, "periodic"),
    ],
)
def test_what_has_no_weak_form_is_named(changes, reason):
    problem = pdeinfer.Problem(**LAPLACE | PLATE | {"conditions": "u = 0 at elsewhere"} | changes)
    with pytest.raises(pdeinfer.InputError, match=f"does not apply.*{reason}"):
        pdeinfer.solve(problem, method="solver")
    assert pdeinfer.check(problem).choice.method == "pinn"


def test_a_flow_needs_a_condition_where_it_enters():
    conditions = ["u = 0 at t = 0", "u = 1 at x = 1"]
    problem = pdeinfer.Problem(
        **through_time(STRIP, 1), fields="u", equations="u_t + u_x = 0", conditions=conditions
    )
    with pytest.raises(pdeinfer.InputError, match="where the flow enters"):
        pdeinfer.solve(problem, method="solver")
