"""The Jacobian as a banded matrix: exact where that is cheap, and else simplified to precondition GMRES.

The simplified one has its coefficients averaged over the stages and along periodic axes. The stages and the
wave numbers then uncouple.
"""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from pdeinfer.backends.common.radau import Step, Tableau
from pdeinfer.backends.galerkin.discretisation.basis import Fourier
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import System
from pdeinfer.model import Slot
from pdeinfer.numerics.banded import Band, Factor

# A coefficient whose mean is below this share of its size is left out. That narrows the band, which saves
# 40% of the time of a vortex in three dimensions.
_MIN_RELATIVE_MEAN = 0.2
_MAX_DENSE_ENTRIES = 4000  # of a matrix of test functions. A larger one is faster if it is sparse.
_MAX_FACE_ORDER = 4  # of a derivative across a face

# Entries that share a pattern: a block's position, a field, and the parity of the order along periodic axes.
Key = tuple[int, int, tuple[int, ...]]


class Assembler:
    """Assembles and factors the Jacobians on one mesh, whose sparsity patterns it keeps."""

    def __init__(self, space: Space, stages: int) -> None:
        self.space = space
        self._is_periodic = [isinstance(basis, Fourier) for basis in space.bases[0]]
        self.is_exact = not any(self._is_periodic) and (stages == 1 or len(space.mesh) <= 1)
        self._coupled_stages = stages if self.is_exact else 1
        self._pairs = cache(self._find_pairs)
        self._band = cache(self._find_band)
        self._products = cache(self._find_products)

    def factor(self, system: System) -> "Inverse":
        sums: dict[Key, Any] = defaultdict(int)
        for index, expansion in enumerate(system.expansions):
            for slot, partial in expansion.by_slot.items():
                coefficient = self._averaged(partial)
                if coefficient is None:
                    continue
                parities, integrals = self._integrals(index, slot, coefficient)
                sums[index, slot.field, parities] += self._differentiated_in_time(
                    integrals, slot, system.step
                )
        band = self._band(tuple(sums))
        entries = np.concatenate(list(sums.values()), axis=-1)
        if self.is_exact:
            return Inverse([band.factor(entries)], None)
        factors = [band.factor(matrix if matrix.imag.any() else matrix.real) for matrix in entries]
        return Inverse(factors, system.step.scheme)

    def _differentiated_in_time(self, integrals: np.ndarray, slot: Slot, step: Step) -> np.ndarray:
        """Multiply by the slot's time derivative: a matrix over the stages, or each of its eigenvalues."""
        order = self.space.plan.time_order(slot)
        if self.is_exact:
            return integrals[:, None] * step.powers[order][:, :, None]
        return integrals * (step.scheme.eigenvalues[:, None] / step.length) ** order

    def _averaged(self, partial: Any) -> np.ndarray | None:
        """Return a term's coefficient as [stages, *nodes], with length 1 where it does not vary.

        It is None if the coefficient averages to nearly zero.
        """
        if partial.ndim == 0:
            return partial.reshape((1,) * (len(self._is_periodic) + 1))
        if self.is_exact:
            return partial
        periodic_axes = [at + 1 for at, is_periodic in enumerate(self._is_periodic) if is_periodic]
        mean = partial.mean(axis=(0, *periodic_axes), keepdims=True)
        return mean if np.abs(mean).mean() > _MIN_RELATIVE_MEAN * np.abs(partial).mean() else None

    def _integrals(
        self, index: int, slot: Slot, coefficient: np.ndarray
    ) -> tuple[tuple[int, ...], np.ndarray]:
        """Integrate the coefficient times each pair of a test and a trial function, axis by axis.

        Return the parities of the entries' pattern, and the entries as [stages or 1, pairs].
        """
        orders = [slot.orders[axis] for axis in self.space.plan.space]
        # Each pass turns the first axis, of nodes, into a last axis, of pairs.
        array = np.moveaxis(coefficient, 0, -1) if orders else coefficient
        for at, order in enumerate(orders):
            products, product_sums = self._products(index, slot.field, at, order)
            flat = array.reshape(len(array), -1)
            is_constant = len(flat) == 1
            integrated = flat.T * product_sums if is_constant else (products @ flat).T
            array = integrated.reshape(*array.shape[1:], -1)
        parities = tuple(self._parity(at, order) for at, order in enumerate(orders))
        return parities, array.reshape(len(array), -1)

    def _parity(self, at: int, order: int) -> int:
        return order % 2 if self._is_periodic[at] else 0

    def _find_products(self, index: int, field: int, at: int, order: int) -> tuple[Any, np.ndarray]:
        """Return the products of test and trial functions as [pairs, nodes], and the sum of each."""
        block = self.space.blocks[index]
        test = block.tests[at]
        trial = self.space.trial(block.patch, field, at, order).T
        rows, columns = self._pairs(index, field, at, self._parity(at, order))
        if test.size < _MAX_DENSE_ENTRIES or self._is_periodic[at]:
            products = test[rows] * trial[columns]
        else:
            products = sparse.csr_array(test)[rows] * sparse.csr_array(trial)[columns]
        return products, products.sum(axis=1)

    def _find_pairs(self, index: int, field: int, at: int, parity: int) -> tuple[np.ndarray, ...]:
        """Return the indices of the test and trial functions that are coupled along one axis."""
        block = self.space.blocks[index]
        basis = self.space.bases[field][at]
        if isinstance(basis, Fourier):
            if parity == 0:
                return np.arange(basis.size), np.arange(basis.size)
            # An odd derivative removes the constant, and swaps each cosine with its sine.
            rows = np.arange(1, basis.size)
            return rows, np.where(rows % 2 == 1, rows + 1, rows - 1)
        if at == block.patch.across:
            derivatives = [basis.values(block.patch.nodes[at], order) for order in range(_MAX_FACE_ORDER + 1)]
            return np.nonzero(np.any(derivatives, axis=0))
        return np.nonzero(np.abs(block.tests[at]) @ basis.on_nodes(0))

    def _find_band(self, keys: tuple[Key, ...]) -> Band:
        space = self.space
        patterns = [self._pattern(*key) for key in keys]
        rows = np.concatenate([rows for rows, _ in patterns])
        columns = np.concatenate([columns for _, columns in patterns])
        # Coefficients are ordered by position. The longest axis runs slowest, which keeps the band narrow.
        bounded_axes = [at for at, is_periodic in enumerate(self._is_periodic) if not is_periodic]
        positions = []
        for at in sorted(bounded_axes, key=lambda at: space.shapes[0][at]):
            by_field = [np.indices(shape)[at].ravel() / (shape[at] - 1) for shape in space.shapes]
            positions.append(np.concatenate(by_field))
        return Band(rows, columns, space.size, positions, space.pins, self._coupled_stages)

    def _pattern(self, index: int, field: int, parities: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of one key's entries: the Kronecker product of the axes' patterns."""
        space = self.space
        block = space.blocks[index]
        rows = np.zeros(1, int)
        columns = np.zeros(1, int)
        for at, parity in enumerate(parities):
            tests, trials = self._pairs(index, field, at, parity)
            rows = np.add.outer(rows * len(block.tests[at]), tests).ravel()
            columns = np.add.outer(columns * space.shapes[field][at], trials).ravel()
        return block.rows.start + rows, space.starts[field] + columns


class Inverse:
    """Applies the inverse of a factored Jacobian. With a `scheme`, each of its eigenvalues has a factor."""

    def __init__(self, factors: list[Factor], scheme: Tableau | None) -> None:
        self._factors = factors
        self._scheme = scheme

    def __call__(self, right_sides: np.ndarray) -> np.ndarray:
        """Solve for right-hand sides that are [columns, stages, rows]."""
        if self._scheme is None:
            return self._factors[0].solve(right_sides)
        uncoupled = np.moveaxis(self._scheme.uncouple @ right_sides, 1, 0)
        solved = [factor.solve(side[:, None]) for factor, side in zip(self._factors, uncoupled, strict=True)]
        return (self._scheme.couple @ np.concatenate(solved, axis=1)).real
