"""What the relations leave open: the level of a pressure, or the rigid motion of a free body."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import sympy

from pdeinfer.backends.unstructured.formulation.probes import COUNT, ROUNDING, Probes, equilibrated
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.model.symbolic.symbols import slots_of


def affine_modes(
    relations: Sequence[tuple[sympy.Expr, Probes]], field_count: int, axes: Axes, centre: np.ndarray
) -> np.ndarray:
    """The affine functions that can be added to the fields, at any time, without changing any residual.

    They are [modes, fields, 1 + space]: a value at `centre`, and a gradient.
    """
    shape = (COUNT, field_count, 1 + len(axes.space))
    blocks: list[np.ndarray] = []
    for residual, probes in relations:
        offsets = np.column_stack([probes(x) for x in axes.space_symbols]) - centre
        by_time_order: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(shape))
        for slot in slots_of(residual):
            if axes.space_order(slot) > 1:
                continue
            coefficient = np.nan_to_num(probes(probes.coefficient(residual, slot)))
            gradient = np.array([slot.orders[axis] for axis in axes.space])
            basis = np.append(0, gradient) if gradient.any() else np.column_stack([np.ones(COUNT), offsets])
            by_time_order[axes.time_order(slot)][:, slot.field] += coefficient[:, None] * basis
        blocks += by_time_order.values()
    columns = np.prod(shape[1:])
    matrix, factors = equilibrated(
        np.vstack([np.zeros((columns, columns)), np.reshape(blocks, (-1, columns))])
    )
    _, singular_values, directions = np.linalg.svd(matrix, full_matrices=False)
    modes = directions[singular_values < ROUNDING]
    modes[np.abs(modes) < ROUNDING] = 0
    return (modes * factors).reshape(-1, *shape[1:])
