import numpy as np
import pytest

import pdeinfer
from pdeinfer import InputError, Problem
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.errors import SolveFailed


def driven(source, **more):
    entries = {"fields": "u", "equations": f"u_t = -u + {source}", "conditions": "u = 1 at t = 0"}
    return Problem(**entries | {"domain": {"t": [0, 10]}} | more)


@pytest.mark.parametrize(
    "problem",
    [
        {"source": "where(sin(1e6*t) > 0, 1, 0)"},
        {"source": "sign(sin(2*pi*819.1*t + 1))"},
        {"source": "where(sin(1e5*t) > 0.999999, 1, 0)"},
        {"source": "sign(sin(1e3/(10.0001 - t)))"},
        {"source": "sign(sin(1e6*(t - x)))", "domain": {"x": [0, 1], "t": [0, 1]}},
        {"source": "0", "define": {"on": "integral(where(sin(1e6*t) > 0, u, 0), t)"}},
        {
            "source": "0",
            "fields": ["u", "v"],
            "equations": ["u_t = sign(sin(1e3*t))", "v_t = sign(cos(1e3*t))"],
        },
    ],
)
def test_too_many_switches_are_refused_however_they_fall_on_a_grid(problem):
    with pytest.raises(InputError, match=r"switches.*limit of 5,000"):
        driven(**problem)


def test_every_switch_below_the_limit_is_found():
    (switches,) = driven("sign(sin(1500*t + 0.5))").equations[0].switches
    np.testing.assert_allclose(switches, (np.pi * np.arange(1, 4775) - 0.5) / 1500, atol=1e-11)


def test_a_trial_with_too_many_switches_only_fails_to_solve():
    solver = Solver(driven("sign(sin(k*t))", unknowns={"k": {"guess": 1}}))
    with pytest.raises(SolveFailed):
        solver.solve({"k": 1e6}, 1e-3)
    assert solver.solve({"k": 1.0}, 1e-3).error <= 1e-3


def test_derivatives_count_towards_the_size_of_an_expression():
    with pytest.raises(InputError, match="derivatives are written out"):
        driven("diff(" * 14 + "exp(sin(t))*tan(t)/(2 + cos(t))" + ", t)" * 14)


def test_unknowns_count_once_for_each_experiment():
    unknowns = {f"k{i}": {"per": "experiment"} for i in range(30)}
    with pytest.raises(InputError, match=r"6,000 unknowns.*limit"):
        driven("+".join(unknowns), unknowns=unknowns, data=[{"experiment": i} for i in range(200)])


def test_a_jump_of_a_flux_at_a_nonlinear_level_is_refused():
    entries = {"fields": "u", "domain": {"x": [0, 1]}}
    with pytest.raises(InputError, match="jump inside diff"):
        pdeinfer.Problem(equations="diff(where(u**2 > 4, 1, 2)*u_x, x) = 0", **entries)
    assert pdeinfer.Problem(equations="diff(where(u**2 > 4, u**2, 4)*u_x, x) = 0", **entries).equations
