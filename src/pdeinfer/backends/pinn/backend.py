"""All that the rest of the program asks of a network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.pinn import network_methods
from pdeinfer.backends.pinn.forcing_prior import linearisation
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.forcing_prior.updating import Updated, Updating
from pdeinfer.backends.pinn.forcing_prior.what_if import require_solved, solve_with_discrepancy
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.first_fit import Search, first_fits, joint_training_estimates, no_search
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.backends.pinn.training.unfinished import in_training
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError, quoted
from pdeinfer.forward import Solved
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.peaks import peaks
from pdeinfer.model.analysis.structure import jumps_with_a_field, starts_on_a_face_alone
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.function_bases import SMALL_BASIS_SIZES, first_bases
from pdeinfer.progress import Report
from pdeinfer.scales import splitting
from pdeinfer.scales.sizes import first_frame
from pdeinfer.uncertainty.assessment import TOO_NARROW

WIDENED = " As the data contradicts the equations, the intervals were widened to allow for model error."
_NARROWEST_PEAK = 2e-4  # that a network can resolve, as a share of the range


def refusal(problem: Problem) -> InputError | None:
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


def has_fitted_level(problem: Problem, data: Measurements) -> bool:
    """Whether the data sets the level of a field that the equations define only up to a constant."""
    return linearisation.has_fitted_level(problem, data)


def solve(problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report) -> Solved:
    """Solve one experiment without data, to any `accuracy` that is asked for."""
    if accuracy:
        return Solved(*network_methods.solve_to(accuracy, problem, rng, Budget(report)))
    return Solved(*network_methods.solve(problem, rng, Budget(report)))


def proposed_start(
    problem: Problem, data: Measurements, rng: np.random.Generator, report: Report
) -> Mapping[str, float]:
    """A start for another back end's search, from one training on the data and the physics together."""
    return joint_training_estimates(problem, data, rng, Budget(report))


def fit(
    problem: Problem,
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
    search: Search,
) -> Outcome:
    """The method `pinn`, which takes the equations as exact.

    With `may_widen`, a lack of fit widens the intervals. Where the equations have one solution and only
    constants are unknown, the fields still have no discrepancy: `fields_with_discrepancy` adds one.
    """
    budgets = _budgets(problem, report)
    deadline.checkpoint(partial(in_training, problem, budgets, "pinn", reason))
    problem, networks = _rough_fit(problem, data, rng, budgets, search, search_first=False)
    has_one_solution = all(is_complete(experiment) for experiment in problem.experiments)
    if has_one_solution and not (has_fitted_level(problem, data) or problem.functions):
        return network_methods.fit_constants(problem, networks, data, reason, may_widen, rng, budgets)
    updating = Updating(problem, data, rng, budgets)
    updated = updating.run(networks, has_discrepancy=False)
    findings = updated.findings
    if findings.physics_contradicted and findings.converged and may_widen:
        updated = updating.with_discrepancy(updated, networks)
        reason += WIDENED
    elif findings.physics_contradicted:
        updated = replace(updated, findings=replace(findings, warnings=(*findings.warnings, TOO_NARROW)))
    return updating.outcome(updated, "pinn", reason)


def fit_by_prior(
    problem: Problem,
    data: Measurements,
    reason: str,
    rng: np.random.Generator,
    report: Report,
    search: Search,
) -> Outcome:
    """The method `prior`, under which the equations hold up to a model discrepancy."""
    budgets = _budgets(problem, report)
    deadline.checkpoint(partial(in_training, problem, budgets, "prior", reason))
    networks: Sequence[Network | None] = [None] * len(budgets)
    if problem.unknowns:
        problem, trained = _rough_fit(problem, data, rng, budgets, search, search_first=True)
        if not is_complete(problem):
            networks = trained
    updating = Updating(problem, data, rng, budgets)
    return _prior_outcome(updating, updating.run(networks, has_discrepancy=True), reason, report)


def fields_with_discrepancy(
    outcome: Outcome, data: Measurements, rng: np.random.Generator, report: Report
) -> Outcome | None:
    """Let the fields follow the data by a model discrepancy. The estimates stay. None if that fails."""
    updating = _updating_from(outcome, data, rng, report)
    updated = updating.run([None] * len(outcome.posteriors), True, outcome.distribution)
    if not updated.findings.converged:
        return None
    findings = replace(
        outcome.findings,
        noise=updated.findings.noise,
        departures=updated.findings.departures,
        moved=updated.findings.moved,
        uncertainty=updated.findings.uncertainty,
    )
    posteriors = [summarise(last, rng) for last in updated.linearisations]
    return replace(outcome, posteriors=posteriors, findings=findings, has_model_error=True)


def refit_with_discrepancy(
    outcome: Outcome, data: Measurements, rng: np.random.Generator, report: Report
) -> Outcome | None:
    """Estimate the unknowns again, together with a model discrepancy. None if that fails."""
    updating = _updating_from(outcome, data, rng, report)
    updated = updating.run([None] * len(outcome.posteriors), has_discrepancy=True)
    if not updated.findings.converged:
        return None
    updated = replace(updated, findings=replace(updated.findings, physics_contradicted=True))
    return updating.outcome(updated, "prior", outcome.reason + WIDENED)


def what_if_as_written(
    problem: Problem,
    distribution: Gaussian,
    noise: Mapping[str, float],
    rng: np.random.Generator,
    report: Report,
) -> Posterior:
    """Propagate the `distribution` of the unknowns through one experiment's equations."""
    splitting.check(problem)
    posterior, findings = network_methods.solve(problem, rng, Budget(report), distribution)
    require_solved(findings.warnings)
    return replace(posterior, noise={name: np.full(len(posterior.weights), sd) for name, sd in noise.items()})


def what_if_after_updating(
    fitted: Problem,
    new: Problem,
    data: Measurements,
    has_discrepancy: bool,
    distribution: Gaussian | None,
    rng: np.random.Generator,
    report: Report,
) -> list[Posterior]:
    """Infer the discrepancy and the levels of `fitted` from the data, and solve `new` with them.

    Without a `distribution` of the unknowns, they are estimated too.
    """
    updating = Updating(fitted, data, rng, _budgets(fitted, report))
    updated = updating.run([None] * len(new.experiments), has_discrepancy, distribution)
    return [
        solve_with_discrepancy(experiment, last, rng, Budget(report))
        for experiment, last in zip(new.experiments, updated.linearisations, strict=True)
    ]


def _budgets(problem: Problem, report: Report) -> list[Budget]:
    return [Budget(report) for _ in problem.experiments]


def _rough_fit(
    problem: Problem,
    data: Measurements,
    rng: np.random.Generator,
    budgets: Sequence[Budget],
    search: Search,
    search_first: bool,
) -> tuple[Problem, list[Network | None]]:
    """The problem at values that fit roughly, and any networks that were trained on the way."""
    if not problem.functions:
        return first_fits(problem, data, rng, budgets, search, search_first)
    found = search()
    if found:
        return found, [None]
    frame = first_frame(problem, {}, data.values, rng)
    field_ranges = {
        name: (offset - scale, offset + scale)
        for name, offset, scale in zip(problem.fields, frame.offsets, frame.scales, strict=True)
    }
    ranges = field_ranges | problem.domain
    # With no prior on their coefficients yet, only a few basis functions can be trained.
    problem = problem.with_bases(first_bases(problem, ranges, SMALL_BASIS_SIZES))
    problem, networks = first_fits(problem, data, rng, budgets, no_search, search_first=False)
    return problem.with_bases(first_bases(problem, ranges)), networks


def _prior_outcome(updating: Updating, updated: Updated, reason: str, report: Report) -> Outcome:
    """The outcome of the method `prior`, with a quick way to update it where there is one."""

    def with_other_rows(data: Measurements) -> Outcome:
        report("Updating with the data")
        other = replace(updating, data=data)
        return _prior_outcome(other, other.again(updated), reason, report)

    has_quick_update = not (updating.problem.unknowns or updating.data.has_formulas)
    outcome = updating.outcome(updated, "prior", reason)
    return replace(outcome, again=with_other_rows if has_quick_update else None)


def _updating_from(
    outcome: Outcome, data: Measurements, rng: np.random.Generator, report: Report
) -> Updating:
    estimates = outcome.distribution.transform.values(outcome.distribution.mean)
    return Updating(outcome.problem.at(estimates), data, rng, _budgets(outcome.problem, report))


def _narrow_peaks(problem: Problem) -> Iterator[tuple[str, float]]:
    """The coordinate and the width of each inner peak that could fall between the collocation points."""
    for axis, (name, (low, high)) in enumerate(problem.domain.items()):
        for position, width in peaks(problem.relations, axis, problem.values):
            if low < position < high and width < _NARROWEST_PEAK * (high - low):
                yield name, width
