"""All that the rest of the program asks of a network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.pinn import solutions
from pdeinfer.backends.pinn.forcing_prior import linearisation
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.forcing_prior.updating import Updated, Updating
from pdeinfer.backends.pinn.forcing_prior.what_if import require_solved, solve_with_discrepancy
from pdeinfer.backends.pinn.model import NetworkModel
from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.limits import refusal as refusal
from pdeinfer.backends.pinn.representation.limits import require_representable
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.first_fit import Search, first_fits, no_search
from pdeinfer.backends.pinn.training.progress import Progress, in_training
from pdeinfer.backends.pinn.training.solving import Trained
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import Pooled, plausible
from pdeinfer.forward import ForwardModel, Solved
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.function_bases import first_bases
from pdeinfer.priors.options import BASES
from pdeinfer.progress import Report
from pdeinfer.scales.sizes import first_frame
from pdeinfer.uncertainty.assessment import TOO_NARROW, WIDENED

WALD_HALF_WIDTH = NETWORK.wald_half_width


def has_fitted_level(problem: Problem, data: Measurements) -> bool:
    """Whether the data sets the level of a field that the equations define only up to a constant."""
    return linearisation.has_fitted_level(problem, data)


def solve(problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report) -> Solved:
    """Solve one experiment without data, to any `accuracy` that is asked for."""
    if accuracy:
        return solutions.solve_to(accuracy, problem, rng, Progress(report))
    return solutions.solve(problem, rng, Progress(report))


def has_forward_model(problem: Problem, data: Measurements) -> bool:
    """Whether some constants are all that the equations leave open. If not, `fit` applies."""
    has_one_solution = all(is_complete(experiment) for experiment in problem.experiments)
    return has_one_solution and not (has_fitted_level(problem, data) or problem.functions)


def forward_model(
    problem: Problem,
    data: Measurements,
    reason: str,
    rng: np.random.Generator,
    report: Report,
    search: Search,
) -> tuple[ForwardModel, Mapping[str, float]]:
    """Networks that are trained on the physics alone, and values of the unknowns that fit roughly.

    `reason` is that of the outcome if time runs out.
    """
    progresses = _progresses(problem, report)
    deadline.checkpoint(partial(in_training, problem, progresses, "pinn", reason))
    problem, networks = first_fits(problem, data, rng, progresses, search, search_first=False)
    transform = plausible(problem, data, rng).transform
    seed = int(rng.integers(2**31))
    models = []
    for experiment, rows, network, progress in zip(
        problem.experiments, data.parts, networks, progresses, strict=True
    ):
        start = Trained(network, is_draft=True) if network else None
        models.append(
            NetworkModel(experiment, transform.only(experiment.unknowns), start, rows, seed, progress)
        )
    return Pooled(problem, models), problem.values


def fit(
    problem: Problem,
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
    search: Search,
) -> Outcome:
    """The method `pinn` where the data must supply conditions, levels or functions. The equations are exact.

    With `may_widen`, a lack of fit adds a model discrepancy, and widens the intervals.
    """
    progresses = _progresses(problem, report)
    deadline.checkpoint(partial(in_training, problem, progresses, "pinn", reason))
    problem, networks = _rough_fit(problem, data, rng, progresses, search, search_first=False)
    updating = Updating(problem, data, rng, progresses)
    updated = updating.run(networks, has_discrepancy=False)
    findings = updated.findings
    if findings.physics_contradicted and findings.converged and may_widen:
        return updating.widened(updated, networks, reason + WIDENED)
    if findings.physics_contradicted:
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
    progresses = _progresses(problem, report)
    deadline.checkpoint(partial(in_training, problem, progresses, "prior", reason))
    networks: Sequence[Network | None] = [None] * len(progresses)
    if problem.unknowns:
        problem, trained = _rough_fit(problem, data, rng, progresses, search, search_first=True)
        if not is_complete(problem):
            networks = trained
    updating = Updating(problem, data, rng, progresses)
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
    return replace(outcome, posteriors=posteriors, findings=findings, has_discrepancy=True)


def what_if_as_written(
    problem: Problem,
    distribution: Gaussian,
    noise: Mapping[str, float],
    rng: np.random.Generator,
    report: Report,
) -> Posterior:
    """Propagate the `distribution` of the unknowns through one experiment's equations."""
    require_representable(problem)
    posterior, findings = solutions.solve(problem, rng, Progress(report), distribution)
    require_solved(findings.warnings)
    return solutions.with_noise(posterior, noise)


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
    progresses = _progresses(fitted, report)
    updated = Updating(fitted, data, rng, progresses).run(
        [None] * len(new.experiments), has_discrepancy, distribution
    )
    return solve_with_discrepancy(new, updated.posterior, rng, progresses)


def _progresses(problem: Problem, report: Report) -> list[Progress]:
    return [Progress(report) for _ in problem.experiments]


def _rough_fit(
    problem: Problem,
    data: Measurements,
    rng: np.random.Generator,
    progresses: Sequence[Progress],
    search: Search,
    search_first: bool,
) -> tuple[Problem, list[Network | None]]:
    """The problem at values that fit roughly, and any networks that were trained on the way."""
    if not problem.functions:
        return first_fits(problem, data, rng, progresses, search, search_first)
    found = search()
    if found:
        return found, [None]
    frame = first_frame(problem, {}, data.values, rng)
    field_ranges = {
        name: (offset - scale, offset + scale)
        for name, offset, scale in zip(problem.fields, frame.offsets, frame.scales, strict=True)
    }
    ranges = field_ranges | problem.extent
    # With no prior on their coefficients yet, only a few basis functions can be trained.
    problem = problem.with_bases(first_bases(problem, ranges, BASES.small_function_sizes))
    problem, networks = first_fits(problem, data, rng, progresses, no_search, search_first=False)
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
    return Updating(outcome.problem.at(estimates), data, rng, _progresses(outcome.problem, report))
