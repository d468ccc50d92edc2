"""The solver's tuning. A gain or a cost is in iterations, with the rule changed and all else the same."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StepOptions:
    """The work on one mesh: steps in time, Newton's method, and the sizes that errors are measured by."""

    # Of Radau IIA, by the number of axes in space. Each stage costs a copy of the mesh.
    stages: tuple[int, ...] = (7, 5, 4, 4)
    first_step: float = 0.03  # of the time span. The controller corrects it within a few steps.
    # Of the time span. A step this short is accepted whatever its error, which is how a jump is crossed.
    # Kinetics span more decades than a PDE, where a front at the start costs up to 60% more at 1e-11.
    shortest_step_of_ode: float = 1e-11
    shortest_step_of_pde: float = 1e-9
    max_shortest_steps: int = 12  # in a row. A jump is soon crossed, so more mean a blow-up.
    # The n-th retreat in a row divides a step by this to the power n, where errors say nothing of its
    # length. With a fixed divisor, stiff starts cost 40% more.
    retreat: float = 3
    # A step that a stop cuts to this share of its target leaves the target as it is. That halves the cost of
    # doses that come close together.
    cut_short: float = 0.1
    # A step ends where a table bends by so many tolerances. A slighter bend acts only for the time of one
    # row, and the error estimate looks after it.
    bend: float = 30

    max_iterations: int = 7  # of Newton's method, after which a shorter step is cheaper (as in RADAU5)
    max_damped_iterations: int = 60  # where no shorter step can be tried
    min_damping: float = 1e-4  # Deuflhard's value for highly nonlinear problems
    # Tried in turn for a field whose conditions suggest no level. Roots and logarithms fail at zero.
    level_guesses: tuple[float, ...] = (0.0, 1.0, 1e-3, 1e3)
    # Of the terms of a compatibility condition. Truncation leaves less, and a closed box that is fed more.
    max_imbalance: float = 0.05

    # GMRES's relative residual in a Newton step. Asking more of linear problems costs them 15% more.
    gmres_accuracy: float = 0.02
    # The same for sensitivities, in tolerances and within these bounds. They only steer a fit and size its
    # intervals, for which 1% is enough.
    sensitivity_accuracy: float = 30
    min_sensitivity_error: float = 1e-4
    max_sensitivity_error: float = 1e-2
    # A pressure follows from the other fields, so it need not steer GMRES. At 1, a vortex costs 40% more.
    multiplier_weight: float = 1e-3
    # The preconditioner is rebuilt if the step's length changes by more than this factor, which halves the
    # cost of flows, or if GMRES takes more iterations than this. From 6 to 18 the cost is the same.
    reuse_factor: float = 1.4
    stale_iterations: int = 12

    # A field's size is its range, but no less than each of these shares. Without the first three, the
    # steps resolve the rounding errors of a flat field, at 20 to 70 times the cost.
    level_floor: float = 1e-6  # of its level
    balance_floor: float = 1e-3  # of the size at which it would balance the other terms of an equation
    rounding_floor: float = 1e-9  # of the fields whose rounding errors reach it
    component_floor: float = 0.03  # of a velocity's other components. A near-parallel flow costs a third.


@dataclass(frozen=True)
class MeshOptions:
    """The meshes of one solve, and the tolerances of one solve after another."""

    # Of the splines. A higher degree widens the band, which costs little only on a line.
    degree_on_a_line: int = 5
    degree_in_more_dimensions: int = 4
    # These three are by the number of axes in space, since the cost is a power of each.
    first_tolerances: tuple[float, ...] = (3e-4, 1e-3, 2e-3, 1e-2, 1e-2)  # about the noise of good data
    first_elements: tuple[int, ...] = (0, 10, 6, 3, 2)  # enough for an error estimate to find a layer
    max_bends: tuple[int, ...] = (0, 60, 16, 4, 2)  # of tables, that get a break each
    min_bend: float = 3e-3  # of a table's range. A slighter bend is within the first tolerances.
    # A first mesh follows each formula to this share of its range. It need only notice every feature.
    resolved: float = 0.02

    # A mesh is kept while its error is within this factor of the tolerance, and a new one aims this far
    # below it. The gap keeps the mesh the same for most solves of a fit.
    slack: float = 2
    size_factors: tuple[float, float] = (0.25, 2)  # bound an element's change, as estimates are asymptotic
    grading: float = 0.7  # the most growth of size with distance, so that neighbours differ about twofold
    # An error is isolated if it is so many times those so many breaks away. It is that of a layer or a
    # singularity, and its elements shrink further, by one divisor inside and another at an end. Otherwise a
    # quench costs two to four times as much, and a layer of 1e-5 is not resolved.
    isolated_ratio: float = 8
    isolated_distance: int = 4
    isolated_divisors: tuple[float, float] = (2, 6)
    max_refinements: int = 12  # in one solve. They bound the work at a singularity, which never converges.
    # As ratios of the numbers of coefficients, a new mesh must repay its assembly: a mesh is coarsened only
    # for this saving, and at the limits of size it is refined only for this gain.
    coarsening: float = 0.6
    refinement: float = 1.2
    missed: float = 3  # an error of so many tolerances shows that a solve has met its limits
    thin_layer: float = 2e-3  # of the range. Only a boundary layer draws an end element or a step so thin.

    # Far from the answer, a solve without a tight budget may take longer than all the rest of a fit.
    first_iterations: int = 700  # on each mesh. Nine problems in ten need under 100 at the first tolerance.
    iterations_per_stop: int = 90  # for each time at which the steps must end, if that allows more
    iterations_over_centre: int = 10  # a solve may take so many times those of the fit's best
    relaxation: int = 20  # the factor on the budget when no solve has succeeded within it

    # A solve's effort is its share of the most iterations that its mesh allows. The tolerance falls by a
    # long stride after little effort, and not at all after much. At order six, the strides make the mesh 1.8
    # and 1.4 times as fine.
    little_effort: float = 0.01
    much_effort: float = 0.25
    long_stride: float = 30
    short_stride: float = 8
    finest_tolerance: float = 1e-8  # of a fit. The true error is then below that of any data.
    # Without data, fields are solved to this share of their range. After more than a slight effort, a solve
    # may stop at up to a hundred times that error.
    target_error: float = 1e-5
    slight_effort: float = 1e-3
    # The relative change of an unknown up to which sensitivities may stand in for a solve. A further test
    # bounds the error, but would miss a field that is flat at first and then responds.
    max_extrapolation: float = 0.02


STEPS = StepOptions()
MESHES = MeshOptions()
