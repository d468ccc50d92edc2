"""What a network cannot represent."""

from collections.abc import Iterator

from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import moving_alone, oblique_interface
from pdeinfer.model.analysis.peaks import peaks
from pdeinfer.model.analysis.structure import jumps_with_a_field, starts_on_a_face_alone
from pdeinfer.scales.splitting import max_cuts, required_cuts
from pdeinfer.scales.wells import is_well

_NARROWEST_PEAK = 2e-4  # that a network can resolve, as a share of the range


def refusal(problem: Problem) -> InputError | None:
    """Why no network can represent this problem, or None if one can."""
    if problem.functions and len(problem.experiments) > 1:
        return InputError("a network cannot learn an unknown function from several experiments.")
    try:
        for experiment in problem.experiments:
            require_representable(experiment)
    except InputError as error:
        return error
    for experiment in problem.experiments:
        for start in starts_on_a_face_alone(experiment):
            return InputError(
                f"a network cannot hold a start value on a face alone, as in {quoted(start.text)}."
            )
        for name, width in _narrow_peaks(experiment):
            return InputError(f"a network cannot resolve a peak that is {2 * width:.1g} wide along {name}.")
        for relation in experiment.relations:
            # A network's sensitivities would not change across the switch.
            if problem.unknowns and jumps_with_a_field(relation):
                return InputError(
                    f"a network cannot estimate unknowns across the jump in {quoted(relation.text)}, "
                    "unless that is written as a steep step with tanh."
                )
    return None


def require_representable(problem: Problem) -> None:
    """Refuse the singularities that a network could only smear."""
    if interface := oblique_interface(problem):
        raise InputError(f"a network cannot follow {interface}, unless that is a steep step with tanh.")
    for relation in problem.relations:
        for factors in (event.impulse for event in relation.events if event.impulse):
            if relation.place or not (len(factors) == 1 or is_well(problem, factors)):
                raise InputError(f"a network cannot hold the infinite peak in {quoted(relation.text)}.")
        if relation.place and moving_alone(problem, relation):
            raise InputError(f"a network cannot follow the switch that moves in {quoted(relation.text)}.")
    for index, name in enumerate(problem.coordinates):
        limit = max_cuts(problem, index)
        count = len(required_cuts(problem, index))
        if count > limit:
            raise InputError(
                f"a network can be split {limit} times along {name}, which has {count} jumps or impulses."
            )


def _narrow_peaks(problem: Problem) -> Iterator[tuple[str, float]]:
    """The coordinate and the width of each inner peak that could fall between the collocation points."""
    for axis, (name, (low, high)) in enumerate(problem.domain.items()):
        for position, width in peaks(problem.relations, axis, problem.values):
            if low < position < high and width < _NARROWEST_PEAK * (high - low):
                yield name, width
