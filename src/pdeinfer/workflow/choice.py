"""Which method and which back end suit a problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.backends.galerkin import backend as galerkin
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.backends.separable.posterior import SeparableMixture
from pdeinfer.backends.unstructured import backend as unstructured
from pdeinfer.errors import InputError
from pdeinfer.forward import ForwardModel, Solved
from pdeinfer.methods.job import Backend
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import oblique_interface
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.progress import Report

BY_NETWORK = "A network represents the fields"
_BY_PRIOR = "The equations are a prior that the data may correct"


class Solver(Backend, Protocol):
    """What the workflow asks of the `backend.py` of a solver."""

    def refusal(self, problem: Problem) -> NotApplicable | None: ...

    def discretisation(self, problem: Problem) -> str: ...

    def solve(
        self, problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report
    ) -> Solved: ...

    def accurate_model(self, problem: Problem, accuracy: float | None, report: Report) -> ForwardModel: ...


def solver_for(problem: Problem) -> Solver:
    """Tensor-product bases suit a box whose interfaces lie along its axes. Any other shape needs a mesh."""
    needs_mesh = any(not part.domain.is_box or oblique_interface(part) for part in problem.experiments)
    return unstructured if needs_mesh else galerkin


def has_prior_on_mesh(problem: Problem) -> bool:
    """Whether the forcing prior takes a mesh in place of a network."""
    has_unknowns = bool(problem.unknowns or problem.noise_unknowns)
    return not has_unknowns and solver_for(problem) is unstructured and not unstructured.refusal(problem)


@dataclass(frozen=True)
class Choice:
    method: str  # prior, pinn or solver
    reason: str
    may_fall_back: bool = False  # whether a network takes over if the solver does not converge


def choose(problem: Problem, asked: str, has_data: bool) -> Choice:
    """The method follows from the problem's form. Raises `InputError` if none that is `asked` for applies."""
    solver = solver_for(problem)
    network_refusal = pinn.refusal(problem)
    if asked in ("auto", "prior") and has_data and has_prior_on_mesh(problem):
        reason = f"{_BY_PRIOR}. {solver.discretisation(problem)} represent the fields."
        return Choice("prior", reason, may_fall_back=not network_refusal)
    if network_refusal and asked in ("prior", "pinn"):
        raise InputError(f"{network_refusal} Use --method solver.")
    if asked == "prior":
        return Choice("prior", f"{_BY_PRIOR}.")
    if asked == "pinn":
        return Choice("pinn", f"{BY_NETWORK}.")
    has_unknowns = bool(problem.unknowns or problem.noise_unknowns)
    if asked == "auto" and has_data and not has_unknowns and not network_refusal:
        return Choice("prior", f"{_BY_PRIOR}, which suits a problem with no unknowns.")
    refusal = solver.refusal(problem)
    if refusal is None:
        reason = f"{solver.discretisation(problem)} represent the fields, as the problem is complete."
        return Choice("solver", reason, may_fall_back=asked == "auto" and not network_refusal)
    if network_refusal:
        raise InputError(f"{network_refusal} Nor does the solver apply: {refusal.reason}. Mend either.")
    if asked == "solver":
        raise refusal
    return Choice("pinn", f"{BY_NETWORK}, since the solver does not apply: {refusal.reason}.")


def are_by_solver(posteriors: Sequence[Posterior]) -> bool:
    return isinstance(posteriors[0], SolutionMixture) and not isinstance(posteriors[0], SeparableMixture)
