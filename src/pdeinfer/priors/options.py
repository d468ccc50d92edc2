"""How many basis functions an unknown function and a model discrepancy get."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BasisOptions:
    # An unknown function, by its number of arguments. The small sizes serve where no prior is known yet.
    small_function_sizes: tuple[int, int, int] = (6, 15, 20)
    first_function_sizes: tuple[int, int, int] = (36, 160, 220)
    max_function_sizes: tuple[int, int, int] = (144, 640, 880)
    # Its basis doubles if the data removes more than `max_informed` of the variance of its finest share.
    finest_share: float = 0.2
    max_informed: float = 0.08
    # It is laid out anew if the range of a field that is its argument has moved by more than this share.
    range_tolerance: float = 0.15

    # The prior of a function of two coordinates, and of three, has this many cosines along each.
    fine_cosines: tuple[int, int] = (100, 32)
    # With adjoints, the basis gains those of their combinations whose signal is this share of the noise's sd,
    least_signal: float = 0.15
    max_rank: int = 600
    # if the data then determines this many more directions, plus this share of those that it does now.
    least_gain: float = 1.0
    least_relative_gain: float = 0.03

    # The modes of an equation's discrepancy on a forward model, and of a condition's, by the problem's number
    # of coordinates. With only 24 in time, an oscillator's missing term passed for noise.
    first_modes: tuple[int, ...] = (1, 96, 72, 120, 120)
    first_face_modes: tuple[int, ...] = (0, 1, 24, 36, 24)
    # They may grow to these, by the number of coordinates that they run along.
    max_modes: tuple[int, ...] = (1, 192, 288, 240, 120)
    # The modes of a condition under the forcing prior, by the problem's number of coordinates.
    network_face_modes: tuple[int, ...] = (1, 32, 120, 200)

    max_fits: int = 4  # each with larger bases than the last
    first_rows: int = 10_000  # of each quantity, while the bases are chosen


BASES = BasisOptions()
