import pytest

import pdeinfer
from tests.backends.unstructured.shapes import FLOW, INSULATED, PLATE, STRIP, assert_exact, through_time

FLUX = "u_x*n_x + u_y*n_y = exact_x*n_x + exact_y*n_y"


def test_the_band_of_a_wave_holds_the_error_in_time():
    assert_exact(
        **through_time(PLATE, 3),
        fields="u",
        equations="u_tt = u_xx + u_yy",
        conditions=[
            "u = exact at t = 0",
            "u_t = exact_t at t = 0",
            f"{FLUX} at pin",
            "u = exact at elsewhere",
        ],
        define={"exact": "sin(3*x + 4*y - 5*t)"},
    )


def test_a_wall_that_is_heated_suddenly():
    assert_exact(
        1e-3,
        accuracy=1e-3,
        **through_time(STRIP, 0.02),
        fields="u",
        equations="u_t = u_xx + u_yy",
        conditions=["u = 0 at t = 0", "u = 1 at x = 0", f"{INSULATED} at elsewhere"],
        define={"exact": "erfc(x/(2*sqrt(t)))"},
    )


def test_transport_without_diffusion_needs_only_an_inflow():
    assert_exact(
        **through_time(STRIP, 1),
        fields="u",
        equations="u_t + u_x = 0",
        conditions=["u = exact at t = 0", "u = exact at x = 0"],
        define={"exact": "sin(4*(x - t))*cos(3*y)"},
    )


@pytest.mark.parametrize(
    "source",
    ["dirac(t - 0.37)", "where(0.37 < t < 0.371, 1000, 0)", "exp(-((t - 0.37)/0.002)**2)/(0.002*sqrt(pi))"],
)
def test_a_short_pulse_is_not_stepped_over(source):
    conditions = ["u = 0 at t = 0", f"{INSULATED} at elsewhere"]
    equation = f"u_t = u_xx + u_yy + {source}"
    problem = pdeinfer.Problem(
        **through_time(STRIP, 1), fields="u", equations=equation, conditions=conditions
    )
    table = pdeinfer.solve(problem, accuracy=0.01).predict(
        {"x": [0.5, 0.5], "y": [0.2, 0.2], "t": [0.3, 0.9]}
    )
    assert table.u.tolist() == pytest.approx([0, 1], abs=2e-3)


def test_the_taylor_green_vortex_around_a_hole():
    equations = [f"u_t + {FLOW['equations'][0]}", f"v_t + {FLOW['equations'][1]}", FLOW["equations"][2]]
    assert_exact(
        accuracy=0.01,
        **through_time(PLATE, 1),
        fields=FLOW["fields"],
        equations=equations,
        conditions=[
            f"{text} at {place}" for text in ("u = exact", "v = other") for place in ("t = 0", "elsewhere")
        ],
        constants={"nu": 0.1},
        define={"exact": "sin(3*x)*cos(3*y)*exp(-18*nu*t)", "other": "-cos(3*x)*sin(3*y)*exp(-18*nu*t)"},
    )
