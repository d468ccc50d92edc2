"""The forcing prior for a whole problem: its experiments, their unknowns, and any formulas for the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.training.rounds import Effort
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import median, merged, plausible, positions
from pdeinfer.methods.network import forcing_prior
from pdeinfer.methods.network.linearisation import Linearisation, Stance
from pdeinfer.methods.network.relinearisation import settle
from pdeinfer.methods.network.summarise import summarise
from pdeinfer.model import Problem
from pdeinfer.model.experiments import within
from pdeinfer.model.gaussian import Belief
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.observe.noise import Noise, filled, trials
from pdeinfer.outcomes.findings import AIM, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.averaging import Settings
from pdeinfer.priors.joint_model import Experiment, JointModel
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import with_noise
from pdeinfer.uncertainty.curvature import BROAD
from pdeinfer.uncertainty.moments import Gaussian, with_unknowns

_REWEIGHTINGS = 3


@dataclass(frozen=True)
class Updated:
    lasts: list[Linearisation]  # for each experiment
    findings: Findings  # of the fields and the noise
    transform: Transform
    unknowns: Gaussian
    noise: Noise | None


@dataclass(frozen=True)
class Updating:
    problem: Problem
    data: Measurements
    rng: np.random.Generator
    efforts: Sequence[Effort]

    def run(self, networks: Sequence[Network | None], doubt: bool, belief: Belief | None = None) -> Updated:
        """The posterior of what the physics leaves open and, with `doubt`, gets wrong.

        Without a `belief` of the unknowns, they are estimated too.
        """
        if belief is None and self.problem.unknowns:
            transform = plausible(self.problem, self.data, self.rng).transform
        else:
            transform = (belief or Belief.none()).transform
        return self._run(networks, doubt, belief, transform)

    def _run(
        self, networks: Sequence[Network | None], doubt: bool, belief: Belief | None, transform: Transform
    ) -> Updated:
        problem, data, rng = self.problem, self.data, self.rng
        is_estimating = belief is None and bool(problem.unknowns)
        firsts, settled = [], []
        for own, rows, network, effort in zip(
            problem.experiments, data.parts, networks, self.efforts, strict=True
        ):
            stance = (
                _broad(transform.only(own.unknowns), doubt)
                if belief is None
                else _fixed(belief.of(own.unknowns), doubt)
            )
            firsts.append(forcing_prior.begin(own, rows, rng, effort, stance, network))
            settled.append(settle(firsts[-1], rng, effort))

        noise = None
        for count in range(_REWEIGHTINGS * data.has_formulas):
            noise = self._noise([last for last, _ in settled])
            parts = zip(settled, filled(data, noise).parts, self.efforts, strict=True)
            again = [(last.again(rows, rng), gap, effort) for (last, gap), rows, effort in parts]
            settled = [
                settle(last, rng, effort) if count == 1 else (last, gap) for last, gap, effort in again
            ]
        self.efforts[0].report("Summing up")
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

    def doubted(self, held: Updated, networks: Sequence[Network | None]) -> Updated:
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
            other.lasts, findings, held.transform, Gaussian(held.unknowns.mean, covariance), other.noise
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
            has_model_error=done.lasts[0].stance.doubt,
        )

    def _sampled(self, done: Updated, outcome: Outcome) -> Outcome:
        """The hyperparameters of all experiments by NUTS. Given those, the amplitudes are Gaussian."""
        prior = Belief.broad(done.transform, done.transform.clip(done.unknowns.mean), BROAD)
        model = self._joint_model(done.lasts, prior)
        particles = [last.particles for last in done.lasts]
        draws, statistics = nuts.of_hyperparameters(model, particles, self.rng, self.efforts[0].report)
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

    def _joint_model(self, lasts: Sequence[Linearisation], prior: Belief) -> JointModel:
        """Each linearisation believes what the others say of the unknowns. Jointly, they need the prior."""
        if len(lasts) == 1 or not len(prior.transform):
            return JointModel([Experiment(last.settings, slice(0), []) for last in lasts], 0)
        experiments = []
        for problem, last in zip(self.problem.experiments, lasts, strict=True):
            indices = positions(self.problem, problem)
            # Under the prior the unknowns are independent, so its factor is diagonal.
            factor = prior.factor[np.ix_(indices, indices)]
            response = last.response.believing(
                Belief(last.response.belief.transform, prior.mean[indices], factor)
            )
            settings = Settings(
                LinearModel(response, last.data, last.scales), last.stance.doubt and bool(last.data)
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
    ) -> tuple[Gaussian, list[Linearisation]]:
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
        prior = Belief.broad(transform, transform.clip(sums / counts), BROAD)
        precision = np.linalg.inv(prior.factor.T @ prior.factor)
        pull = precision @ prior.mean
        for own, (matrix, vector) in zip(owns, sites, strict=True):
            precision[np.ix_(own, own)] += matrix
            pull[own] += vector
        covariance, updated = np.linalg.inv(precision), []
        whole = Gaussian(covariance @ pull, covariance)
        for own, (matrix, vector), last, effort in zip(owns, sites, lasts, self.efforts, strict=True):
            marginal = np.linalg.inv(covariance[np.ix_(own, own)])
            others = np.linalg.inv(marginal - matrix)
            mean, factor = others @ (marginal @ whole.mean[own] - vector), np.linalg.cholesky(others).T
            belief = Belief(last.response.belief.transform, mean, factor)
            stance = _fixed(belief, last.stance.doubt)
            told = Linearisation(last.response.believing(belief), last.data, last.scales, stance, self.rng)
            updated.append(settle(told, self.rng, effort)[0])
        return whole, updated


def _broad(transform: Transform, doubt: bool) -> Stance:
    return Stance(
        doubt, lambda at: Belief.broad(transform, transform.of(at.values), BROAD) if transform else None
    )


def _fixed(belief: Belief, doubt: bool) -> Stance:
    return Stance(doubt, lambda _: belief)


def _gaussian(last: Linearisation) -> Gaussian:
    response = last.response
    draws = np.vstack(list(last.deviations[..., response.unknowns])) @ response.belief.factor
    return Gaussian.spanning(response.coordinates(last.mean), draws, response.belief.transform.is_wave)


def _site(last: Linearisation) -> tuple[np.ndarray, np.ndarray]:
    """The precision that one experiment's data added to its belief, and that times where it points."""
    belief, (mean, covariance) = last.response.belief, _gaussian(last)
    white = np.linalg.inv(belief.factor)
    variances, axes = np.linalg.eigh(white.T @ covariance @ white)
    gains = np.where(variances < 0.8, 1 / np.maximum(variances, 1e-24) - 1, 0)
    matrix = (white @ axes * gains) @ (white @ axes).T
    return matrix, matrix @ mean + white @ white.T @ (mean - belief.mean)
