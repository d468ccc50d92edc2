"""The methods: the solver, a network, and the equations as a prior."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.scaling import first_frame
from pdeinfer.backends.pinn.training.rounds import TRAINING_BUDGET, Budget
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import median, merged
from pdeinfer.methods.accuracy import held_to
from pdeinfer.methods.choice import BY_NETWORK, Choice, choose, network_refusal
from pdeinfer.methods.network import network_methods
from pdeinfer.methods.network.first_fit import first_fits, second_opinion
from pdeinfer.methods.network.linearisation import levelled_fields
from pdeinfer.methods.network.summarise import summarise
from pdeinfer.methods.network.updating import Updated, Updating
from pdeinfer.methods.solver import function_fit, solver_method
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.interfaces import is_plain
from pdeinfer.model.analysis.structure import floating_fields
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.detail import LEAST_ROWS, fit_detail
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior, TangentMixture
from pdeinfer.outcomes.unfinished import in_training
from pdeinfer.priors.function_bases import FEW_WAVES, first_bases
from pdeinfer.uncertainty.assessment import TOO_NARROW

_WIDENED = " As the data contradicts the equations, the intervals were widened to allow for model error."
_DETAILED = " The measured fields also follow fine detail that neighbouring rows agree on."
_MOST_FOR_MODEL_ERROR = 3  # coordinates. With more, a network would take far longer than the fit.


@dataclass(frozen=True)
class Run:
    """With no data, the physics is solved alone."""

    problem: Problem
    data: Measurements
    method: str
    rng: np.random.Generator
    budgets: Sequence[Budget]  # for each experiment
    accuracy: float | None = None  # that was asked for

    def outcome(self) -> Outcome:
        choice = choose(self.problem, self.method, bool(self.data))
        if not self.data:
            found = self._follow(choice, self._solve_by_solver, self._solve_by_network)
            return held_to(self.accuracy, found) if self.accuracy else found
        deadline.checkpoint(partial(in_training, self.problem, self.budgets, choice.method, choice.reason))
        if choice.method == "prior":
            return self._fit_by_prior(choice.reason)
        return self._follow(choice, self._fit_by_solver, self._fit_by_network)

    def _follow(
        self, choice: Choice, by_solver: Callable[[str], Outcome], by_network: Callable[[str], Outcome]
    ) -> Outcome:
        if choice.method == "pinn":
            return by_network(choice.reason)
        first = by_solver(choice.reason)
        if first.is_resolved or not choice.may_fall_back:
            return first
        deadline.checkpoint(lambda: first)
        second = by_network(f"{BY_NETWORK}, since the solver did not converge.")
        return second if second.findings.converged else first

    def _solve_by_solver(self, reason: str) -> Outcome:
        found = [
            solver_method.solve(own, self.accuracy, self.budgets[0].report)
            for own in self.problem.experiments
        ]
        return self._solved(found, "solver", reason)

    def _solve_by_network(self, reason: str) -> Outcome:
        pairs = zip(self.problem.experiments, self.budgets, strict=True)
        solve = partial(network_methods.solve_to, self.accuracy) if self.accuracy else network_methods.solve
        return self._solved([solve(own, self.rng, budget) for own, budget in pairs], "pinn", reason)

    def _solved(self, found: Sequence[tuple[Posterior, Findings]], method: str, reason: str) -> Outcome:
        posteriors, findings = zip(*found, strict=True)
        joined = merged(self.problem, findings)
        return Outcome(self.problem, posteriors, joined, method, reason, is_resolved=joined.converged)

    def _fit_by_solver(self, reason: str) -> Outcome:
        by_constants = partial(solver_method.fit, second_opinion=self._second_opinion())
        fit = function_fit.fit if self.problem.functions else by_constants
        found = fit(self.problem, self.data, reason, self.method == "auto", self.rng, self.budgets[0].report)
        if self.problem.functions:
            return replace(found, refit=self._functions_with_model_error)
        return replace(found, finish=self._with_model_error)

    def _second_opinion(self) -> Callable[[], Mapping[str, float]] | None:
        """An unmeasured field gives the search no smoothed data to start from. A network may help."""
        problem, floating = self.problem, floating_fields(self.problem)
        is_blind = any(
            name not in self.data.values and k not in floating for k, name in enumerate(problem.fields)
        )
        is_small = len(problem.coordinates) <= 2 and is_plain(problem)
        if not (is_blind and is_small and problem.unknowns):
            return None
        return partial(second_opinion, problem, self.data, self.rng, Budget(self.budgets[0].report))

    def _started(self, may_scan: bool) -> tuple[Problem, list[Network | None]]:
        """Values of the unknowns that fit roughly, and any networks that were trained on the way."""
        problem, data, rng, budgets = self.problem, self.data, self.rng, self.budgets
        if not problem.functions:
            return first_fits(problem, data, rng, budgets, may_scan)
        # Under `auto`, a network's turn comes only after the solver has failed.
        with suppress(NotApplicable):
            if self.method != "auto" and (found := self._fit_by_solver("")).findings.converged:
                return found.problem, [None]
        # With no prior on them yet, only a few waves can be trained.
        frame = first_frame(problem, {}, data.values, rng)
        spans = [
            (mean - scale, mean + scale) for mean, scale in zip(frame.offsets, frame.scales, strict=True)
        ]
        ranges = dict(zip(problem.fields, spans, strict=True)) | problem.domain
        problem = problem.with_bases(first_bases(problem, ranges, FEW_WAVES))
        problem, networks = first_fits(problem, data, rng, budgets, False)
        return problem.with_bases(first_bases(problem, ranges)), networks

    def _fit_by_network(self, reason: str) -> Outcome:
        data, rng, budgets, is_auto = self.data, self.rng, self.budgets, self.method == "auto"
        problem, networks = self._started(False)
        is_levelled = levelled_fields(problem, data) & set(floating_fields(problem))
        if all(map(is_complete, problem.experiments)) and not (is_levelled or problem.functions):
            found = network_methods.reduced(problem, networks, data, reason, is_auto, rng, budgets)
            return replace(found, finish=self._with_model_error)
        updating = Updating(problem, data, rng, budgets)
        done = updating.run(networks, False)
        if done.findings.physics_contradicted and done.findings.converged and is_auto:
            done, reason = updating.with_discrepancy(done, networks), reason + _WIDENED
        elif done.findings.physics_contradicted:
            done = replace(
                done, findings=replace(done.findings, warnings=(*done.findings.warnings, TOO_NARROW))
            )
        return updating.outcome(done, "pinn", reason)

    def _fit_by_prior(self, reason: str) -> Outcome:
        problem, networks = self.problem, list[Network | None]([None] * len(self.budgets))
        if problem.unknowns:
            problem, found = self._started(True)
            networks = networks if is_complete(problem) else found
        updating = Updating(problem, self.data, self.rng, self.budgets)
        return self._updated(updating, updating.run(networks, True), reason)

    def _updated(self, updating: Updating, done: Updated, reason: str) -> Outcome:
        def again(data: Measurements) -> Outcome:
            self.budgets[0].report("Updating with the data")
            new = replace(updating, data=data)
            return replace(self, data=data)._updated(new, new.again(done), reason)

        is_quick = not (self.problem.unknowns or self.data.has_formulas)
        found = updating.outcome(done, "prior", reason)
        return replace(found, finish=self._with_detail, again=again if is_quick else None)

    def _with_detail(self, outcome: Outcome) -> Outcome:
        """Where the data contradicts the equations, dense data may do so on fine scales too."""
        findings = outcome.findings
        if not (findings.physics_contradicted and findings.converged):
            return outcome
        each = zip(outcome.problem.experiments, self.data.parts, outcome.posteriors, strict=True)
        found = [self._detailed(own, rows, fit) for own, rows, fit in each if isinstance(fit, TangentMixture)]
        posteriors, noises, sizes = zip(*found, strict=True)
        wider = {name: math.hypot(findings.uncertainty[name], size) for name, size in median(sizes).items()}
        return replace(
            outcome,
            posteriors=posteriors,
            findings=replace(
                findings, noise=findings.noise | median(noises), uncertainty=findings.uncertainty | wider
            ),
            reason=outcome.reason + _DETAILED * bool(wider),
        )

    def _detailed(
        self, problem: Problem, data: Measurements, posterior: TangentMixture
    ) -> tuple[TangentMixture, dict[str, float], dict[str, float]]:
        """With the noise that is left of each field that has detail, and the size of that detail."""
        details, noise, sizes = {}, {}, {}
        for index, name in enumerate(problem.fields):
            if (rows := data.quantities.get(name)) is None or len(rows.values) < LEAST_ROWS:
                continue
            self.budgets[0].report(f"Looking for fine detail in {name}")
            residuals = rows.values - posterior.centre([problem.quantities[name]], rows.points)[0]
            if found := fit_detail(rows.points, residuals, rows.sd, self.rng):
                details[index], error = found
                sizes[name] = details[index].size((0,) * len(problem.coordinates))
                if np.isnan(rows.sd).all():
                    noise[name] = math.sqrt(max(error**2 - sizes[name] ** 2, error**2 / 4))
        noises = {name: np.full(len(posterior.weights), sd) for name, sd in noise.items()}
        return replace(posterior, details=details, noise={**posterior.noise, **noises}), noise, sizes

    def _with_model_error(self, outcome: Outcome) -> Outcome:
        """Where the data contradicts the equations, the fields follow it by the forcing prior."""
        if not self._needs_model_error(outcome):
            return outcome
        outcome = replace(outcome, reason=outcome.reason + _WIDENED)
        if not (done := self._model_error(self._updating_from(outcome), outcome.distribution)):
            return _as_written(outcome)
        kept = {
            name: getattr(done.findings, name) for name in ("noise", "departures", "moved", "uncertainty")
        }
        findings = replace(outcome.findings, **kept)
        posteriors = [summarise(last, self.rng) for last in done.lasts]
        outcome = replace(outcome, posteriors=posteriors, findings=findings, has_model_error=True)
        return self._with_detail(outcome)

    def _functions_with_model_error(self, outcome: Outcome) -> Outcome:
        """A function has taken up what it could of the model error, so it is estimated again beside that."""
        if not self._needs_model_error(outcome):
            return outcome
        updating = self._updating_from(outcome)
        if not (done := self._model_error(updating, None)):
            return _as_written(outcome)
        done = replace(done, findings=replace(done.findings, physics_contradicted=True))
        return updating.outcome(done, "prior", outcome.reason + _WIDENED)

    def _needs_model_error(self, outcome: Outcome) -> bool:
        return self.method == "auto" and outcome.findings.physics_contradicted and outcome.findings.converged

    def _updating_from(self, outcome: Outcome) -> Updating:
        estimates = outcome.distribution.transform.values(outcome.distribution.mean)
        return Updating(outcome.problem.at(estimates), self.data, self.rng, self.budgets)

    def _model_error(self, updating: Updating, distribution: Gaussian | None) -> Updated | None:
        """None if a network cannot represent the fields, or does not converge."""
        if len(self.problem.coordinates) > _MOST_FOR_MODEL_ERROR or network_refusal(self.problem):
            return None
        for budget in self.budgets:
            budget.spent = min(budget.spent, TRAINING_BUDGET / 4)
        done = updating.run([None] * len(self.budgets), True, distribution)
        return done if done.findings.converged else None


def _as_written(outcome: Outcome) -> Outcome:
    warning = "The fields are those of the equations as written. Their bands may be too narrow."
    findings = replace(outcome.findings, warnings=(*outcome.findings.warnings, warning))
    return replace(outcome, findings=findings)
