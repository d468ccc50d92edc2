import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks.functions import CASES


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("a narrow defect", "auto"),
        ("a small conductivity with no bounds", "auto"),
        ("a diffusivity", "auto"),
        ("a source", "prior"),
        ("a material curve", "auto"),
        ("a rate between bounds", "solver"),
        ("a rate with no start", "auto"),
    ],
)
def test_a_function_is_found_with_a_band_that_holds(name, method, tmp_path):
    case = CASES[name]
    result = pdeinfer.fit(case.problem, case.data(1), method=method)
    error, coverage = case.scores(result)
    assert error < 0.05 and coverage > 0.88 and not (result.warnings or result.physics_contradicted)
    assert result.unknowns.empty and list(result.to_dict()["functions"]) == ["f"]
    result.save(tmp_path / "r.nc")
    points = case.data(2)[:9]
    pd.testing.assert_frame_equal(pdeinfer.load(tmp_path / "r.nc").predict(points), result.predict(points))


def test_the_band_is_wide_where_the_data_says_nothing_and_keeps_to_the_bounds():
    case = CASES["a rate between bounds"]
    result = pdeinfer.fit(case.problem, case.data(0).query("t < 4"))
    table = result.predict({"t": [2, 10]})
    widths = table.f_high - table.f_low
    assert widths[1] > 30 * widths[0] and 0 < table.f_low[1] < 0.5 + 0.3 * np.sin(10) < table.f_high[1] < 1


def test_a_function_may_be_measured_shared_and_carried_to_another_constant():
    t, rng = np.linspace(0.05, 3, 30), np.random.default_rng(0)
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = gain*f",
        conditions="u = u0 at t = 0",
        domain={"t": [0, 3]},
        unknowns={"f": {"of": "t"}, "u0": {"per": "experiment"}},
        data=[{"experiment": k, "constants": {"gain": k}, "noise": {"f": 0.01}} for k in (1, 2)],
    )
    parts = [pd.DataFrame({"experiment": k, "t": t, "u": 5 * k + k * np.sin(t)}) for k in (1, 2)]
    data = pd.concat([*parts, pd.DataFrame({"experiment": [1], "t": [3.0], "f": [np.cos(3)]})])
    result = pdeinfer.fit(problem, data.assign(u=data.u + rng.normal(0, 0.01, len(data))))
    found = result.unknowns
    assert list(found.index) == ["u0[1]", "u0[2]"] and np.all(np.abs(found.estimate - [5, 10]) < 3 * found.sd)
    table = result.predict({"experiment": [1], "t": [2.0]}, set={"gain": 10}).iloc[0]
    assert abs(table.u - 5 - 10 * np.sin(2)) < 3 * table.u_sd < 0.3


def test_a_function_may_have_three_coordinates():
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = f",
        conditions="u = 0 at t = 0",
        domain={"x": [0, 1], "y": [0, 2], "t": [0, 1]},
        unknowns={"f": {"of": ["x", "y", "t"]}},
    )
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, [1, 2, 1], (200, 3)), columns=["x", "y", "t"])
    result = pdeinfer.fit(
        problem,
        data.assign(u=np.sin(data.x + data.y * data.t / 2) - np.sin(data.x) + rng.normal(0, 1e-3, 200)),
    )
    table = result.predict(data)
    truth = data.y / 2 * np.cos(data.x + data.y * data.t / 2)
    assert np.std(table.f - truth) < 0.01 and np.mean((table.f_low < truth) & (truth < table.f_high)) > 0.88
