"""Run the chosen method, fall back to a network where that is allowed, and estimate any model discrepancy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.rounds import TRAINING_BUDGET, Budget
from pdeinfer.backends.pinn.training.unfinished import in_training
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import merged
from pdeinfer.methods.accuracy import require_accuracy
from pdeinfer.methods.choice import BY_NETWORK, Choice, choose, network_refusal
from pdeinfer.methods.fine_detail import with_detail
from pdeinfer.methods.network import network_methods
from pdeinfer.methods.network.first_fit import first_fits, joint_training_estimates
from pdeinfer.methods.network.linearisation import has_fitted_level
from pdeinfer.methods.network.summarise import summarise
from pdeinfer.methods.network.updating import Updated, Updating
from pdeinfer.methods.solver import function_fit, solver_method
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.interfaces import is_plain
from pdeinfer.model.analysis.structure import fields_up_to_a_constant
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.function_bases import SMALL_BASIS_SIZES, first_bases
from pdeinfer.progress import Report
from pdeinfer.scales.sizes import first_frame
from pdeinfer.uncertainty.assessment import TOO_NARROW

_WIDENED = " As the data contradicts the equations, the intervals were widened to allow for model error."
_AS_WRITTEN = "The fields are those of the equations as written. Their bands may be too narrow."
# With more coordinates than these, a network would take far longer than the solver's fit.
_MOST_COORDINATES_FOR_START = 2
_MOST_COORDINATES_FOR_DISCREPANCY = 3


@dataclass(frozen=True)
class Run:
    """One fit of a problem to its data or, with no data, one solution of its equations."""

    problem: Problem
    data: Measurements
    method: str  # that was asked for, which may be auto
    rng: np.random.Generator
    budgets: Sequence[Budget]  # for each experiment
    accuracy: float | None = None  # that was asked for

    def outcome(self) -> Outcome:
        choice = choose(self.problem, self.method, bool(self.data))
        if not self.data:
            solved = self._with_fallback(choice, self._solve_by_solver, self._solve_by_network)
            return require_accuracy(self.accuracy, solved) if self.accuracy else solved
        deadline.checkpoint(partial(in_training, self.problem, self.budgets, choice.method, choice.reason))
        if choice.method == "prior":
            return self._fit_by_prior(choice.reason)
        return self._with_fallback(choice, self._fit_by_solver, self._fit_by_network)

    @property
    def _is_auto(self) -> bool:
        return self.method == "auto"

    @property
    def _report(self) -> Report:
        return self.budgets[0].report

    def _no_networks(self) -> list[Network | None]:
        return [None] * len(self.budgets)

    def _with_fallback(
        self, choice: Choice, by_solver: Callable[[str], Outcome], by_network: Callable[[str], Outcome]
    ) -> Outcome:
        """Run the chosen back end. If the solver fails and the choice allows it, try a network."""
        if choice.method == "pinn":
            return by_network(choice.reason)
        solver_outcome = by_solver(choice.reason)
        if solver_outcome.is_resolved or not choice.may_fall_back:
            return solver_outcome
        deadline.checkpoint(lambda: solver_outcome)
        network_outcome = by_network(f"{BY_NETWORK}, since the solver did not converge.")
        return network_outcome if network_outcome.findings.converged else solver_outcome

    def _solve_by_solver(self, reason: str) -> Outcome:
        solutions = [
            solver_method.solve(experiment, self.accuracy, self._report)
            for experiment in self.problem.experiments
        ]
        return self._merged_solutions(solutions, "solver", reason)

    def _solve_by_network(self, reason: str) -> Outcome:
        solutions = []
        for experiment, budget in zip(self.problem.experiments, self.budgets, strict=True):
            if self.accuracy:
                solutions.append(network_methods.solve_to(self.accuracy, experiment, self.rng, budget))
            else:
                solutions.append(network_methods.solve(experiment, self.rng, budget))
        return self._merged_solutions(solutions, "pinn", reason)

    def _merged_solutions(
        self, solutions: Sequence[tuple[Posterior, Findings]], method: str, reason: str
    ) -> Outcome:
        posteriors, parts = zip(*solutions, strict=True)
        findings = merged(self.problem, parts)
        return Outcome(self.problem, posteriors, findings, method, reason, is_resolved=findings.converged)

    def _fit_by_solver(self, reason: str) -> Outcome:
        if self.problem.functions:
            outcome = function_fit.fit(self.problem, self.data, reason, self._is_auto, self.rng, self._report)
            return replace(outcome, refit=self._refit_with_discrepancy)
        outcome = solver_method.fit(
            self.problem, self.data, reason, self._is_auto, self.rng, self._report, self._start_from_network()
        )
        return replace(outcome, finish=self._fields_with_discrepancy)

    def _start_from_network(self) -> Callable[[], Mapping[str, float]] | None:
        """A way to get another start for the search, where an unmeasured field defeats gradient matching."""
        problem = self.problem
        up_to_a_constant = fields_up_to_a_constant(problem)
        has_unmeasured_field = any(
            name not in self.data.values and index not in up_to_a_constant
            for index, name in enumerate(problem.fields)
        )
        is_small = len(problem.coordinates) <= _MOST_COORDINATES_FOR_START and is_plain(problem)
        if not (has_unmeasured_field and is_small and problem.unknowns):
            return None
        return partial(joint_training_estimates, problem, self.data, self.rng, Budget(self._report))

    def _rough_fit(self, search_first: bool) -> tuple[Problem, list[Network | None]]:
        """The problem at values that fit roughly, and any networks that were trained on the way."""
        problem = self.problem
        if not problem.functions:
            return first_fits(problem, self.data, self.rng, self.budgets, search_first)
        # Under `auto`, a network's turn comes only after the solver has failed.
        if not self._is_auto:
            with suppress(NotApplicable):
                by_solver = self._fit_by_solver("")
                if by_solver.findings.converged:
                    return by_solver.problem, [None]
        frame = first_frame(problem, {}, self.data.values, self.rng)
        field_ranges = {
            name: (offset - scale, offset + scale)
            for name, offset, scale in zip(problem.fields, frame.offsets, frame.scales, strict=True)
        }
        ranges = field_ranges | problem.domain
        # With no prior on their coefficients yet, only a few basis functions can be trained.
        problem = problem.with_bases(first_bases(problem, ranges, SMALL_BASIS_SIZES))
        problem, networks = first_fits(problem, self.data, self.rng, self.budgets, search_first=False)
        return problem.with_bases(first_bases(problem, ranges)), networks

    def _fit_by_network(self, reason: str) -> Outcome:
        problem, networks = self._rough_fit(search_first=False)
        has_one_solution = all(is_complete(experiment) for experiment in problem.experiments)
        if has_one_solution and not (has_fitted_level(problem, self.data) or problem.functions):
            outcome = network_methods.fit_constants(
                problem, networks, self.data, reason, self._is_auto, self.rng, self.budgets
            )
            return replace(outcome, finish=self._fields_with_discrepancy)
        updating = Updating(problem, self.data, self.rng, self.budgets)
        updated = updating.run(networks, has_discrepancy=False)
        findings = updated.findings
        if findings.physics_contradicted and findings.converged and self._is_auto:
            updated = updating.with_discrepancy(updated, networks)
            reason += _WIDENED
        elif findings.physics_contradicted:
            updated = replace(updated, findings=_with_warning(findings, TOO_NARROW))
        return updating.outcome(updated, "pinn", reason)

    def _fit_by_prior(self, reason: str) -> Outcome:
        problem = self.problem
        networks = self._no_networks()
        if problem.unknowns:
            problem, trained = self._rough_fit(search_first=True)
            if not is_complete(problem):
                networks = trained
        updating = Updating(problem, self.data, self.rng, self.budgets)
        return self._prior_outcome(updating, updating.run(networks, has_discrepancy=True), reason)

    def _prior_outcome(self, updating: Updating, updated: Updated, reason: str) -> Outcome:
        """The outcome of the method `prior`, with a quick way to update it where there is one."""

        def with_other_rows(data: Measurements) -> Outcome:
            self._report("Updating with the data")
            other = replace(updating, data=data)
            return replace(self, data=data)._prior_outcome(other, other.again(updated), reason)

        has_quick_update = not (self.problem.unknowns or self.data.has_formulas)
        outcome = updating.outcome(updated, "prior", reason)
        return replace(outcome, finish=self._with_detail, again=with_other_rows if has_quick_update else None)

    def _with_detail(self, outcome: Outcome) -> Outcome:
        return with_detail(outcome, self.data, self.rng, self._report)

    def _fields_with_discrepancy(self, outcome: Outcome) -> Outcome:
        """After a lack of fit, let the fields follow the data by a model discrepancy. The estimates stay."""
        if not self._needs_discrepancy(outcome):
            return outcome
        outcome = replace(outcome, reason=outcome.reason + _WIDENED)
        updated = self._estimate_discrepancy(self._updating_from(outcome), outcome.distribution)
        if updated is None:
            return replace(outcome, findings=_with_warning(outcome.findings, _AS_WRITTEN))
        findings = replace(
            outcome.findings,
            noise=updated.findings.noise,
            departures=updated.findings.departures,
            moved=updated.findings.moved,
            uncertainty=updated.findings.uncertainty,
        )
        posteriors = [summarise(linearisation, self.rng) for linearisation in updated.linearisations]
        outcome = replace(outcome, posteriors=posteriors, findings=findings, has_model_error=True)
        return self._with_detail(outcome)

    def _refit_with_discrepancy(self, outcome: Outcome) -> Outcome:
        """An unknown function absorbs what it can of a model discrepancy, so both are estimated together."""
        if not self._needs_discrepancy(outcome):
            return outcome
        updating = self._updating_from(outcome)
        updated = self._estimate_discrepancy(updating, None)
        if updated is None:
            return replace(outcome, findings=_with_warning(outcome.findings, _AS_WRITTEN))
        updated = replace(updated, findings=replace(updated.findings, physics_contradicted=True))
        return updating.outcome(updated, "prior", outcome.reason + _WIDENED)

    def _needs_discrepancy(self, outcome: Outcome) -> bool:
        return self._is_auto and outcome.findings.physics_contradicted and outcome.findings.converged

    def _updating_from(self, outcome: Outcome) -> Updating:
        estimates = outcome.distribution.transform.values(outcome.distribution.mean)
        return Updating(outcome.problem.at(estimates), self.data, self.rng, self.budgets)

    def _estimate_discrepancy(self, updating: Updating, distribution: Gaussian | None) -> Updated | None:
        """The posterior with a discrepancy. None if no network can represent the fields or converges."""
        if len(self.problem.coordinates) > _MOST_COORDINATES_FOR_DISCREPANCY or network_refusal(self.problem):
            return None
        # However much the fit has spent, this step gets most of a full budget.
        for budget in self.budgets:
            budget.spent = min(budget.spent, TRAINING_BUDGET / 4)
        updated = updating.run(self._no_networks(), has_discrepancy=True, distribution=distribution)
        return updated if updated.findings.converged else None


def _with_warning(findings: Findings, warning: str) -> Findings:
    return replace(findings, warnings=(*findings.warnings, warning))
