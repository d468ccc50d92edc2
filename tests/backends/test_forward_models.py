"""What the statistics assume of every forward model."""

import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.backends.galerkin import backend as galerkin
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.backends.unstructured import backend as unstructured
from pdeinfer.data.gather import gather
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.progress import silent

VALUES = {"k": 0.7, "gain": 1.5}
T = np.linspace(0.1, 2, 12)


def cooling(**entries):
    """u = 1 / (1/u0 + k t), read through a gain."""
    return Problem(
        fields="u",
        equations="u_t = -k*u^2",
        conditions="u = u0 at t = 0",
        domain={"t": [0, 2]},
        constants={"u0": 2},
        unknowns={name: {"guess": value} for name, value in VALUES.items()},
        define={"y": "gain*u"},
        **entries,
    )


def by_solver(problem, data):
    return galerkin.forward_model(problem, silent)


def by_network(problem, data):
    model, _ = pinn.forward_model(problem, data, "", np.random.default_rng(0), silent, lambda: None)
    return model


def on_mesh(problem, data):
    return unstructured.forward_model(problem, silent)


BACK_ENDS = {"galerkin": by_solver, "pinn": by_network, "unstructured": on_mesh}


@pytest.fixture(scope="module", params=BACK_ENDS)
def setup(request):
    """A model that is centred at `VALUES`, its data, and its prediction there."""
    problem, place = cooling(), {}
    if request.param == "unstructured":
        corners = {"polygon": [[0, 0], [1, 0], [0, 1]], "coordinates": ["a", "b"]}
        problem, place = cooling(geometry=corners), {"a": T / 5, "b": T / 9}
    data = gather(problem, {"t": T, "y": 1.5 / (0.5 + 0.7 * T)} | place)
    model = BACK_ENDS[request.param](problem, data)
    prediction = model.predict(VALUES, data)
    model = model.refined(prediction) or model.centred(prediction)
    return model, data, model.predict(VALUES, data)


def test_it_predicts_the_exact_solution_within_its_bound(setup):
    _, data, prediction = setup
    error = np.abs(prediction.values["y"] - data.values["y"]).max()
    # An estimate for each row is half of a difference that bounds the error.
    by_rows = 2.5 * np.abs(prediction.errors["y"]).max() * prediction.has_row_errors
    assert error < max(prediction.error_bound, by_rows, 1e-6) < 1e-2


def test_the_taylor_remainder_is_of_second_order(setup):
    model, data, prediction = setup
    direction = np.array([0.6, 0.8])
    remainders = []
    for length in (0.1, 0.05):
        values = dict(zip(VALUES, np.array(list(VALUES.values())) + length * direction, strict=True))
        linear = prediction.values["y"] + prediction.jacobians["y"] @ (length * direction)
        remainders.append(np.linalg.norm(model.predict(values, data).values["y"] - linear))
    assert np.log2(remainders[0] / remainders[1]) == pytest.approx(2, abs=0.15)


def test_the_transpose_is_the_adjoint(setup):
    jacobian = setup[2].jacobians["y"]
    rng = np.random.default_rng(0)
    tangent, cotangent = rng.standard_normal(2), rng.standard_normal(len(T))
    assert cotangent @ (jacobian @ tangent) == pytest.approx((jacobian.T @ cotangent) @ tangent, rel=1e-10)


def test_the_same_values_give_the_same_prediction_whatever_came_between(setup):
    model, data, _ = setup
    values = {"k": 0.9, "gain": 1.0}
    first = model.predict(values, data)
    far = model.predict({"k": 4.0, "gain": 2.0}, data)
    model.centred(far).predict({"k": 4.1, "gain": 2.0}, data)
    model.predict({"k": 0.9001, "gain": 1.0}, data)
    second = model.predict(values, data)
    np.testing.assert_array_equal(second.values["y"], first.values["y"])
    np.testing.assert_array_equal(second.jacobians["y"] @ np.eye(2), first.jacobians["y"] @ np.eye(2))


def test_a_solution_that_blows_up_fails_with_a_reason(setup):
    model, data, _ = setup
    with pytest.raises(SolveFailed) as failure:
        model.predict({"k": -1.0, "gain": 1.0}, data)
    assert failure.value.reason in (Failure.NO_SOLUTION, Failure.OVER_BUDGET)


def test_an_adapted_mesh_does_not_leak_into_the_next_solve():
    problem = Problem(
        fields="u",
        equations="u_t + u*u_x = nu*u_xx",
        conditions=["u = -sin(pi*x) at t = 0", "u = 0 at x = -1", "u = 0 at x = 1"],
        domain={"x": [-1, 1], "t": [0, 1]},
        unknowns={"nu": {"min": 0}},
    )
    data = gather(problem, {"x": T - 1.05, "t": T / 2, "u": T})
    model = by_solver(problem, data)
    before = model.predict({"nu": 0.1}, data).values["u"]
    model.predict({"nu": 0.01}, data)
    np.testing.assert_array_equal(model.predict({"nu": 0.1}, data).values["u"], before)


def test_a_spent_budget_is_told_from_no_solution():
    problem = Problem(
        fields="u",
        equations="u_tt = -w^2*u",
        conditions=["u = 1 at t = 0", "u_t = 0 at t = 0"],
        domain={"t": [0, 2]},
        unknowns={"w": {"min": 0}},
    )
    data = gather(problem, {"t": T, "u": T})
    model = by_solver(problem, data)
    with pytest.raises(SolveFailed) as failure:
        model.predict({"w": 2000.0}, data)
    assert failure.value.reason == Failure.OVER_BUDGET
    prediction = model.relaxed().predict({"w": 2000.0}, data)
    np.testing.assert_allclose(prediction.values["u"], np.cos(2000 * T), atol=0.01)
