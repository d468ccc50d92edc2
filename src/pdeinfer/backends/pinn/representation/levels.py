"""A field that is defined only up to a constant gets zero spatial mean at each time."""

import numpy as np

from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.model import Problem
from pdeinfer.scales.axis import Axis

_SPACE_NODES = (128, 28, 12, 9)  # along each axis, by the number of coordinates in space
_REFINEMENT_FOR_HOLES = 3  # in a plane
_TIME_NODES = 32
_MAX_TIME_MODES = 24  # fewer than the nodes, so that the fit in time is overdetermined
_RANK_TOLERANCE = 1e-9


def centre(tangent: Tangent, problem: Problem, field: int, shift: np.ndarray, changes: np.ndarray) -> None:
    """Remove the field's spatial mean from the coefficients `shift` and from each column of `changes`.

    Both are changed in place. The mean at each time is cancelled, by least squares, with the modes that are
    constant in space.
    """
    space = [index for index, name in enumerate(problem.coordinates) if name != "t"]
    points, weights, time_index = _quadrature(tangent.frame.axes, problem, space)
    times = np.arange(time_index.max() + 1)
    means = np.zeros(len(times))
    jacobian = np.zeros((len(times), len(shift)))
    for _, block, value, gradient in tangent.rows([problem.field_formulas[field]], points):
        averaging = np.where(time_index[block] == times[:, None], weights[block], 0.0)
        means += averaging @ value
        jacobian += averaging @ gradient

    varies_in_space = tangent.modes[field].numbers[:, space].any(axis=1)
    columns = tangent.columns(field).start + np.flatnonzero(~varies_in_space)[:_MAX_TIME_MODES]
    inverse = np.linalg.pinv(jacobian[:, columns], rcond=_RANK_TOLERANCE)
    shift[columns] -= inverse @ (means + jacobian @ shift)
    changes[columns] -= inverse @ (jacobian @ changes)


def _quadrature(
    axes: tuple[Axis, ...], problem: Problem, space: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a tensor grid outside the holes, the weights of a spatial mean, and each point's time index."""
    count = _SPACE_NODES[len(space) - 1]
    if not problem.domain.is_box and len(axes) == 2:
        count *= _REFINEMENT_FOR_HOLES
    rules = [_rule(axis, count if index in space else _TIME_NODES) for index, axis in enumerate(axes)]
    axis_nodes, axis_weights = zip(*rules, strict=True)
    indices = np.indices([len(nodes) for nodes in axis_nodes]).reshape(len(axes), -1)
    points = np.column_stack([nodes[index] for nodes, index in zip(axis_nodes, indices, strict=True)])
    weights = np.prod([axis_weights[axis][indices[axis]] for axis in space], axis=0)
    # The sum is over the one row of time, or over none in a steady problem.
    time_index = np.delete(indices, space, axis=0).sum(axis=0)
    is_open = problem.domain.contains(points)
    return points[is_open], weights[is_open], time_index[is_open]


def _rule(axis: Axis, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and the weights of a mean: Gauss-Legendre, or the trapezoidal rule on a periodic axis."""
    if axis.periodic:
        reference_nodes = np.linspace(-1, 1, count, endpoint=False)
        weights = np.ones(count)
    else:
        reference_nodes, weights = np.polynomial.legendre.leggauss(count)
    nodes = axis.position((reference_nodes + 1) / 2)
    weights = weights / axis.stretched(nodes, 1)[1]
    return nodes, weights / weights.sum()
