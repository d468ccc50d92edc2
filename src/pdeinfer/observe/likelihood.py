"""The Gaussian likelihood of the measurements, in the form that Gauss-Newton needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg
from scipy.special import stdtrit

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.forward import ForwardModel, Prediction
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.noise import LARGEST_ENTRY, Noise, trials

Z95 = 1.959963984540054  # the 97.5% quantile of a standard normal
_MIN_SCALE = 1e-3  # of a quantity, as a share of its largest absolute value
_VARIANCE_FLOOR = 0.01  # of the noise of too few rows, as a share of the squared scale
_RANK_TOLERANCE = 1e-6  # the relative size below which a singular value of the Jacobian counts as zero
_NORM_OFFSET = 1e-3  # added to a column's norm, so that a column of zeros can be divided by it
_MIN_FREEDOM = 0.9  # residual degrees of freedom, for an estimate of the noise


@dataclass(frozen=True)
class NoisyPrediction(Prediction):
    """A prediction, with the noise that was fitted to the rows that have a formula for it."""

    noise: Noise | None = None


def data_scales(data: Measurements) -> dict[str, float]:
    """Half the range of each measured quantity. A quantity that is all zeros borrows the largest scale."""
    scales = {
        name: float(max(np.ptp(rows.values) / 2, _MIN_SCALE * np.abs(rows.values).max()))
        for name, rows in data.quantities.items()
    }
    return {name: scale or max(scales.values()) or 1.0 for name, scale in scales.items()}


def selected(data: Measurements, choose: Callable[[Readings], np.ndarray]) -> Measurements:
    """The rows that `choose` picks from each quantity. A quantity that is left with none is dropped."""
    kept = {name: rows.where(choose(rows)) for name, rows in data.quantities.items()}
    return replace(data, quantities={name: rows for name, rows in kept.items() if len(rows.values)})


def thinned(data: Measurements, most: int, rng: np.random.Generator) -> Measurements:
    """A random `most` rows of each quantity. Quantities that were measured together keep the same rows."""
    if all(len(rows.values) <= most for rows in data.quantities.values()):
        return data
    seed = rng.integers(2**32)
    return selected(data, lambda rows: np.random.default_rng(seed).permutation(len(rows.values))[:most])


@dataclass(frozen=True)
class Likelihood:
    """Independent Gaussian errors, as a function of the transformed parameters `z`.

    The cost is -2 log(likelihood * prior), up to a constant. A row of known noise adds (residual / sd)^2.
    Any other row takes its sd from `noise` if the quantity is listed there. If it is not, the sd is profiled
    out: it is the RMS residual of such rows at `z`, and each of them adds 2 log(sd).
    """

    model: ForwardModel
    data: Measurements
    transform: Transform
    scales: Mapping[str, float]
    noise_problem: Problem | None = None  # holds the noise formulas. If it is None, they are ignored.
    noise: Mapping[str, float] = field(default_factory=dict)
    widening: float = 1.0  # the inflation factor of every sd

    def __call__(self, z: np.ndarray) -> Point:
        """Raises `SolveFailed` if there is no solution, or its likelihood is not finite."""
        prediction = self.model.predict(self.transform.values(z), self.data)
        return self.point(z, NoisyPrediction(**vars(prediction)))

    def centred(self, point: Point) -> "Likelihood":
        """The likelihood whose solves start from the solution at `point`."""
        return replace(self, model=self.model.centred(point.state))

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return self.transform.low, self.transform.high

    def point(self, z: np.ndarray, prediction: NoisyPrediction) -> Point:
        """The cost of a prediction, with its weighted Jacobian and residual, compressed by QR.

        Raises `SolveFailed` if the residuals overflow, or the noise formulas cannot be fitted to them.
        """
        prior_rows = self.transform.priors(z)
        cost = np.sum(prior_rows[:, -1] ** 2)
        blocks = [prior_rows]
        with np.errstate(all="ignore"):
            if self.noise_problem and self.data.has_formulas:
                noise = prediction.noise or self._fit_noise_formulas(self.noise_problem, z, prediction)
                if noise.best is None:
                    raise SolveFailed(Failure.NOT_FINITE)
                noise_cost, noise_rows = noise.contribution(prediction.jacobians, self.transform, z)
                prediction = replace(prediction, noise=noise)
                cost += noise_cost / self.widening**2
                blocks.append(noise_rows / self.widening)
            for name in self.data.quantities:
                table, sds = self.whitened(name, z, prediction)
                if not np.abs(table).max() < LARGEST_ENTRY:
                    raise SolveFailed(Failure.NOT_FINITE)
                is_profiled = np.isnan(self.known(name, prediction)) & (name not in self.noise)
                cost += np.where(is_profiled, 2 * np.log(sds / self.scales[name]), table[:, -1] ** 2).sum()
                _, triangle = linalg.qr(table, mode="raw", overwrite_a=True, check_finite=False)
                blocks.append(triangle)
        return Point(z, float(cost), np.vstack(blocks), prediction)

    def _fit_noise_formulas(self, problem: Problem, z: np.ndarray, prediction: NoisyPrediction) -> Noise:
        floors = {name: self.model.resolution * scale for name, scale in self.scales.items()}
        formula_rows = trials(self.data, prediction.values, floors)
        return Noise(problem, formula_rows, self.transform.values(z), used=len(z) / len(self.data))

    def known(self, name: str, prediction: NoisyPrediction) -> np.ndarray:
        """Each row's noise sd, as stated or by its formula. It is NaN where it must be estimated."""
        stated = self.data.quantities[name].sd
        return prediction.noise.sds(name, stated) if prediction.noise else stated

    def whitened(
        self, name: str, z: np.ndarray, prediction: NoisyPrediction
    ) -> tuple[np.ndarray, np.ndarray]:
        """The table [Jacobian by z | residual] with each row divided by its sd, and those sds."""
        residual = prediction.values[name] - self.data.quantities[name].values
        known_sds = self.known(name, prediction)
        is_estimated = np.isnan(known_sds)
        if name in self.noise:
            estimated_sd = self.noise[name]
        else:
            count = is_estimated.sum()
            variance = np.sum(residual[is_estimated] ** 2) / max(count, 1)
            if count <= len(z):
                # So few rows could be fitted exactly, and would then outweigh all others.
                variance += _VARIANCE_FLOOR * self.scales[name] ** 2
            estimated_sd = np.sqrt(variance)
        numerical_error = self.model.resolution * self.scales[name]
        sds = self.widening * np.hypot(np.where(is_estimated, estimated_sd, known_sds), numerical_error)
        jacobian = prediction.jacobians[name] @ np.diag(self.transform.derivatives(z))
        return np.column_stack([jacobian, residual]) / sds[:, None], sds

    def unexplained(self, point: Point) -> float:
        """The fraction of variance unexplained, 1 - R^2, of the quantity that is fitted worst."""
        fractions = []
        for name, rows in self.data.quantities.items():
            mean_square = float(np.mean((point.state.values[name] - rows.values) ** 2))
            variance = max(float(np.var(rows.values)), self.scales[name] ** 2 / 20)
            fractions.append(mean_square / variance)
        return max(fractions)

    def with_fitted_noise(self, point: Point) -> tuple["Likelihood", dict[str, float], list[str]]:
        """Estimate each unknown noise sd from the residuals at `point`, and hold it fixed.

        The estimate is s^2 = RSS / f. The degrees of freedom f are the number of rows less the sum of their
        leverages. The sd is fixed at s t(0.975, f) / Z95, so that a Gaussian 95% interval is Student's.

        Returns the new likelihood, each quantity's noise, and the quantities with too few rows to tell it.
        """
        jacobian = point.rows[:, :-1]
        norms = np.linalg.norm(jacobian, axis=0) + _NORM_OFFSET
        pseudoinverse = np.linalg.pinv(jacobian / norms, _RANK_TOLERANCE) / norms[:, None]
        estimates, fixed_sds, freedoms = {}, {}, {}
        too_few = []
        for name, readings in self.data.quantities.items():
            table, sds = self.whitened(name, point.z, point.state)
            known_sds = self.known(name, point.state)
            is_estimated = np.isnan(known_sds)
            if not is_estimated.any():
                estimates[name] = float(np.sqrt(np.mean(known_sds**2)))
                continue
            triangle = np.linalg.qr(table[is_estimated, :-1], mode="r")
            total_leverage = np.sum((triangle @ pseudoinverse) ** 2)
            freedom = is_estimated.sum() - total_leverage
            if is_estimated.sum() > len(point.z) or freedom > _MIN_FREEDOM:
                residuals = (table[:, -1] * sds)[is_estimated]
                estimates[name] = math.sqrt(np.sum(residuals**2) / freedom)
                freedoms[name] = freedom
            else:
                estimates[name] = max(self.scales[name], np.abs(readings.values).max() / 2)
                fixed_sds[name] = estimates[name]
                too_few.append(name)
        for name, freedom in freedoms.items():
            fixed_sds[name] = estimates[name] * stdtrit(freedom, 0.975) / Z95
        return replace(self, noise=fixed_sds), estimates, too_few
