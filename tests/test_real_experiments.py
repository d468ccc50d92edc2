"""Tables, impulses, layers, integrals and holes against exact solutions, and through a saved result."""

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks.real import scores
from benchmarks.real_cases import CASES

BY_NETWORK = [
    ("a source at an unknown place", "pinn"),
    ("a source at an unknown place", "prior"),
    ("a load on a beam", "pinn"),
    ("a held schedule", "prior"),
    ("two layers", "pinn"),
    ("a well", "prior"),
    ("a hole", "pinn"),
]


@pytest.mark.parametrize(("name", "method"), [(name, "solver") for name in CASES] + BY_NETWORK)
def test_each_case_finds_its_unknowns_and_opens_whole(name, method, tmp_path):
    case = CASES[name]
    result = pdeinfer.fit(case.problem, case.data(), method=method)
    error, _, field, coverage = scores(case, result)
    assert result.converged and not result.physics_contradicted and not result.warnings
    assert error < 0.01 and field < 2e-3 and coverage > 0.8
    found = result.unknowns.loc[list(case.truth)]
    assert np.all(np.abs(found.estimate - list(case.truth.values())) < 3.5 * found.sd)

    result.save(tmp_path / "r.nc")
    points = case.data(1)[:9]
    pd.testing.assert_frame_equal(pdeinfer.load(tmp_path / "r.nc").predict(points), result.predict(points))
    if case.problem.holes:
        assert result.predict({"x": [0, 0.2], "y": [0, 0]})["T"].isna().tolist() == [True, False]


@pytest.mark.parametrize("name", ["a well at an unknown place", "a flash"])
def test_a_network_refuses_what_it_could_only_smear(name):
    with pytest.raises(pdeinfer.InputError, match=r"infinite peak.*--method solver"):
        pdeinfer.fit(CASES[name].problem, CASES[name].data(), method="pinn")


def test_a_dose_counts_from_just_after_its_time():
    problem = CASES["doses"].problem.with_constants({"k": 0.12, "V": 50})
    levels = pdeinfer.solve(problem).predict({"t": [0, 1e-6, 12, 12 + 1e-6]}).C
    before = 2 * np.exp(-0.12 * 12)
    np.testing.assert_allclose(levels, [0, 2, before, before + 2], atol=1e-4)


def test_an_integral_needs_no_column_for_its_coordinate():
    case = CASES["an uptake"]
    result = pdeinfer.fit(case.problem, case.data().drop(columns="x"))
    table = result.predict({"t": [1.0, 3.0]})
    assert "c" not in table and "x" not in table
    np.testing.assert_allclose(table.uptake, case.measured["uptake"](0, table.t.to_numpy()), rtol=1e-3)
