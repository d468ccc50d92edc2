"""The Jacobian as a banded matrix: exact where that is cheap, and else simplified to precondition GMRES.

The simplified one has its coefficients averaged over the stages and along periodic axes. The stages and the
wave numbers then uncouple.
"""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from pdeinfer.backends.galerkin.discretisation.basis import Fourier
from pdeinfer.backends.galerkin.discretisation.space import Block, Space
from pdeinfer.backends.galerkin.discretisation.system import System
from pdeinfer.model import Slot
from pdeinfer.numerics.banded import Band, Factor

_CANCELS = 0.2  # a coefficient whose mean is below this share of its size is left out

# Entries that share a pattern: a block's position, a field, and the parity of the order along periodic axes.
Key = tuple[int, int, tuple[int, ...]]


class Assembler:
    def __init__(self, space: Space, stages: int) -> None:
        self._space = space
        self._periodic = [isinstance(basis, Fourier) for basis in space.bases[0]]
        self.is_exact = not any(self._periodic) and (stages == 1 or len(self._periodic) <= 1)
        self._coupled = stages if self.is_exact else 1
        self._pairs, self._band = cache(self._find_pairs), cache(self._find_band)
        self._products = cache(self._find_products)

    def factor(self, system: System) -> "Inverse":
        step, time = system.step, self._space.plan.time
        sums: dict[Key, Any] = defaultdict(int)
        for index, expansion in enumerate(system.expansions):
            for slot, slope in expansion.by_slot.items():
                if (slope := self._averaged(slope)) is not None:
                    parities, entries = self._integrals(index, slot, slope)
                    order = 0 if time is None else slot.orders[time]
                    if self.is_exact:
                        entries = entries[:, None] * step.powers[order][:, :, None]
                    else:
                        entries = entries * (step.scheme.eigenvalues[:, None] / step.length) ** order
                    sums[index, slot.field, parities] += entries
        band, entries = self._band(tuple(sums)), np.concatenate(list(sums.values()), axis=-1)
        if self.is_exact:
            return Inverse([band.factor(entries)], None)
        return Inverse([band.factor(own if own.imag.any() else own.real) for own in entries], step.scheme)

    def _averaged(self, slope: Any) -> np.ndarray | None:
        """[stages, *nodes], with length 1 along what it does not vary in."""
        if not slope.ndim:
            return slope.reshape((1,) * (len(self._periodic) + 1))
        if self.is_exact:
            return slope
        axes = (0, *(at + 1 for at, is_periodic in enumerate(self._periodic) if is_periodic))
        mean = slope.mean(axis=axes, keepdims=True)
        return mean if np.abs(mean).mean() > _CANCELS * np.abs(slope).mean() else None

    def _integrals(self, index: int, slot: Slot, slope: np.ndarray) -> tuple[tuple[int, ...], np.ndarray]:
        """Of the slope times each pair of test and trial function: [stages or 1, pairs]."""
        orders = [slot.orders[axis] for axis in self._space.plan.space]
        array = np.moveaxis(slope, 0, -1) if orders else slope
        for at, order in enumerate(orders):
            products, summed = self._products(index, slot.field, at, order)
            flat = array.reshape(len(array), -1)
            array = (flat.T * summed if len(flat) == 1 else (products @ flat).T).reshape(*array.shape[1:], -1)
        parities = tuple(order % 2 * cyclic for order, cyclic in zip(orders, self._periodic, strict=True))
        return parities, array.reshape(len(array), -1)

    def _find_products(self, index: int, field: int, at: int, order: int) -> tuple[Any, np.ndarray]:
        """[pairs, nodes], and its sum over the nodes."""
        block = self._space.blocks[index]
        test, trial = block.tests[at], self._space.trial(block.patch, field, at, order).T
        rows, columns = self._pairs(index, field, at, order % 2 * self._periodic[at])
        if test.size < 4000 or self._periodic[at]:
            products = test[rows] * trial[columns]
        else:
            products = sparse.csr_array(test)[rows] * sparse.csr_array(trial)[columns]
        return products, products.sum(axis=1)

    def _find_pairs(self, index: int, field: int, at: int, parity: int) -> tuple[np.ndarray, ...]:
        block: Block = self._space.blocks[index]
        basis = self._space.bases[field][at]
        if isinstance(basis, Fourier):
            # An odd derivative swaps the cosine and the sine.
            own = np.arange(parity, basis.size)
            return own, own + parity * np.where(own % 2, 1, -1)
        if at == block.patch.across:
            return np.nonzero(np.any([basis.values(block.patch.nodes[at], k) for k in range(5)], axis=0))
        return np.nonzero(np.abs(block.tests[at]) @ basis.on_nodes(0))

    def _find_band(self, keys: tuple[Key, ...]) -> Band:
        space, rows, columns = self._space, [], []
        for index, field, parities in keys:
            block, row, column = space.blocks[index], np.zeros(1, int), np.zeros(1, int)
            for at, parity in enumerate(parities):
                i, j = self._pairs(index, field, at, parity)
                row = np.add.outer(row * len(block.tests[at]), i).ravel()
                column = np.add.outer(column * space.shapes[field][at], j).ravel()
            rows.append(block.rows.start + row)
            columns.append(space.starts[field] + column)
        # The longest axis runs slowest, which keeps the band narrow.
        bounded = sorted(np.flatnonzero(np.logical_not(self._periodic)), key=lambda at: space.shapes[0][at])
        places = [
            np.concatenate([np.indices(shape)[at].ravel() / (shape[at] - 1) for shape in space.shapes])
            for at in bounded
        ]
        return Band(
            np.concatenate(rows), np.concatenate(columns), space.size, places, space.pins, self._coupled
        )


class Inverse:
    """Of the Jacobian, or of its simplification if the stages were uncoupled by `scheme`."""

    def __init__(self, factors: list[Factor], scheme: Any) -> None:
        self._factors, self._scheme = factors, scheme
        self.cost = sum(factor.cost for factor in factors)

    def __call__(self, loads: np.ndarray) -> np.ndarray:
        """[columns, stages, rows]"""
        if self._scheme is None:
            return self._factors[0].solve(loads)
        parts = np.moveaxis(self._scheme.uncouple @ loads, 1, 0)
        solved = [factor.solve(part[:, None]) for factor, part in zip(self._factors, parts, strict=True)]
        return (self._scheme.couple @ np.concatenate(solved, axis=1)).real
