"""Shapes, and measurements of their meshes."""

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.meshing import Cuboid, triangulate
from pdeinfer.model.symbolic.parser import parse_test
from pdeinfer.model.symbolic.symbols import symbol

SQUARE = Cuboid(((-1, 1), (-1, 1)))
CUBE = Cuboid(((-1, 1), (-1, 1), (-1, 1)))


def meshed(shape, hole=None, region=None, boundary=None):
    """The hole, the region and the boundary have those words as names."""
    dimension = getattr(shape, "dimension", None) or len(shape.ranges)
    texts = {"hole": hole, "region": region, "boundary": boundary}
    tests = [{name: parse_test(text, symbol)} if text else {} for name, text in texts.items()]
    return triangulate(shape, ("x", "y", "z")[:dimension], *tests)


def halved(triangulation):
    return triangulation.refined(np.ones(len(triangulation.mesh(1).cells), bool))


def volume(mesh, region=None):
    cells = mesh.regions[region] if region else np.arange(len(mesh.cells))
    return mesh.on_cells(cells, 4).weights.sum()


def area(mesh, boundary=None):
    return mesh.on_facets(mesh.boundaries[boundary] if boundary else mesh.outer_facets, 5).weights.sum()


def is_unfolded(mesh):
    signs = np.sign(np.linalg.det(mesh.jacobians(simplex.gauss_rule(mesh.dimension, 3)[0])))
    return np.all(signs == signs[:, :1])


def least_quality(mesh):
    """The least volume of a straight cell over that of the regular one with its diameter."""
    vertices = mesh.nodes[mesh.simplices]
    regular = np.sqrt((mesh.dimension + 1) / 2**mesh.dimension) * mesh.diameters**mesh.dimension
    return np.min(np.abs(np.linalg.det(vertices[:, 1:] - vertices[:, :1])) / regular)
