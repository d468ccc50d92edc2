"""The forcing prior for a whole problem: its experiments, their unknowns, and any formulas for the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import median, merged, plausible, positions
from pdeinfer.methods.network import forcing_prior
from pdeinfer.methods.network.linearisation import Linearisation, Stance
from pdeinfer.methods.network.relinearisation import relinearise
from pdeinfer.methods.network.summarise import summarise
from pdeinfer.model import Problem
from pdeinfer.model.experiments import within
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.observe.noise import Noise, filled, trials
from pdeinfer.outcomes.findings import AIM, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.joint_model import Experiment, JointModel
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import with_noise
from pdeinfer.uncertainty.curvature import BROAD
from pdeinfer.uncertainty.moments import Moments, with_unknowns

_REWEIGHTINGS = 3


@dataclass(frozen=True)
class Updated:
    lasts: list[Linearisation]  # for each experiment
    findings: Findings  # of the fields and the noise
    transform: Transform
    unknowns: Moments
    noise: Noise | None


@dataclass(frozen=True)
class Updating:
    problem: Problem
    data: Measurements
    rng: np.random.Generator
    budgets: Sequence[Budget]

    def run(
        self, networks: Sequence[Network | None], has_discrepancy: bool, distribution: Gaussian | None = None
    ) -> Updated:
        """The posterior of what the physics leaves open and, with `doubt`, gets wrong.

        Without a `belief` of the unknowns, they are estimated too.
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
        problem, data, rng = self.problem, self.data, self.rng
        is_estimating = distribution is None and bool(problem.unknowns)
        firsts, settled = [], []
        for own, rows, network, budget in zip(
            problem.experiments, data.parts, networks, self.budgets, strict=True
        ):
            stance = (
                _broad(transform.only(own.unknowns), has_discrepancy)
                if distribution is None
                else _fixed(distribution.of(own.unknowns), has_discrepancy)
            )
            firsts.append(forcing_prior.begin(own, rows, rng, budget, stance, network))
            settled.append(relinearise(firsts[-1], rng, budget))

        noise = None
        for count in range(_REWEIGHTINGS * data.has_formulas):
            noise = self._noise([last for last, _ in settled])
            parts = zip(settled, filled(data, noise).parts, self.budgets, strict=True)
            again = [(last.again(rows, rng), gap, budget) for (last, gap), rows, budget in parts]
            settled = [
                relinearise(last, rng, budget) if count == 1 else (last, gap) for last, gap, budget in again
            ]
        self.budgets[0].report("Summing up")
        lasts = [last for last, _ in settled]
        if noise:
            (noise := self._noise(lasts)).check()
            firsts = [first.again(last.data, rng) for first, last in zip(firsts, lasts, strict=True)]
        found = [forcing_prior.describe(first, *own, rng) for first, own in zip(firsts, settled, strict=True)]

        unknowns = _gaussian(lasts[0])
        if is_estimating and len(lasts) > 1:
            unknowns, lasts = self._shared(transform, lasts)
            found = [forcing_prior.revised(own, last, rng) for own, last in zip(found, lasts, strict=True)]
        return Updated(lasts, merged(problem, found), transform, unknowns, noise)

    def again(self, done: Updated) -> Updated:
        """A quick update of a fit with no unknowns to nearly the same rows."""
        lasts = [last.again(rows, self.rng) for last, rows in zip(done.lasts, self.data.parts, strict=True)]
        found = merged(self.problem, [forcing_prior.revised(done.findings, last, self.rng) for last in lasts])
        return replace(done, lasts=lasts, findings=replace(found, warnings=done.findings.warnings))

    def with_discrepancy(self, held: Updated, networks: Sequence[Network | None]) -> Updated:
        """The same estimates, with intervals that also span the posterior in which the physics may be wrong.

        What the physics leaves open absorbs most of a misfit, so the residuals would understate it.
        """
        values = held.transform.values(held.transform.clip(held.unknowns.mean))
        # Both posteriors are in the same coordinates, so that their covariances can be added.
        other = replace(self, problem=self.problem.at(values))._run(networks, True, None, held.transform)
        gap = held.transform.clip(other.unknowns.mean) - held.unknowns.mean
        covariance = held.unknowns.covariance + other.unknowns.covariance + np.outer(gap, gap)
        findings = replace(other.findings, physics_contradicted=True)
        return Updated(
            other.lasts, findings, held.transform, Moments(held.unknowns.mean, covariance), other.noise
        )

    def outcome(self, done: Updated, method: str, reason: str) -> Outcome:
        findings = with_unknowns(self.problem, done.transform, done.unknowns, done.findings)
        findings, posteriors = (
            with_noise(self.problem, findings, done.noise),
            [summarise(last, self.rng) for last in done.lasts],
        )
        return Outcome(
            self.problem,
            posteriors,
            findings,
            method,
            reason,
            sampled=partial(self._sampled, done),
            has_model_error=done.lasts[0].stance.has_discrepancy,
        )

    def _sampled(self, done: Updated, outcome: Outcome) -> Outcome:
        """The hyperparameters of all experiments by NUTS. Given those, the amplitudes are Gaussian."""
        prior = Gaussian.broad(done.transform, done.transform.clip(done.unknowns.mean), BROAD)
        model = self._joint_model(done.lasts, prior)
        particles = [last.particles for last in done.lasts]
        draws, statistics = nuts.of_hyperparameters(model, particles, self.rng, self.budgets[0].report)
        flat = draws.reshape(-1, draws.shape[-1])

        lasts, hyperparameters = [], {}
        for experiment, last, part in zip(self.problem.experiments, done.lasts, model.parts, strict=True):
            lasts.append(
                Linearisation(last.response, last.data, last.scales, last.stance, self.rng, flat[:, part])
            )
            for name, row in last.settings.hyperprior.named(draws[..., part], last.scales).items():
                hyperparameters[within(name, experiment.name) if experiment.name else name] = row
        if model.size:
            z = prior.mean + np.array([model.draw(setting, self.rng) for setting in flat]) @ prior.factor
        else:
            z = lasts[0].response.coordinates(lasts[0].mean + lasts[0].deviations[:, 0])
        found = nuts.Sampled(z.reshape(*draws.shape[:2], z.shape[1]), hyperparameters, statistics)
        posteriors = [summarise(last, self.rng) for last in lasts]
        return nuts.reported(replace(outcome, posteriors=posteriors), done.transform, found)

    def _joint_model(self, lasts: Sequence[Linearisation], prior: Gaussian) -> JointModel:
        """Each linearisation believes what the others say of the unknowns. Jointly, they need the prior."""
        if len(lasts) == 1 or not len(prior.transform):
            return JointModel([Experiment(last.settings, slice(0), []) for last in lasts], 0)
        experiments = []
        for problem, last in zip(self.problem.experiments, lasts, strict=True):
            indices = positions(self.problem, problem)
            # Under the prior the unknowns are independent, so its factor is diagonal.
            factor = prior.factor[np.ix_(indices, indices)]
            response = last.response.with_distribution(
                Gaussian(last.response.distribution.transform, prior.mean[indices], factor)
            )
            settings = Hyperposterior(
                LinearModel(response, last.data, last.scales), last.stance.has_discrepancy and bool(last.data)
            )
            experiments.append(Experiment(settings, response.unknowns, indices))
        return JointModel(experiments, len(prior.transform))

    def _noise(self, lasts: Sequence[Linearisation]) -> Noise:
        """A formula is read where the signal may well be, which is not at zero if its mean happens to be."""
        data, values = self.data, median([last.fitted.values for last in lasts])
        means, levels = ({name: np.empty(len(own)) for name, own in data.values.items()} for _ in range(2))
        used = 0.0
        for k, last in enumerate(lasts):
            for name, rows in last.data.quantities.items():
                mean, sd = (
                    last.fields.evaluate([last.fitted.quantities[name]], rows.points)[0],
                    last.sds(name, rows.points),
                )
                # The sign of a mean that is lost in its band is that of the signal as a whole.
                sign = np.where(np.abs(mean) > 3 * sd, np.sign(mean), np.sign(mean.sum()))
                means[name][data.rows(name, k)], levels[name][data.rows(name, k)] = (
                    mean,
                    sign * np.hypot(mean, sd),
                )
                noise = np.where(np.isnan(rows.sd), np.median(last.noise[name]), rows.sd)
                used += np.sum(np.minimum(sd / (noise + 1e-300), 1) ** 2) / len(data)
        floors = {name: AIM / 3 * scale for name, scale in data_scales(data).items()}
        return Noise(self.problem, trials(data, means, floors, levels), values, used)

    def _shared(
        self, transform: Transform, lasts: list[Linearisation]
    ) -> tuple[Moments, list[Linearisation]]:
        """Multiply what each experiment says of the unknowns, and update each with what the others say.

        It is one sweep of expectation propagation (Minka 2001).
        """
        owns, sites = (
            [positions(self.problem, own) for own in self.problem.experiments],
            list(map(_site, lasts)),
        )
        sums, counts = np.zeros((2, len(transform)))
        for own, last in zip(owns, lasts, strict=True):
            sums[own], counts[own] = sums[own] + last.response.coordinates(last.mean), counts[own] + 1
        prior = Gaussian.broad(transform, transform.clip(sums / counts), BROAD)
        precision = np.linalg.inv(prior.factor.T @ prior.factor)
        pull = precision @ prior.mean
        for own, (matrix, vector) in zip(owns, sites, strict=True):
            precision[np.ix_(own, own)] += matrix
            pull[own] += vector
        covariance, updated = np.linalg.inv(precision), []
        whole = Moments(covariance @ pull, covariance)
        for own, (matrix, vector), last, budget in zip(owns, sites, lasts, self.budgets, strict=True):
            marginal = np.linalg.inv(covariance[np.ix_(own, own)])
            others = np.linalg.inv(marginal - matrix)
            mean, factor = others @ (marginal @ whole.mean[own] - vector), np.linalg.cholesky(others).T
            distribution = Gaussian(last.response.distribution.transform, mean, factor)
            stance = _fixed(distribution, last.stance.has_discrepancy)
            told = Linearisation(
                last.response.with_distribution(distribution), last.data, last.scales, stance, self.rng
            )
            updated.append(relinearise(told, self.rng, budget)[0])
        return whole, updated


def _broad(transform: Transform, has_discrepancy: bool) -> Stance:
    return Stance(
        has_discrepancy,
        lambda at: Gaussian.broad(transform, transform.of(at.values), BROAD) if transform else None,
    )


def _fixed(distribution: Gaussian, has_discrepancy: bool) -> Stance:
    return Stance(has_discrepancy, lambda _: distribution)


def _gaussian(last: Linearisation) -> Moments:
    response = last.response
    draws = np.vstack(list(last.deviations[..., response.unknowns])) @ response.distribution.factor
    return Moments.spanning(
        response.coordinates(last.mean), draws, response.distribution.transform.is_basis_coefficient
    )


def _site(last: Linearisation) -> tuple[np.ndarray, np.ndarray]:
    """The precision that one experiment's data added to its belief, and that times where it points."""
    distribution, (mean, covariance) = last.response.distribution, _gaussian(last)
    white = np.linalg.inv(distribution.factor)
    variances, axes = np.linalg.eigh(white.T @ covariance @ white)
    gains = np.where(variances < 0.8, 1 / np.maximum(variances, 1e-24) - 1, 0)
    matrix = (white @ axes * gains) @ (white @ axes).T
    return matrix, matrix @ mean + white @ white.T @ (mean - distribution.mean)
