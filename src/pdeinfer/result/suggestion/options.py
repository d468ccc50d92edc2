"""The policy of the search for a design."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DesignOptions:
    """How the search for a design lays out its candidates, and judges them."""

    candidates: int = 3000  # for each group: enough to find the region of each optimum, which is then refined
    integral_candidates: int = 24  # few, since an integral costs hundreds of points and varies slowly
    integral_target_points: int = 32  # at which an integral is judged as a target, few for the same reason
    # Of each round of refinement, over the candidates' spacing. Each searches the gaps that the last left.
    radii: tuple[float, ...] = (1.0, 0.25, 0.06)
    round_candidates: int = 600  # shared among the chosen points, so that a round costs less than the first
    point_candidates: int = 8  # more for each of them, so that those of a large design still move
    overhang: float = 0.06  # beyond each range. Such candidates move onto the faces, where optima often are.
    first_instant: float = 1e-3  # the fraction of the time span in which nobody can measure
    target_rank: int = 64  # of the target's truncated SVD, to which the cost of each exchange is proportional
    min_relative_noise: float = 1e-3  # of the largest sensitivity, so that exact data has finite information
    random_designs: int = 21  # whose median is reported for comparison: an odd number, and cheap
    # The share of the candidates that lie at sensors which exist, if a sensor's readings share errors.
    at_sensors: float = 0.3
    # The old readings that new errors are conditioned on: of one sensor, and in all. More are thinned.
    sensor_readings: int = 500
    old_readings: int = 20_000


DESIGN = DesignOptions()
