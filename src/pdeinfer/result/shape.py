"""The mesh on which a result is drawn and exported, and the regions of its cells."""

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.result.record import Record

_DEGREE = 3  # of the curved cells of a mesh that is made only to be shown


def mesh_of(record: Record) -> Mesh | None:
    """The mesh of a record that has one experiment, in real coordinates. None if a grid has to serve."""
    mesh = getattr(record.posterior, "mesh", None)
    return mesh


def space_axes(problem: Problem) -> list[int]:
    return [axis for axis, name in enumerate(problem.coordinates) if name != "t"]


def placed(problem: Problem, positions: np.ndarray) -> np.ndarray:
    """Positions in space as points of the problem, at its start."""
    points = np.tile(problem.extent.ends[:, 0], (len(positions), 1))
    points[:, space_axes(problem)] = positions
    return points


def regions_at(record: Record, points: np.ndarray) -> dict[str, np.ndarray]:
    return {}
