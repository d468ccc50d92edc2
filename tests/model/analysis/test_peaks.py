import numpy as np
import pytest

import pdeinfer
from pdeinfer import Problem
from pdeinfer.backends.galerkin.solver import Solver

PULSES = {
    "exp(-((t - c)/w)**2)/w": np.sqrt(np.pi),
    "1/cosh((t - c)/(30*w))**2/w": 60,
    "w/(w**2 + (t - c)**2)": np.pi,
    "(tanh((t - c)/w) - tanh((t - c - 9*w)/w))/w": 18,
}


@pytest.mark.parametrize("width", [1e-2, 1e-7])
@pytest.mark.parametrize("pulse", PULSES)
def test_no_step_passes_over_a_pulse_wherever_an_unknown_puts_it(pulse, width):
    problem = Problem(
        fields="u",
        equations=f"u_t = {pulse}",
        conditions="u = 0 at t = 0",
        domain={"t": [0, 20]},
        constants={"w": width},
        unknowns={"c": {"guess": 3}},
    )
    solution = Solver(problem).solve({"c": 13.456}, 1e-5).solution
    assert solution.evaluate([problem.quantities["u"]], np.array([[20.0]])) == pytest.approx(
        PULSES[pulse], 1e-3
    )


def test_light_that_is_absorbed_in_a_thin_layer_heats_the_wall():
    problem = Problem(
        fields="T",
        equations="T_xx + exp(-x/1e-7)/1e-7 + exp(-((x - 0.3)/1e-6)**2)/1e-6 = 0",
        conditions=["T_x = 0 at x = 0", "T = 0 at x = 1"],
        domain={"x": [0, 1]},
    )
    assert pdeinfer.solve(problem).predict({"x": [0]})["T"][0] == pytest.approx(
        1 + 0.7 * np.sqrt(np.pi), 1e-5
    )
    with pytest.raises(pdeinfer.InputError, match=r"cannot resolve a peak.*--method solver"):
        pdeinfer.solve(problem, method="pinn")
