"""The likelihood of the measurements, in the form that Gauss-Newton needs."""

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
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.observe.errors.lognormal import SMALLEST, logarithm
from pdeinfer.observe.model import ObservationModel
from pdeinfer.observe.noise import LARGEST_ENTRY, Noise, trials

Z95 = 1.959963984540054  # the 97.5% quantile of a standard normal
_MIN_SCALE = 1e-3  # of a quantity, as a share of its largest absolute value
_MIN_NOISE = 0.1  # of too few rows to tell it, as a share of the scale
_RANK_TOLERANCE = 1e-6  # the relative size below which a singular value of the Jacobian counts as zero
_NORM_OFFSET = 1e-3  # added to a column's norm, so that a column of zeros can be divided by it
_MIN_FREEDOM = 0.9  # residual degrees of freedom, for an estimate of the noise


@dataclass(frozen=True)
class NoisyPrediction(Prediction):
    """A prediction, with the noise that was fitted to the rows that have a formula for it."""

    noise: Noise | None = None


def data_scales(data: Measurements, beside: Mapping[str, np.ndarray] | None = None) -> dict[str, float]:
    """Half the range of each measured quantity, with any other values of it that are given `beside` the data.

    A quantity that is all zeros borrows the largest scale.
    """
    scales = {}
    for name, measured in data.values.items():
        values = np.append(measured, beside[name]) if beside else measured
        scales[name] = float(max(np.ptp(values) / 2, _MIN_SCALE * np.abs(values).max()))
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
    """The posterior density of the transformed parameters `z`, as the cost -2 log(likelihood * prior).

    Each quantity's `ObservationModel` gives its deviance. A noise that is not known is profiled out: it is
    estimated from the residuals at each `z`, unless `noise` fixes it.
    """

    model: ForwardModel
    data: Measurements
    transform: Transform
    scales: Mapping[str, float]
    problem: Problem
    noise: Mapping[str, float] = field(default_factory=dict)
    inflation_factor: float = 1.0  # of every sd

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
        deviance = 0.0
        blocks = []
        with np.errstate(all="ignore"):
            if self.data.has_formulas:
                noise = prediction.noise or self._fit_noise_formulas(z, prediction)
                if noise.best is None:
                    raise SolveFailed(Failure.NOT_FINITE)
                prediction = replace(prediction, noise=noise)
                deviance, noise_rows = noise.contribution(prediction.jacobians, self.transform, z)
                blocks.append(noise_rows)
            for name, model in self.observed(prediction).items():
                table = np.column_stack([model.whiten(self.jacobian(name, z, prediction)), model.residuals])
                if not np.abs(table).max() < LARGEST_ENTRY:
                    raise SolveFailed(Failure.NOT_FINITE)
                deviance += model.deviance
                _, triangle = linalg.qr(table, mode="raw", overwrite_a=True, check_finite=False)
                blocks.append(triangle)
        cost = np.sum(prior_rows[:, -1] ** 2) + deviance / self.inflation_factor**2
        return Point(
            z, float(cost), np.vstack([prior_rows, np.vstack(blocks) / self.inflation_factor]), prediction
        )

    def observed(self, prediction: NoisyPrediction) -> dict[str, ObservationModel]:
        """Each quantity's observation model about a prediction, without the inflation."""
        return {name: self._observed(name, prediction) for name in self.data.quantities}

    def jacobian(self, name: str, z: np.ndarray, prediction: Prediction) -> np.ndarray:
        """The derivatives of a quantity's predicted rows by the transformed parameters."""
        return prediction.jacobians[name] @ np.diag(self.transform.derivatives(z))

    def log_likelihood(self, point: Point) -> float:
        """The log density of the data, without the priors."""
        deviance = sum(model.deviance for model in self.observed(point.state).values())
        return float(-(deviance + len(self.data) * np.log(2 * np.pi)) / 2)

    def unexplained(self, point: Point) -> float:
        """The fraction of variance unexplained, 1 - R^2, of the quantity that is fitted worst."""
        fractions = []
        for name, rows in self.data.quantities.items():
            predicted, measured = point.state.values[name], rows.values
            least_variance = self.scales[name] ** 2 / 20
            if self.data.errors_of(name).kind == "lognormal" and measured.min() > 0:
                predicted, measured = logarithm(predicted, SMALLEST * measured.min()), np.log(measured)
                least_variance = _MIN_SCALE**2
            mean_square = float(np.mean((predicted - measured) ** 2))
            variance = max(float(np.var(measured)), least_variance)
            fractions.append(mean_square / variance)
        return max(fractions)

    def with_fitted_noise(self, point: Point) -> tuple["Likelihood", dict[str, float], list[str]]:
        """Estimate each unknown noise sd from the residuals at `point`, and hold it fixed.

        The estimate is s^2 = RSS / f. The degrees of freedom f are the number of rows less the sum of their
        leverages. The sd is fixed at s t(0.975, f) / Z95, so that a Gaussian 95% interval is Student's.

        Returns the new likelihood, each quantity's noise, and the quantities with too few rows to tell it.
        """
        jacobian = point.jacobian
        norms = np.linalg.norm(jacobian, axis=0) + _NORM_OFFSET
        pseudoinverse = np.linalg.pinv(jacobian / norms, _RANK_TOLERANCE) / norms[:, None]
        estimates, fixed_sds = {}, {}
        too_few = []
        for name, model in self.observed(point.state).items():
            count = model.is_estimated.sum()
            if not count:
                estimates[name] = model.noise
                continue
            whitened = model.whiten(self.jacobian(name, point.z, point.state))
            triangle = np.linalg.qr(whitened[model.is_estimated], mode="r")
            total_leverage = np.sum((triangle @ pseudoinverse) ** 2)
            freedom = count - total_leverage
            if count > len(point.z) or freedom > _MIN_FREEDOM:
                estimates[name] = model.fitted(total_leverage / count).noise
                fixed_sds[name] = estimates[name] * stdtrit(freedom, 0.975) / Z95
            else:
                estimates[name] = max(self.scales[name], np.abs(model.rows.values).max() / 2)
                fixed_sds[name] = estimates[name]
                too_few.append(name)
        return replace(self, noise=fixed_sds), estimates, too_few

    def _observed(self, name: str, prediction: NoisyPrediction) -> ObservationModel:
        noise = prediction.noise
        leverage = noise.leverage if noise and name in noise.trials else 0.0
        model = observation_model(
            self.problem,
            self.data.quantities[name],
            self.data.errors_of(name),
            prediction.values[name],
            values=noise.values if noise else None,
            sd=self.noise.get(name, np.nan),
            numerical_error=self.numerical_errors[name],
            leverage=leverage,
        )
        if name in self.noise:
            return model
        # So few rows could be fitted exactly, and would then outweigh all others.
        are_few = model.is_estimated.sum() <= len(self.transform)
        return model.fitted(leverage, _MIN_NOISE * self.scales[name] if are_few else 0.0)

    def _fit_noise_formulas(self, z: np.ndarray, prediction: NoisyPrediction) -> Noise:
        formula_rows = trials(self.problem, self.data, prediction.values, self.numerical_errors)
        return Noise(self.problem, formula_rows, self.transform.values(z), len(z) / len(self.data))

    @property
    def numerical_errors(self) -> dict[str, float]:
        return {name: self.model.resolution * scale for name, scale in self.scales.items()}
