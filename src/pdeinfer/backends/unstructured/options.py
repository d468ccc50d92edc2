"""How fine the meshes get, and how long a solve may try."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AdaptivityOptions:
    """An error is a root mean square, as a share of its field's range. Pairs are for a plane and a solid.

    The effort of a solve counts its operations roughly. One unit is about a second on one core.
    """

    degrees: tuple[int, int] = (4, 3)
    # On a mesh that would have more unknowns than this, the degree starts lower.
    first_unknowns: tuple[int, int] = (40_000, 30_000)
    max_unknowns: int = 2_000_000  # each takes 3 to 9 kB

    first_error: float = 3e-3  # for the search
    search_effort: float = 0.3  # past which the search takes a larger error
    fit_effort: float = 3  # past which a resolved fit is refined no further, and its intervals widen instead
    blind_effort: float = 0.35  # up to which a mesh that has no steady state is refined everywhere
    target_error: float = 1e-4  # with no data, and no accuracy that is asked for
    least_error: float = 1e-9  # which the penalty on the boundary allows
    unresolved_error: float = 1e-2
    stride: float = 3  # by which each refinement of a fit lowers the error
    # A refinement settles for less once a solve takes this effort, and stops at the second.
    slight_effort: float = 0.25
    max_effort: float = 30

    # The error of a solution over its difference from that of one degree less: where the fields are smooth,
    # and where all of it arises at singular vertices. The true ratios are about 0.2, and 1 to 3.
    error_over_difference: tuple[float, float] = (0.5, 2.0)
    # Of the squared error, in Dörfler's marking. The first that keeps a costly grid's growth down is taken.
    marked_shares: tuple[float, ...] = (0.85, 0.6, 0.35)
    costly_effort: float = 5
    max_costly_growth: float = 2.5
    # A vertex is singular if its cells have this share of the error's energy,
    singular_share: float = 0.01
    # and this share of that within two cells of it. The mesh is then halved towards it so many more times.
    concentration: float = 0.8
    grading_levels: int = 3
    max_rounds: int = 30
    least_cell: float = 1e-7  # as a share of the domain


@dataclass(frozen=True)
class SolveOptions:
    newton_tolerance: float = 1e-8  # of a correction, as a share of its field's size
    path_tolerance: float = 1e-2  # the same, on the way along the homotopy
    rounding_error: float = 1e-5  # corrections may stall at this, in a field that is nearly constant
    slow_contraction: float = 0.25  # at which the Jacobian is factorised again
    max_corrections: int = 30
    first_factorisations: int = 40  # for one steady solve
    relaxation: int = 4
    least_homotopy_step: float = 1e-4
    max_imbalance: float = 0.02  # of the sources, where only fluxes are given

    first_steps: int = 400  # in time, besides two for each switch
    first_step: float = 2.0**-5  # at the start and after a switch, as a share of the longest
    shortest_step: float = 2.0**-40
    max_growth: float = 4
    max_numbers: float = 4e8  # in a solution with its sensitivities


ADAPTIVITY = AdaptivityOptions()
SOLVES = SolveOptions()
