"""The discrete equations of one step, linearised at a state.

The whole Jacobian is never formed. Sums over the nodes go axis by axis, which is known as sum factorisation.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.discretisation.basis import across, along
from pdeinfer.backends.galerkin.discretisation.space import Block, Patch, Space
from pdeinfer.model import Slot
from pdeinfer.model.symbolic.formula import Expansion
from pdeinfer.numerics.threads import in_parallel

_MANY_NODES = 15_000  # with more, the stages are taken one by one, which suits threads and caches
_MANY_COLUMNS = 16  # with so many, it pays to form a term's matrix before it is applied


class Jets(dict[Slot, np.ndarray]):
    """Derivatives of the fields on a patch, computed when first asked for: [..., stages, *nodes]."""

    def __init__(self, space: Space, patch: Patch, derivatives: Sequence[np.ndarray]) -> None:
        """`derivatives` holds the coefficients' time derivative of each order."""
        self._space = space
        self._patch = patch
        self._derivatives = derivatives
        # The axis across a face comes first, since it leaves only one node.
        self._axes = sorted(range(len(patch.nodes)), key=lambda at: at != patch.across)
        # Slots share these, by their field and their orders along the axes that are done.
        self._partial_sums: dict[tuple[int, ...], np.ndarray] = {}

    def __missing__(self, slot: Slot) -> np.ndarray:
        plan = self._space.plan
        key: tuple[int, ...] = (slot.field, plan.time_order(slot))
        array = self.coefficients(slot)
        for at in self._axes:
            order = slot.orders[plan.space[at]]
            key = (*key, order)
            if key not in self._partial_sums:
                matrix = self._space.trial(self._patch, slot.field, at, order)
                self._partial_sums[key] = along(matrix, array, at - len(self._axes))
            array = self._partial_sums[key]
        self[slot] = array
        return array

    def coefficients(self, slot: Slot) -> np.ndarray:
        """Return the coefficients of the slot's field, differentiated in time only."""
        return self._space.field(self._derivatives[self._space.plan.time_order(slot)], slot.field)


def grid(space: Space, patch: Patch, times: np.ndarray) -> list[np.ndarray]:
    """Return the coordinates, shaped to broadcast to [stages, *nodes]."""
    times, *coordinates = np.ix_(times, *patch.nodes)
    if space.plan.time is not None:
        coordinates.insert(space.plan.time, times)
    return coordinates


class _Stages:
    """The equations at some of a step's stages."""

    def __init__(
        self, values: Mapping[str, Any], space: Space, times: np.ndarray, derivatives: list[np.ndarray]
    ) -> None:
        self._space = space
        self._coefficients = derivatives[0]
        self.jets = self._jets(derivatives)
        grids = {patch: grid(space, patch, times) for patch in self.jets}
        self.expansions: list[Expansion] = [
            block.formula.at(values).on_grid(grids[block.patch], self.jets[block.patch])
            for block in space.blocks
        ]

    def residual(self) -> np.ndarray:
        pairs = zip(self._space.blocks, self.expansions, strict=True)
        tested = [across(block.tests, expansion.value) for block, expansion in pairs]
        return self._assemble(tested, self._coefficients)

    def linear_change(self, changes: list[np.ndarray], names: Sequence[str]) -> np.ndarray:
        """Return the residual's first-order response to `changes` of the time derivatives.

        If there are `names`, each column also has a unit change of that unknown.
        """
        jets = self._jets(changes)
        leading_shape = changes[0].shape[:-1]
        tested = [
            self._block_change(block, expansion, jets[block.patch], names, leading_shape)
            for block, expansion in zip(self._space.blocks, self.expansions, strict=True)
        ]
        return self._assemble(tested, changes[0])

    def _block_change(
        self,
        block: Block,
        expansion: Expansion,
        jets: Jets,
        names: Sequence[str],
        leading_shape: tuple[int, ...],
    ) -> np.ndarray:
        space = self._space
        has_many_columns = math.prod(leading_shape[:-1]) >= _MANY_COLUMNS
        tested = np.zeros((*leading_shape, *map(len, block.tests)))
        on_nodes = None
        for slot, partial in expansion.by_slot.items():
            if partial.ndim == 0 and (has_many_columns or space.nodes > _MANY_NODES):
                # A term with a constant coefficient need not visit the nodes.
                tested += partial * across(space.grams(block, slot), jets.coefficients(slot))
            elif has_many_columns and len(block.tests) == 1:
                # Nor need any term on one axis, whose matrix at each stage is small.
                trial = space.trial(block.patch, slot.field, 0, slot.orders[space.plan.space[0]])
                matrices = trial.T @ (partial[..., None] * block.tests[0].T)
                tested += (jets.coefficients(slot).swapaxes(0, 1) @ matrices).swapaxes(0, 1)
            elif on_nodes is None:
                on_nodes = partial * jets[slot]
            else:
                on_nodes += partial * jets[slot]

        columns = [column for column, name in enumerate(names) if name in expansion.by_unknown]
        if on_nodes is not None:
            for column in columns:
                on_nodes[column] += expansion.by_unknown[names[column]]
            tested += across(block.tests, on_nodes)
        elif columns:
            by_unknowns = np.empty((len(columns), leading_shape[-1], *map(len, block.patch.nodes)))
            for row, column in enumerate(columns):
                by_unknowns[row] = expansion.by_unknown[names[column]]
            tested[columns] += across(block.tests, by_unknowns)
        return tested

    def _jets(self, derivatives: list[np.ndarray]) -> dict[Patch, Jets]:
        patches = dict.fromkeys(block.patch for block in self._space.blocks)
        return {patch: Jets(self._space, patch, derivatives) for patch in patches}

    def _assemble(self, tested: list[Any], coefficients: np.ndarray) -> np.ndarray:
        """Add each block to its rows. The row of a pinned coefficient is that coefficient."""
        rows = np.zeros(coefficients.shape)
        for block, block_rows in zip(self._space.blocks, tested, strict=True):
            rows[..., block.rows] += block_rows.reshape(*coefficients.shape[:-1], -1)
        if self._space.plan.up_to_a_constant:
            pinned_rows, pinned_coefficients = self._space.pins
            rows[..., pinned_rows] = coefficients[..., pinned_coefficients]
        return rows


class System:
    """A step's residual and its derivatives. Vectors are [..., stages, rows], with a row per coefficient."""

    def __init__(self, values: Mapping[str, Any], space: Space, step: Step, increments: np.ndarray) -> None:
        self.space = space
        self.step = step
        derivatives = step.derivatives(increments, 0)
        if space.nodes > _MANY_NODES and len(space.mesh) > 1:
            self._spans = [slice(stage, stage + 1) for stage in range(len(increments))]
        else:
            self._spans = [slice(None)]

        def linearise(span: slice) -> _Stages:
            return _Stages(values, space, step.times[span], [derivative[span] for derivative in derivatives])

        self._parts = in_parallel(linearise, self._spans)
        # Where the stages are split, the middle one serves to build a preconditioner.
        self._middle = self._parts[len(self._parts) // 2]
        self.expansions = self._middle.expansions

    def residual(self) -> np.ndarray:
        return self._over_stages(lambda part, _: part.residual())

    def jacobian_times(self, increments: np.ndarray) -> np.ndarray:
        return self._linear_change(self.step.derivative_changes(increments), ())

    def by_unknowns(self, names: Sequence[str]) -> np.ndarray:
        """Differentiate the residual by each unknown, directly and through the step's starting state.

        The result is [unknowns, stages, rows].
        """
        return self._linear_change([history[1:] for history in self.step.histories], names)

    def imbalance(self) -> float:
        """Return the residual of the rows that pins replaced, relative to the size of their terms.

        It is large if no solution exists, as when a closed box is fed.
        """
        ratios = [0.0]
        for field in self.space.plan.up_to_a_constant:
            block = self.space.blocks[field]
            expansion = self.expansions[field]
            jets = self._middle.jets[block.patch]
            terms = sum(np.abs(partial * jets[slot]).mean() for slot, partial in expansion.by_slot.items())
            first_row = across([test[:1] for test in block.tests], expansion.value)
            ratios.append(np.abs(first_row).mean() / terms if terms else 0.0)
        return max(ratios)

    def _linear_change(self, changes: list[np.ndarray], names: Sequence[str]) -> np.ndarray:
        def change_of(part: _Stages, span: slice) -> np.ndarray:
            return part.linear_change([change[..., span, :] for change in changes], names)

        return self._over_stages(change_of)

    def _over_stages(self, task: Callable[[_Stages, slice], np.ndarray]) -> np.ndarray:
        pairs = list(zip(self._parts, self._spans, strict=True))
        return np.concatenate(in_parallel(lambda pair: task(*pair), pairs), axis=-2)
