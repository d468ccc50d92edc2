"""The policy of training, and of updating with data. Work is counted in iterations, and never by a clock."""

from dataclasses import dataclass
from typing import NamedTuple

from pdeinfer.outcomes.findings import TRAINING_TOLERANCE


class SizeLimits(NamedTuple):
    """What is asked of a network with up to so many weights, and what it is allowed."""

    weights: int
    rounds: int  # of training at this size. A network that grows gets those of its new size.
    tolerance: float  # no smaller change of the fields is waited for, as a fraction of their scales


@dataclass(frozen=True)
class NetworkOptions:
    """A residual is a scaled root mean square. A shift of the mean is in posterior standard deviations."""

    # A step costs the cube of the number of weights. So large networks get few rounds, and more digits are
    # not worth their wait. No network grows beyond the last row.
    sizes: tuple[SizeLimits, ...] = (
        SizeLimits(200, 1000, 0.0),
        SizeLimits(500, 200, 0.0),
        SizeLimits(1000, 50, 0.0),
        SizeLimits(2000, 20, 3e-4),
        SizeLimits(3000, 8, 1e-3),
    )
    # Levenberg-Marquardt steps on one set of collocation points. More would begin to overfit them.
    steps_per_round: int = 10
    # Collocation rows for each weight. With fewer, the residual between the points is often larger.
    rows_per_weight: float = 3.5
    # Training has stalled if a round lowers the residual by a smaller factor. Healthy rounds gain 2 or more.
    min_gain: float = 1.3
    # Rounds for a network that starts near its answer: in a window of time, or at a new posterior mean.
    short_rounds: int = 8
    # Training that stalls above this residual has found a wrong solution, and a wider network would not help.
    rough_residual: float = 3e-3
    # A solve near an earlier one may multiply its weights by this, which allows two widenings. One that needs
    # more is far away, or has no solution, and would take long to say so.
    max_growth: float = 3.0

    # Rounds in which the unknowns may come to rest. They are only a start, and most need under ten.
    joint_rounds: int = 30
    # A start whose residual and systematic misfit sum to less than this is near enough for Gauss-Newton.
    good_start: float = 0.05

    # The error of a linear expansion in the unknowns, in standard errors of the data's mean. It bounds the
    # bias of an estimate, in its own standard errors.
    expansion_error: float = 0.1
    # A draft of a solution is kept if its error is within that too. That limit is clipped to these shares of
    # the fields' scales: exact data would call for training without end.
    draft_errors: tuple[float, float] = (TRAINING_TOLERANCE, 1e-3)
    # The share of the usual modes that a draft's tangent space has. Its cost grows with their cube.
    draft_modes: float = 0.25
    # A narrower interval, in the transformed parameters, is not profiled. It is nearly symmetric, and each
    # point of a profile takes a training.
    wald_half_width: float = 0.3

    # The most linearisations, by the number of the tangent space's coefficients. Each costs its cube.
    passes: tuple[tuple[float, int], ...] = ((2000, 12), (3000, 6), (4000, 3), (float("inf"), 2))
    # A smaller shift is not worth another linearisation, as it hardly changes a band's coverage.
    small_shift: float = 0.25
    # A larger shift takes the mean out of its own band, so the fit has not converged.
    large_shift: float = 2.0
    # For a model discrepancy, against the equations as written. It is Jeffreys' "very strong" evidence.
    bayes_factor: float = 30.0
    # A numerical error over this share of a field's range would show in a plot, so it has not converged.
    unresolved: float = 0.01

    @property
    def max_weights(self) -> int:
        return self.sizes[-1].weights

    def limits(self, weights: int) -> SizeLimits:
        return next((row for row in self.sizes if weights <= row.weights), self.sizes[-1])

    def max_passes(self, coefficients: int) -> int:
        return next(count for size, count in self.passes if coefficients <= size)


NETWORK = NetworkOptions()
