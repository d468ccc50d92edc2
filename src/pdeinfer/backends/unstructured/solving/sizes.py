"""The sizes of the fields, against which corrections and errors are measured."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.space import Space

_LEAST_RANGE = 1e-5  # of a field, as a share of its largest value
_DRIVEN_SHARE = 0.1  # of what the other fields could drive
_TINY = 1e-200


def coupling(jacobians: Sequence[sparse.csr_array], duration: float, space: Space) -> np.ndarray:
    """How much each field changes for a unit change of each other, by the typical row of its equation."""
    count = len(space.fields)
    if count == 1:
        return np.zeros((1, 1))
    by_field = space.by_field()
    row_sums = np.sum(
        [abs(matrix) @ by_field / duration**order for order, matrix in enumerate(jacobians)], axis=0
    )
    blocks = np.array([np.median(row_sums[span], axis=0) for span in space.spans])
    diagonal = blocks.diagonal()[:, None]
    return np.divide(blocks, diagonal, out=np.zeros_like(blocks), where=diagonal > 0) * (1 - np.eye(count))


def field_sizes(least: np.ndarray, most: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """The ranges. One that is all rounding error, as is that of v in a straight pipe, is taken as larger."""
    ranges = np.maximum(most - least, _LEAST_RANGE * np.maximum(np.abs(least), np.abs(most)))
    return np.maximum(ranges, _DRIVEN_SHARE * coupling @ ranges) + _TINY
