"""Before any fit: the rows that stand far outside all their neighbours.

They would spoil the scales and the search. The fit of the others then confirms them, or takes them back.
"""

import numpy as np

from pdeinfer.numerics.neighbours import Neighbours

MAD = 0.6745  # the median size of a standard normal
FLOOR = 3e-4  # of a quantity's scale. Solvers err as much, so no smaller noise counts.
_MANY = 5000  # rows, beyond which a quick look picks those worth a careful one
_FEW = 100  # with fewer, a steep curve has rows that stand out, and a fit can judge them better
_GROSS = 0.2  # of the range. A crowd of smaller errors is a noisy place.
_MOST_GROWTH = 12


def screen(near: Neighbours, values: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """`values` and their stated `sds` are [rows, quantities]. A row is wild if any of its values is."""
    count = min(max(6 * near.dimension + 2, 16 * (len(near) > _FEW)), len(near) - 1)
    wild = np.zeros(len(near), bool)
    rows = _promising(near, values)
    around = near.of(rows, count)
    sample = np.arange(0, len(near), len(near) // _MANY + 1)
    usual = around if len(rows) == len(near) else near.of(sample, count)
    own = values if len(rows) == len(near) else values[sample]
    noise = np.median(np.abs(own - np.median(values[usual[:, :4]], axis=1)), axis=0) / MAD
    spans = np.diff(np.quantile(own, [0.2, 0.8], axis=0), axis=0)[0]
    least = 5 * np.fmax(np.maximum(noise, FLOOR * spans), sds)

    # One neighbour at each end of the range may be wild as well.
    ordered, trim = np.sort(values[around], axis=1), int(count >= 6)
    factor = 1.5 if len(near) > _FEW else 5
    wild[rows] = _is_outside(values[rows], ordered[:, trim], ordered[:, -1 - trim], factor, least[rows])
    # Several may be, if they are far beyond the usual range, as -9999 for a lost reading is.
    middle = ordered[:, count // 3], ordered[:, -1 - count // 3]
    wild[rows] |= _is_outside(values[rows], *middle, 10, least[rows] + 10 * spans)
    gross = np.maximum(least, _GROSS * np.ptp(np.quantile(own, [0.04, 0.96], axis=0), axis=0))
    odd = rows[_is_outside(values[rows], ordered[:, trim], ordered[:, -1 - trim], 0.25, gross[rows] / 2)]
    if wild.sum() >= len(near) / 3:
        return np.zeros(len(near), bool)
    if len(rows := np.flatnonzero(wild)):
        others = values[near.of(rows, count, ~wild)]
        wild[rows] = _is_outside(
            values[rows], others.min(axis=1), others.max(axis=1), factor / 2, least[rows]
        )
    return _with_crowds(near, values, gross, wild, odd) if len(near) > _FEW else wild


def _promising(near: Neighbours, values: np.ndarray) -> np.ndarray:
    if len(near) <= _MANY:
        return np.arange(len(near))
    from scipy.ndimage import median_filter

    along = values[near.order]
    gaps = np.abs(along - median_filter(along, (7, 1), mode="mirror"))
    return near.order[(gaps > 3 * np.quantile(gaps, 0.7, axis=0)).any(axis=1)]


def _is_outside(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, factor: float, least: np.ndarray
) -> np.ndarray:
    return (np.maximum(values - high, low - values) > np.maximum(factor * (high - low), least)).any(axis=1)


def _with_crowds(
    near: Neighbours, values: np.ndarray, least: np.ndarray, wild: np.ndarray, odd: np.ndarray
) -> np.ndarray:
    """Where an instrument fails, wild rows crowd and hide each other.

    So look harder beside those found, and where several that are slightly `odd` stand together.
    """

    def failing(rows: np.ndarray) -> np.ndarray:
        """By a normalised median, as is usual in PIV. Rows at a front agree with others on their side."""
        others = values[near.of(rows, 5 * near.dimension + 1, ~wild)]
        middle = np.median(others, axis=1, keepdims=True)
        gaps, spread = np.abs(values[rows] - middle[:, 0]), np.median(np.abs(others - middle), axis=1)
        agree = np.abs(others - values[rows, None]) < 0.15 * np.maximum(least[rows], gaps)[:, None]
        fails = (gaps > np.maximum(3 * spread, least[rows])).any(axis=1)
        return rows[fails & (agree.all(axis=2).sum(axis=1) < 2)]

    odd = failing(odd)
    wild[odd[np.isin(near.of(odd, 16 * near.dimension), odd).sum(axis=1) >= 2]] = True
    suspects, found = np.zeros(len(near), bool), np.flatnonzero(wild)
    for _ in range(_MOST_GROWTH):
        if not len(found) or wild.mean() > 0.2:
            break
        suspects[near.of(found, 8 * near.dimension)] = True
        rows = np.flatnonzero(suspects & ~wild)
        is_surrounded = wild[near.of(rows, 10 * near.dimension)].mean(axis=1) > 0.4
        wild[found := np.union1d(failing(rows), rows[is_surrounded])] = True
    return wild
