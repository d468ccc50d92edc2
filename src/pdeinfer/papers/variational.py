"""Fit with a `WeightPrior`: calibrate its means on the physics, and update it with the data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.growth import new_network
from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.backends.pinn.residuals.sampling import uniform
from pdeinfer.backends.pinn.residuals.scaling import first_frame
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.outcomes.findings import AIM, Findings, departures, quantity_scales, rms, unsolved
from pdeinfer.outcomes.posterior import WeightDraws, moments
from pdeinfer.papers.backprop import Diagonal, Likelihoods, Schedule, bayes_by_backprop
from pdeinfer.papers.weight_prior import WeightPrior

_FIRST_SD = 0.01  # a wider start drowns the gradient in noise
_FIRST_LEVEL = -3.0  # the noise starts at a fifth of its quantity's scale
_LEVEL_SD = 10.0  # for the bias of a variance output, which must reach over many decades
_PATTERN_SD = 0.1  # for its other weights. Few rows leave those at their prior, which inflates the variance.
_LEAST_NOISE = 1e-4  # as a share of the quantity's scale


def infer(
    problem: Problem, data: Measurements, prior: WeightPrior, rng: np.random.Generator, budget: Budget
) -> tuple[WeightDraws, Findings]:
    description, is_whole = json.dumps(problem.to_dict()), is_complete(problem)
    if prior.is_informed and is_whole:
        budget.report("Calibrating on the physics")
        physics, error = _calibrated(description, prior.hidden)
        warnings = unsolved(error)
    elif prior.is_informed:
        training = PhysicsTraining(problem, AIM, rng, budget, data.values, prior.hidden).run()
        physics, warnings = training.network, unsolved(training.error)
    else:
        frame = first_frame(problem, {}, {} if is_whole else data.values, np.random.default_rng(0))
        physics, warnings = new_network(frame, prior.hidden, rng), []
    scales = quantity_scales(problem, data, physics.frame, physics.evaluate)
    learned = [name for name, readings in data.quantities.items() if readings.is_estimated]

    def widened(weights: np.ndarray, filling: float, bias: float) -> Network:
        """With an output for each unknown variance. The physics says nothing of it, so its prior is vague."""
        *layers, last = physics.with_weights(weights).layers
        last = np.pad(last, ((0, 0), (0, len(learned))), constant_values=filling)
        last[-1, len(problem.fields) :] = bias
        return Network.of_layers(physics.frame, [*layers, last])

    means, sds = prior.moments(physics)
    network = widened(physics.weights, 0, _FIRST_LEVEL)
    distribution = Diagonal(widened(means, 0, 0).weights, widened(sds, _PATTERN_SD, _LEVEL_SD).weights)
    start = Diagonal(network.weights, np.minimum(distribution.sd, _FIRST_SD))
    schedule = Schedule(len(data), *prior.schedule(len(data)), prior.learning_rate, prior.published)
    with jax.enable_x64(True):
        likelihoods = _likelihoods(description, tuple(data.quantities), network.frame, network.sizes)
        columns = _columns(problem, data, network.frame, scales, learned)
        found = bayes_by_backprop(
            likelihoods, columns, distribution, start, schedule, int(rng.integers(2**31)), budget.report
        )

    # Opposite pairs leave less chance in the mean of few draws.
    normals = rng.standard_normal(((prior.draws + 1) // 2, len(found.mean)))
    posterior = WeightDraws(
        network.with_weights(found.mean),
        found.mean + found.sd * np.vstack([normals, -normals])[: prior.draws],
        {name: scales[name] for name in learned},
        {name: float(rms(rows.sd)) for name, rows in data.quantities.items() if name not in learned},
    )
    return posterior, _findings(
        problem, data, posterior, physics if prior.is_informed else None, warnings, rng
    )


@lru_cache(8)
def _calibrated(description: str, hidden: tuple[int, ...]) -> tuple[Network, float]:
    """Complete physics needs no data and no seed, so every fit of it shares one network."""
    problem = Problem(**json.loads(description))
    training = PhysicsTraining(problem, AIM, np.random.default_rng(0), Budget(), None, hidden).run()
    return training.network, training.error


def _columns(
    problem: Problem, data: Measurements, frame: Frame, scales: Mapping[str, float], learned: list[str]
) -> list[np.ndarray]:
    """What `_likelihoods` needs of each row."""
    names, readings = list(data.quantities), list(data.quantities.values())
    slots = (slot for name in names for slot in problem.quantities[name].slots)
    probe = Probe.at(frame, np.vstack([r.points for r in readings]), slots)
    owners = np.repeat(np.arange(len(names)), [len(r.values) for r in readings])
    units = np.array([scales[name] for name in names])[owners]
    outputs = np.array([len(problem.fields) + learned.index(n) if n in learned else 0 for n in names])[owners]
    values, sds = np.concatenate([r.values for r in readings]), np.concatenate([r.sd for r in readings])
    return [
        probe.points,
        probe.inputs.swapaxes(0, 1),
        owners,
        outputs,
        units,
        values,
        np.nan_to_num(sds, nan=-1),
    ]


@lru_cache(8)
def _likelihoods(
    description: str, names: tuple[str, ...], frame: Frame, sizes: tuple[int, ...]
) -> Likelihoods:
    """The same function for the same problem, so that JAX compiles it once."""
    formulas = list(map(Problem(**json.loads(description)).local, names))
    probe = Probe.at(frame, np.empty((0, len(frame.axes))), (s for f in formulas for s in f.slots))

    def likelihoods(weights: jax.Array, rows: Sequence[jax.Array]) -> jax.Array:
        points, inputs, owner, output, unit, value, sd = rows
        jets = Network(frame, sizes, weights).outputs(replace(probe, inputs=inputs.swapaxes(0, 1)), jnp)
        every = jnp.arange(len(value))
        mean = jnp.stack([formula(points, probe.read(jets), jnp) for formula in formulas])[owner, every]
        variance = (
            jnp.where(sd < 0, jax.nn.softplus(jets[0][every, output]), (sd / unit) ** 2) + _LEAST_NOISE**2
        )
        return -0.5 * (((value - mean) / unit) ** 2 / variance + jnp.log(variance))

    return likelihoods


def _findings(
    problem: Problem,
    data: Measurements,
    posterior: WeightDraws,
    physics: Network | None,
    warnings: list[str],
    rng: np.random.Generator,
) -> Findings:
    frame = posterior.network.frame
    points, moved = uniform(frame, 512, rng), {}
    parts = {
        name: next(posterior.components({name: problem.quantities[name]}, points)) for name in data.quantities
    }
    fields = {name: moments(posterior, problem, name, points) for name in problem.fields}
    if physics is not None:
        gaps = rms(np.array([mean for mean, _ in fields.values()]) - physics.values(points))
        moved = dict(zip(fields, gaps.tolist(), strict=True))
    return Findings(
        converged=not warnings,
        noise={
            name: float(rms(part.noise.ravel())) for name, part in parts.items() if part.noise is not None
        },
        departures=departures(problem, frame, posterior.network.evaluate, rng),
        moved=moved,
        uncertainty={name: float(rms(sd)) for name, (_, sd) in fields.items()},
        warnings=tuple(warnings),
    )
