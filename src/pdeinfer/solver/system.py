"""The discrete equations of one step, linearised at a state. Sums over the nodes go axis by axis."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from pdeinfer.problem import Problem, Slot
from pdeinfer.problem.formula import Expansion
from pdeinfer.solver.basis import across, along
from pdeinfer.solver.radau import Step
from pdeinfer.solver.space import Block, Patch, Space


class Jets(dict[Slot, np.ndarray]):
    """Derivatives of the fields on a patch, computed when first asked for: [..., stages, *nodes]."""

    def __init__(self, space: Space, patch: Patch, derivatives: Sequence[np.ndarray]) -> None:
        self._space, self._patch, self._derivatives = space, patch, derivatives
        # Across a face first, where one node is left.
        self._axes = sorted(range(len(patch.nodes)), key=lambda at: at != patch.across)
        self._partial: dict[tuple[int, ...], np.ndarray] = {}

    def __missing__(self, slot: Slot) -> np.ndarray:
        space, plan = self._space, self._space.plan
        key: tuple[int, ...] = (slot.field, 0 if plan.time is None else slot.orders[plan.time])
        array = space.field(self._derivatives[key[1]], slot.field)
        for at in self._axes:
            key = (*key, slot.orders[plan.space[at]])
            if key not in self._partial:
                matrix = space.trial(self._patch, slot.field, at, key[-1])
                self._partial[key] = along(matrix, array, at - len(self._axes))
            array = self._partial[key]
        self[slot] = array
        return array


def grid(space: Space, patch: Patch, times: np.ndarray) -> list[np.ndarray]:
    """The coordinates, to broadcast to [stages, *nodes]."""
    times, *lines = np.ix_(times, *patch.nodes)
    if space.plan.time is not None:
        lines.insert(space.plan.time, times)
    return lines


class System:
    """Its vectors are [..., stages, rows], with as many rows as coefficients."""

    def __init__(self, problem: Problem, space: Space, step: Step, rises: np.ndarray) -> None:
        self.space, self.step = space, step
        self._derivatives = step.derivatives(rises, 0)
        self._state = jets = self._jets(self._derivatives)
        grids = {patch: grid(space, patch, step.times) for patch in jets}
        self.expansions: list[Expansion] = [
            formula.at(problem.values).on_grid(grids[block.patch], jets[block.patch])
            for block, formula in ((block, space.plan.formulas[block.relation]) for block in space.blocks)
        ]

    def residual(self) -> np.ndarray:
        return self._tested([expansion.value for expansion in self.expansions], self._derivatives[0])

    def imbalance(self) -> float:
        """What is left in the rows that pins replaced, as a share of their terms.

        It is large if no solution exists, as when a closed box is fed.
        """
        shares = [0.0]
        for field in self.space.plan.floating:
            block, (value, slopes, _) = self.space.blocks[field], self.expansions[field]
            terms = sum(
                np.abs(slope * self._state[block.patch][slot]).mean() for slot, slope in slopes.items()
            )
            left = across([test[:1] for test in block.tests], value)
            shares.append(np.abs(left).mean() / (terms + 1e-300) * bool(terms > 0))
        return max(shares)

    def times(self, rises: np.ndarray) -> np.ndarray:
        """The Jacobian's product."""
        return self._change(self.step.derivatives(rises, None), ())

    def by_unknowns(self, names: Sequence[str]) -> np.ndarray:
        """The residual's slope by each unknown, directly and through the past: [unknowns, stages, rows]."""
        return self._change([history[1:] for history in self.step.histories], names)

    def _change(self, derivatives: list[np.ndarray], names: Sequence[str]) -> np.ndarray:
        jets, changes = self._jets(derivatives), []
        for block, (_, slopes, by_unknown) in zip(self.space.blocks, self.expansions, strict=True):
            change = reduce(add, (slope * jets[block.patch][slot] for slot, slope in slopes.items()))
            for column, name in enumerate(names):
                if name in by_unknown:
                    change[column] += by_unknown[name]
            changes.append(change)
        return self._tested(changes, derivatives[0])

    def _jets(self, derivatives: list[np.ndarray]) -> dict[Patch, Jets]:
        patches = dict.fromkeys(block.patch for block in self.space.blocks)
        return {patch: Jets(self.space, patch, derivatives) for patch in patches}

    def _tested(self, values: list[Any], coefficients: np.ndarray) -> np.ndarray:
        rows = np.empty_like(coefficients)
        block: Block
        for block, value in zip(self.space.blocks, values, strict=True):
            rows[..., block.rows] = across(block.tests, value).reshape(*rows.shape[:-1], -1)
        if self.space.plan.floating:
            rows[..., self.space.pins[0]] = coefficients[..., self.space.pins[1]]
        return rows
