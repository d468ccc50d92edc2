"""A field that is determined only up to a constant gets zero spatial mean at each time."""

import numpy as np

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.model import Problem
from pdeinfer.model.holes import are_open

_NODES = (128, 28, 12, 9)  # along each axis, by the number of coordinates in space
_TIMES = 32


def centre(tangent: Tangent, problem: Problem, field: int, shift: np.ndarray, changes: np.ndarray) -> None:
    """Centre the field at `shift` and each change of it, in place, with the modes that are flat in space."""
    axes = tangent.network.frame.axes
    space = [index for index, name in enumerate(problem.coordinates) if name != "t"]
    count = _NODES[len(space) - 1] * (3 if problem.holes and len(axes) == 2 else 1)
    rules = [_rule(axis, count if i in space else _TIMES) for i, axis in enumerate(axes)]
    index = np.indices([len(nodes) for nodes, _ in rules]).reshape(len(axes), -1)
    points = np.column_stack([nodes[i] for (nodes, _), i in zip(rules, index, strict=True)])
    weights = np.prod([rules[axis][1][index[axis]] for axis in space], axis=0)
    when = np.delete(index, space, axis=0).sum(axis=0)
    is_open = are_open(problem.holes, points)
    points, weights, when = points[is_open], weights[is_open], when[is_open]

    means, slopes = np.zeros(when.max() + 1), np.zeros((when.max() + 1, len(shift)))
    for _, block, value, gradient in tangent.rows([problem.quantities[problem.fields[field]]], points):
        average = (when[block] == np.arange(len(means))[:, None]) * weights[block]
        means += average @ value
        slopes += average @ gradient
    flat = tangent.columns(field).start + np.flatnonzero(~tangent.modes[field].numbers[:, space].any(axis=1))
    flat = flat[: _TIMES * 3 // 4]
    inverse = np.linalg.pinv(slopes[:, flat], rcond=1e-9)
    shift[flat] -= inverse @ (means + slopes @ shift)
    changes[flat] -= inverse @ (slopes @ changes)


def _rule(axis: Axis, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the weights of a mean."""
    shares, weights = np.polynomial.legendre.leggauss(count)
    if axis.periodic:
        shares, weights = np.linspace(-1, 1, count, endpoint=False), np.ones(count)
    nodes = axis.position((shares + 1) / 2)
    weights = weights / axis.stretched(nodes, 1)[1]
    return nodes, weights / weights.sum()
