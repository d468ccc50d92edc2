"""The old test for a point outside the holes. `Domain.contains` replaces it."""

from collections.abc import Sequence

import numpy as np

from pdeinfer.model.geometry.holes import Hole


def are_open(holes: Sequence[Hole], points: np.ndarray) -> np.ndarray:
    is_open = np.ones(len(points), bool)
    for hole in holes:
        is_open &= ~hole.contains(points)
    return is_open
