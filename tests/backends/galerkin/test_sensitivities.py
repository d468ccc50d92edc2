"""Every sensitivity against central differences, over generated problems."""

from dataclasses import replace

import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.backends.galerkin.model import GalerkinModel
from pdeinfer.data.gather import gather
from pdeinfer.estimate.pooled import Pooled

TABLES = {
    "feed": {"of": "t", "data": {"t": [0, 0.7, 1.9, 3], "feed": [0, 1, 0.2, 0.6]}},
    "shift": {"of": "t", "between": "hold", "data": {"t": [0, 1.3, 2.2, 3], "shift": [1, 0, 0.5, 0.5]}},
    "curve": {"of": "u", "data": {"u": [-9, 0.8, 1.4, 9], "curve": [1, 1, 2.5, 3]}},
    "gear": {"of": "u", "between": "hold", "data": {"u": [-9, 0.7, 1.5, 9], "gear": [0.5, 2, 1, 1]}},
}
# Terms of the rate of a field that falls from about 2. Each has the unknowns {a} and {b}, both near 1.
TERMS = {
    "switch on the field": "-where(u > 1.2, {a}, 0.2*{b})",
    "unknown threshold": "-where(u > {b} and t > 0.1, {a}*u, 0.1)",
    "sign": "-{a}*sign(u - {b})",
    "switch in time": "where({a} < t < 2*{b}, 0.4, 0)",
    "impulse": "0.5*{a}*dirac(t - 1.6*{b})",
    "pulse": "{a}*exp(-((t - {b})/0.02)**2)/0.1",
    "tables of time": "0.3*{a}*feed - 0.2*{b}*shift*u",
    "tables of the field": "-0.2*{a}*curve - 0.2*{b}*gear",
    "power that reaches zero": "-1.5*{a}*u**(0.4*{b})",
    "abs of a power": "-0.5*{a}*abs(u**{b} - 0.5)",
    "min": "-min({a}, 0.6*{b}*u)",
}
DEFINITIONS = {"area": "integral(u, t)", "time_above": "integral(where(u > 1.7, 1, 0), t)"}


def relative_errors(problem, table, values, tolerance, step):
    """For each measured quantity, the largest error of a sensitivity over the largest of them."""
    data = gather(problem, table)

    def predicted(values):
        models = [replace(GalerkinModel.of(part), tolerance=tolerance) for part in problem.experiments]
        return Pooled(problem, models).relaxed().predict(values, data)

    exact = predicted(values).jacobians
    errors = dict.fromkeys(exact, 0.0)
    for column, name in enumerate(values):
        above, below = (predicted(values | {name: values[name] + way * step}).values for way in (1, -1))
        for quantity, jacobian in exact.items():
            differences = (above[quantity] - below[quantity]) / (2 * step)
            error = np.linalg.norm(jacobian[:, column] - differences) / np.linalg.norm(jacobian, axis=0).max()
            errors[quantity] = max(errors[quantity], error)
    return errors


@pytest.mark.parametrize("seed", range(len(TERMS)))
def test_sensitivities_in_time_match_differences(seed):
    rng = np.random.default_rng(seed)
    first, second = list(TERMS.values())[seed], rng.choice(list(TERMS.values()))
    experiments = ["one", "two"] if seed % 3 == 0 else []
    problem = Problem(
        fields="u",
        equations=f"u_t = {first.format(a='a', b='b')} + 0.5*({second.format(a='c', b='d')}) - loss*u",
        conditions="u = 2*start at t = 0",
        domain={"t": [0, 3]},
        constants={"loss": 0.1},
        tables=TABLES,
        define=DEFINITIONS,
        unknowns={name: {} for name in "abcd"} | {"start": {"per": "experiment"} if experiments else {}},
        data=[{"experiment": name, "constants": {"loss": 0.1 * k}} for k, name in enumerate(experiments, 1)],
    )
    table = {"t": rng.uniform(0, 3, 30), **dict.fromkeys(["u", *DEFINITIONS], np.ones(30))}
    table |= {"experiment": experiments * 15} if experiments else {}
    values = {name: rng.uniform(0.93, 1.1) for name in problem.unknowns}
    assert max(relative_errors(problem, table, values, 1e-7, 1e-3).values()) < 0.01


@pytest.mark.parametrize(
    ("equation", "inlet"),
    [
        ("u_t = 0.2*a*u_xx + where(u > 0.8, b, 0)", "u = 2"),
        ("u_t = 0.1*a*diff(curve*u_x, x) + 0.1*b", "u = 2"),
        ("u_t = 0.2*a*u_xx", "-u_x = where(u < b, 4, 1)"),
    ],
)
def test_sensitivities_behind_a_front_match_differences(equation, inlet):
    problem = Problem(
        fields="u",
        equations=equation,
        conditions=[
            "u = 2*exp(-9*x) at t = 0" if inlet == "u = 2" else "u = 0 at t = 0",
            f"{inlet} at x = 0",
            "u_x = 0 at x = 1",
        ],
        domain={"x": [0, 1], "t": [0, 1]},
        tables={"curve": TABLES["curve"]},
        unknowns={"a": {}, "b": {}},
    )
    x, t = np.random.default_rng(0).uniform(0.05, 1, (2, 60))
    assert relative_errors(problem, {"x": x, "t": t, "u": x}, {"a": 1.0, "b": 1.0}, 1e-4, 0.05)["u"] < 0.04
