import numpy as np
import pytest
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.linear.direct import factors
from pdeinfer.backends.unstructured.discretisation.linear.dissection import Dissection
from pdeinfer.errors import SolveFailed
from tests.backends.unstructured.discretisation.linear.systems import (
    SYSTEMS,
    assert_each_field_close,
    cube,
    solution_for,
)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("is_dissected", [False, True])
def test_factors_recover_each_field(system, is_dissected):
    space, matrix = system()
    expected = solution_for(system, space)
    solve = factors(matrix, space.dissection if is_dissected else None)
    assert_each_field_close(space, solve((matrix @ expected)[:, None], False)[:, 0], expected, 1e-9)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("unit", [1, 1j])
def test_fronts_agree_with_dense_factors(dimension, is_symmetric, unit):
    """The entries are random, so rows must be exchanged."""
    space = cube(3 if dimension == 3 else 8, (2, 1), dimension)
    rng = np.random.default_rng(0)
    matrix = space.mass.astype(type(unit * 1.0))
    matrix.data = rng.standard_normal(matrix.nnz) + unit * rng.standard_normal(matrix.nnz)
    matrix = matrix + matrix.T if is_symmetric else matrix
    right_sides = rng.standard_normal((space.size, 3))
    solve = factors(matrix, space.dissection)
    assert len(space.dissection.fronts) > 3
    for transpose, dense in enumerate([matrix.toarray(), matrix.T.toarray()]):
        assert solve(right_sides, transpose) == pytest.approx(np.linalg.solve(dense, right_sides), abs=1e-7)


def test_separate_bodies_need_no_separator():
    points = np.repeat(np.arange(1000.0)[:, None], 2, axis=1)
    pairs = np.array([(node, node + 1) for node in range(999) if node != 499])
    dissection = Dissection(points, np.arange(1000)[:, None], pairs)
    matrix = sparse.csr_array((np.ones(len(pairs)), pairs.T), (1000, 1000)) + 2 * sparse.eye_array(1000)
    assert sum(front.parent < 0 for front in dissection.fronts) == 2
    assert factors(matrix, dissection)(matrix @ points, False) == pytest.approx(points)


def test_the_work_grows_as_the_cube_of_the_width():
    """That of a band grows as the fourth power."""
    coarse, fine = (cube(divisions, (3,), 2).dissection for divisions in (24, 48))
    assert fine.multiplications < 2**3.2 * coarse.multiplications


@pytest.mark.parametrize("is_dissected", [False, True])
def test_a_singular_matrix_fails(is_dissected):
    space = cube(1, (1,), 2)
    matrix = sparse.csr_array(np.ones((4, 4)))
    with pytest.raises(SolveFailed):
        factors(matrix, space.dissection if is_dissected else None)
