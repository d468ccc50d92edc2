"""How well some values of the unknowns explain the measurements."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy import linalg
from scipy.special import stdtrit

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.noise import Noise, trials

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Prediction:
    """For each measured quantity: its values, and their slopes by the unknowns as [rows, unknowns]."""

    values: Mapping[str, np.ndarray]
    jacobians: Mapping[str, np.ndarray]
    fields: Any  # the representation's own solution
    noise: Noise | None = None  # of the rows that have a formula for it


class Model(Protocol):
    """What network and solver both offer. Work is counted in units of about a second."""

    @property
    def resolution(self) -> float:
        """Roughly the numerical error, as a share of a quantity's scale."""

    @property
    def spent(self) -> float: ...

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        """None if there is no solution to be had at these values."""


def data_scales(data: Measurements) -> dict[str, float]:
    scales = {
        name: float(max(np.ptp(rows.values) / 2, 1e-3 * np.abs(rows.values).max()))
        for name, rows in data.quantities.items()
    }
    return {name: scale or max(scales.values()) or 1.0 for name, scale in scales.items()}


def selected(data: Measurements, choose: Callable[[Readings], np.ndarray]) -> Measurements:
    kept = {name: rows.where(choose(rows)) for name, rows in data.quantities.items()}
    return replace(data, quantities={name: rows for name, rows in kept.items() if len(rows.values)})


def thinned(data: Measurements, most: int, rng: np.random.Generator) -> Measurements:
    """At most that many rows of each quantity. Quantities that were measured together keep the same rows."""
    if all(len(rows.values) <= most for rows in data.quantities.values()):
        return data
    seed = rng.integers(2**32)
    return selected(data, lambda rows: np.random.default_rng(seed).permutation(len(rows.values))[:most])


@dataclass(frozen=True)
class Likelihood:
    """Gaussian noise. Where it is not given, it is what suits each point best, unless `noise` has it."""

    model: Model
    data: Measurements
    transform: Transform
    scales: Mapping[str, float]
    ruled_by: Problem | None = None  # without it, a formula for the noise counts as none
    noise: Mapping[str, float] = field(default_factory=dict)
    widening: float = 1.0  # of all the noise

    def __call__(self, z: np.ndarray) -> Point | None:
        prediction = self.model.predict(self.transform.values(z), self.data)
        return None if prediction is None else self.point(z, prediction)

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return self.transform.low, self.transform.high

    def point(self, z: np.ndarray, prediction: Prediction) -> Point | None:
        priors = self.transform.priors(z)
        cost, parts = np.sum(priors[:, -1] ** 2), [priors]
        with np.errstate(all="ignore"):
            if self.ruled_by and self.data.has_formulas:
                floors = {name: self.model.resolution * scale for name, scale in self.scales.items()}
                own, used = trials(self.data, prediction.values, floors), len(z) / len(self.data)
                noise = prediction.noise or Noise(self.ruled_by, own, self.transform.values(z), used)
                if noise.best is None:
                    return None
                added, rows = noise.share(prediction.jacobians, self.transform, z)
                prediction, cost = replace(prediction, noise=noise), cost + added / self.widening**2
                parts.append(rows / self.widening)
            for name in self.data.quantities:
                table, sds = self.whitened(name, z, prediction)
                if not np.abs(table).max() < 1e140:
                    return None
                is_free = np.isnan(self.known(name, prediction)) & (name not in self.noise)
                cost += np.where(is_free, 2 * np.log(sds / self.scales[name]), table[:, -1] ** 2).sum()
                parts.append(linalg.qr(table, mode="raw", overwrite_a=True, check_finite=False)[1])
        return Point(z, float(cost), np.vstack(parts), prediction)

    def known(self, name: str, prediction: Prediction) -> np.ndarray:
        """Each row's noise, as stated or by its formula, or else NaN."""
        stated = self.data.quantities[name].sd
        return prediction.noise.sds(name, stated) if prediction.noise else stated

    def whitened(self, name: str, z: np.ndarray, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
        """The slopes beside the residual, in units of the noise; and each row's noise."""
        readings, known = self.data.quantities[name], self.known(name, prediction)
        residual, is_free = prediction.values[name] - readings.values, np.isnan(known)
        if name in self.noise:
            guess = self.noise[name]
        else:
            # As many rows as unknowns could be met exactly, and would then outweigh everything.
            spare = 0.01 * self.scales[name] ** 2 * (is_free.sum() <= len(z))
            guess = np.sqrt(np.sum(residual[is_free] ** 2) / max(is_free.sum(), 1) + spare)
        floor = self.model.resolution * self.scales[name]
        sds = self.widening * np.hypot(np.where(is_free, guess, known), floor)
        slopes = prediction.jacobians[name] * self.transform.derivatives(z)
        return np.column_stack([slopes, residual]) / sds[:, None], sds

    def unexplained(self, point: Point) -> float:
        """The share of the data's variance that the fit leaves, for the quantity that it serves worst."""
        return max(
            float(np.mean((point.state.values[name] - rows.values) ** 2))
            / max(float(np.var(rows.values)), self.scales[name] ** 2 / 20)
            for name, rows in self.data.quantities.items()
        )

    def with_fitted_noise(self, point: Point) -> tuple["Likelihood", dict[str, float], list[str]]:
        """With the noise fixed, at a size that makes a Gaussian's 95% interval Student's.

        Also the estimate of each noise, and the quantities that have too few rows for one.
        """
        inverse = np.linalg.pinv(point.rows[:, :-1] / _norms(point), 1e-6) / _norms(point)[:, None]
        noise, fixed, lacking, freedoms = {}, {}, [], {}
        for name, readings in self.data.quantities.items():
            (table, sds), known = self.whitened(name, point.z, point.state), self.known(name, point.state)
            noise[name], is_free = float(np.sqrt(np.mean(known**2))), np.isnan(known)
            if is_free.any():
                root = np.linalg.qr(table[is_free, :-1], mode="r")
                freedom = is_free.sum() - np.sum((root @ inverse) ** 2)
                if is_free.sum() > len(point.z) or freedom > 0.9:
                    noise[name] = math.sqrt(np.sum((table[:, -1] * sds)[is_free] ** 2) / freedom)
                    freedoms[name] = freedom
                else:
                    noise[name] = fixed[name] = max(self.scales[name], np.abs(readings.values).max() / 2)
                    lacking.append(name)
        fixed |= {name: noise[name] * stdtrit(freedom, 0.975) / Z95 for name, freedom in freedoms.items()}
        return replace(self, noise=fixed), noise, lacking


def _norms(point: Point) -> np.ndarray:
    return np.linalg.norm(point.rows[:, :-1], axis=0) + 1e-3
