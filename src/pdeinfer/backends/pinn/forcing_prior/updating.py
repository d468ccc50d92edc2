"""Bayesian updating of a whole problem: its experiments, their unknowns, and any formulas for the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.forcing_prior import shared_unknowns
from pdeinfer.backends.pinn.forcing_prior.findings import describe, revised
from pdeinfer.backends.pinn.forcing_prior.linearisation import Assumptions, Linearisation, first_linearisation
from pdeinfer.backends.pinn.forcing_prior.relinearisation import relinearise
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import median, merged, plausible
from pdeinfer.model import Problem
from pdeinfer.model.experiments import within
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.observe.noise import Noise, filled, trials
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import with_noise
from pdeinfer.uncertainty.curvature import BROAD_PRIOR_SD
from pdeinfer.uncertainty.moments import Moments, with_unknowns

_CLEAR_SIGN = 3  # a mean has a sign of its own if it is so many standard deviations from zero
_TINY = 1e-300


@dataclass(frozen=True)
class Updated:
    """The posterior of a whole problem."""

    linearisations: list[Linearisation]  # the final one of each experiment
    findings: Findings  # about the fields and the noise
    transform: Transform
    unknowns: Moments  # of the transformed parameters
    noise: Noise | None  # the fitted formulas for the noise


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
        return self._run(networks, has_discrepancy, distribution, transform)

    def _run(
        self,
        networks: Sequence[Network | None],
        has_discrepancy: bool,
        distribution: Gaussian | None,
        transform: Transform,
    ) -> Updated:
        problem = self.problem
        rng = self.rng
        firsts = []
        lasts = []
        shifts = []
        for experiment, rows, network, progress in zip(
            problem.experiments, self.data.parts, networks, self.progresses, strict=True
        ):
            if distribution is None:
                assumptions = Assumptions.with_broad_prior(
                    transform.only(experiment.unknowns), has_discrepancy
                )
            else:
                assumptions = Assumptions.with_prior(distribution.of(experiment.unknowns), has_discrepancy)
            first = first_linearisation(experiment, rows, rng, progress, assumptions, network)
            last, shift = relinearise(first, rng, progress)
            firsts.append(first)
            lasts.append(last)
            shifts.append(shift)

        if self.data.has_formulas:
            # Iteratively reweighted least squares, with one more linearisation once the weights are close.
            lasts = self._reweighted(self._reweighted(lasts))
            for index, progress in enumerate(self.progresses):
                lasts[index], shifts[index] = relinearise(lasts[index], rng, progress)
            lasts = self._reweighted(lasts)
        self.progresses[0].report("Summing up")
        noise = None
        if self.data.has_formulas:
            noise = self._fit_noise(lasts)
            noise.check()
            firsts = [first.with_data(last.data, rng) for first, last in zip(firsts, lasts, strict=True)]
        findings = [
            describe(first, last, shift, rng)
            for first, last, shift in zip(firsts, lasts, shifts, strict=True)
        ]

        unknowns = shared_unknowns.moments_of_unknowns(lasts[0])
        is_estimating = distribution is None and bool(problem.unknowns)
        if is_estimating and len(lasts) > 1:
            unknowns, lasts = shared_unknowns.combine(problem, transform, lasts, rng, self.progresses)
            findings = [revised(part, last, rng) for part, last in zip(findings, lasts, strict=True)]
        return Updated(lasts, merged(problem, findings), transform, unknowns, noise)

    def again(self, earlier: Updated) -> Updated:
        """Update a fit with no unknowns to nearly the same rows, without linearising again."""
        lasts = self._with_data(earlier.linearisations, self.data)
        parts = [revised(earlier.findings, last, self.rng) for last in lasts]
        findings = replace(merged(self.problem, parts), warnings=earlier.findings.warnings)
        return replace(earlier, linearisations=lasts, findings=findings)

    def with_discrepancy(self, exact: Updated, networks: Sequence[Network | None]) -> Updated:
        """Keep the estimates of `exact`, with intervals that also span the posterior with a discrepancy.

        The covariance is the sum of the two, plus the outer product of the difference of their means. What
        the equations leave open absorbs most of a misfit, so the residuals alone would understate it.
        """
        transform = exact.transform
        estimates = transform.values(transform.clip(exact.unknowns.mean))
        # Both posteriors have the same transform, so that their covariances can be added.
        inexact = replace(self, problem=self.problem.at(estimates))._run(networks, True, None, transform)
        bias = transform.clip(inexact.unknowns.mean) - exact.unknowns.mean
        covariance = exact.unknowns.covariance + inexact.unknowns.covariance + np.outer(bias, bias)
        findings = replace(inexact.findings, physics_contradicted=True)
        return replace(inexact, findings=findings, unknowns=Moments(exact.unknowns.mean, covariance))

    def outcome(self, updated: Updated, method: str, reason: str) -> Outcome:
        findings = with_unknowns(self.problem, updated.transform, updated.unknowns, updated.findings)
        findings = with_noise(self.problem, findings, updated.noise)
        posteriors = [summarise(last, self.rng) for last in updated.linearisations]
        return Outcome(
            self.problem,
            posteriors,
            findings,
            method,
            reason,
            sampled=partial(self._by_nuts, updated),
            has_model_error=updated.linearisations[0].assumptions.has_discrepancy,
        )

    def _by_nuts(self, updated: Updated, outcome: Outcome) -> Outcome:
        """Draw the hyperparameters of all experiments by NUTS. Given those, the coefficients are Gaussian."""
        transform = updated.transform
        prior = Gaussian.broad(transform, transform.clip(updated.unknowns.mean), BROAD_PRIOR_SD)
        model = shared_unknowns.joint_model(self.problem, updated.linearisations, prior)
        particles = [last.particles for last in updated.linearisations]
        chains, statistics = nuts.of_hyperparameters(model, particles, self.rng, self.progresses[0].report)
        draws = chains.reshape(-1, chains.shape[-1])

        resampled = []
        hyperparameters = {}
        for experiment, last, columns in zip(
            self.problem.experiments, updated.linearisations, model.parts, strict=True
        ):
            resampled.append(
                Linearisation(
                    last.response, last.data, last.scales, last.assumptions, self.rng, draws[:, columns]
                )
            )
            named = last.hyperposterior.hyperprior.named(chains[..., columns], last.scales)
            for name, values in named.items():
                full_name = within(name, experiment.name) if experiment.name else name
                hyperparameters[full_name] = values
        if model.size:
            coefficients = np.array([model.draw(draw, self.rng) for draw in draws])
            z = prior.mean + coefficients @ prior.factor
        else:
            first = resampled[0]
            z = first.response.coordinates(first.mean + first.deviations[:, 0])
        samples = nuts.Sampled(z.reshape(*chains.shape[:2], z.shape[1]), hyperparameters, statistics)
        posteriors = [summarise(linearisation, self.rng) for linearisation in resampled]
        return nuts.reported(replace(outcome, posteriors=posteriors), transform, samples)

    def _with_data(self, linearisations: Sequence[Linearisation], data: Measurements) -> list[Linearisation]:
        return [
            linearisation.with_data(rows, self.rng)
            for linearisation, rows in zip(linearisations, data.parts, strict=True)
        ]

    def _reweighted(self, linearisations: Sequence[Linearisation]) -> list[Linearisation]:
        """Fit the formulas for the noise, and update again with the noise that they give each row."""
        noise = self._fit_noise(linearisations)
        return self._with_data(linearisations, filled(self.data, noise))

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
        values = median([linearisation.fitted.values for linearisation in linearisations])
        return Noise(self.problem, trials(data, means, floors, signals), values, mean_leverage)
