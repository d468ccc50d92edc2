import pytest

from benchmarks.equations import CASES
from pdeinfer import Problem
from pdeinfer.model.analysis.completeness import is_complete


def test_problems_with_one_solution_are_complete():
    assert [name for name, (entries, _) in CASES.items() if not is_complete(Problem(**entries))] == []


@pytest.mark.parametrize("name", ["burgers", "wave", "poisson", "beam", "robertson", "cylinder", "vortex"])
def test_each_condition_is_needed(name):
    entries, _ = CASES[name]
    for dropped in entries["conditions"]:
        assert not is_complete(
            Problem(**{**entries, "conditions": [c for c in entries["conditions"] if c != dropped]})
        )


@pytest.mark.parametrize(("inflow", "complete"), [("x = 0", True), ("x = 1", False)])
def test_only_an_inflow_needs_a_condition(inflow, complete):
    conditions = ["u = 0 at t = 0", f"u = t at {inflow}"]
    problem = Problem(
        fields="u", equations="u_t + 2*u_x = 0", conditions=conditions, domain={"x": [0, 1], "t": [0, 1]}
    )
    assert is_complete(problem) == complete
