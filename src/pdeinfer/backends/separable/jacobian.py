"""The Jacobian of formulas by the network's weights, known only by its products."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pdeinfer.backends.separable.sampling import STATIC, Array, Grid, Points, along_all, summed
from pdeinfer.model import Slot

Terms = dict[Slot, Array]  # a linearised formula: the coefficient of each derivative of a field


@dataclass(frozen=True)
class Pointwise:
    """Formulas at points. Each has a row for each point."""

    points: Grid | Points
    terms: tuple[Terms, ...]

    def product(self, weights: Array) -> list[Array]:
        jets = self.points.jets(weights, {slot for terms in self.terms for slot in terms})
        return [_combined(terms, jets) for terms in self.terms]

    def transposed(self, rows: Sequence[Array]) -> dict[int, Array]:
        by_slot = summed(
            (slot, coefficient * row)
            for terms, row in zip(self.terms, rows, strict=True)
            for slot, coefficient in terms.items()
        )
        return self.points.transposed(by_slot)


@dataclass(frozen=True)
class Projected:
    """Formulas on a grid. Each has a row for each product of outputs, which is its projection on that.

    A term with a constant coefficient needs no values on the grid: the projections of derivatives suffice.
    """

    varying: Pointwise
    tests: tuple[Array, ...]  # for each axis: [outputs, nodes]
    constant: Pointwise

    def product(self, weights: Array) -> list[Array]:
        rows = self.constant.product(weights)
        for index, values in enumerate(self.varying.product(weights)):
            if self.varying.terms[index]:
                rows[index] = rows[index] + along_all(values, self.tests)
        return rows

    def transposed(self, rows: Sequence[Array]) -> dict[int, Array]:
        tests = [matrix.T for matrix in self.tests]
        pairs = zip(self.varying.terms, rows, strict=True)
        on_grid = [along_all(row, tests) if terms else None for terms, row in pairs]
        return summed([*self.varying.transposed(on_grid).items(), *self.constant.transposed(rows).items()])


class Whitening(Protocol):
    """A root W of the precision WᵀW of one formula's rows."""

    def product(self, rows: Array) -> Array: ...

    def transposed(self, rows: Array) -> Array: ...


@dataclass(frozen=True)
class Diagonal:
    """The `Whitening` of independent rows."""

    factors: Array

    def product(self, rows: Array) -> Array:
        return self.factors * rows

    transposed = product


@dataclass(frozen=True)
class Jacobian:
    """The whitened Jacobian J of all the formulas, in blocks that share their points."""

    blocks: tuple[Pointwise | Projected, ...]
    whitenings: tuple[Whitening, ...]  # for each formula
    counts: tuple[int, ...] = field(metadata=STATIC)  # of each block's formulas
    shape: tuple[int, ...] = field(metadata=STATIC)  # of the weights

    def product(self, weights: Array) -> list[Array]:
        """J @ weights, as an array for each formula."""
        rows = [row for block in self.blocks for row in block.product(weights)]
        return [whitening.product(row) for whitening, row in zip(self.whitenings, rows, strict=True)]

    def transposed(self, rows: Sequence[Array]) -> Array:
        """Jᵀ @ rows."""
        xp = rows[0].__array_namespace__()
        rows = [whitening.transposed(row) for whitening, row in zip(self.whitenings, rows, strict=True)]
        parts: list[tuple[int, Array]] = []
        for block, count in zip(self.blocks, self.counts, strict=True):
            parts += block.transposed(rows[:count]).items()
            rows = rows[count:]
        by_field = summed(parts)
        zeros = xp.zeros(self.shape[1:], dtype=parts[0][1].dtype)
        return xp.stack([by_field.get(index, zeros) for index in range(self.shape[0])])

    def normal_product(self, weights: Array) -> Array:
        """JᵀJ @ weights, which takes nearly all the time of training."""
        return self.transposed(self.product(weights))


def _combined(terms: Terms, jets: Mapping[Slot, Array]) -> Array:
    products = (coefficient * jets[slot] for slot, coefficient in terms.items())
    total = next(products, 0.0)
    for product in products:
        total += product
    return total
