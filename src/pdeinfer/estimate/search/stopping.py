"""When a multistart search may stop, and what it has then shown."""

from enum import Enum

import numpy as np

from pdeinfer.diagnose.misfit import Misfit, examine
from pdeinfer.estimate.search.options import Effort, SearchOptions
from pdeinfer.estimate.search.state import Multistart
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood

_NO_EFFECT = 0.1  # a change of the predictions, in standard deviations of the noise


class Status(Enum):
    """Why a search stopped. After the last three, its budget was spent."""

    GOOD_FIT = "the residuals are noise, or nearly so"
    CONFIRMED = "descents from several starts ended at the best fit"
    UNBEATEN = "the best fit is close to the data or was met again, and no other start improved on it"
    UNCONFIRMED = "the best fit is poor, and a better one may have been missed"
    NO_SOLUTION = "no values that were tried have a solution"

    @property
    def ends_search(self) -> bool:
        return self in (Status.GOOD_FIT, Status.CONFIRMED)

    @property
    def is_conclusive(self) -> bool:
        """Whether any misfit can be put down to the equations, and not to an optimum that was missed."""
        return self not in (Status.UNCONFIRMED, Status.NO_SOLUTION)


def judge(multistart: Multistart) -> tuple[Status, int]:
    """The status if the search were to stop now, and the number of solves that it deserves."""
    likelihood, best, options = multistart.likelihood, multistart.best, multistart.options
    if best is None:
        return Status.NO_SOLUTION, options.gross.solves
    if not len(best.z):
        return Status.CONFIRMED, 0
    misfit = examine(likelihood, best)
    effort = _effort(likelihood, best, misfit, options)
    if effort is None:
        return Status.GOOD_FIT, 0

    optima = [descent.optimum for descent in multistart.descents]
    arrivals = sum(map(multistart.is_at_best, optima))
    # On a plateau, descents agree because none can move.
    jacobian = _jacobian_at_usual_sizes(likelihood, best)
    has_idle_unknown = np.linalg.norm(jacobian, axis=0).min() < _NO_EFFECT
    has_flat_direction = np.linalg.matrix_rank(jacobian, _NO_EFFECT) < len(best.z)
    is_on_plateau = has_flat_direction and (misfit.is_significant or effort is options.gross)
    is_lost = has_idle_unknown and effort is options.gross and misfit.is_significant
    if likelihood.unexplained(best) > options.mostly_unexplained:
        # A chaotic system has many optima that explain nothing, and one that is far better.
        is_lost |= 2 * arrivals <= len(optima)
    if is_lost or arrivals < effort.arrivals_to_trust:
        return Status.UNCONFIRMED, effort.solves
    if is_on_plateau or arrivals < effort.arrivals_to_stop:
        return Status.UNBEATEN, effort.solves
    return Status.CONFIRMED, 0


def _effort(likelihood: Likelihood, point: Point, misfit: Misfit, options: SearchOptions) -> Effort | None:
    """Grade a fit by its misfit, or else by the variance that it leaves. A good fit needs no more effort."""
    effects = np.linalg.norm(point.jacobian, axis=0)
    is_flat = effects.min() < 1  # some unknown could change by a factor of e unnoticed
    if misfit.is_significant and misfit.size > options.slight_misfit:
        if misfit.size > options.gross_misfit:
            return options.gross
        return options.poor if misfit.size > options.large_misfit or is_flat else options.fair

    unexplained = likelihood.unexplained(point)
    has_many_rows = len(likelihood.data) > options.many_rows * len(point.z)
    if unexplained > options.little_unexplained and not has_many_rows:
        # Where the noise is stated and explains the residuals, the data may well be mostly noise.
        is_noise_estimated = any(rows.is_estimated for rows in likelihood.data.quantities.values())
        if unexplained > options.mostly_unexplained and (misfit.is_significant or is_noise_estimated):
            return options.gross
        return options.fair
    return options.fair if is_flat else None


def _jacobian_at_usual_sizes(likelihood: Likelihood, point: Point) -> np.ndarray:
    """The effect of a large step in each unknown. For one on its way to zero, that is its usual size."""
    transform = likelihood.transform
    steps = np.maximum(transform.scales / transform.derivatives(point.z), 1)
    return point.jacobian * steps
