import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import pdeinfer

DOSES, VOLUMES = {"one": 2.0, "=two": 5.0}, np.array([1.0, 4.0])
T = np.linspace(0.2, 5, 15)


def exact(k, volumes):
    return (np.array(list(DOSES.values())) / volumes)[:, None] * np.exp(-k * T)


@pytest.fixture
def problem(tmp_path):
    levels = exact(0.5, VOLUMES) + np.random.default_rng(0).normal(0, 0.01, (2, len(T)))
    for k, own in enumerate(levels):
        pd.DataFrame({"t": T, "C": own}).to_csv(tmp_path / f"{k}.csv", index=False)
    noise = {"sd": 0.01, "memory": 0, "offset": 0}  # as least squares assumes
    data = [
        {
            "path": tmp_path / f"{k}.csv",
            "experiment": name,
            "constants": {"dose": dose},
            "noise": {"C": noise},
        }
        for k, (name, dose) in enumerate(DOSES.items())
    ]
    return levels, pdeinfer.Problem(
        fields="C",
        equations="C_t = -k*C",
        conditions="C = dose/V at t = 0",
        domain={"t": [0, 5]},
        unknowns={"k": {"min": 0}, "V": {"min": 0, "per": "experiment"}},
        data=data,
    )


@pytest.mark.parametrize("method", ["solver", "pinn", "prior"])
def test_shared_and_separate_unknowns_match_least_squares(problem, method, tmp_path):
    levels, problem = problem
    best = least_squares(lambda p: (exact(p[0], p[1:]) - levels).ravel() / 0.01, [1, 1, 1])
    sds = np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal())
    result = pdeinfer.fit(problem, method=method)
    found = result.unknowns
    assert list(found.index) == ["k", "V[one]", "V[=two]"]
    if method == "prior":
        assert np.all((found.low < best.x) & (best.x < found.high) & (found.sd > 0.9 * sds))
    else:
        assert np.all(np.abs(found.estimate - best.x) < 0.1 * sds)
        np.testing.assert_allclose(found.sd, sds, rtol=0.05)

    result.save(tmp_path / "r.nc")
    points = {"experiment": ["=two", "one"], "t": [T[3], T[3]]}
    table = pdeinfer.load(tmp_path / "r.nc").predict(points)
    pd.testing.assert_frame_equal(table, result.predict(points))
    np.testing.assert_allclose(table.C, exact(0.5, VOLUMES)[::-1, 3], atol=0.015)


def test_one_table_may_hold_all_the_experiments(problem, tmp_path):
    levels, problem = problem
    table = pd.DataFrame(
        {"Experiment": np.repeat(["One", "=two"], len(T)), "t": [*T, *T], "C": levels.ravel()}
    )
    table.to_csv(tmp_path / "all.csv", index=False, sep=";")
    pd.testing.assert_frame_equal(
        pdeinfer.fit(problem, tmp_path / "all.csv").unknowns, pdeinfer.fit(problem).unknowns
    )


def test_points_must_name_their_experiment(problem):
    result = pdeinfer.fit(problem[1])
    with pytest.raises(pdeinfer.InputError, match="no column 'experiment'"):
        result.predict({"t": [1]})
    with pytest.raises(pdeinfer.InputError, match="'three' names no experiment"):
        result.predict({"t": [1], "experiment": ["three"]})
