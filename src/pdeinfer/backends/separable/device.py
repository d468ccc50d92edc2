"""Where the products with the normal matrix run: on a graphics card if there is one."""

import dataclasses
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from pdeinfer.backends.separable.jacobian import Diagonal, Jacobian, Pointwise, Projected
from pdeinfer.backends.separable.sampling import Chunks, Grid, Points
from pdeinfer.numerics.normal_equations import has_card

Product = Callable[[np.ndarray], np.ndarray]
Tree = TypeVar("Tree")

_WORTH_A_CARD = 20_000  # weights. For fewer, a whole solve is quicker than compiling.
_CONTAINERS = (Grid, Chunks, Points, Pointwise, Projected, Diagonal, Jacobian)


def in_single_precision(tree: Tree) -> Tree:
    """A copy of the arrays in any of the Jacobian's parts. They halve the time, and steps need few digits."""
    if isinstance(tree, np.ndarray | np.floating) and tree.dtype == np.float64:
        return tree.astype(np.float32)  # type: ignore[return-value]
    if isinstance(tree, dict):
        return {key: in_single_precision(value) for key, value in tree.items()}  # type: ignore[return-value]
    if isinstance(tree, tuple):
        return tuple(map(in_single_precision, tree))  # type: ignore[return-value]
    if isinstance(tree, _CONTAINERS):
        return dataclasses.replace(tree, **in_single_precision(vars(tree)))
    return tree


def normal_product(jacobian: Jacobian) -> Product:
    """The product with JᵀJ. Correlated errors are whitened by recursions, which stay on the processor."""
    is_portable = all(isinstance(whitening, Diagonal) for whitening in jacobian.whitenings)
    if is_portable and np.prod(jacobian.shape) > _WORTH_A_CARD and has_card():
        return by_jax(jacobian)
    return jacobian.normal_product


def by_jax(jacobian: Jacobian) -> Product:
    """The same code, compiled for JAX's default device. The Jacobian stays there."""
    import jax

    product = partial(_compiled(), jax.device_put(jacobian))
    return lambda weights: np.array(product(weights))


@cache
def _compiled() -> Any:
    import jax

    for container in _CONTAINERS:
        jax.tree_util.register_dataclass(container)

    def product(jacobian: Jacobian, weights: Any) -> Any:
        # By default, a card would round the factors of a product to ten bits.
        with jax.default_matmul_precision("highest"):
            return jacobian.normal_product(weights)

    return jax.jit(product)
