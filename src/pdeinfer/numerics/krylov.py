"""GMRES (Saad and Schultz 1986).

SciPy's spends a matrix product on checking its answer, which is costly where three products often suffice.
"""

from collections.abc import Callable

import numpy as np

_USABLE_RESIDUAL = 0.01  # relative. A solution this close still serves as an inexact Newton step.


def gmres(
    product: Callable[[np.ndarray], np.ndarray], right_side: np.ndarray, tolerance: float, max_products: int
) -> tuple[np.ndarray, int]:
    """Solve A x = b to a relative residual of `tolerance`, from x = 0 and without restarts.

    `product` multiplies by A. Returns x and the number of products. If `max_products` of them leave a large
    residual, x is NaN.
    """
    right_norm = np.linalg.norm(right_side)
    basis = [right_side / right_norm]
    hessenberg = np.zeros((max_products + 1, max_products))
    first_unit_vector = np.eye(1, max_products + 1)[0]
    for count in range(1, max_products + 1):
        # An Arnoldi step, by modified Gram-Schmidt.
        vector = product(basis[-1])
        for row, earlier in enumerate(basis):
            projection = np.vdot(earlier, vector)
            hessenberg[row, count - 1] = projection
            vector -= projection * earlier
        length = np.linalg.norm(vector)
        hessenberg[count, count - 1] = length
        if not np.isfinite(length):
            return right_side * np.nan, count

        matrix = hessenberg[: count + 1, :count]
        target = first_unit_vector[: count + 1]
        coefficients = np.linalg.lstsq(matrix, target)[0]
        residual = np.linalg.norm(matrix @ coefficients - target)
        if residual < tolerance or length == 0:
            break
        basis.append(vector / length)

    solution = np.tensordot(right_norm * coefficients, basis[:count], 1)
    if residual < max(tolerance, _USABLE_RESIDUAL):
        return solution, count
    return solution * np.nan, count
