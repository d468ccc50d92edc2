from pathlib import Path

import pytest

from pdeinfer import InputError, Problem
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.unknowns import Unknown
from pdeinfer.studies import plan

PROBLEMS = sorted([*(Path(__file__).parents[2] / "problems").glob("*.toml"), *plan.PROBLEMS.glob("*.toml")])
HEAT = """fields = ["u"]
equations = ["u_t = k*u_xx"]
conditions = ["u = 0 at x = 0"]

[domain]
x = [0, "2*L"]
t = [0, 1]

[constants]
k = 0.1
L = 0.5
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "p.toml").write_bytes(text.encode(encoding))
    return Problem.from_file(tmp_path / "p.toml")


def test_every_problem_file_loads_and_can_be_rebuilt():
    assert len(PROBLEMS) == 9
    for problem in map(Problem.from_file, PROBLEMS):
        again = Problem(**problem.to_dict())
        assert [r.residual for r in again.relations] == [r.residual for r in problem.relations]
        assert (again.sources, again.unknowns) == (problem.sources, problem.unknowns)


def test_a_file_saved_on_windows_loads(tmp_path):
    assert read(tmp_path, HEAT.replace("\n", "\r\n"), "utf-8-sig").domain == {"x": (0, 1), "t": (0, 1)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k*u_xx", "kk*u_xx", "line 2.*'kk' is not declared.*Add it"),
        ("k*u_xx", "k*u_yy", "line 2.*u_yy.*coordinates"),
        ("k*u_xx", "k*u_xxxxx", "line 2.*higher order"),
        ("u_t = k", "u_t + k", "line 2.*one = sign"),
        ("at x = 0", "at x = 0.5", "line 3.*not on the boundary. Use x = 0 or x = 1"),
        ("at x = 0", "at z = 0", "line 3.*not a coordinate"),
        ("k = 0.1", 'k = "10**400"', "line 10.*overflows"),
        ("k = 0.1", "k = 1e999", "line 10.*overflows"),
        ("k = 0.1", 'k = "2*k"', "through itself"),
        ("k = 0.1", "k = 0,1", "not valid TOML.*line 10"),
        ("t = [0, 1]", "t = [1, 0]", "line 7.*low end first"),
        ("conditions", "condition", "Did you mean 'conditions'"),
        ("conditions", "experiment", "belongs in another section"),
        ('["u"]', '["u", "v"]', "'v'.*no equation"),
    ],
)
def test_errors_name_the_line_and_the_cure(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, HEAT.replace(old, new))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (HEAT.replace("k*", "where(D > 1, 1, 2)*") + '[unknowns]\nD = { of = ["x"] }', "unknown function"),
        (HEAT.replace("k*u_xx", "integral(u, x)"), "integral in an equation"),
        (HEAT.replace("k*u_xx", "diff(where(x < t, 1, 9)*u_x, x)"), "slanted"),
    ],
)
def test_what_is_not_built_is_refused_by_name(tmp_path, text, name):
    with pytest.raises(InputError, match=f"{name}.* cannot be used in this version"):
        read(tmp_path, text)


def test_experiments_keep_their_constants_and_the_whole_has_what_they_share():
    problem = Problem(
        fields="u",
        equations="u_t = -k*c*u",
        domain={"t": [0, "T"]},
        constants={"g": 2},
        unknowns={"k": {"guess": 3}},
        define={"rate": "k*c", "twice": "g*k"},
        data=[{"experiment": name, "constants": {"c": c, "T": 5 * c}} for name, c in (("a", 1), ("b", 2))],
    )
    assert (problem.constants, problem.domain) == ({"g": 2}, {"t": (0, 10)})
    assert list(problem.derived) == ["rate[a]", "rate[b]", "twice"]
    assert [part.domain["t"][1] for part in problem.experiments] == [5, 10]
    assert [part.values["k"] for part in problem.at({"k": 4}).experiments] == [4, 4]
    assert [part.values["k"] for part in problem.experiments] == [3, 3]
    with pytest.raises(AttributeError):
        problem.equations = ()


def test_rewritten_relations_may_add_unknowns():
    problem = Problem(fields="u", equations="u_t = -k*u", domain={"t": [0, 1]}, unknowns={"k": {"guess": 3}})
    (equation,) = problem.equations
    forced = equation.rewritten(equation.residual - symbol("f"))
    other = problem.at({"k": 4}).with_relations([forced], {"f": Unknown(2.0, 0, 9, None)})
    assert list(other.unknowns) == ["f", "k"] and other.equations[0].formula.values == {"f": 2, "k": 4}
    assert problem.equations == (equation,)
