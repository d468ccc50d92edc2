"""The policy of the separable network. Work is counted in iterations, and never by a clock."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SeparableOptions:
    """A size is the number of outputs of one coordinate's subnetwork."""

    # With conditions missing, fewer measured values go to the dense network, whose posterior is exact.
    min_values: int = 1000

    first_size: int = 10
    growth: float = 1.35
    max_size: int = 200
    max_weights: int = 400_000
    oversampling: float = 1.15  # nodes for each output. Products alias, but only their finest scales.
    tail: float = 0.15  # the share of a subnetwork's outputs whose effect measures the truncation error
    # The data needs a larger subnetwork if the tail's chi-square is over this share of its freedom.
    informed_tail: float = 0.05
    tolerance: float = 2e-3  # no smaller error of the fields is refined for, as a share of their scales
    refinement_error: float = 1.0  # that may remain in an unknown, in its standard deviations
    unresolved: float = 0.01  # a larger change by the last refinement would show in a plot

    # The precision of the equations over that of the data. More hardly sharpens the fields, and conjugate
    # gradients need iterations in proportion to its root.
    equation_precision: float = 30.0
    continuation: float = 10.0  # the most that a step multiplies the precision of the equations by
    # The variance of the prior under which constants are estimated, over that for the fields. A prior pulls
    # the fields towards smoothness, which would pass for diffusion.
    broadening: float = 30.0
    max_steps: int = 40  # of Gauss-Newton, on one network
    max_iterations: int = 600  # of conjugate gradients, in one solve
    output_rounds: int = 2  # of training the output layers. More begin to fit the noise.
    draws: int = 16  # from the posterior, for the bands
    significance: float = 1e-4  # of the test for lack of fit

    # A window of time ends at either limit.
    window_values: int = 400_000
    window_size: int = 100
    overlap: float = 0.2  # of a window's length


SEPARABLE = SeparableOptions()
