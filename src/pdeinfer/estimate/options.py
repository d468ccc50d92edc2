"""When to refine a forward model, and how to descend under a hierarchical prior."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RefinementOptions:
    # A fit of constants is refined until that moves each estimate by less than one of these. The second ends
    # the refinement for data without noise.
    share_of_sd: float = 0.1
    share_of_value: float = 1e-5
    # Past this effort of a solve, the share of an sd grows in proportion, by up to this factor. What is left
    # widens the intervals by at most 8%.
    slight_effort: float = 0.3
    max_loosening: float = 4
    # The floors for data without noise grow with its square, up to the square of this.
    max_exact_loosening: float = 15
    # The error of a finer model is taken as this many times what its tolerance would suggest.
    safety_factor: float = 5
    # Under a hierarchical prior, the model's bound on its error must be below this share of the noise,
    error_over_noise: float = 0.15
    # but need not be below this share of the data's scale.
    least_error: float = 3e-7


@dataclass(frozen=True)
class DescentOptions:
    """A reduction is one of the cost, -2 log(likelihood * prior). Calibrated on benchmarks/functions.py."""

    max_steps: int = 40
    # A tempered step aims to leave no less than this share of the residual, as it is only linear.
    least_residual: float = 0.1
    # The line search starts at no more than this length in the transformed parameters, and then halves it.
    longest_step: float = 2.0
    max_trials: int = 7
    # A tempered step that achieves less of its predicted reduction may have crossed to another branch.
    sufficient_decrease: float = 0.7
    # The descent stops at a predicted reduction below this.
    negligible_reduction: float = 0.2
    # If it stops otherwise, it has still converged below the first of these plus the second for each
    # parameter. A step of a tenth of a standard deviation along each direction does no harm.
    harmless_reduction: float = 3
    harmless_per_parameter: float = 0.01
    # A discrepancy is linearised again while its log evidence rises by more than this.
    better_evidence: float = 1.0


@dataclass(frozen=True)
class ErrorFitOptions:
    """The errors are learned again while they lower the cost by more than this, which is two sds."""

    settled_cost: float = 4.0
    max_rounds: int = 6
    far_move: float = 5.0  # in sds. If other errors move the optimum further, they may have a better one.
    max_rounds_of_priors: int = 4  # each of which fits the hyperparameters again


ERROR_FITS = ErrorFitOptions()
REFINEMENT = RefinementOptions()
DESCENT = DescentOptions()
