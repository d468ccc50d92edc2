"""All that the rest of the program asks of the separable network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.backends.separable import summary, windows
from pdeinfer.backends.separable.constants import Evidence
from pdeinfer.backends.separable.factors import Factors
from pdeinfer.backends.separable.network import Window
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.refinement import Refinement, WindowFit
from pdeinfer.backends.separable.training import State, Step
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import merged, plausible
from pdeinfer.forward import Solved
from pdeinfer.model import Face, Formula, Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.transform import Transform
from pdeinfer.observe.family.averaging import with_models
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.progress import Report
from pdeinfer.scales.sizes import scaled_frame
from pdeinfer.uncertainty.assessment import TOO_NARROW, WIDENED
from pdeinfer.uncertainty.marginals import with_intervals

REASON = " The network is separable, which allows it many weights."
_MANY_COORDINATES = 4


def suits(problem: Problem, data: Measurements) -> bool:
    """Whether the problem is smooth, and has more detail than a dense network could hold."""
    if len(problem.coordinates) < 2 or problem.functions or problem.noise_unknowns:
        return False
    if not all(map(_is_smooth, problem.experiments, data.parts)):
        return False
    if all(map(is_complete, problem.experiments)):
        return len(problem.coordinates) >= _MANY_COORDINATES
    return all(len(rows) >= SEPARABLE.min_values for rows in data.parts)


def _is_smooth(problem: Problem, data: Measurements) -> bool:
    """Whether nothing jumps, the domain is fixed, and the data is of values at points."""
    if problem.dimensions.scales or problem.description.geometry:
        return False
    if not all(isinstance(problem.quantities[name], Formula) for name in data.quantities):
        return False
    return all(
        not relation.events and (relation.place is None or isinstance(relation.place, Face | Hole))
        for relation in problem.relations
    )


def solve(problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report) -> Solved:
    """Solve one experiment without data, to any `accuracy` that is asked for. Raises `SolveFailed`."""
    tolerance = min(accuracy or math.inf, SEPARABLE.tolerance)
    outcome = Fitting(problem, "pinn", "", False, rng, report, tolerance).fit(Measurements())
    return Solved(outcome.posteriors[0], outcome.findings)


@dataclass(frozen=True)
class Fitting:
    """One fit of a problem by the method `pinn` or `prior`."""

    problem: Problem
    method: str
    reason: str
    may_widen: bool  # whether a lack of fit adds a model discrepancy to the method `pinn`
    rng: np.random.Generator
    report: Report
    tolerance: float = SEPARABLE.tolerance

    @property
    def may_have_discrepancy(self) -> bool:
        return self.may_widen or self.method == "prior"

    def fit(self, data: Measurements) -> Outcome:
        """Raises `SolveFailed`."""
        transform, z, _ = plausible(self.problem, data, self.rng)
        wholes = self._wholes(self.problem.at(transform.values(z)), data)
        factors = {name: factor for whole in wholes for name, factor in whole.factors.unknowns.items()}
        transform = Transform({**transform.unknowns, **factors}, transform.scale_of)
        z = np.append(z, np.zeros(len(factors)))
        fits: list[list[WindowFit]] = []
        refinement = self._refinement(wholes, fits)
        earlier = Evidence.none(len(z))
        for whole in wholes:
            fits.append([])
            for fit in windows.fitted_in_turn(whole, transform, z, earlier, refinement):
                fits[-1].append(fit)
            last = fits[-1][-1]
            z, earlier = last.state.z, last.state.earlier + last.evidence
        return self._outcome(data, wholes, fits)

    def _again(
        self, wholes: Sequence[Window], earlier: Sequence[Sequence[WindowFit]], data: Measurements
    ) -> Outcome:
        """Fit nearly the same rows, with the networks and the errors of an earlier fit."""
        wholes = [replace(whole, data=rows) for whole, rows in zip(wholes, data.parts, strict=True)]
        fits: list[list[WindowFit]] = []
        refinement = self._refinement(wholes, fits)
        for whole, of_experiment in zip(wholes, earlier, strict=True):
            fits.append([])
            for fit in of_experiment:
                before = fit.state.window
                window = whole if whole.time is None else whole.during(*before.ranges[whole.time])
                window = replace(
                    window, data=with_models(window.data, before.data.errors, window.data.values)
                )
                fits[-1].append(refinement.again(fit, replace(fit.state, window=window)))
        return self._outcome(data, wholes, fits)

    def _wholes(self, problem: Problem, data: Measurements) -> list[Window]:
        wholes = []
        for experiment, rows in zip(problem.experiments, data.parts, strict=True):
            frame = scaled_frame(experiment, {}, rows.values, self.rng)
            factors = Factors.of(experiment) if self.method == "prior" else Factors.none()
            wholes.append(Window(experiment, frame, experiment.domain.ends, rows, self.tolerance, factors))
        return wholes

    def _refinement(self, wholes: Sequence[Window], fits: Sequence[Sequence[WindowFit]]) -> Refinement:
        """Should time run out, the answer is the `fits` so far and the latest step."""

        def unfinished(step: Step, states: list[list]) -> Outcome:
            states[-1].append(step.state)
            posteriors: list[Posterior] = list(map(summary.without_bands, wholes, states))
            posteriors += [NoFields.of(whole.problem) for whole in wholes[len(states) :]]
            findings = without_intervals(self.problem, step.state.unknowns)
            return Outcome(self.problem, posteriors, findings, self.method, self.reason)

        def checkpoint(step: Step) -> None:
            deadline.checkpoint(partial(unfinished, step, [[fit.state for fit in each] for each in fits]))

        return Refinement(self.may_have_discrepancy, self.rng, self.report, checkpoint)

    def _outcome(
        self, data: Measurements, wholes: Sequence[Window], fits: Sequence[Sequence[WindowFit]]
    ) -> Outcome:
        self.report("Summing up")
        unknowns = windows.pooled(wholes, fits)
        posteriors, parts = zip(
            *(
                summary.solved(whole, each, unknowns, self.rng)
                for whole, each in zip(wholes, fits, strict=True)
            ),
            strict=True,
        )
        if self.method == "prior" and all(map(is_complete, self.problem.experiments)):
            parts = tuple(map(self._with_distances, wholes, posteriors, parts))
        findings = with_intervals(self.problem, unknowns, merged(self.problem, parts))
        means = data.joined(list(map(_fitted_values, wholes, posteriors)))
        errors = {name: model for each in fits for name, model in each[0].state.window.data.errors.items()}
        reason = self.reason
        if findings.physics_contradicted and self.method == "pinn":
            if self.may_widen:
                reason += WIDENED
            else:
                findings = replace(findings, warnings=(*findings.warnings, TOO_NARROW))
        return Outcome(
            self.problem,
            posteriors,
            findings,
            self.method,
            reason,
            distribution=unknowns.of(list(self.problem.unknowns)),
            again=partial(self._again, wholes, fits),
            data=with_models(data, errors, means),
            has_discrepancy=self.method == "prior" or (self.may_widen and findings.physics_contradicted),
        )

    def _with_distances(self, whole: Window, posterior: SolutionMixture, findings: Findings) -> Findings:
        """Add how far the data moved each field from the solution of the equations alone."""
        problem = whole.problem.at(posterior.best_values)
        alone = Window(problem, whole.frame, whole.ranges, Measurements(), SEPARABLE.unresolved)
        sizes = [SEPARABLE.first_size] * len(whole.ranges)
        unsolved = State.first(alone, sizes, Transform({}), np.empty(0), Evidence.none(0))
        # Its steps are no answer to the fit, should time run out.
        step, *_ = Refinement(False, self.rng, self.report, lambda step: None).refined(unsolved)
        solution = summary.without_bands(alone, [step.state])
        points = problem.extent.probes()
        fields = [problem.quantities[name] for name in problem.fields]
        distances = map(rms, posterior.centre(fields, points) - solution.centre(fields, points))
        return replace(findings, moved=dict(zip(problem.fields, map(float, distances), strict=True)))


def _fitted_values(whole: Window, posterior: Posterior) -> dict[str, np.ndarray]:
    quantities = whole.problem.quantities
    return {
        name: posterior.centre([quantities[name]], rows.points)[0]
        for name, rows in whole.data.quantities.items()
    }
