"""The prior over the error models, and how thoroughly they are explored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FamilyOptions:
    """Calibrated on benchmarks/errors.py. Each probability is that before the data is seen."""

    # The weights of the kinds, among those that the values allow.
    constant: float = 0.6
    growing: float = 0.3
    growing_if_gaussian: float = 0.003  # errors that are said to be Gaussian most likely have one size
    lognormal: float = 0.1
    counts: float = 0.6
    cumulative: float = 0.3  # the probability that values which never fall are a running total
    # The powers of the signal, and the floors at which the size levels off, over the signal's RMS.
    floors: tuple[tuple[float, tuple[float, ...]], ...] = (
        (1.0, (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-5, 1e-7)),
        (0.5, (0.3, 0.03, 1e-3, 1e-7)),
    )
    variations: tuple[float, ...] = (0.03, 0.1, 0.2, 0.4, 0.8)  # of counts, which otherwise are Poisson

    memory: float = 0.45  # the probability of serial correlation. Its time is log-uniform,
    shortest_memory: float = 0.4  # from this share of the usual gap to the length of the longest series.
    without_nugget: float = 0.5  # the probability that it then is all of the error
    memory_shares: tuple[float, ...] = (0.97, 0.9, 0.75, 0.5, 0.25, 0.1, 0.03)  # and else its share
    # The ratios of neighbouring times on the grid. With a nugget, the data tells the time less sharply.
    memory_steps: tuple[float, float] = (1.25, 2.0)
    smooth: float = 0.15  # the probability that errors with a memory were smoothed by a filter
    # Their memory is under so many gaps, this share of a series, and this share of all the series together.
    longest_smooth: tuple[float, float, float] = (40, 0.25, 0.04)
    smooth_step: float = 1.4
    smooth_shares: tuple[float, ...] = (0.9995, 0.98)

    offset: float = 0.4  # the probability that sensors have offsets
    # The same for a quantity's only sensor, if other quantities are measured too.
    lone_offset: float = 0.1
    # The only sensor has no offset, since that could not be told from a model error. Nor have sensors whose
    # offsets the unknowns mimic so well that the residuals show less than this share of one.
    visible_offsets: float = 0.02
    offsets: tuple[float, ...] = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 13, 26)  # over the noise

    window: float = 0.3  # the probability that the points of an image share errors
    windows: tuple[float, ...] = (1.2, 1.5, 2, 3, 4, 6, 10)  # 2 is an overlap of a half, and 4 of 3/4
    window_shares: tuple[float, ...] = (0.3, 0.7, 0.95)

    misstated: float = 0.02  # the density, by its logarithm, of a factor by which a stated sd is off

    # Model error is a Gaussian process. These are its lengths over the range, and its sds over the noise.
    model_error_lengths: tuple[float, ...] = (0.03, 0.06, 0.12, 0.25, 0.5)
    model_error_sizes: tuple[float, ...] = (0.3, 1, 3, 10, 30, 100, 300, 1e3, 3e3, 1e4)
    model_error_odds: float = 0.04  # with these odds, it widens the average
    bayes_factor: float = 6.0  # from this one on, it is the explanation
    plausible_bayes_factor: float = 0.5  # from this one on, the forcing prior weighs it before the errors
    # A memory is long from so many gaps on, and from a share of the span: the first if it has the dominant
    # share of the variance, and else the second. Its weight against a model error falls to `long_as_noise`.
    long_gaps: float = 10
    long_shares_of_span: tuple[float, float] = (0.1, 0.2)
    dominant_share: float = 0.8
    long_as_noise: float = 0.005

    # A part of the errors is reported if it is this many times as probable as its absence.
    reported_odds: float = 3.0
    # With a stated sd, residuals that are a smaller share of it are not its errors. The data is then exact.
    exact_share: float = 0.1

    most_rows: int = 4000  # on which the family is explored. The members that are drawn see all the rows,
    draws: int = 128
    drawn_rows: int = 4_000_000  # so fewer are drawn if together they would see more than this.
    sweeps: int = 4  # over the parts of the errors. Two usually settle them.
    # The most probable member stands for the average unless another is closer by this many nats per unknown.
    indifference: float = 0.03
    rescaling: float = 0.02  # the same, for a member whose variances are all off by a factor of e


FAMILY = FamilyOptions()
