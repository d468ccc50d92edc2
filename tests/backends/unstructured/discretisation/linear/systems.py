"""Small linear systems on a cube, assembled by NGSolve alone."""

from functools import cache
from itertools import permutations

import ngsolve
import numpy as np
from ngsolve import ds, dx, grad

from pdeinfer.backends.unstructured.discretisation.space import Space, assembled
from pdeinfer.model.mesh.mesh import Mesh


@cache
def cube(divisions, degrees, dimension=3):
    """Kuhn's triangulation. Its one segment is the side x = 0."""
    lattice = np.indices((divisions + 1,) * dimension).reshape(dimension, -1).T
    origins = np.flatnonzero((lattice < divisions).all(axis=1))
    walks = permutations((divisions + 1) ** np.arange(dimension))
    cells = np.vstack([origins[:, None] + np.cumsum([0, *walk]) for walk in walks])
    mesh = Mesh(lattice / divisions, cells).with_degree(max(degrees))
    outer = mesh.outer_facets
    is_on_side = mesh.nodes[mesh.facet_nodes(outer), 0].max(axis=1) < 1e-9
    return Space(mesh, degrees, [outer[is_on_side]])


def _held(trial, test, coefficient=1.0):
    return coefficient * grad(trial) * grad(test) * dx + 1e10 * coefficient * trial * test * ds


def conduction(divisions=4):
    """The conductivity jumps by a million, and there is a flow."""
    space = cube(divisions, (3,))
    (u,), (v,) = space.product.TnT()
    conductivity = ngsolve.IfPos(ngsolve.y - 0.5, 1e6, 1)
    return space, assembled(ngsolve.BilinearForm(_held(u, v, conductivity) + 5 * grad(u)[2] * v * dx))


def step_in_time():
    space, matrix = conduction()
    return space, matrix + (2700 + 3000j) * space.mass


def far_apart_units():
    """The second field is 1e-12 times the first, and so are the terms of its equation."""
    space = cube(4, (2, 2))
    (a, b), (v, w) = space.product.TnT()
    form = _held(a, v) + _held(b, w) + 1e12 * b * v * dx - 1e-12 * grad(a)[0] * w * dx
    return space, assembled(ngsolve.BilinearForm(form))


def stokes():
    space = cube(3, (2, 2, 2, 1))
    (*velocity, p), (*tests, q) = space.product.TnT()
    form = ngsolve.BilinearForm(space.product)
    for axis, (u, v) in enumerate(zip(velocity, tests, strict=True)):
        form += _held(u, v, 1e-3) + (grad(u)[axis] * q - p * grad(v)[axis]) * dx
    return space, assembled(form)


SYSTEMS = [conduction, step_in_time, far_apart_units, stokes]


def smooth_fields(space, sizes=1.0):
    waves = np.sin(np.arange(1, len(space.fields) + 1)[:, None] * (space.mesh.nodes @ [1, 2, 3]))
    return space.interpolate(np.reshape(sizes, (-1, 1)) * waves)


def solution_for(system, space):
    return smooth_fields(space, {far_apart_units: [1, 1e-12], stokes: [1, 1, 1, 1e-3]}.get(system, 1.0))


def assert_each_field_close(space, actual, expected, tolerance):
    for span in space.spans:
        assert np.abs(actual[span] - expected[span]).max() < tolerance * np.abs(expected[span]).max()
