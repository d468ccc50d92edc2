"""Adaptive Gauss quadrature along many parallel lines at once, with derivatives by parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from pdeinfer.model.symbolic.symbols import rounding_offset
from pdeinfer.numerics.roots import sign_change

TOLERANCE = 1e-6  # of the error estimate, which has degree 5. The rule has degree 9, and is far closer.
MAX_SPLITS = 20_000  # along one line. An integral that needs more has no value.
_MAX_UNRESOLVED = 1e-4  # the fraction of an integral that may be left unresolved at a singularity
_NODES_AT_A_TIME = 2048
_NODES_IN_A_BATCH = 8 * _NODES_AT_A_TIME  # on the first panels of the lines that are refined together
_ROUNDING_SAFETY = 30  # times the difference between a node and its twin, for a bound on rounding error

# In units of `Quadrature._gap`.
_MIN_SPLIT_WIDTH = 8
_MAX_DISTANCE_TO_LEVEL = 1e3  # for an edge to move with the level's zero

# On [0, 1]. The ends have no weight: they show a jump or a peak that lies outside the Gauss nodes.
_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(5)
_NODES = np.concatenate([[0], (_GAUSS_NODES + 1) / 2, [1]])
_WEIGHTS = np.concatenate([[0], _GAUSS_WEIGHTS / 2, [0]])
_TWINS = [2, 4]  # nodes that are sampled again at a tiny offset, where only rounding changes the value


def _error_weights() -> np.ndarray:
    """The null rule: Gauss's rule less the interpolatory rule on the two ends and the three middle nodes."""
    used = [0, 2, 3, 4, 6]
    other = np.zeros(len(_NODES))
    other[used] = np.linalg.inv(legendre.legvander(2 * _NODES[used] - 1, 4))[0]
    return _WEIGHTS - other


_ERROR_WEIGHTS = _error_weights()

# Functions at some positions on some lines. Each gives [points, columns]: its values, then its derivatives.
Sampler = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


class Panels(NamedTuple):
    """Intervals [low, high], each on the line of that index."""

    line: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def subset(self, rows: np.ndarray | slice) -> "Panels":
        return Panels(self.line[rows], self.low[rows], self.high[rows])

    def split(self, rows: np.ndarray, positions: np.ndarray) -> "Panels":
        """The pieces of the panels `rows`, each cut at its position. A panel may be named more than once."""
        parents = np.unique(rows)
        rows = np.concatenate([rows, parents, parents])
        edges = np.concatenate([positions, self.low[parents], self.high[parents]])
        order = np.lexsort([edges, rows])
        rows, edges = rows[order], edges[order]
        is_piece = (rows[1:] == rows[:-1]) & (edges[1:] > edges[:-1])
        return Panels(self.line[rows[1:]], edges[:-1], edges[1:]).subset(is_piece)


class _Samples(NamedTuple):
    integrals: np.ndarray  # [panels, columns]
    positions: np.ndarray  # [panels, nodes]
    values: np.ndarray  # [panels, functions, nodes], of the integrand and then the levels
    rounding: np.ndarray  # [panels, functions]: a bound on what rounding adds to those values


@dataclass(frozen=True)
class Quadrature:
    """Adaptive five-point Gauss-Legendre quadrature.

    Panels are cut at the zeros of the levels, and halved until their error estimates are small.
    The levels come in pairs: a function at whose zeros the integrand may jump, bend or peak, and its
    derivative along the line. A zero of that leads to a window or a peak too narrow for any node to meet.
    """

    integrand_and_levels: Sampler
    levels: Sampler
    edges: np.ndarray  # of the first panels

    @property
    def _gap(self) -> float:
        """How far from an edge its two sides are sampled."""
        return 8 * rounding_offset((self.edges[0], self.edges[-1]))

    def integrate(self, count: int) -> np.ndarray:
        """The integral along each of `count` lines, as [lines, columns]. It is NaN where it diverges."""
        batches = 1 + count * len(self.edges) * len(_NODES) // _NODES_IN_A_BATCH
        lines = np.array_split(np.arange(count), min(batches, count))
        return np.concatenate([self._integrate(batch) for batch in lines])

    def _integrate(self, lines: np.ndarray) -> np.ndarray:
        first = lines[0]
        count = len(lines)
        panels = Panels(
            np.repeat(lines, len(self.edges) - 1),
            np.tile(self.edges[:-1], count),
            np.tile(self.edges[1:], count),
        )
        # For each line: the integral of |f| over the accepted panels, and the error that cannot be lowered.
        magnitudes = np.zeros(count)
        unresolved = np.zeros(count)
        splits = np.zeros(count)
        accepted: list[Panels] = []
        integrals = []
        while len(panels.line):
            samples = self._sample(panels)
            line = panels.line - first
            widths = panels.high - panels.low
            integrand = samples.values[:, 0]
            sizes = widths * np.nan_to_num(np.abs(integrand[:, 1:-1]) @ _WEIGHTS[1:-1])
            errors = widths * (np.abs(np.nan_to_num(integrand) @ _ERROR_WEIGHTS) - samples.rounding[:, 0])
            allowed = TOLERANCE * (magnitudes + np.bincount(line, sizes, count))[line]

            may_split = (widths > _MIN_SPLIT_WIDTH * self._gap) & (splits[line] < MAX_SPLITS)
            crossed, zeros = self._zeros(panels, samples, may_split)
            halved = np.setdiff1d(np.flatnonzero(may_split & (errors > allowed)), crossed)
            rows = np.concatenate([crossed, halved])
            is_done = ~np.isin(np.arange(len(line)), rows)

            accepted.append(panels.subset(is_done))
            integrals.append(samples.integrals[is_done])
            magnitudes += np.bincount(line[is_done], sizes[is_done], count)
            unresolved += np.bincount(line, np.where(may_split, 0, errors), count)
            splits += np.bincount(line[rows], minlength=count)
            midpoints = panels.low + widths / 2
            panels = panels.split(rows, np.concatenate([zeros, midpoints[halved]]))

        panels = Panels(*map(np.concatenate, zip(*accepted, strict=True)))
        totals = np.zeros((count, integrals[0].shape[1]))
        np.add.at(totals, panels.line - first, np.concatenate(integrals))
        has_derivatives = totals.shape[1] > 1
        has_levels = samples.values.shape[1] > 1
        if has_derivatives and has_levels:
            inner = panels.subset(panels.low > self.edges[0])
            np.add.at(totals[:, 1:], inner.line - first, self._leibniz_terms(inner.line, inner.low))
        totals[(unresolved > _MAX_UNRESOLVED * magnitudes) | (splits >= MAX_SPLITS)] = np.nan
        return totals

    def _sample(self, panels: Panels) -> _Samples:
        """Sample the panels in blocks, since the derivatives at all nodes may not fit in memory."""
        size = _NODES_AT_A_TIME // len(_NODES)
        starts = range(0, len(panels.line), size)
        blocks = [self._sample_block(panels.subset(slice(start, start + size))) for start in starts]
        return _Samples(*map(np.concatenate, zip(*blocks, strict=True)))

    def _sample_block(self, panels: Panels) -> _Samples:
        widths = (panels.high - panels.low)[:, None]
        # The end nodes lie just inside, so that they see this side of any jump at an edge.
        margins = np.minimum(self._gap, widths / 100)
        positions = panels.low[:, None] + np.clip(widths * _NODES, margins, widths - margins)
        with_twins = np.hstack([positions, positions[:, _TWINS] + margins / 8])
        tables = self.integrand_and_levels(np.repeat(panels.line, with_twins.shape[1]), with_twins.ravel())
        tables = [table.reshape(*with_twins.shape, -1) for table in tables]

        gauss = slice(1, len(_NODES) - 1)
        integrals = widths * (_WEIGHTS[gauss] @ tables[0][:, gauss])
        values = np.stack([table[..., 0] for table in tables], axis=1)
        values, twins = np.split(values, [len(_NODES)], axis=2)
        rounding = _ROUNDING_SAFETY * np.abs(twins - values[..., _TWINS]).max(axis=2)
        return _Samples(integrals, positions, values, rounding)

    def _zeros(
        self, panels: Panels, samples: _Samples, may_split: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The panel and the position of each place where a level changes sign between two nodes."""
        levels = samples.values[:, 1:]
        is_signal = np.abs(levels).max(axis=2) > samples.rounding[:, 1:]
        signs = np.sign(levels)
        changes_sign = signs[..., 1:] * signs[..., :-1] < 0
        is_watched = is_signal & may_split[:, None]
        rows, level_indices, nodes = np.nonzero(changes_sign & is_watched[..., None])
        # A node may also be a zero itself, as the middle one is for a weight that is centred on its panel.
        is_exact_zero = (signs[..., 1:-1] == 0) & (signs[..., 2:] * signs[..., :-2] < 0)
        exact_rows, _, exact_nodes = np.nonzero(is_exact_zero & may_split[:, None, None])
        zeros = samples.positions[exact_rows, exact_nodes + 1]
        if len(rows):
            brackets = samples.positions[rows, nodes], samples.positions[rows, nodes + 1]
            zeros = np.concatenate([zeros, self._roots(panels.line[rows], level_indices, brackets)])
        return np.concatenate([exact_rows, rows]), zeros

    def _roots(
        self, lines: np.ndarray, level_indices: np.ndarray, brackets: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """The zero of a level in each bracket."""

        def level(positions: np.ndarray, active: np.ndarray) -> np.ndarray:
            values = np.array([table[:, 0] for table in self.levels(lines[active], positions)])
            return values[level_indices[active], np.arange(len(positions))]

        return sign_change(level, *brackets, tolerance=self._gap / 8)

    def _leibniz_terms(self, lines: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """What the movement of each edge adds to the derivatives, by Leibniz's rule.

        Where a level g is zero, the edge moves by -dg/g'. The integral of f changes by that times
        f(before) - f(after).
        """
        terms = []
        for start in range(0, len(edges), _NODES_AT_A_TIME):
            block = slice(start, start + _NODES_AT_A_TIME)
            # Both are [functions, edges, columns]: the integrand, and then each level and its derivative.
            before = np.array(self.integrand_and_levels(lines[block], edges[block] - self._gap))
            after = np.array(self.integrand_and_levels(lines[block], edges[block] + self._gap))
            levels = before[1::2]
            gradients = before[2::2, :, :1]
            movements = -levels / gradients
            is_crossed = np.sign(levels[..., 0]) != np.sign(after[1::2, :, 0])
            # A level may also jump past zero with a field. The edge belongs to the one whose zero is nearest.
            distances = np.where(is_crossed, np.nan_to_num(np.abs(movements[..., 0]), nan=np.inf), np.inf)
            nearest = movements[distances.argmin(axis=0), np.arange(distances.shape[1]), 1:]
            is_on_level = distances.min(axis=0) < _MAX_DISTANCE_TO_LEVEL * self._gap
            drops = before[0, :, :1] - after[0, :, :1]
            terms.append(np.where(is_on_level[:, None], drops * nearest, 0))
        return np.concatenate(terms) if terms else np.zeros((0, 1))
