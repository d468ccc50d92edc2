"""The fields under other constants, with the discrepancy and the levels that a fit learned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import (
    Linearisation,
    levelled_fields,
)
from pdeinfer.backends.pinn.forcing_prior.pooling import JointPosterior
from pdeinfer.backends.pinn.forcing_prior.relinearisation import Step, relinearise
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.representation.limits import require_representable
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.model.analysis.structure import fields_up_to_a_constant
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.scales import splitting


def solve_with_discrepancy(
    new: Problem, fitted: JointPosterior, rng: np.random.Generator, progresses: Sequence[Progress]
) -> list[Posterior]:
    """Solve each experiment of `new`, with the fitted posterior of the coefficients."""

    def update(steps: Sequence[Step]) -> JointPosterior:
        pairs = zip(fitted.linearisations, steps, strict=True)
        return fitted._replace(linearisations=[_carried(part, step, rng) for part, step in pairs])

    starts = [
        _start(experiment, part, rng, progress)
        for experiment, part, progress in zip(new.experiments, fitted.linearisations, progresses, strict=True)
    ]
    last, _ = relinearise(update(starts), update, rng, progresses)
    for part in last.linearisations:
        require_solved(part.unsolved)
    return [summarise(part, rng) for part in last.linearisations]


def _start(problem: Problem, fitted: Linearisation, rng: np.random.Generator, progress: Progress) -> Step:
    """The solution of the equations as written."""
    problem = problem.at(fitted.problem.values)
    require_representable(problem)
    if len(splitting.constraints(problem)) != len(fitted.response.loads):
        raise InputError("that value adds or removes a switch. Fit with --method solver or pinn to set it.")
    # A fitted level is relative to the network's offset, so the same data must set that offset.
    up_to_a_constant = [problem.fields[index] for index in fields_up_to_a_constant(problem)]
    measured = {name: values for name, values in fitted.data.values.items() if name in up_to_a_constant}
    training = PhysicsTraining(problem, TRAINING_TOLERANCE, rng, progress, measured).run()
    return Step(problem, training.network, [])


def _carried(fitted: Linearisation, step: Step, rng: np.random.Generator) -> Linearisation:
    """The same coefficients under another linearisation. The data is of the old problem, and is left behind.

    A discrepancy that stands for a wrong coefficient of a term grows with that term.
    """
    problem, fields, sites = step
    pairs = zip(fitted.response.loads, splitting.constraints(problem), strict=True)
    loads = [load.on(relation, fields.evaluate) for load, relation in pairs]
    levelled = levelled_fields(problem, fitted.data)
    distribution = fitted.response.distribution
    response = NetworkResponse(problem, fields, rng, levelled, sites, bool(sites), distribution, loads)
    return replace(fitted, response=response, linear=replace(fitted.linear, data=Measurements()))


def require_solved(warnings: Sequence[str]) -> None:
    if warnings:
        raise InputError(f"no solution was found with those constants. {warnings[0]}")
