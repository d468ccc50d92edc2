"""GMRES (Saad and Schultz 1986). SciPy's spends a product on checking, where three often solve."""

from collections.abc import Callable

import numpy as np


def gmres(
    product: Callable[[np.ndarray], np.ndarray], load: np.ndarray, accuracy: float, most: int
) -> tuple[np.ndarray, int]:
    """The solution and the count of products. It is NaN if `most` leave a large residual."""
    size = np.linalg.norm(load)
    basis, hessenberg, first = [load / size], np.zeros((most + 1, most)), np.eye(1, most + 1)[0]
    for count in range(1, most + 1):
        vector = product(basis[-1])
        for row, earlier in enumerate(basis):
            hessenberg[row, count - 1] = overlap = np.vdot(earlier, vector)
            vector -= overlap * earlier
        hessenberg[count, count - 1] = length = np.linalg.norm(vector)
        if not np.isfinite(length):
            return load * np.nan, count
        weights = np.linalg.lstsq(hessenberg[: count + 1, :count], first[: count + 1])[0]
        left = np.linalg.norm(hessenberg[: count + 1, :count] @ weights - first[: count + 1])
        if left < accuracy or not length:
            break
        basis.append(vector / length)
    solution = np.tensordot(size * weights, basis[:count], 1)
    return solution if left < max(accuracy, 0.01) else solution * np.nan, count
