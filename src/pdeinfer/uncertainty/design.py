"""Which measurements, taken together, leave the least variance of some linear functions of a Gaussian."""

import numpy as np


def _covariance(rows: np.ndarray) -> np.ndarray:
    """Of a standard normal, once these measurements of it are made: [places, quantities, rank]."""
    flat = rows.reshape(-1, rows.shape[-1])
    _, sizes, axes = np.linalg.svd(flat, False)
    return np.eye(flat.shape[1]) - axes.T * (sizes**2 / (1 + sizes**2)) @ axes


def share_left(rows: np.ndarray, target: np.ndarray) -> float:
    """`rows` are in units of their noise. The variance is that of `target`, summed over its rows."""
    return float(np.sum((target @ _covariance(rows)) * target) / np.sum(target**2))


def choose(rows: np.ndarray, target: np.ndarray, count: int, start: list[int], sweeps: int = 4) -> list[int]:
    """Distinct places, added greedily. Each sweep then makes each the best beside the others (Fedorov)."""
    flat, identity, chosen = rows.reshape(-1, rows.shape[-1]), np.eye(rows.shape[1]), list(start)
    # Of each place: the covariance of its measurements, and theirs with the target.
    covariance = _covariance(rows[chosen])
    pulled = (flat @ covariance).reshape(rows.shape)
    own, linked = pulled @ rows.swapaxes(1, 2), pulled @ target.T

    def update(place: int, sign: int) -> None:
        """Add a place, or with a negative sign take it away."""
        nonlocal covariance, own, linked
        here = rows[place] @ covariance
        inverse = np.linalg.inv(sign * identity + here @ rows[place].T)
        cross = (flat @ here.T).reshape(own.shape)
        own = own - cross @ inverse @ cross.swapaxes(1, 2)
        linked = linked - (cross.reshape(len(flat), -1) @ (inverse @ here @ target.T)).reshape(linked.shape)
        covariance = covariance - here.T @ inverse @ here

    def add_best(taken: list[int]) -> int:
        gains = np.trace(np.linalg.solve(identity + own, linked @ linked.swapaxes(1, 2)), axis1=1, axis2=2)
        gains[taken] = -np.inf
        update(place := int(np.argmax(gains)), 1)
        return place

    while len(chosen) < count:
        chosen.append(add_best(chosen))
    for _ in range(sweeps if count <= 20 else min(sweeps, 1)):
        before = set(chosen)
        for _ in range(count):
            update(chosen.pop(0), -1)
            chosen.append(add_best(chosen))
        if set(chosen) == before:
            break
    return chosen


def in_order(rows: np.ndarray, target: np.ndarray) -> tuple[list[int], list[float]]:
    """The places from the most useful on, and the share of the variance that is left after each."""
    order = choose(rows, target, len(rows), [], 0)
    return order, [share_left(rows[order[: count + 1]], target) for count in range(len(rows))]
