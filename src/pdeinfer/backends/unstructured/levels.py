"""Fit to the data what the equations leave open: the level of a pressure, or the motion of a free body."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.common.fields import level_degree
from pdeinfer.backends.unstructured.solution import MeshSolution
from pdeinfer.data.table import Measurements
from pdeinfer.model import Quantity
from pdeinfer.observe.likelihood import data_scales

_UNSEEN = (
    1e-7  # a mode that changes the data by less than this, beside the fields' own effect, is not measured
)


class Levelled(NamedTuple):
    solution: MeshSolution
    deviations: Sequence[np.ndarray]  # independent changes of the levels, each by one standard deviation


def with_fitted_levels(
    solution: MeshSolution, modes: np.ndarray, formulas: Mapping[str, Quantity], data: Measurements
) -> Levelled:
    """Add the affine `modes`, each times a polynomial in time, by linear least squares.

    The sensitivities are projected likewise, since the levels follow the unknowns (variable projection).
    """
    has_mode = np.abs(modes).sum(axis=(0, 2)) > 0
    measured = {
        name: formula
        for name, formula in formulas.items()
        if any(has_mode[slot.field] for slot in formula.slots)
    }
    if not measured:
        return Levelled(solution, ())
    points = np.vstack([data.quantities[name].points for name in measured])
    degree = 0 if solution.axes.time is None else level_degree(points[:, solution.axes.time])
    basis = np.einsum("pq,mfx->pmqfx", np.eye(degree + 1), _at_size_of(solution, modes))
    basis = basis.reshape(-1, *basis.shape[2:])
    extended = solution.with_level_sensitivities(list(basis))

    scales = data_scales(data)
    blocks = []
    for name, formula in measured.items():
        rows = data.quantities[name]
        ((values, jacobian),) = extended.expand({name: formula}, rows.points, list(extended.names))
        blocks.append(np.column_stack([values - rows.values, jacobian]) / scales[name])
    table = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0)
    effects, design = np.hsplit(table, [1 + len(solution.names)])
    left, singular_values, right = np.linalg.svd(design, full_matrices=False)
    is_seen = singular_values > _UNSEEN * np.sqrt(len(table))
    directions = right[is_seen] / singular_values[is_seen, None]
    coefficients = -directions.T @ (left[:, is_seen].T @ effects)
    residuals = effects[:, 0] + design @ coefficients[:, 0]
    noise = np.sqrt(residuals @ residuals / max(len(table) - is_seen.sum(), 1))

    combinations = np.hstack([np.eye(effects.shape[1]), coefficients.T])
    combinations[0, effects.shape[1] :] = 0
    projected = extended.recombined(combinations, solution.names)
    levelled = projected.with_levels(np.tensordot(coefficients[:, 0], basis, 1))
    return Levelled(levelled, list(np.tensordot(noise * directions, basis, 1)))


def _at_size_of(solution: MeshSolution, modes: np.ndarray) -> np.ndarray:
    """Scale each mode to the size of the fields that it changes."""
    field_sizes = np.abs(solution.fields).max(axis=(0, 1, 3))
    mode_sizes = np.array([np.abs(solution.level_values(mode[None])).max(axis=(0, 1, 3)) for mode in modes])
    largest = mode_sizes.argmax(axis=1)
    factors = np.where(field_sizes > 0, field_sizes, 1.0)[largest] / mode_sizes.max(axis=1)
    return modes * factors[:, None, None]
