"""Which method a fit starts with, and why. It follows from the form of the problem, so nothing is solved."""

from collections.abc import Iterator
from dataclasses import dataclass

from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem
from pdeinfer.model.analysis.peaks import peaks
from pdeinfer.model.analysis.structure import jumps_with_a_field, starts_on_a_face_alone
from pdeinfer.scales import splitting

BY_NETWORK = "A network represents the fields"
_BY_PRIOR = "The equations are a prior that the data may correct"
_NARROWEST_PEAK = 2e-4  # that a network can resolve, as a share of the range


@dataclass(frozen=True)
class Choice:
    method: str  # prior, pinn or solver
    reason: str
    may_fall_back: bool = False  # whether a network takes over if the solver does not converge


def choose(problem: Problem, asked: str, has_data: bool) -> Choice:
    """Choose a method. `asked` is a method or auto. Raises `InputError` if nothing that it allows applies."""
    refusal = network_refusal(problem)
    if refusal and asked in ("prior", "pinn"):
        raise InputError(f"{refusal} Use --method solver.")
    if asked == "prior":
        return Choice("prior", f"{_BY_PRIOR}.")
    if asked == "pinn":
        return Choice("pinn", f"{BY_NETWORK}.")
    has_unknowns = bool(problem.unknowns or problem.noise_unknowns)
    if asked == "auto" and has_data and not has_unknowns and not refusal:
        return Choice("prior", f"{_BY_PRIOR}, which suits a problem with no unknowns.")
    try:
        for experiment in problem.experiments:
            Solver(experiment)
    except NotApplicable as error:
        if refusal:
            raise InputError(f"{refusal} Nor does the solver apply: {error.reason}. Mend either.") from None
        if asked == "solver":
            raise
        return Choice("pinn", f"{BY_NETWORK}, since the solver does not apply: {error.reason}.")
    reason = f"{_discretisation(problem)} represent the fields, as the problem is complete."
    return Choice("solver", reason, may_fall_back=asked == "auto" and not refusal)


def network_refusal(problem: Problem) -> InputError | None:
    """Why no network can represent this problem, or None if one can."""
    if problem.functions and len(problem.experiments) > 1:
        return InputError("a network cannot learn an unknown function from several experiments.")
    try:
        for experiment in problem.experiments:
            splitting.check(experiment)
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


def _narrow_peaks(problem: Problem) -> Iterator[tuple[str, float]]:
    """The coordinate and the width of each inner peak that could fall between the collocation points."""
    for axis, (name, (low, high)) in enumerate(problem.domain.items()):
        for position, width in peaks(problem.relations, axis, problem.values):
            if low < position < high and width < _NARROWEST_PEAK * (high - low):
                yield name, width


def _discretisation(problem: Problem) -> str:
    """The solver's discretisation, in words."""
    kinds = []
    if any(name != "t" and name not in problem.periodic for name in problem.coordinates):
        kinds.append("Finite elements")
    if problem.periodic:
        kinds.append("Fourier modes")
    return " and ".join(kinds) or "Implicit steps in time"
