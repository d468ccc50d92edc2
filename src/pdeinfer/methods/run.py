"""Run the chosen method, fall back to a network where that is allowed, and estimate any model discrepancy."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.galerkin import backend as galerkin
from pdeinfer.backends.galerkin.formulation import NotApplicable
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError, SolveFailed
from pdeinfer.estimate.pooled import merged, plausible
from pdeinfer.estimate.refinement import COST_TOLERANCE
from pdeinfer.estimate.search import Search
from pdeinfer.forward import ForwardModel
from pdeinfer.methods import constants, discrepancy, functions
from pdeinfer.methods.accuracy import require_accuracy
from pdeinfer.methods.choice import BY_NETWORK, Choice, choose
from pdeinfer.methods.fine_detail import with_detail
from pdeinfer.model import Problem
from pdeinfer.numerics.trust_region import minimise
from pdeinfer.observe.likelihood import Likelihood, data_scales
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.priors.parameters import Parameters
from pdeinfer.progress import Report

_AS_WRITTEN = "The fields are those of the equations as written. Their bands may be too narrow."
# An interval is not profiled if its half-width in the transformed parameters is below this.
_WALD_HALF_WIDTH = 0.05
# With more coordinates than these, a network would take far longer than the solver's fit.
_MOST_COORDINATES_FOR_DISCREPANCY = 3


@dataclass(frozen=True)
class Run:
    """One fit of a problem to its data or, with no data, one solution of its equations."""

    problem: Problem
    data: Measurements
    method: str  # that was asked for, which may be auto
    rng: np.random.Generator
    report: Report
    accuracy: float | None = None  # that was asked for

    def outcome(self) -> Outcome:
        choice = choose(self.problem, self.method, bool(self.data))
        if not self.data:
            solved = self._with_fallback(choice, self._solve_by_solver, self._solve_by_network)
            return require_accuracy(self.accuracy, solved) if self.accuracy else solved
        deadline.checkpoint(partial(self._not_started, choice))
        if choice.method == "prior":
            return self._fit_by_prior(choice.reason)
        return self._with_fallback(choice, self._fit_by_solver, self._fit_by_network)

    @property
    def _is_auto(self) -> bool:
        return self.method == "auto"

    def _not_started(self, choice: Choice) -> Outcome:
        """The guesses, and no fields."""
        posteriors = [NoFields.of(experiment) for experiment in self.problem.experiments]
        findings = without_intervals(self.problem, self.problem.values)
        return Outcome(self.problem, posteriors, findings, choice.method, choice.reason)

    def _with_fallback(
        self, choice: Choice, by_solver: Callable[[str], Outcome], by_network: Callable[[str], Outcome]
    ) -> Outcome:
        """Run the chosen back end. If the solver fails and the choice allows it, try a network."""
        if choice.method == "pinn":
            return by_network(choice.reason)
        solver_outcome = by_solver(choice.reason)
        if solver_outcome.is_resolved or not choice.may_fall_back:
            return solver_outcome
        try:
            network_outcome = by_network(f"{BY_NETWORK}, since the solver did not converge.")
        except deadline.OutOfTime:
            raise deadline.OutOfTime(lambda: solver_outcome) from None
        return network_outcome if network_outcome.findings.converged else solver_outcome

    def _solve_by_solver(self, reason: str) -> Outcome:
        try:
            solutions = [
                galerkin.solve(experiment, self.accuracy, self.rng, self.report)
                for experiment in self.problem.experiments
            ]
        except SolveFailed:
            return self._unsolved(reason)
        return self._merged_solutions(solutions, "solver", reason)

    def _solve_by_network(self, reason: str) -> Outcome:
        solutions = [
            pinn.solve(experiment, self.accuracy, self.rng, self.report)
            for experiment in self.problem.experiments
        ]
        return self._merged_solutions(solutions, "pinn", reason)

    def _merged_solutions(
        self, solutions: Sequence[tuple[Posterior, Findings]], method: str, reason: str
    ) -> Outcome:
        posteriors, parts = zip(*solutions, strict=True)
        findings = merged(self.problem, parts)
        return Outcome(self.problem, posteriors, findings, method, reason, is_resolved=findings.converged)

    def _unsolved(self, reason: str) -> Outcome:
        where = " at any values that it tried" if self.problem.unknowns else ""
        warning = (
            f"The solver found no solution{where}. "
            "The problem may be beyond its limits of work, or the solution may blow up. "
            "Try a shorter domain, or --method pinn."
        )
        findings = without_intervals(self.problem, {}, [warning])
        return replace(self._not_started(Choice("solver", reason)), findings=findings, is_resolved=False)

    def _coarse_search(self) -> Search:
        model = galerkin.forward_model(self.problem, self.report)
        return constants.coarse_search(self.problem, model, self.data, self.rng, self.report)

    def _build(self, parameters: Parameters, accuracy: float) -> ForwardModel:
        return galerkin.forward_model(parameters.problem, self.report, parameters.discrepancies, accuracy)

    def _fit_by_solver(self, reason: str) -> Outcome:
        search = self._coarse_search()
        if search.best is None:
            return self._unsolved(reason)
        unfitted = self._not_started(Choice("solver", reason))
        try:
            if self.problem.functions:
                outcome = functions.fit(
                    unfitted, self._build, search, self.data, self._is_auto, self.rng, self.report
                )
                return replace(outcome, refit=self._refit_with_discrepancy)
            likelihood = replace(search.likelihood, data=self.data)
            outcome = constants.fit(
                unfitted,
                likelihood,
                search.best.z,
                search.optima,
                self._is_auto,
                _WALD_HALF_WIDTH,
                self.rng,
                self.report,
            )
        except SolveFailed:
            return self._unsolved(reason)
        return replace(constants.with_verdict(outcome, search), finish=self._fields_with_discrepancy)

    def _search_by_solver(self) -> Problem | None:
        """The problem at the values that the solver finds, as a start for a network."""
        if not self.problem.functions:
            with suppress(NotApplicable):
                search = self._coarse_search()
                if search.best:
                    return self.problem.at(search.likelihood.transform.values(search.best.z))
            return None
        # Under `auto`, a network's turn comes only after the solver has failed.
        if not self._is_auto:
            with suppress(NotApplicable):
                by_solver = self._fit_by_solver("")
                if by_solver.findings.converged:
                    return by_solver.problem
        return None

    def _fit_by_network(self, reason: str) -> Outcome:
        problem, data, rng = self.problem, self.data, self.rng
        if not pinn.has_forward_model(problem, data):
            return pinn.fit(problem, data, reason, self._is_auto, rng, self.report, self._search_by_solver)
        model, values = pinn.forward_model(problem, data, reason, rng, self.report, self._search_by_solver)
        transform = plausible(problem.at(values), data, rng).transform
        likelihood = Likelihood(model, data, transform, data_scales(data), problem)
        unfitted = self._not_started(Choice("pinn", reason))
        try:
            start = minimise(
                likelihood, likelihood(transform.of(values)), likelihood.box, 10 * COST_TOLERANCE, 20
            )
        except SolveFailed:
            raise InputError(
                "a measured definition has no value for the fields that were found. Give closer guesses."
            ) from None
        outcome = constants.fit(
            unfitted,
            likelihood,
            start.z,
            (),
            self._is_auto,
            pinn.WALD_HALF_WIDTH,
            rng,
            self.report,
            may_split=False,
        )
        return replace(outcome, finish=self._fields_with_discrepancy)

    def _fit_by_prior(self, reason: str) -> Outcome:
        outcome = pinn.fit_by_prior(
            self.problem, self.data, reason, self.rng, self.report, self._search_by_solver
        )
        return self._to_be_detailed(outcome)

    def _to_be_detailed(self, outcome: Outcome) -> Outcome:
        """Make the fine detail the last step of this outcome, and of any update of it to other rows."""

        def again(data: Measurements) -> Outcome:
            assert outcome.again
            return replace(self, data=data)._to_be_detailed(outcome.again(data))

        return replace(outcome, finish=self._with_detail, again=again if outcome.again else None)

    def _with_detail(self, outcome: Outcome) -> Outcome:
        return with_detail(outcome, self.data, self.rng, self.report)

    def _fields_with_discrepancy(self, outcome: Outcome) -> Outcome:
        """After a lack of fit, let the fields follow the data by a model discrepancy. The estimates stay."""
        if not self._needs_discrepancy(outcome):
            return outcome
        outcome = replace(outcome, reason=outcome.reason + pinn.WIDENED)
        if outcome.method == "solver" and len(self.problem.coordinates) <= _MOST_COORDINATES_FOR_DISCREPANCY:
            with suppress(SolveFailed):
                return self._with_detail(
                    discrepancy.with_corrected_fields(
                        outcome, self.data, galerkin.discrepancy, self._build, self.rng
                    )
                )
        elif self._can_have_discrepancy:
            revised = pinn.fields_with_discrepancy(outcome, self.data, self.rng, self.report)
            if revised:
                return self._with_detail(revised)
        return replace(outcome, findings=_with_warning(outcome.findings, _AS_WRITTEN))

    def _refit_with_discrepancy(self, outcome: Outcome) -> Outcome:
        """An unknown function absorbs what it can of a model discrepancy, so both are estimated together."""
        if not self._needs_discrepancy(outcome):
            return outcome
        if len(self.problem.coordinates) <= _MOST_COORDINATES_FOR_DISCREPANCY:
            with suppress(SolveFailed):
                widened = replace(outcome, reason=outcome.reason + pinn.WIDENED)
                return functions.refit_with_discrepancy(
                    widened, self.data, galerkin.discrepancy, self._build, self.rng, self.report
                )
        return replace(outcome, findings=_with_warning(outcome.findings, _AS_WRITTEN))

    def _needs_discrepancy(self, outcome: Outcome) -> bool:
        return self._is_auto and outcome.findings.physics_contradicted and outcome.findings.converged

    @property
    def _can_have_discrepancy(self) -> bool:
        is_small = len(self.problem.coordinates) <= _MOST_COORDINATES_FOR_DISCREPANCY
        return is_small and not pinn.refusal(self.problem)


def _with_warning(findings: Findings, warning: str) -> Findings:
    return replace(findings, warnings=(*findings.warnings, warning))
