"""Krylov methods, for matrices that are known by their products."""

from collections.abc import Callable

import numpy as np

_USABLE_RESIDUAL = 0.01  # relative. A solution this close still serves as an inexact Newton step.
_LATEST_SHARE = 0.3  # of the steps of conjugate gradients, whose gain estimates the error
_MIN_PRODUCTS = 8


def gmres(
    product: Callable[[np.ndarray], np.ndarray], right_side: np.ndarray, tolerance: float, max_products: int
) -> tuple[np.ndarray, int]:
    """Solve A x = b to a relative residual of `tolerance`, from x = 0 and without restarts.

    `product` multiplies by A. Returns x and the number of products. If `max_products` of them leave a large
    residual, x is NaN.

    This is GMRES (Saad and Schultz 1986). SciPy's spends a product on checking its answer, which is costly
    where three often suffice.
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


def conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray],
    right_side: np.ndarray,
    diagonal: np.ndarray,
    negligible: Callable[[float], float],
    max_products: int,
) -> tuple[np.ndarray, int]:
    """Solve A x = b from x = 0, with Jacobi's preconditioner. Returns x and the number of products.

    Each step lowers the squared error in the norm of A by a known amount. The latest of those amounts stand
    for what is left (Hestenes and Stiefel 1952), and it stops when their sum is below `negligible` of the
    total. SciPy's stops on the residual, which says little of the directions that the data hardly fixes.
    """
    solution = np.zeros_like(right_side)
    residual = right_side.copy()
    direction = residual / diagonal
    squared_norm = float(np.vdot(residual, direction))
    gains = [0.0]
    for count in range(1, max_products + 1):
        image = product(direction)
        curvature = float(np.vdot(direction, image))
        if not curvature > 0:
            break
        length = squared_norm / curvature
        solution += length * direction
        residual -= length * image
        gains.append(gains[-1] + length * squared_norm)
        latest = gains[-1] - gains[int(count * (1 - _LATEST_SHARE))]
        if count >= _MIN_PRODUCTS and latest < negligible(gains[-1]):
            break
        preconditioned = residual / diagonal
        previous_norm, squared_norm = squared_norm, float(np.vdot(residual, preconditioned))
        direction = preconditioned + squared_norm / previous_norm * direction
    return solution, count
