import numpy as np
import pytest

import pdeinfer
from pdeinfer.model.analysis.interfaces import breaks, event_parameters
from pdeinfer.model.events import positions


def rod(equation):
    return pdeinfer.Problem(
        fields=["u"],
        equations=[equation],
        conditions=["u = a at t = 0"],
        domain={"x": [0, 1], "t": [0, 7]},
        unknowns={"a": {"guess": 0.25}},
        tables={"q": {"of": "t", "between": "hold", "data": {"t": [0, 2, 3, 7], "q": [1, 5, 5, 5]}}},
    )


@pytest.mark.parametrize(
    ("term", "coordinate", "unknowns", "jumps", "expected"),
    [
        ("where(sin(t) > 0.5, 1, 0)", "t", [], False, np.array([1, 5, 13]) * np.pi / 6),
        ("q", "t", [], False, [2]),
        ("where(t > 4*a, 1, 0)", "t", ["a"], True, [1]),
        ("dirac(t)", "t", [], True, [0]),
        ("diff(where(x < 0.4, 1, 9)*u_x, x)", "x", [], True, [0.4]),
        ("diff(diff(abs(x - a)*u, x), x)", "x", ["a"], True, [0.25]),
        ("where(u > a, 0, 1)", None, ["a"], False, []),
        ("where(x > t, 0, 1)", None, [], False, []),
    ],
)
def test_an_event_says_where_it_is_what_moves_it_and_whether_the_state_jumps(
    term, coordinate, unknowns, jumps, expected
):
    problem = rod(f"u_t = u_xx + {term}")
    (event,) = problem.equations[0].events
    assert (event.coordinate, event_parameters(problem), event.jumps) == (coordinate, unknowns, jumps)
    for axis, (name, ends) in enumerate(problem.domain.items()):
        along = expected if name == coordinate else []
        np.testing.assert_allclose(positions([event], name, ends, problem.values), along, atol=1e-13)
        np.testing.assert_allclose(breaks(problem, axis, lambda _: True), along if jumps else [])


def test_a_switch_that_is_written_in_two_ways_moves_once():
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = where(t > a, 1, 0) + where(t/a > 1, 1, 0)",
        conditions="u = 0 at t = 0",
        domain={"t": [0, 3]},
        unknowns={"a": {"guess": 1.1}},
        data={"noise": {"u": 0.01}},
    )
    t = np.linspace(1.5, 3, 25)
    a = pdeinfer.fit(problem, {"t": t, "u": 2 * (t - 1.2)}).unknowns.loc["a"]
    assert (a.estimate, a.sd) == pytest.approx((1.2, 0.01 / 2 / np.sqrt(25)), rel=1e-3)
