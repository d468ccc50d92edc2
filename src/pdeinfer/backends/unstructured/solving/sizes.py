"""The sizes of the fields, against which corrections and errors are measured."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pdeinfer.backends.unstructured.solving.system import System

_LEAST_RANGE = 1e-5  # of a field, as a share of its largest value
_DRIVEN_SHARE = 0.1  # of what the other fields could drive
_TINY = 1e-200


def coupling(jacobians: Sequence[sparse.csr_array], duration: float, system: System) -> np.ndarray:
    """How much each field changes for a unit change of each other, by the typical row of its equation."""
    space = system.space
    count = len(space.fields)
    if count == 1:
        return np.zeros((1, 1))
    by_field = space.by_field()
    by_order = [abs(matrix) @ by_field / duration**order for order, matrix in enumerate(jacobians)]
    row_sums = np.sum(by_order, axis=0)
    blocks = np.array([np.median(row_sums[span], axis=0) for span in space.spans])
    ratios = _divided(blocks, blocks.diagonal()[:, None])
    # A multiplier is as large as it must be to balance the terms in the others' equations.
    for field in system.weak_form.roles.multipliers:
        ratios[field] = _divided(blocks.diagonal(), blocks[:, field])
    return ratios * (1 - np.eye(count))


def field_sizes(least: np.ndarray, most: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """The ranges. One that is all rounding error, as is that of v in a straight pipe, is taken as larger."""
    sizes = np.maximum(most - least, _LEAST_RANGE * np.maximum(np.abs(least), np.abs(most)))
    for _ in range(2):  # one field may drive another only through a third, as u drives v through p
        sizes = np.maximum(sizes, _DRIVEN_SHARE * (coupling * sizes).max(axis=1))
    return sizes + _TINY


def _divided(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators > 0)
