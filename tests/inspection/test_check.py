import pandas as pd
import pytest
import sympy

import pdeinfer
from pdeinfer import Problem
from pdeinfer.model.symbolic import formula
from pdeinfer.model.symbolic.symbols import partial

ROD = {
    "fields": "T",
    "equations": "T_t = D*T_xx",
    "conditions": ["T = 20 at t = 0", "T = 80 at x = 0", "T_x = 0 at x = 0.1"],
    "domain": {"x": [0, 0.1], "t": [0, 600]},
    "unknowns": {"D": {"guess": 1e-5, "min": 0}},
    "units": {"x": "m", "t": "s", "T": "°C"},
}
READINGS = pd.DataFrame(
    {"x [mm]": [10, 20, 60], "t [min]": [1, 2, 4], "T [K]": [300.15, 310.15, 320.15], "spare": [0, 1, 2]}
)


def test_each_table_is_shown_in_the_units_of_the_problem():
    checked = pdeinfer.check(Problem(**ROD), [READINGS, READINGS[:1]])
    first, second = checked.to_dict()["data"]
    ranges = {name: (span["low"], span["high"], span["unit"]) for name, span in first["ranges"].items()}
    assert ranges == {
        "x": pytest.approx((0.01, 0.06, "m")),
        "t": pytest.approx((60, 240, "s")),
        "T": pytest.approx((27, 47, "°C")),
    }
    assert (first["observations"], second["observations"]) == ({"T": 3}, {"T": 1})
    assert second["ranges"]["T"]["high"] == pytest.approx(27)
    for fact in ("3 rows", "'x [mm]' as x", "ignored 'spare'", "0.01 to 0.06, which is 50% of the domain"):
        assert fact in str(checked)
    assert (checked.method, checked.missing_conditions, checked.warnings) == ("solver", [], [])


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"q_sd": "spare"}, "columns maps q_sd, but no value of it is used. Map q too."),
        ({"depth": "spare"}, "columns maps depth, but no value of it is used. Its definition gives it"),
        ({"T": "spare", "q": "spare"}, "columns reads T and q from the same column, 'spare'."),
    ],
)
def test_a_mapping_that_is_probably_wrong_is_pointed_out(columns, warning):
    problem = Problem(**ROD, define={"q": "-T_x", "depth": "0.1 - x"}, data=[{"columns": columns}])
    assert f"Warning: {warning}" in str(pdeinfer.check(problem, READINGS))


def test_an_equation_is_shown_as_it_was_read():
    problem = Problem(
        fields="u",
        equations="u_t = 1/2*a*u_xx - diff(flux, x) + where(x < 1, abs(u), 0)",
        domain={"x": [0, 2], "t": [0, 1]},
        constants={"a": 3},
        define={"flux": "u**2"},
    )
    residual = pdeinfer.check(problem).to_dict()["equations"][0]["residual"]
    assert "where(x < 1, abs(u), 0)" in residual and "diff(u**2, x)" in residual
    rest = residual.replace("where(x < 1, abs(u), 0)", "source").replace("diff(u**2, x)", "flow")
    assert sympy.sympify(rest) == sympy.sympify("u_t - 1.5*u_xx + flow - source")


def test_the_method_is_the_one_that_runs(decay, decay_fit):
    checked = pdeinfer.check(decay, {"t": [1, 2], "c": [1, 0.5]}).to_dict()
    assert checked["method"] == decay_fit.method == "prior" and decay_fit.reason.startswith(checked["reason"])
    assert pdeinfer.check(decay).method == pdeinfer.solve(decay).method == "solver"
    unfinished = pdeinfer.check(Problem(**ROD | {"conditions": []}), READINGS)
    assert unfinished.method == "pinn" and "conditions are missing along x and t" in str(unfinished)


def test_no_derivative_by_an_unknown_is_taken(monkeypatch):
    """With many unknowns in long rate laws, those would take most of the time."""
    taken = []
    monkeypatch.setattr(formula, "partial", lambda term, by: taken.append(by.name) or partial(term, by))
    pdeinfer.check(Problem(**ROD | {"equations": "T_t = D*T_xx - T/(1 + 731*D*T)"}), READINGS)
    assert taken and "D" not in taken


def test_a_geometry_is_listed_with_its_names():
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_xx + u_yy = where(corner, 1, 0)",
        conditions=["u = 0 at foot", "u = 1 at elsewhere"],
        geometry={"polygon": [[0, 0], [4, 0], [0, 3]]},
        boundaries={"foot": "y = 0"},
        regions={"corner": "x < 1 and y < 1"},
    )
    checked = pdeinfer.check(problem)
    listed = checked.to_dict()
    assert (listed["geometry"]["dimension"], listed["geometry"]["size"]) == pytest.approx((2, 6))
    assert listed["regions"]["corner"]["size"] == pytest.approx(1)
    assert "  foot: y == 0, length 4\n      u = 0 at foot\n  elsewhere: length 8\n" in str(checked)
