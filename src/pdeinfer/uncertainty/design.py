"""Bayesian A-optimal design: the measurements that leave the least variance of some linear targets.

The parameters have a standard normal prior. `target` is [targets, parameters]. Correlated errors are handled
by their innovations: each measurement counts for what the errors of the chosen ones leave of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

_LARGE_DESIGN = 20  # with more places, there is at most one sweep of exchanges


@dataclass(frozen=True)
class Candidates:
    """The places to choose from. The errors of different quantities are independent."""

    rows: np.ndarray  # [places, quantities, parameters]: the Jacobian, in units of the noise
    # The correlation of the errors at every place with those at one, as [places, quantities].
    correlation: Callable[[int], np.ndarray]

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, places: Sequence[int]) -> "Candidates":
        matrix = np.array([self.correlation(place)[places] for place in places])
        return Candidates(self.rows[places], matrix.__getitem__)

    def whitened(self) -> np.ndarray:
        """The rows with independent errors. Each depends only on itself and those before it."""
        matrix = np.array([self.correlation(place) for place in range(len(self))])
        whitened = np.empty_like(self.rows)
        for quantity in range(self.rows.shape[1]):
            root = np.linalg.cholesky(matrix[..., quantity])
            whitened[:, quantity] = solve_triangular(root, self.rows[:, quantity], lower=True)
        return whitened


def share_left(whitened: np.ndarray, target: np.ndarray) -> float:
    """The share of the targets' total prior variance that is left after these independent measurements."""
    jacobian = whitened.reshape(-1, whitened.shape[-1])
    _, singular_values, axes = np.linalg.svd(jacobian, full_matrices=False)
    reductions = singular_values**2 / (1 + singular_values**2)
    covariance = np.eye(jacobian.shape[1]) - axes.T * reductions @ axes
    return float(np.sum((target @ covariance) * target) / np.sum(target**2))


class _Design:
    """The posterior given the chosen places, kept up to date by the Woodbury identity."""

    def __init__(self, candidates: Candidates, target: np.ndarray, count: int) -> None:
        self.chosen: list[int] = []
        self._candidates = candidates
        self._target = target
        # Each chosen place that shares errors with any other has a slot for its correlations.
        self._slots: dict[int, int] = {}
        self._correlations = np.zeros((candidates.rows.shape[1], count, len(candidates)))
        self._covariance = np.eye(target.shape[1])
        # The Jacobian and the noise variance of each place's innovations.
        self._rows = candidates.rows.copy()
        self._variances = np.ones(self._rows.shape[:2])
        # For each place, the covariance of its quantities with each other and with the targets.
        self._within_place = self._rows @ self._rows.swapaxes(1, 2)
        self._with_target = self._rows @ target.T

    def best(self) -> int:
        """The place that would most reduce the targets' variance."""
        variances = self._variances.copy()
        variances[self.chosen] = 1  # They have no innovation left.
        total = self._within_place + variances[..., None] * np.eye(self._rows.shape[1])
        explained = self._with_target @ self._with_target.swapaxes(1, 2)
        gains = np.trace(np.linalg.solve(total, explained), axis1=1, axis2=2)
        gains[self.chosen] = -np.inf
        return int(np.argmax(gains))

    def add(self, place: int) -> None:
        correlation = self._candidates.correlation(place)
        self.chosen.append(place)
        if np.count_nonzero(correlation) > correlation.shape[1]:
            slot = min(set(range(len(self._slots) + 1)) - set(self._slots.values()))
            self._slots[place] = slot
            self._correlations[:, slot] = correlation.T
        self._update(place, sign=1)

    def remove_oldest(self) -> None:
        place = self.chosen.pop(0)
        self._update(place, sign=-1)
        self._slots.pop(place, None)

    def _update(self, place: int, sign: int) -> None:
        """Condition on the measurements at a place, or with a negative sign undo that."""
        if place not in self._slots:
            self._update_parameters(self._rows[place], sign)
            return
        row, with_errors = self._innovation(place)
        self._update_parameters(row, sign)
        self._update_errors(row, with_errors, sign)

    def _innovation(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """The measurements at a place, less what the other chosen errors predict of theirs, at unit variance.

        Return their Jacobian, and the covariance of their errors with those at every place.
        """
        related, slots = list(self._slots), np.array(list(self._slots.values()))
        own = related.index(place)
        # A column of the precision holds the regression of one error on the others.
        precisions = np.linalg.solve(
            self._correlations[:, slots[:, None], related], np.eye(len(related))[own]
        )
        weights = precisions / np.sqrt(precisions[:, [own]])
        row = np.einsum("qa,aqp->qp", weights, self._candidates.rows[related])
        by_slot = np.zeros((len(weights), 1, slots.max() + 1))
        by_slot[:, 0, slots] = weights
        return row, (by_slot @ self._correlations[:, : slots.max() + 1])[:, 0].T

    def _with_places(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of a row's signal with the parameters, and with the signal at every place."""
        with_parameters = row @ self._covariance
        with_places = self._rows.reshape(-1, row.shape[1]) @ with_parameters.T
        return with_parameters, with_places.reshape(self._within_place.shape)

    def _update_parameters(self, row: np.ndarray, sign: int) -> None:
        with_parameters, with_places = self._with_places(row)
        inverse = np.linalg.inv(sign * np.eye(len(row)) + with_parameters @ row.T)
        target_gain = inverse @ with_parameters @ self._target.T
        target_change = with_places.reshape(-1, len(row)) @ target_gain
        self._within_place -= with_places @ inverse @ with_places.swapaxes(1, 2)
        self._with_target -= target_change.reshape(self._with_target.shape)
        self._covariance -= with_parameters.T @ inverse @ with_parameters

    def _update_errors(self, row: np.ndarray, with_errors: np.ndarray, sign: int) -> None:
        """Take from every place what one innovation predicts of its errors."""
        with_parameters, with_places = self._with_places(row)
        slopes = sign * with_errors[:, :, None]
        transposed_slopes = slopes.swapaxes(1, 2)
        cross_terms = with_places * transposed_slopes
        self._within_place += slopes * (with_parameters @ row.T) * transposed_slopes
        self._within_place -= cross_terms + cross_terms.swapaxes(1, 2)
        self._with_target -= slopes * (with_parameters @ self._target.T)
        self._rows -= slopes * row
        self._variances -= sign * with_errors**2


def choose(
    candidates: Candidates, target: np.ndarray, count: int, start: Sequence[int] = (), sweeps: int = 4
) -> list[int]:
    """Choose `count` distinct places: add to `start` greedily, then improve by Fedorov's exchanges.

    A sweep replaces each place in turn by the one that is best beside the others.
    """
    design = _Design(candidates, target, count)
    for place in start:
        design.add(place)
    while len(design.chosen) < count:
        design.add(design.best())
    if count > _LARGE_DESIGN:
        sweeps = min(sweeps, 1)
    for _ in range(sweeps):
        before = set(design.chosen)
        for _ in range(count):
            design.remove_oldest()
            design.add(design.best())
        if set(design.chosen) == before:
            break
    return design.chosen


def in_order(candidates: Candidates, target: np.ndarray) -> tuple[list[int], list[float]]:
    """The places from the most useful on, and the share of the variance that is left after each."""
    order = choose(candidates, target, len(candidates), sweeps=0)
    whitened = candidates.where(order).whitened()
    return order, [share_left(whitened[: count + 1], target) for count in range(len(order))]
