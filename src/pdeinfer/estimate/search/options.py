"""The policy of the search for the best fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """How long the search goes on while its best fit is of one grade."""

    solves: int  # the budget after the first descent, for one experiment with one coordinate
    arrivals_to_stop: int  # descents that must end at the best fit, for the search to end early
    arrivals_to_trust: int  # and for that fit to count as the best, once the budget is spent


@dataclass(frozen=True)
class SearchOptions:
    """A misfit is the RMS of the residuals' systematic part, as a share of its quantity's scale.

    A cost is -2 log(likelihood). The values are calibrated on benchmarks/manufactured, inverse_problems.py
    and wrong_models.py.
    """

    # A fit is good up to this misfit, since the coarse model's numerical error may explain it.
    slight_misfit: float = 0.01
    # Beyond this it is poor, and no longer fair. False optima seldom come closer to the data.
    large_misfit: float = 0.04
    # Beyond this it is gross, as it is at most false optima.
    gross_misfit: float = 0.15
    # With few rows, the tests can miss a misfit. A fit that leaves more of the variance is then only fair.
    little_unexplained: float = 0.02
    # And one that leaves more than this is gross, since it is hardly better than the data's mean.
    mostly_unexplained: float = 0.5
    # With more rows for each unknown, the tests have the power to be trusted alone.
    many_rows: int = 100

    # The worse the best fit, the likelier it is that a better one exists.
    fair: Effort = Effort(solves=150, arrivals_to_stop=2, arrivals_to_trust=1)
    poor: Effort = Effort(solves=250, arrivals_to_stop=3, arrivals_to_trust=2)
    gross: Effort = Effort(solves=800, arrivals_to_stop=5, arrivals_to_trust=3)
    # Each coordinate after the first divides the budget by this, since it makes a solve costlier.
    coordinate_factor: float = 4
    # However costly the model, the search gives up only after enough solves for a few descents.
    least_solves: int = 60
    # A solve that runs out of iterations has taken about as long as this many, and counts as that.
    overrun_solves: int = 10
    # The budget's share if there are unknown functions. They are flat in the search, so no fit can be good.
    share_with_functions: float = 0.02

    # If a guess leaves less of the variance unexplained, the first descent starts there without a rival.
    good_start: float = 0.1
    # The quantiles of time at which the continuation cuts the data. Each about doubles the one before.
    horizons: tuple[float, ...] = (0.04, 0.08, 0.15, 0.25, 0.4, 0.65)
    # The noise assumed for those rows, as a share of the scale. They are too few to estimate it.
    horizon_noise: float = 0.03
    # The steps for each horizon. Few do, since the next one moves the optimum again.
    horizon_steps: int = 6
    # The half-width of the scan about the best fit, where a rival optimum most often lies.
    near_decades: float = 1
    # That of the scan about the balance of the terms. Any further, a term is negligible or swamps the rest.
    balance_decades: float = 3
    # The trials in each of the two. They cost about as much as the descents from the best three.
    box_trials: int = 24

    # The rows of each quantity. More would slow every step, and hardly move the start of the final fit.
    most_rows: int = 3000
    # A descent ends when it can gain less than this, which is a step of one standard deviation.
    significant_cost: float = 1.0
    # One that may have found the best fit goes on to a step of a tenth of that.
    polished_cost: float = 0.01
    # Two optima whose costs are within this fit as well: each is in the other's 95% region.
    same_cost: float = 4.0
    # And they lie in one valley if within so many standard deviations, twice the reach of that region.
    same_sds: float = 4.0
    # Two points count as one if every transformed parameter is within this, which is about 10% of a value.
    same_place: float = 0.1
    # The steps of a descent. One that needs more is crawling along a valley.
    most_steps: int = 30
