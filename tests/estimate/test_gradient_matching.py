import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.data.gather import gather
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.model.transform import Transform


@pytest.mark.parametrize("seed", range(3))
def test_the_constants_of_a_wave_are_read_off_its_noisy_points(seed):
    rng = np.random.default_rng(seed)
    x, t = rng.uniform(0, [[600], [0.02]], (2, 300))
    u = 50 + np.exp(-40 * t) * np.sin((x - 3e4 * t) / 100) + rng.normal(0, 0.01, 300)
    problem = Problem(
        fields=["u", "w"], equations=["u_t + c*u_x = D*u_xx", "w_t = -k*w*u"],
        domain={"x": [0, 600], "t": [0, 0.02]},
        unknowns={"c": {"guess": 2e3}, "D": {"guess": 3e7, "min": 0}, "k": {}},
    )  # fmt: skip
    transform = Transform(problem.unknowns)
    found = gradient_matching_estimate(
        problem, gather(problem, {"x": x, "t": t, "u": u}), transform, transform.start, rng
    )
    assert found == pytest.approx({"c": 3e4, "D": 4e5}, rel=0.1)


def test_an_unknown_of_a_condition_is_read_off_the_face():
    rng = np.random.default_rng(0)
    x, t = rng.random((2, 200))
    problem = Problem(
        fields="u", equations="u_t = u_xx", conditions="u = a*cos(x) at t = 0",
        domain={"x": [0, 1], "t": [0, 1]}, unknowns={"a": {"min": 0}},
    )  # fmt: skip
    data, transform = (
        gather(problem, {"x": x, "t": t, "u": 300 * np.cos(x) * np.exp(-t)}),
        Transform(problem.unknowns),
    )
    assert gradient_matching_estimate(problem, data, transform, transform.start, rng)["a"] == pytest.approx(
        300, rel=0.01
    )


def test_a_point_source_does_not_let_every_other_term_shrink_to_zero():
    rng = np.random.default_rng(0)
    x, t = rng.uniform([[0.6], [0]], 1, (2, 200))
    problem = Problem(
        fields="u", equations="S*u_t = T*u_xx + dirac(x - 0.3)", domain={"x": [0, 1], "t": [0, 1]},
        unknowns={"S": {"guess": 1, "min": 0}, "T": {"guess": 1, "min": 0}},
    )  # fmt: skip
    u = np.exp(-0.2 * 9 * t) * np.sin(3 * x) + rng.normal(0, 1e-3, 200)
    transform = Transform(problem.unknowns)
    data = gather(problem, {"x": x, "t": t, "u": u})
    found = gradient_matching_estimate(problem, data, transform, transform.start, rng)
    assert found["T"] / found["S"] == pytest.approx(0.2, rel=0.1)
    assert 1e-2 < found["S"] < 1e2
