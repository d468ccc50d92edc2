"""Bayes by Backprop (Blundell et al. 2015), with the exact divergence between two diagonal Gaussians."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pdeinfer import deadline
from pdeinfer.progress import Report

_CHUNKS = 20  # the times that progress is reported
_MOST_DRAWS = 4096  # of the weights in one epoch. A longer one uses them again.

# From the weights, and some rows of each column.
Likelihoods = Callable[[jax.Array, Sequence[jax.Array]], jax.Array]


class Diagonal(NamedTuple):
    mean: Any
    sd: Any


class Schedule(NamedTuple):
    rows: int
    batch: int
    epochs: int
    learning_rate: float
    published: bool


def divergence(posterior: Diagonal, prior: Diagonal) -> jax.Array:
    ratio, gap = posterior.sd / prior.sd, (posterior.mean - prior.mean) / prior.sd
    return jnp.sum((ratio**2 + gap**2 - 1) / 2 - jnp.log(ratio))


def bayes_by_backprop(
    log_likelihoods: Likelihoods,
    columns: Sequence[np.ndarray],
    prior: Diagonal,
    start: Diagonal,
    schedule: Schedule,
    seed: int,
    report: Report,
) -> Diagonal:
    """Call it with 64-bit JAX enabled."""
    parameters = jnp.asarray(start.mean), jnp.asarray(start.sd + np.log(-np.expm1(-start.sd)))
    state = parameters, _optimiser(schedule).init(parameters)
    ends = np.linspace(0, schedule.epochs, _CHUNKS + 1).astype(int)
    key = jax.random.key(seed)
    with suppress(deadline.OutOfTime):
        for first, last in itertools.pairwise(ends):
            report(f"Bayes by Backprop, epoch {first:,} of {schedule.epochs:,}")
            state = _epochs(log_likelihoods, schedule, columns, prior, key, first, last, state)
            jax.block_until_ready(state)
    mean, softness = map(np.asarray, state[0])
    return Diagonal(mean, np.logaddexp(0, softness))


def _optimiser(schedule: Schedule) -> optax.GradientTransformation:
    rows, batch, epochs, rate, published = schedule
    return optax.adam(
        rate if published else optax.cosine_decay_schedule(rate, epochs * (rows // batch), 0.01)
    )


@partial(jax.jit, static_argnums=(0, 1))
def _epochs(
    log_likelihoods: Likelihoods,
    schedule: Schedule,
    columns: Sequence[jax.Array],
    prior: Diagonal,
    key: jax.Array,
    first: int,
    last: int,
    state: Any,
) -> Any:
    rows, batch, _, _, published = schedule
    batches, optimiser = rows // batch, _optimiser(schedule)

    def cost(parameters: tuple[jax.Array, jax.Array], indices: jax.Array, normals: jax.Array) -> jax.Array:
        mean, sd = parameters[0], jax.nn.softplus(parameters[1])
        fit = log_likelihoods(mean + sd * normals, [column[indices] for column in columns])
        return batch / rows * divergence(Diagonal(mean, sd), prior) - (fit.mean() if published else fit.sum())

    def epoch(number: jax.Array, state: Any) -> Any:
        shuffle, draws = jax.random.split(jax.random.fold_in(key, number))
        order = jax.random.permutation(shuffle, rows)[: batches * batch].reshape(batches, batch)
        # Drawing for many steps at once halves the time of each.
        normals = jax.random.normal(draws, (min(batches, _MOST_DRAWS), len(prior.mean)), jnp.float32)

        def step(index: jax.Array, state: Any) -> Any:
            parameters, moments = state
            gradient = jax.grad(cost)(parameters, order[index], normals[index % len(normals)])
            # A draw may reach a state in which a measured definition has no value.
            gradient = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), gradient)
            updates, moments = optimiser.update(gradient, moments)
            return optax.apply_updates(parameters, updates), moments

        return jax.lax.fori_loop(0, batches, step, state)

    return jax.lax.fori_loop(first, last, epoch, state)
