import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

import pdeinfer
from pdeinfer.data.tables import with_tables

CLEAN = "t,I\n0,1\n1,3\n2,2\n"


def heater(tmp_path, text, **entry):
    (tmp_path / "log.csv").write_text(text)
    return pdeinfer.Problem(
        fields="q",
        equations="q_t = I",
        conditions="q = 0 at t = 0",
        domain={"t": [0, 2]},
        units={"t": "s", "I": "A"},
        tables={"I": {"path": tmp_path / "log.csv", "of": ["t"], **entry}},
    )


@pytest.mark.parametrize(
    "text",
    [
        "A log\n\nT [ms];i (mA)\n2000;2000,0\n\n0;1000\n1000;3000\n",
        "t\tcurrent\n0\t1\n0.5\t\n1\t3\n1\t3\n2\t2\n",
    ],
)
def test_a_messy_log_reads_as_the_clean_one(tmp_path, text):
    table = with_tables(heater(tmp_path, text)).tables["I"]
    np.testing.assert_allclose([*table.knots, table.values], [[0, 1, 2], [1, 3, 2]])


@pytest.mark.parametrize(("between", "charge"), [("linear", 4.5), ("hold", 4)])
def test_a_result_needs_no_file(tmp_path, between, charge):
    pdeinfer.solve(heater(tmp_path, CLEAN, between=between)).save(tmp_path / "r.nc")
    (tmp_path / "log.csv").unlink()
    assert pdeinfer.load(tmp_path / "r.nc").predict({"t": [2]}).q[0] == pytest.approx(charge)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,I\n0,1\n1.5,2\n", "does not span the domain"),
        (CLEAN + "1,4\n", "two values at t = 1"),
        (CLEAN + ",4\n", "t is empty"),
        ("t,I\n0,1\n", "fewer than two"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    with pytest.raises(pdeinfer.InputError, match=message):
        pdeinfer.solve(heater(tmp_path, text))


def test_a_curve_must_span_the_solution():
    problem = pdeinfer.Problem(
        fields="T",
        equations="T_t = rate",
        conditions="T = 0 at t = 0",
        domain={"t": [0, 2]},
        tables={"rate": {"of": "T", "data": {"T": [0, 1], "rate": [1, 2]}}},
    )
    with pytest.raises(pdeinfer.InputError, match="does not span the solution"):
        pdeinfer.solve(problem)


@given(st.integers(0, 2**32))
def test_a_map_is_interpolated_as_scipy_does(seed):
    rng = np.random.default_rng(seed)
    knots = [np.r_[0, np.sort(rng.random(count)), 1] for count in (2, 3)]
    values, order, points = rng.random((4, 5)), rng.permutation(20), rng.random((9, 2))
    columns = (own.ravel()[order] for own in (*np.meshgrid(*knots, indexing="ij"), values))
    problem = pdeinfer.Problem(
        fields="u",
        equations="u = k",
        domain={"x": [0, 1], "y": [0, 1]},
        tables={"k": {"of": ["x", "y"], "data": dict(zip("xyk", columns, strict=True))}},
    )
    found = problem.tables["k"].at(np, (0, 0), points.T)
    np.testing.assert_allclose(found, RegularGridInterpolator(knots, values)(points))


def test_the_files_of_a_table_may_not_mix_units(tmp_path):
    for t, unit in enumerate(["mA", "A"]):
        (tmp_path / f"{t}.csv").write_text(f"t,I [{unit}]\n{t},5\n")
    tables = {"I": {"path": tmp_path / "*.csv", "of": ["t"]}}
    with pytest.raises(pdeinfer.InputError, match=r"'mA'.*'A'"):
        with_tables(pdeinfer.Problem(fields="q", equations="q_t = I", domain={"t": [0, 1]}, tables=tables))
