"""Which method a fit starts with, and why. It follows from the form of the problem, so nothing is solved."""

from dataclasses import dataclass

from pdeinfer.backends.galerkin.formulation import NotApplicable
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.errors import InputError
from pdeinfer.model import Problem

BY_NETWORK = "A network represents the fields"
_BY_PRIOR = "The equations are a prior that the data may correct"


@dataclass(frozen=True)
class Choice:
    method: str  # prior, pinn or solver
    reason: str
    may_fall_back: bool = False  # whether a network takes over if the solver does not converge


def choose(problem: Problem, asked: str, has_data: bool) -> Choice:
    """Choose a method. `asked` is a method or auto. Raises `InputError` if nothing that it allows applies."""
    refusal = pinn.refusal(problem)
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


def _discretisation(problem: Problem) -> str:
    """The solver's discretisation, in words."""
    kinds = []
    if any(name != "t" and name not in problem.periodic for name in problem.coordinates):
        kinds.append("Finite elements")
    if problem.periodic:
        kinds.append("Fourier modes")
    return " and ".join(kinds) or "Implicit steps in time"
