"""The policy of the tests for lack of fit and for outliers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MisfitOptions:
    """When residuals count as more than noise."""

    # The level of all the tests together. A false alarm widens the intervals severalfold, so it is low.
    significance: float = 0.004
    # A parameter absorbs misfit only if a unit step in it moves the rows by this many sds of their noise.
    min_effect: float = 0.1
    # After whitening by a fitted kernel, the noise may be this many times as strong in one band as overall.
    whitened_peak: float = 2.0
    # With fewer rows, model error cannot be told from noise that was understated, and all counts as error.
    few_rows: int = 16


@dataclass(frozen=True)
class OutlierOptions:
    """When a row is an outlier. docs/methods/outliers.md gives the rules that these numbers enter."""

    min_threshold: float = 5.0  # in sds. Real errors have heavier tails than a Gaussian, and are no outliers.
    false_alarms: float = 0.002  # the probability that Gaussian noise has an outlier in any row
    min_noise: float = 3e-4  # of a quantity's scale. Solvers err as much, so no smaller noise counts.
    min_rows: int = 5  # of a quantity. Fewer have no majority to judge a row by.
    # With no more rows, one can pull the fit to itself. The residuals are then corrected for leverage, which
    # costs the fit's sd at each row.
    few_rows: int = 300
    # A fitted row that has this leverage is suspect if it is far off its neighbours' trend, since the fit
    # may have bent to it. An excluded row that has half of it gets a fit of its own (Huber's rule of thumb).
    high_leverage: float = 0.4
    lead: float = 1.6  # the factor by which a suspect exceeds the next largest. Noise seldom leaves that gap.
    # The instrument failed where less than this share of a row's neighbours is kept, as in a patch of PIV.
    failed_patch: float = 0.6
    # Spearman's correlation of the sizes of residual and signal, from which noise counts as proportional.
    min_correlation: float = 0.3
    # The local scatter is the largest over so many neighbours: few for a noisy spot, many for a steady value.
    neighbourhoods: tuple[int, ...] = (4, 10, 24, 64)
    max_fits: int = 4  # of one iteration. Data with outliers usually needs two or three.
    max_rejections: int = 3  # of influential rows by the likelihood ratio, since each costs a fit
    # Among so many values, a change to a smaller share than this hardly moves the fit, which is then updated.
    many_values: int = 1000
    slight_change: float = 0.03


@dataclass(frozen=True)
class ScreenOptions:
    """Which rows are left out of the first fit. The numbers for clusters suit the real PIV benchmark."""

    few_rows: int = 100  # with no more, a steep curve has rows that stand out, and a fit judges them better
    gross: float = 0.2  # of the range of the values. A cluster of smaller errors is only a noisy place.
    agreement: float = 0.15  # a neighbour agrees with a row if it is within this share of the row's deviation
    surrounded: float = 0.4  # a row joins a cluster if over this share of its neighbours is in it
    max_clustered: float = 0.2  # of all rows. More is no failed patch, but the field itself.


MISFIT = MisfitOptions()
OUTLIERS = OutlierOptions()
SCREEN = ScreenOptions()
