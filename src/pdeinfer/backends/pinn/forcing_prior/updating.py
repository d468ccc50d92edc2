"""Bayesian updating of a whole problem: its experiments, their unknowns, and any formulas for the noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.errors import errors_of, fitted_values, with_noise_at_limits
from pdeinfer.backends.pinn.forcing_prior.findings import describe, revised
from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation, LinearProblem, levelled_fields
from pdeinfer.backends.pinn.forcing_prior.pooling import Assumptions, JointPosterior, joint_posterior
from pdeinfer.backends.pinn.forcing_prior.relinearisation import Step, relinearise
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.representation.network import Network, recut
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.error_model import INDEPENDENT
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.departures import quantity_scales
from pdeinfer.estimate.options import ERROR_FITS
from pdeinfer.estimate.pooled import merged, plausible
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.experiments import within
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.observe.family.averaging import Average, with_models
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.observe.noise import Noise, filled, trials
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.errors import have_same_errors
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import with_noise
from pdeinfer.uncertainty.marginals import covering_gaussian, with_intervals

_CLEAR_SIGN = 3  # a mean has a sign of its own if it is so many standard deviations from zero
_TINY = 1e-300


@dataclass(frozen=True)
class Updated:
    """The posterior of a whole problem."""

    posterior: JointPosterior
    assumptions: Assumptions
    findings: Findings  # about the fields and the noise
    noise: Noise | None  # the fitted formulas for the noise
    data: Measurements  # with the errors that were found
    working: Measurements  # and with those that the posterior assumes

    @property
    def linearisations(self) -> list[Linearisation]:
        return self.posterior.linearisations

    @property
    def unknowns(self) -> Gaussian:
        """Their posterior, if they were estimated."""
        deviations = np.vstack(list(self.posterior.deviations))
        return covering_gaussian(self.assumptions.transform, self.posterior.mean, deviations)


@dataclass(frozen=True)
class Updating:
    """The steps that update the physics-informed prior of a problem with its data."""

    problem: Problem
    data: Measurements
    rng: np.random.Generator
    progresses: Sequence[Progress]  # for each experiment

    def run(
        self, networks: Sequence[Network | None], has_discrepancy: bool, distribution: Gaussian | None = None
    ) -> Updated:
        """The posterior of what the equations leave open and, with `has_discrepancy`, get wrong.

        Without a `distribution` of the unknowns, they are estimated too.
        """
        if distribution is None and self.problem.unknowns:
            transform = plausible(self.problem, self.data, self.rng).transform
        else:
            transform = (distribution or Gaussian.none()).transform
        return self._run(networks, Assumptions(has_discrepancy, transform, distribution))

    def _run(self, networks: Sequence[Network | None], assumptions: Assumptions) -> Updated:
        rng = self.rng
        arguments = zip(self.problem.experiments, self.data.parts, networks, self.progresses, strict=True)
        problems = []
        for experiment, rows, network, progress in arguments:
            trained = recut(network, experiment) if network else None
            if trained is None:
                physics = PhysicsTraining(experiment, TRAINING_TOLERANCE, rng, progress, rows.values)
                trained = physics.run().network
            scales = quantity_scales(experiment, rows, trained.frame, trained.evaluate)
            problems.append(self._linear_problem(Step(experiment, trained, []), rows, scales, assumptions))
        first = joint_posterior(problems, assumptions, rng)
        last, shifts = self._relinearised(first, assumptions)

        noise = None
        data = self.data
        if self.data.has_formulas:
            # Iteratively reweighted least squares, with one more linearisation once the weights are close.
            last = self._reweighted(self._reweighted(last, assumptions), assumptions)
            last, shifts = self._relinearised(last, assumptions)
            data = filled(self.data, self._fit_noise(last.linearisations))
            last = self._with_data(last, data.parts, assumptions)

        found = Average(data, data)
        # A fit that was given the unknowns was given the errors too.
        if data and not assumptions.known:
            assumed = data
            found, data, first, last = self._with_learned_errors(data, first, last, assumptions)
            if data is not assumed:
                last, shifts = self._relinearised(last, assumptions)
        probable = self._with_errors_of(found.probable, last)
        if self.data.has_formulas:
            noise = replace(self, data=probable)._fit_noise(last.linearisations)
            noise.check()
            first = self._with_data(first, [part.data for part in last.linearisations], assumptions)
        self.progresses[0].report("Summing up")
        triples = zip(first.linearisations, last.linearisations, shifts, strict=True)
        findings = merged(self.problem, [describe(*triple, rng) for triple in triples])
        if found.log_bayes_factor is not None and found.log_bayes_factor < 0:
            # Errors that the discrepancy was not weighed against explain the residuals better.
            findings = replace(findings, physics_contradicted=False)
        return Updated(last, assumptions, findings, noise, probable, data)

    def _with_learned_errors(
        self, data: Measurements, first: JointPosterior, last: JointPosterior, assumptions: Assumptions
    ) -> tuple[Average, Measurements, JointPosterior, JointPosterior]:
        """Learn the errors and update by turns. Returns what was found and assumed, and both posteriors."""
        found = Average(data, data)
        has_one_solution = all(is_complete(experiment) for experiment in self.problem.experiments)
        for _ in range(ERROR_FITS.max_rounds_of_priors):
            self.progresses[0].report("Learning the errors")
            found = errors_of(self.problem, data, first.linearisations, last.linearisations, found, self.rng)
            if have_same_errors(data, found.working):
                break
            data = found.working
            parts = with_noise_at_limits(data, last.linearisations).parts
            is_first = last is first
            last = self._with_data(last, parts, assumptions)
            # Only the one solution of the equations is weighed against the data.
            if has_one_solution:
                first = last if is_first else self._with_data(first, parts, assumptions)
        return found, data, first, last

    def _with_errors_of(self, other: Measurements, posterior: JointPosterior) -> Measurements:
        """The data with the errors of `other`, about the posterior's mean."""
        if all(errors == INDEPENDENT for errors in other.errors.values()):
            return replace(self.data, errors=other.errors)
        return with_models(self.data, other.errors, fitted_values(self.data, posterior.linearisations))

    def again(self, earlier: Updated) -> Updated:
        """Update a fit with no unknowns to nearly the same rows, without linearising again."""
        working = with_noise_at_limits(
            self._with_errors_of(earlier.working, earlier.posterior), earlier.linearisations
        )
        posterior = self._with_data(earlier.posterior, working.parts, earlier.assumptions)
        parts = [revised(earlier.findings, last, self.rng) for last in posterior.linearisations]
        findings = replace(merged(self.problem, parts), warnings=earlier.findings.warnings)
        return replace(
            earlier,
            posterior=posterior,
            findings=findings,
            data=self._with_errors_of(earlier.data, posterior),
        )

    def widened(self, exact: Updated, networks: Sequence[Network | None], reason: str) -> Outcome:
        """Keep the estimates of `exact`, with intervals that also span the posterior with a discrepancy.

        The covariance is the sum of the two, plus the outer product of the difference of their means. What
        the equations leave open absorbs most of a misfit, so the residuals alone would understate it.
        """
        narrow = exact.unknowns
        transform = narrow.transform
        estimates = transform.values(transform.clip(narrow.mean))
        # Both posteriors have the same transform, so that their covariances can be added.
        inexact = replace(self, problem=self.problem.at(estimates))._run(
            networks, Assumptions(True, transform)
        )
        wide = inexact.unknowns
        bias = transform.clip(wide.mean) - narrow.mean
        factor = np.vstack([narrow.factor, wide.factor, bias])
        inexact = replace(inexact, findings=replace(inexact.findings, physics_contradicted=True))
        return self.outcome(inexact, "pinn", reason, Gaussian(transform, narrow.mean, factor))

    def outcome(
        self, updated: Updated, method: str, reason: str, unknowns: Gaussian | None = None
    ) -> Outcome:
        """`unknowns` replaces their posterior in the intervals."""
        findings = with_intervals(self.problem, unknowns or updated.unknowns, updated.findings)
        findings = with_noise(self.problem, findings, updated.noise)
        posteriors = [summarise(last, self.rng) for last in updated.linearisations]
        return Outcome(
            self.problem,
            posteriors,
            findings,
            method,
            reason,
            sampled=partial(self._by_nuts, updated),
            data=updated.data,
            has_discrepancy=updated.assumptions.has_discrepancy,
        )

    def _by_nuts(self, updated: Updated, outcome: Outcome) -> Outcome:
        """Draw the hyperparameters of all experiments by NUTS. Given those, the coefficients are Gaussian."""
        model = updated.posterior.model
        report = self.progresses[0].report
        chains, statistics = nuts.of_hyperparameters(model, updated.posterior.particles, self.rng, report)
        draws = chains.reshape(-1, chains.shape[-1])
        problems = [last.linear for last in updated.linearisations]
        posterior = joint_posterior(
            problems, updated.assumptions, self.rng, [draws[:, part] for part in model.parts]
        )

        hyperparameters = {}
        for experiment, linear, part in zip(self.problem.experiments, problems, model.parts, strict=True):
            for name, values in linear.hyperposterior.hyperprior.named(
                chains[..., part], linear.scales
            ).items():
                hyperparameters[within(name, experiment.name) if experiment.name else name] = values
        z = posterior.mean + posterior.deviations[:, 0]
        samples = nuts.Sampled(z.reshape(*chains.shape[:2], z.shape[1]), hyperparameters, statistics)
        posteriors = [summarise(last, self.rng) for last in posterior.linearisations]
        return nuts.reported(replace(outcome, posteriors=posteriors), updated.assumptions.transform, samples)

    def _linear_problem(
        self, step: Step, rows: Measurements, scales: Mapping[str, float], assumptions: Assumptions
    ) -> LinearProblem:
        problem, fields, sites = step
        levelled = levelled_fields(problem, rows)
        is_step = bool(sites and rows)
        response = NetworkResponse(
            problem, fields, self.rng, levelled, sites, is_step, assumptions.prior(problem)
        )
        return LinearProblem.of(response, rows, scales, assumptions.has_discrepancy, self.rng)

    def _relinearised(
        self, first: JointPosterior, assumptions: Assumptions
    ) -> tuple[JointPosterior, list[float]]:
        def update(steps: Sequence[Step]) -> JointPosterior:
            problems = [
                self._linear_problem(step, part.data, part.scales, assumptions)
                for step, part in zip(steps, first.linearisations, strict=True)
            ]
            return joint_posterior(problems, assumptions, self.rng)

        return relinearise(first, update, self.rng, self.progresses)

    def _with_data(
        self, posterior: JointPosterior, data: Sequence[Measurements], assumptions: Assumptions
    ) -> JointPosterior:
        """The posterior for other data, under the same linearisations."""
        problems = [
            LinearProblem.of(part.response, rows, part.scales, assumptions.has_discrepancy, self.rng)
            for part, rows in zip(posterior.linearisations, data, strict=True)
        ]
        return joint_posterior(problems, assumptions, self.rng)

    def _reweighted(self, posterior: JointPosterior, assumptions: Assumptions) -> JointPosterior:
        """Fit the formulas for the noise, and update again with the noise that they give each row."""
        noise = self._fit_noise(posterior.linearisations)
        return self._with_data(posterior, filled(self.data, noise).parts, assumptions)

    def _fit_noise(self, linearisations: Sequence[Linearisation]) -> Noise:
        """Fit the formulas for the noise to the residuals.

        A formula is evaluated at the posterior root mean square of the signal, which is not zero where the
        mean happens to be.
        """
        data = self.data
        means = {name: np.empty(len(measured)) for name, measured in data.values.items()}
        signals = {name: np.empty(len(measured)) for name, measured in data.values.items()}
        mean_leverage = 0.0
        for index, linearisation in enumerate(linearisations):
            for name, rows in linearisation.data.quantities.items():
                mean = linearisation.fields.evaluate([linearisation.fitted.quantities[name]], rows.points)[0]
                sd = linearisation.sds(name, rows.points)
                # The sign of a mean that is lost in its band is that of the signal as a whole.
                sign = np.where(np.abs(mean) > _CLEAR_SIGN * sd, np.sign(mean), np.sign(mean.sum()))
                means[name][data.rows(name, index)] = mean
                signals[name][data.rows(name, index)] = sign * np.hypot(mean, sd)
                noise = np.where(np.isnan(rows.sd), np.median(linearisation.noise[name]), rows.sd)
                leverages = np.minimum(sd / (noise + _TINY), 1) ** 2
                mean_leverage += np.sum(leverages) / len(data)
        floors = {name: TRAINING_TOLERANCE / 3 * scale for name, scale in data_scales(data).items()}
        values = {name: value for part in linearisations for name, value in part.fitted.values.items()}
        return Noise(self.problem, trials(self.problem, data, means, floors, signals), values, mean_leverage)
