"""Bayesian A-optimal design: the measurements that leave the least variance of some linear targets.

The parameters have a standard normal prior. `rows` is [places, quantities, parameters]: the Jacobian of the
measurements at each place, in units of their noise. `target` is [targets, parameters].
"""

import numpy as np

_LARGE_DESIGN = 20  # with more places, there is at most one sweep of exchanges


def _covariance(rows: np.ndarray) -> np.ndarray:
    """The posterior covariance (I + J^T J)^-1 of the parameters, by the SVD of J."""
    jacobian = rows.reshape(-1, rows.shape[-1])
    _, singular_values, axes = np.linalg.svd(jacobian, full_matrices=False)
    reductions = singular_values**2 / (1 + singular_values**2)
    return np.eye(jacobian.shape[1]) - axes.T * reductions @ axes


def share_left(rows: np.ndarray, target: np.ndarray) -> float:
    """The share of the targets' total prior variance that is left after these measurements."""
    return float(np.sum((target @ _covariance(rows)) * target) / np.sum(target**2))


class _Design:
    """The posterior given the chosen places, kept up to date by the Woodbury identity."""

    def __init__(self, rows: np.ndarray, target: np.ndarray, chosen: list[int]) -> None:
        self.chosen = list(chosen)
        self._rows = rows
        self._target = target
        self._jacobian = rows.reshape(-1, rows.shape[-1])
        self._identity = np.eye(rows.shape[1])
        self._covariance = _covariance(rows[chosen])
        # For each place, the covariance of its quantities with the parameters, each other and the targets.
        with_parameters = (self._jacobian @ self._covariance).reshape(rows.shape)
        self._within_place = with_parameters @ rows.swapaxes(1, 2)
        self._with_target = with_parameters @ target.T

    def add_best(self) -> None:
        """Add the place that most reduces the targets' variance."""
        explained = self._with_target @ self._with_target.swapaxes(1, 2)
        gains = np.trace(np.linalg.solve(self._identity + self._within_place, explained), axis1=1, axis2=2)
        gains[self.chosen] = -np.inf
        place = int(np.argmax(gains))
        self._update(place, sign=1)
        self.chosen.append(place)

    def remove_oldest(self) -> None:
        self._update(self.chosen.pop(0), sign=-1)

    def _update(self, place: int, sign: int) -> None:
        """Condition on the measurements at a place, or with a negative sign undo that."""
        with_parameters = self._rows[place] @ self._covariance
        inverse = np.linalg.inv(sign * self._identity + with_parameters @ self._rows[place].T)
        with_places = (self._jacobian @ with_parameters.T).reshape(self._within_place.shape)
        target_gain = inverse @ with_parameters @ self._target.T
        target_change = with_places.reshape(len(self._jacobian), -1) @ target_gain
        self._within_place = self._within_place - with_places @ inverse @ with_places.swapaxes(1, 2)
        self._with_target = self._with_target - target_change.reshape(self._with_target.shape)
        self._covariance = self._covariance - with_parameters.T @ inverse @ with_parameters


def choose(rows: np.ndarray, target: np.ndarray, count: int, start: list[int], sweeps: int = 4) -> list[int]:
    """Choose `count` distinct places: add to `start` greedily, then improve by Fedorov's exchanges.

    A sweep replaces each place in turn by the one that is best beside the others.
    """
    design = _Design(rows, target, start)
    while len(design.chosen) < count:
        design.add_best()
    if count > _LARGE_DESIGN:
        sweeps = min(sweeps, 1)
    for _ in range(sweeps):
        before = set(design.chosen)
        for _ in range(count):
            design.remove_oldest()
            design.add_best()
        if set(design.chosen) == before:
            break
    return design.chosen


def in_order(rows: np.ndarray, target: np.ndarray) -> tuple[list[int], list[float]]:
    """The places from the most useful on, and the share of the variance that is left after each."""
    order = choose(rows, target, len(rows), start=[], sweeps=0)
    return order, [share_left(rows[order[: count + 1]], target) for count in range(len(rows))]
