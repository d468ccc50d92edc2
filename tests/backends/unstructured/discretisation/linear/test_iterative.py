import pytest

from pdeinfer.backends.unstructured.discretisation.linear.iterative import Iteration
from pdeinfer.errors import SolveFailed
from tests.backends.unstructured.discretisation.linear.systems import (
    SYSTEMS,
    assert_each_field_close,
    conduction,
    smooth_fields,
    solution_for,
)


@pytest.mark.parametrize("system", SYSTEMS)
def test_few_iterations_recover_each_field(system):
    space, matrix = system()
    expected = solution_for(system, space)
    solution, _ = Iteration(matrix, space.layout).solve(matrix @ expected, 1e-9, limit=50)
    assert_each_field_close(space, solution, expected, 1e-6)


def test_a_finer_mesh_takes_no_more_iterations():
    counts = []
    for space, matrix in conduction(4), conduction(8):
        counts.append(Iteration(matrix, space.layout).solve(matrix @ smooth_fields(space), 1e-9, limit=50)[1])
    assert counts[1] <= counts[0] + 1


def test_an_unconverged_solution_is_never_returned():
    space, matrix = conduction()
    with pytest.raises(SolveFailed):
        Iteration(matrix, space.layout).solve(matrix @ smooth_fields(space), 1e-9, limit=3)
