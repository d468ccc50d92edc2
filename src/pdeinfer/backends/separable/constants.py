"""The unknown constants: what a window says of them, and how windows and experiments add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.separable.least_squares import LeastSquares, Sensitivity
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.model.gaussian import BROAD_PRIOR_SD, Gaussian
from pdeinfer.model.transform import Transform

_MAX_FACTOR = 4.0  # by which one step changes an unknown
_SMALL_SHIFT = 0.3  # of the unknowns, in standard deviations
_NEAR = 0.5  # Unknowns that want a longer step are still far off, and the equations wait for them.


@dataclass(frozen=True)
class Evidence:
    """A Gaussian likelihood of the transformed parameters z, with the log -z·Pz/2 + z·information."""

    precision: np.ndarray  # P
    information: np.ndarray

    @classmethod
    def none(cls, count: int) -> "Evidence":
        return cls(np.zeros((count, count)), np.zeros(count))

    @classmethod
    def of(
        cls, z: np.ndarray, sensitivities: Sequence[Sensitivity], residuals: np.ndarray, variances: np.ndarray
    ) -> "Evidence":
        """From the whitened residuals at z, and the sensitivities under a prior with these variances.

        The score is Neyman-orthogonal. It takes only the part of each unknown's effect that no change of the
        fields can undo, so the prior's pull on the fields does not bias it.
        """
        rows = np.reshape([sensitivity.rows for sensitivity in sensitivities], (len(z), len(residuals)))
        weights = np.reshape(
            [each.weights / np.sqrt(variances) for each in sensitivities], (len(z), variances.size)
        )
        precision = rows @ rows.T + weights @ weights.T
        return cls(precision, precision @ z - rows @ residuals)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.precision + other.precision, self.information + other.information)

    def times(self, share: float) -> "Evidence":
        return Evidence(share * self.precision, share * self.information)

    def posterior(self, transform: Transform, z: np.ndarray) -> Gaussian:
        """With the stated priors, and a broad one around z that only limits a step.

        An unknown that the data pushes past a bound is held there, and the others make up for it.
        """
        prior = Gaussian.broad(transform, z, BROAD_PRIOR_SD)
        prior_precision = np.linalg.inv(prior.covariance)
        precision = self.precision + prior_precision
        information = self.information + prior_precision @ prior.mean
        mean = np.linalg.solve(precision, information)
        is_held = ((z <= transform.low) & (mean < z)) | ((z >= transform.high) & (mean > z))
        free = np.flatnonzero(~is_held)
        mean = z.copy()
        mean[free] += np.linalg.solve(precision[np.ix_(free, free)], (information - precision @ z)[free])
        return Gaussian(transform, mean, np.linalg.inv(np.linalg.cholesky(precision)))


@dataclass(frozen=True)
class Update:
    """The unknowns' part of a Gauss-Newton step."""

    evidence: Evidence
    target: np.ndarray  # the transformed parameters after it
    shifts: np.ndarray  # the multiple of each sensitivity that goes with it
    is_near: bool
    is_at_rest: bool

    @classmethod
    def of(
        cls,
        transform: Transform,
        z: np.ndarray,
        earlier: Evidence,
        sensitivities: Sequence[Sensitivity],
        residuals: np.ndarray,
        system: LeastSquares,
        last_step: np.ndarray,
    ) -> "Update":
        """With no sensitivities, the unknowns stay."""
        if not sensitivities:
            return cls(Evidence.none(len(z)), z, np.empty(0), is_near=True, is_at_rest=True)
        evidence = Evidence.of(z, sensitivities, residuals, SEPARABLE.broadening * system.variances)
        sds = np.sqrt(np.diag((earlier + evidence).posterior(transform, z).covariance))
        # Levenberg's damping keeps an unknown in place while the equations are too loose to determine it.
        damping = Evidence(np.eye(len(z)), z)
        step = (earlier + evidence + damping).posterior(transform, z).mean - z
        distances = np.abs(step)
        if step @ last_step < 0:
            # Wrong equations make the steps overshoot. The secant method goes back only part of the way.
            step = step * (last_step @ last_step) / (last_step @ (last_step - step))
        target = _stepped(transform, z, step)
        is_near = bool(np.all(distances < np.maximum(sds, _NEAR)))
        is_at_rest = bool(np.all(distances < _SMALL_SHIFT * sds))
        return cls(evidence, target, linear_change(transform, z, target), is_near, is_at_rest)


def _stepped(transform: Transform, z: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Take a limited step that is linear in the values, since equations mostly are."""
    factors = np.clip(1 + transform.signs * step, 1 / _MAX_FACTOR, _MAX_FACTOR)
    of_either_sign = np.clip(step, -np.log(_MAX_FACTOR), np.log(_MAX_FACTOR))
    return transform.clip(z + np.where(transform.signs, transform.signs * np.log(factors), of_either_sign))


def linear_change(transform: Transform, z: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The change of the values from z to `new`, in units of their derivatives at z."""
    return (transform.array(new) - transform.array(z)) / transform.derivatives(z)
