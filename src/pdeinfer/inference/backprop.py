"""Bayes by Backprop (Blundell et al. 2015), with the exact divergence between two diagonal Gaussians."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

_CHUNKS = 20  # the times that progress is reported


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
    log_likelihoods: Callable[[jax.Array, jax.Array], jax.Array],
    prior: Diagonal,
    start: Diagonal,
    schedule: Schedule,
    seed: int,
    report: Callable[[str], None],
) -> Diagonal:
    """`log_likelihoods` takes the weights and the indices of some rows. Call it with 64-bit JAX enabled."""
    rows, batch, epochs, rate, published = schedule
    batches = rows // batch
    optimiser = optax.adam(rate if published else optax.cosine_decay_schedule(rate, epochs * batches, 0.01))

    def cost(parameters: tuple[jax.Array, jax.Array], indices: jax.Array, normals: jax.Array) -> jax.Array:
        mean, sd = parameters[0], jax.nn.softplus(parameters[1])
        fit = log_likelihoods(mean + sd * normals, indices)
        return batch / rows * divergence(Diagonal(mean, sd), prior) - (fit.mean() if published else fit.sum())

    def step(state: Any, inputs: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
        parameters, moments = state
        # A draw may reach a state in which a measured definition has no value.
        gradient = jax.tree.map(
            lambda g: jnp.where(jnp.isfinite(g), g, 0),
            jax.grad(cost)(
                parameters, inputs[0], jax.random.normal(inputs[1], prior.mean.shape, jnp.float32)
            ),
        )
        updates, moments = optimiser.update(gradient, moments)
        return (optax.apply_updates(parameters, updates), moments), None

    def epoch(number: jax.Array, state: Any) -> Any:
        shuffle, draws = jax.random.split(jax.random.fold_in(jax.random.key(seed), number))
        order = jax.random.permutation(shuffle, rows)[: batches * batch].reshape(batches, batch)
        return jax.lax.scan(step, state, (order, jax.random.split(draws, batches)))[0]

    run = jax.jit(lambda first, last, state: jax.lax.fori_loop(first, last, epoch, state))
    parameters = jnp.asarray(start.mean), jnp.asarray(start.sd + np.log(-np.expm1(-start.sd)))
    state = parameters, optimiser.init(parameters)
    ends = np.linspace(0, epochs, _CHUNKS + 1).astype(int)
    for first, last in itertools.pairwise(ends):
        report(f"Bayes by Backprop, epoch {first:,} of {epochs:,}")
        state = jax.block_until_ready(run(first, last, state))
    mean, softness = map(np.asarray, state[0])
    return Diagonal(mean, np.logaddexp(0, softness))
