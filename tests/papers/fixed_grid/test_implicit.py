import numpy as np
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.papers.fixed_grid.implicit import Implicit

ENDS = ["u = exp(-t) at x = 0", "u = cos(1)*exp(-t) at x = 1"]
# The solution is exp(-t) cos(x), for a = b = 1.
NONLINEAR = Problem(
    fields="u",
    equations="u_t + b*u*u_x = diff((a + u)*u_x, x) + exp(-2*t)*(cos(2*x) - sin(2*x)/2)",
    conditions=["u = cos(x) at t = 0", *ENDS],
    domain={"x": [0, 1], "t": [0, 0.5]},
    unknowns={"a": {"guess": 1}, "b": {"guess": 1}},
)
POINTS = np.column_stack([np.random.default_rng(0).random(300), np.full(300, 0.5)])


def error(elements, degree, step):
    solution = Implicit(NONLINEAR, elements, degree, step).solve(NONLINEAR.values)
    return np.std(
        solution.evaluate([NONLINEAR.quantities["u"]], POINTS) - np.exp(-0.5) * np.cos(POINTS[:, 0])
    )


def test_it_is_of_first_order_in_time_and_second_in_space():
    assert np.log2(error(8, 3, 0.02) / error(8, 3, 0.01)) == pytest.approx(1, abs=0.1)
    assert np.log2(error(3, 1, 1e-3) / error(6, 1, 1e-3)) == pytest.approx(2, abs=0.2)


PAIR = Problem(
    fields=["u", "v"],
    equations=["u_t + v*u_x = a*u_xx", "v_t = v_xx/10 - b*u*v"],
    conditions=["u = sin(x) at t = 0", "v = 1 at t = 0"],
    periodic="x",
    domain={"t": [0, 1], "x": [0, "2*pi"]},
    unknowns={"a": {"guess": 0.3}, "b": {"guess": 2}},
)


@pytest.mark.parametrize("problem", [NONLINEAR, PAIR])
def test_the_adjoint_gradient_matches_differences(problem):
    scheme, values = Implicit(problem, 7, 2, 0.1), problem.values
    solution = scheme.solve(values)
    weights = np.random.default_rng(0).normal(size=np.shape(solution.coefficients))

    def loss(name, change):
        return np.sum(weights * scheme.solve({**values, name: values[name] + change}).coefficients)

    differences = [(loss(name, 1e-5) - loss(name, -1e-5)) / 2e-5 for name in values]
    np.testing.assert_allclose(scheme.gradient(values, solution, weights), differences, rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conditions": ["u = 1 at t = 0", "u_x = 0 at x = 0", ENDS[1]]}, "does not give a field's value"),
        ({"conditions": ENDS}, "conditions are missing"),
        ({"equations": ["u_t = a*b*u_xx*u_x"]}, "not linear in second derivatives"),
    ],
)
def test_other_forms_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Implicit(Problem(**NONLINEAR.to_dict() | changes), 10, 1, None)
