"""The discrete equations of one step, linearised at a state. Sums over the nodes go axis by axis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import across, along
from pdeinfer.backends.galerkin.discretisation.radau import Step
from pdeinfer.backends.galerkin.discretisation.space import Block, Patch, Space
from pdeinfer.model import Slot
from pdeinfer.model.symbolic.formula import Expansion
from pdeinfer.numerics.threads import in_parallel

_LARGE = 15_000  # nodes. With more, the stages are taken one by one, which suits threads and caches.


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
        array = self.coefficients(slot)
        for at in self._axes:
            key = (*key, slot.orders[plan.space[at]])
            if key not in self._partial:
                matrix = space.trial(self._patch, slot.field, at, key[-1])
                self._partial[key] = along(matrix, array, at - len(self._axes))
            array = self._partial[key]
        self[slot] = array
        return array

    def coefficients(self, slot: Slot) -> np.ndarray:
        time = self._space.plan.time
        return self._space.field(self._derivatives[0 if time is None else slot.orders[time]], slot.field)


def grid(space: Space, patch: Patch, times: np.ndarray) -> list[np.ndarray]:
    """The coordinates, to broadcast to [stages, *nodes]."""
    times, *lines = np.ix_(times, *patch.nodes)
    if space.plan.time is not None:
        lines.insert(space.plan.time, times)
    return lines


class _Stages:
    """The equations at some of a step's stages."""

    def __init__(
        self, values: Mapping[str, Any], space: Space, times: np.ndarray, derivatives: list[np.ndarray]
    ) -> None:
        self._space, self._coefficients = space, derivatives[0]
        self.jets = self._jets(derivatives)
        grids = {patch: grid(space, patch, times) for patch in self.jets}
        self.expansions: list[Expansion] = [
            b.formula.at(values).on_grid(grids[b.patch], self.jets[b.patch]) for b in space.blocks
        ]

    def residual(self) -> np.ndarray:
        pairs = zip(self._space.blocks, self.expansions, strict=True)
        return self._joined([across(block.tests, own.value) for block, own in pairs], self._coefficients)

    def change(self, derivatives: list[np.ndarray], names: Sequence[str]) -> np.ndarray:
        jets, parts = self._jets(derivatives), []
        for block, (_, slopes, by_unknown) in zip(self._space.blocks, self.expansions, strict=True):
            own, on_nodes, tested = jets[block.patch], None, 0
            for slot, slope in slopes.items():
                if self._space.nodes > _LARGE and not slope.ndim:
                    # A term with a constant coefficient need not visit the nodes.
                    tested += slope * across(self._space.grams(block, slot), own.coefficients(slot))
                elif on_nodes is None:
                    on_nodes = slope * own[slot]
                else:
                    on_nodes += slope * own[slot]
            for column, name in enumerate(names):
                if name in by_unknown:
                    if on_nodes is None:
                        on_nodes = np.zeros((*derivatives[0].shape[:-1], *map(len, block.patch.nodes)))
                    on_nodes[column] += by_unknown[name]
            parts.append(tested if on_nodes is None else across(block.tests, on_nodes) + tested)
        return self._joined(parts, derivatives[0])

    def _jets(self, derivatives: list[np.ndarray]) -> dict[Patch, Jets]:
        patches = dict.fromkeys(block.patch for block in self._space.blocks)
        return {patch: Jets(self._space, patch, derivatives) for patch in patches}

    def _joined(self, parts: list[Any], coefficients: np.ndarray) -> np.ndarray:
        rows = np.zeros(coefficients.shape)
        for block, part in zip(self._space.blocks, parts, strict=True):
            rows[..., block.rows] += part.reshape(*coefficients.shape[:-1], -1)
        if self._space.plan.floating:
            rows[..., self._space.pins[0]] = coefficients[..., self._space.pins[1]]
        return rows


class System:
    """Its vectors are [..., stages, rows], with as many rows as coefficients."""

    def __init__(self, values: Mapping[str, Any], space: Space, step: Step, increments: np.ndarray) -> None:
        self.space, self.step, derivatives = space, step, step.derivatives(increments, 0)
        is_split = space.nodes > _LARGE and len(space.mesh) > 1
        self._spans = [slice(k, k + 1) for k in range(len(increments))] if is_split else [slice(None)]
        self._parts = in_parallel(
            lambda span: _Stages(values, space, step.times[span], [own[span] for own in derivatives]),
            self._spans,
        )
        # Where the stages are split, one serves to build a preconditioner.
        self._middle = self._parts[len(self._parts) // 2]
        self.expansions = self._middle.expansions

    def residual(self) -> np.ndarray:
        return self._each(lambda part, _: part.residual())

    def times(self, increments: np.ndarray) -> np.ndarray:
        """The Jacobian's product."""
        return self._change(self.step.derivatives(increments, None), ())

    def by_unknowns(self, names: Sequence[str]) -> np.ndarray:
        """The residual's slope by each unknown, directly and through the past: [unknowns, stages, rows]."""
        return self._change([history[1:] for history in self.step.histories], names)

    def imbalance(self) -> float:
        """What is left in the rows that pins replaced, as a share of their terms.

        It is large if no solution exists, as when a closed box is fed.
        """
        shares = [0.0]
        for field in self.space.plan.floating:
            block: Block = self.space.blocks[field]
            (value, slopes, _), jets = self.expansions[field], self._middle.jets[block.patch]
            terms = sum(np.abs(slope * jets[slot]).mean() for slot, slope in slopes.items())
            left = across([test[:1] for test in block.tests], value)
            shares.append(np.abs(left).mean() / terms if terms else 0.0)
        return max(shares)

    def _change(self, derivatives: list[np.ndarray], names: Sequence[str]) -> np.ndarray:
        return self._each(lambda part, span: part.change([own[..., span, :] for own in derivatives], names))

    def _each(self, task: Callable[[_Stages, slice], np.ndarray]) -> np.ndarray:
        pairs = list(zip(self._parts, self._spans, strict=True))
        return np.concatenate(in_parallel(lambda pair: task(*pair), pairs), axis=-2)
