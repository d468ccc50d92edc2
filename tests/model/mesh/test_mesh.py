import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import Delaunay

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.alfeld import with_inner_vertices
from pdeinfer.model.mesh.mesh import Mesh, row_labels


def unit_cube(dimension, degree):
    """A graded mesh of the unit square or cube."""
    corners = np.array(list(np.ndindex((2,) * dimension)), float)
    inner = 0.05 + 0.9 * np.random.default_rng(0).random((40, dimension)) ** 3
    vertices = np.vstack([corners, inner])
    return Mesh(vertices, Delaunay(vertices).simplices).with_degree(degree)


def bent(points):
    """A quadratic shear, which keeps volumes."""
    return points + 0.3 * np.eye(points.shape[1])[0] * points[:, [1]] ** 2


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_gauss_rule_integrates_monomials_exactly(dimension):
    points, weights = simplex.gauss_rule(dimension, 3)
    for exponents in simplex.lattice(dimension, 5)[:, 1:]:
        exact = math.prod(map(math.factorial, exponents)) / math.factorial(exponents.sum() + dimension)
        assert weights @ np.prod(points**exponents, axis=1) == pytest.approx(exact)


def test_the_order_of_the_nodes_is_that_of_saved_results():
    assert simplex.lattice(2, 2).tolist() == [
        [2, 0, 0],
        [0, 2, 0],
        [0, 0, 2],
        [1, 1, 0],
        [1, 0, 1],
        [0, 1, 1],
    ]


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_divergence_theorem_holds_on_a_curved_mesh(dimension):
    straight = unit_cube(dimension, 3)
    mesh = replace(straight, nodes=bent(straight.nodes))
    points, weights, normals = mesh.on_facets(mesh.outer_facets, 4)
    assert mesh.on_cells(np.arange(len(mesh.cells)), 3).weights.sum() == pytest.approx(1)
    assert np.sum(weights * np.sum(points * normals, axis=2)) == pytest.approx(dimension)


@pytest.mark.parametrize("dimension", [2, 3])
def test_points_are_found_in_curved_cells_and_told_from_those_outside(dimension):
    straight = unit_cube(dimension, 2)
    mesh = replace(straight, nodes=bent(straight.nodes))
    unbent = np.random.default_rng(1).uniform(-0.2, 1.2, (2000, dimension))
    is_inside = np.all(np.abs(unbent - 0.5) < 0.5, axis=1)
    cells, reference, distances = mesh.locate(bent(unbent))
    np.testing.assert_array_equal(distances < 1e-9, is_inside)
    images = straight.positions(reference[:, None], cells)[:, 0]
    np.testing.assert_allclose(images[is_inside], unbent[is_inside], atol=1e-9)


def test_rows_of_large_numbers_keep_distinct_labels():
    rows = np.random.default_rng(0).integers(2, size=(200, 5)) * 2**40
    np.testing.assert_array_equal(row_labels(rows), np.unique(rows, axis=0, return_inverse=True)[1])


def test_a_split_at_the_centres_keeps_the_shape_and_the_names():
    straight = Mesh(np.vstack([np.zeros(3), np.eye(3), np.ones(3)]), np.array([[0, 1, 2, 3], [4, 3, 2, 1]]))
    names = {"regions": {"second": np.array([1])}, "boundaries": {"floor": np.array([3])}}
    mesh, parents = with_inner_vertices(replace(straight, **names).with_degree(2))
    assert parents.tolist() == [0] * 4 + [1] * 4 and len(mesh.outer_facets) == 6
    assert mesh.volumes[mesh.regions["second"]].sum() == pytest.approx(1 / 3)
    floor = mesh.on_facets(mesh.boundaries["floor"], 1)
    assert floor.weights.sum() == pytest.approx(0.5) and floor.normals[0, 0] == pytest.approx([0, 0, -1])
