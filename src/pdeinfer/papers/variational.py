"""Fit with a `WeightPrior`: centre it on a network trained on the physics, and update it with the data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.pinn.posterior import WeightDraws
from pdeinfer.backends.pinn.representation.growth import new_network
from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress, in_training
from pdeinfer.backends.pinn.training.shrinking import shrunk
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.departures import departures, quantity_scales
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, Findings, rms, unsolved
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import moments
from pdeinfer.papers.backprop import Diagonal, LogLikelihoods, Schedule, bayes_by_backprop
from pdeinfer.papers.weight_prior import WeightPrior
from pdeinfer.progress import Report
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import uniform
from pdeinfer.scales.sizes import first_frame

_MAX_START_SD = 0.01  # of a weight. A wider start drowns the gradient in noise.
_MIN_NOISE = 1e-4  # as a fraction of the quantity's scale
_SUMMARY_POINTS = 512

# For an output that gives a noise variance.
_VARIANCE_START_BIAS = -3.0  # the noise starts at a fifth of its quantity's scale
_VARIANCE_BIAS_SD = 10.0  # the bias must reach over many decades
_VARIANCE_WEIGHT_SD = 0.1  # few rows leave the weights at their prior, which inflates the variance


def infer(
    problem: Problem, data: Measurements, prior: WeightPrior, rng: np.random.Generator, report: Report
) -> Outcome:
    """Fit a mean-field Gaussian posterior to the weights by Bayes by Backprop, and draw from it."""
    reason = f"A {prior.kind} prior on each weight of the network, updated by Bayes by Backprop."
    progress = Progress(report)
    deadline.checkpoint(lambda: in_training(problem, [progress], "prior", reason))
    # The problem as text is the key of the caches.
    description = json.dumps(problem.to_dict())
    physics, warnings = _prior_network(problem, description, data, prior, rng, progress)
    scales = quantity_scales(problem, data, physics.frame, physics.evaluate)
    unknown_noise = [name for name, readings in data.quantities.items() if readings.is_estimated]

    def with_variance_outputs(weights: np.ndarray, new_weight: float, new_bias: float) -> Network:
        *layers, last = physics.with_weights(weights).layers
        last = np.pad(last, ((0, 0), (0, len(unknown_noise))), constant_values=new_weight)
        last[-1, len(problem.fields) :] = new_bias
        return Network.of_layers(physics.frame, [*layers, last])

    # The physics says nothing about the noise, so the prior of those outputs is vague.
    means, sds = prior.moments(physics)
    weight_prior = Diagonal(
        mean=with_variance_outputs(means, 0, 0).weights,
        sd=with_variance_outputs(sds, _VARIANCE_WEIGHT_SD, _VARIANCE_BIAS_SD).weights,
    )
    network = with_variance_outputs(physics.weights, 0, _VARIANCE_START_BIAS)
    start = Diagonal(network.weights, np.minimum(weight_prior.sd, _MAX_START_SD))
    batch, epochs = prior.schedule(len(data))
    schedule = Schedule(len(data), batch, epochs, prior.first_rate(len(data)), prior.published)
    with jax.enable_x64(True):
        log_likelihoods = _log_likelihoods(description, tuple(data.quantities), network.frame, network.sizes)
        columns = _columns(problem, data, network.frame, scales, unknown_noise)
        seed = int(rng.integers(2**31))
        fitted = bayes_by_backprop(
            log_likelihoods, columns, weight_prior, start, schedule, seed, progress.report
        )

    stated_noise = {
        name: float(rms(rows.sd)) for name, rows in data.quantities.items() if name not in unknown_noise
    }
    posterior = WeightDraws(
        network.with_weights(fitted.mean),
        _antithetic_draws(fitted, prior.draws, rng),
        {name: scales[name] for name in unknown_noise},
        stated_noise,
    )
    findings = _findings(problem, data, posterior, physics if prior.is_informed else None, warnings, rng)
    return Outcome(problem, [posterior], findings, "prior", reason)


def _prior_network(
    problem: Problem,
    description: str,
    data: Measurements,
    prior: WeightPrior,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Network, list[str]]:
    """Return the network trained on the physics, with any warnings. For a vague prior it is untrained."""
    has_all_conditions = is_complete(problem)
    if not prior.is_informed:
        measured = {} if has_all_conditions else data.values
        frame = first_frame(problem, {}, measured, np.random.default_rng(0))
        return new_network(frame, prior.hidden, rng), []
    if has_all_conditions:
        progress.report("Training on the physics")
        return _trained_without_data(description, prior.hidden, prior.published)
    physics = PhysicsTraining(problem, TRAINING_TOLERANCE, rng, progress, data.values, prior.hidden)
    return _trained(problem, physics, prior.published)


@lru_cache(8)
def _trained_without_data(
    description: str, hidden: tuple[int, ...], published: bool
) -> tuple[Network, list[str]]:
    """Train on a complete problem. That needs no data and no seed, so every fit of it shares one network."""
    problem = Problem(**json.loads(description))
    physics = PhysicsTraining(problem, TRAINING_TOLERANCE, np.random.default_rng(0), Progress(), None, hidden)
    return _trained(problem, physics, published)


def _trained(problem: Problem, physics: PhysicsTraining, published: bool) -> tuple[Network, list[str]]:
    """Large weights that cancel each other would widen the prior by an accident of training."""
    training = physics.run()
    network = training.network if published else shrunk(problem, training)
    return network, unsolved(training.error)


def _antithetic_draws(gaussian: Diagonal, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw in opposite pairs, which lowers the Monte Carlo error of the mean."""
    normals = rng.standard_normal(((count + 1) // 2, len(gaussian.mean)))
    return gaussian.mean + gaussian.sd * np.vstack([normals, -normals])[:count]


def _columns(
    problem: Problem, data: Measurements, frame: Frame, scales: Mapping[str, float], unknown_noise: list[str]
) -> list[np.ndarray]:
    """Return what `_log_likelihoods` needs, as arrays with a row for each measurement."""
    names = list(data.quantities)
    readings = list(data.quantities.values())
    slots = [slot for name in names for slot in problem.quantities[name].slots]
    probe = Probe.at(frame, np.vstack([rows.points for rows in readings]), slots)
    quantities = np.repeat(np.arange(len(names)), [len(rows.values) for rows in readings])
    output_of = {name: output for output, name in enumerate(unknown_noise, len(problem.fields))}
    variance_outputs = np.array([output_of.get(name, 0) for name in names])[quantities]
    row_scales = np.array([scales[name] for name in names])[quantities]
    values = np.concatenate([rows.values for rows in readings])
    # A negative sd marks noise that is to be estimated, as NaN would spoil the gradient.
    sds = np.nan_to_num(np.concatenate([rows.sd for rows in readings]), nan=-1)
    return [probe.points, probe.inputs.swapaxes(0, 1), quantities, variance_outputs, row_scales, values, sds]


@lru_cache(8)
def _log_likelihoods(
    description: str, names: tuple[str, ...], frame: Frame, sizes: tuple[int, ...]
) -> LogLikelihoods:
    """Build each row's Gaussian log-likelihood. It is cached, so that JAX compiles it once for a problem."""
    problem = Problem(**json.loads(description))
    formulas = [problem.local(name) for name in names]
    slots = [slot for formula in formulas for slot in formula.slots]
    probe = Probe.at(frame, np.empty((0, len(frame.axes))), slots)

    def log_likelihoods(weights: jax.Array, columns: Sequence[jax.Array]) -> jax.Array:
        points, inputs, quantities, variance_outputs, scales, values, sds = columns
        jets = Network(frame, sizes, weights).outputs(replace(probe, inputs=inputs.swapaxes(0, 1)), jnp)
        rows = jnp.arange(len(values))
        predictions = jnp.stack([formula(points, probe.read(jets), jnp) for formula in formulas])
        means = predictions[quantities, rows]
        learned_variances = jax.nn.softplus(jets[0][rows, variance_outputs])
        variances = jnp.where(sds < 0, learned_variances, (sds / scales) ** 2) + _MIN_NOISE**2
        return -0.5 * (((values - means) / scales) ** 2 / variances + jnp.log(variances))

    return log_likelihoods


def _findings(
    problem: Problem,
    data: Measurements,
    posterior: WeightDraws,
    physics: Network | None,
    warnings: list[str],
    rng: np.random.Generator,
) -> Findings:
    """Summarise the posterior by root mean squares over random points of the domain."""
    frame = posterior.network.frame
    points = uniform(frame, _SUMMARY_POINTS, rng)
    noise = {}
    for name in data.quantities:
        components = next(posterior.components({name: problem.quantities[name]}, points))
        if components.noise is not None:
            noise[name] = float(rms(components.noise.ravel()))
    field_moments = {name: moments(posterior, problem, name, points) for name in problem.fields}
    moved = {}
    if physics is not None:
        means = np.array([mean for mean, _ in field_moments.values()])
        distances = rms(means - physics.values(points))
        moved = dict(zip(problem.fields, distances.tolist(), strict=True))
    return Findings(
        converged=not warnings,
        noise=noise,
        departures=departures(problem, frame, posterior.network.evaluate, rng),
        moved=moved,
        uncertainty={name: float(rms(sd)) for name, (_, sd) in field_moments.items()},
        warnings=tuple(warnings),
    )
