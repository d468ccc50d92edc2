"""The fields under other constants, with the discrepancy and the levels that a fit learned."""

import copy
from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import (
    Linearisation,
    levelled_fields,
)
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.backends.pinn.representation.limits import require_representable
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.retraining import retrain
from pdeinfer.backends.pinn.training.solving import trained_on_physics
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.model.analysis.structure import fields_up_to_a_constant
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE
from pdeinfer.scales import splitting

_PASSES = 3


def solve_with_discrepancy(
    problem: Problem, fitted: Linearisation, rng: np.random.Generator, progress: Progress
) -> TangentMixture:
    """Solve `problem` with the fitted posterior of the discrepancy's coefficients.

    A discrepancy that stands for a wrong coefficient of a term grows with that term.
    """
    problem = problem.at(fitted.problem.values)
    require_representable(problem)
    relations = splitting.constraints(problem)
    if len(relations) != len(fitted.response.loads):
        raise InputError("that value adds or removes a switch. Fit with --method solver or pinn to set it.")
    levelled = levelled_fields(problem, fitted.data)
    # A fitted level is relative to the network's offset, so the same data must set that offset.
    up_to_a_constant = [problem.fields[index] for index in fields_up_to_a_constant(problem)]
    measured = {name: values for name, values in fitted.data.values.items() if name in up_to_a_constant}
    network = trained_on_physics(problem, TRAINING_TOLERANCE, measured, rng, progress)
    sites = None
    for count in range(1, _PASSES + 1):
        loads = [
            load.on(relation, network.evaluate)
            for load, relation in zip(fitted.response.loads, relations, strict=True)
        ]
        response = NetworkResponse(
            problem, network, rng, levelled, sites, bool(sites), fitted.response.distribution, loads
        )
        if count < _PASSES:
            problem = response.moved(fitted.mean)
            sites = [site.at(problem.values) for site in response.forced_sites(fitted.mean)]
            target = response.forced(fitted.mean)
            retrained = retrain(problem, target, sites, 10 * TRAINING_TOLERANCE, rng, progress, True)
            network = retrained or network
    carried = copy.copy(fitted)
    carried.response = response
    carried.fields = response.forced(fitted.mean)
    carried.fitted = response.moved(fitted.mean)
    require_solved(carried.unsolved)
    return summarise(carried, rng)


def require_solved(warnings: Sequence[str]) -> None:
    if warnings:
        raise InputError(f"no solution was found with those constants. {warnings[0]}")
