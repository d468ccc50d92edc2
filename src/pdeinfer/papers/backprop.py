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

_PROGRESS_REPORTS = 20
_MAX_DRAWS_PER_EPOCH = 4096  # a longer epoch uses its draws of the weights again
_FINAL_RATE_FRACTION = 1e-3  # where the cosine decay of the learning rate ends

# Maps the weights, and a batch of rows of each column, to each row's log-likelihood.
LogLikelihoods = Callable[[jax.Array, Sequence[jax.Array]], jax.Array]


class Diagonal(NamedTuple):
    """A Gaussian whose components are independent."""

    mean: Any
    sd: Any


class Schedule(NamedTuple):
    rows: int
    batch: int
    epochs: int
    learning_rate: float
    published: bool  # average the log-likelihood over a batch, and keep the learning rate constant


def kl_divergence(posterior: Diagonal, prior: Diagonal) -> jax.Array:
    """Return the Kullback-Leibler divergence KL(posterior ‖ prior)."""
    sd_ratio = posterior.sd / prior.sd
    standardised_shift = (posterior.mean - prior.mean) / prior.sd
    return jnp.sum((sd_ratio**2 + standardised_shift**2 - 1) / 2 - jnp.log(sd_ratio))


def bayes_by_backprop(
    log_likelihoods: LogLikelihoods,
    columns: Sequence[np.ndarray],
    prior: Diagonal,
    start: Diagonal,
    schedule: Schedule,
    seed: int,
    report: Report,
) -> Diagonal:
    """Minimise KL(q ‖ prior) - E_q[log-likelihood] over diagonal Gaussians q, with Adam on mini-batches.

    Each step draws the weights once, as mean + softplus(rho) * normal. Call it with 64-bit JAX enabled.
    """
    start_rho = start.sd + np.log(-np.expm1(-start.sd))  # the inverse of softplus
    parameters = start.mean, start_rho
    # JAX would compile each operation outside a `jit` on its own, which takes longer than a short run.
    state = parameters, jax.jit(_optimiser(schedule).init)(parameters)
    report_epochs = np.linspace(0, schedule.epochs, _PROGRESS_REPORTS + 1).astype(int)
    with suppress(deadline.OutOfTime):
        for first, last in itertools.pairwise(report_epochs):
            report(f"Bayes by Backprop, epoch {first:,} of {schedule.epochs:,}")
            state = _epochs(log_likelihoods, schedule, columns, prior, seed, first, last, state)
            jax.block_until_ready(state)
    (mean, rho), _ = state
    return Diagonal(np.asarray(mean), np.logaddexp(0, np.asarray(rho)))


def _optimiser(schedule: Schedule) -> optax.GradientTransformation:
    if schedule.published:
        return optax.adam(schedule.learning_rate)
    steps = schedule.epochs * (schedule.rows // schedule.batch)
    return optax.adam(optax.cosine_decay_schedule(schedule.learning_rate, steps, _FINAL_RATE_FRACTION))


@partial(jax.jit, static_argnums=(0, 1))
def _epochs(
    log_likelihoods: LogLikelihoods,
    schedule: Schedule,
    columns: Sequence[jax.Array],
    prior: Diagonal,
    seed: int,
    first: int,
    last: int,
    state: Any,
) -> Any:
    """Run the epochs from `first` up to `last`. `state` is the parameters, and the optimiser's state."""
    rows, batch = schedule.rows, schedule.batch
    batches = rows // batch
    optimiser = _optimiser(schedule)
    key = jax.random.key(seed)

    def loss(parameters: tuple[jax.Array, jax.Array], indices: jax.Array, normals: jax.Array) -> jax.Array:
        mean, rho = parameters
        sd = jax.nn.softplus(rho)
        by_row = log_likelihoods(mean + sd * normals, [column[indices] for column in columns])
        penalty = batch / rows * kl_divergence(Diagonal(mean, sd), prior)
        return penalty - (by_row.mean() if schedule.published else by_row.sum())

    def epoch(number: jax.Array, state: Any) -> Any:
        shuffle_key, draw_key = jax.random.split(jax.random.fold_in(key, number))
        indices = jax.random.permutation(shuffle_key, rows)[: batches * batch].reshape(batches, batch)
        # Drawing for many steps at once halves the time of each.
        draws = min(batches, _MAX_DRAWS_PER_EPOCH)
        normals = jax.random.normal(draw_key, (draws, len(prior.mean)), jnp.float32)

        def step(index: jax.Array, state: Any) -> Any:
            parameters, optimiser_state = state
            gradient = jax.grad(loss)(parameters, indices[index], normals[index % draws])
            # A draw may reach a state in which a measured definition has no value.
            gradient = jax.tree.map(lambda part: jnp.where(jnp.isfinite(part), part, 0), gradient)
            updates, optimiser_state = optimiser.update(gradient, optimiser_state)
            return optax.apply_updates(parameters, updates), optimiser_state

        return jax.lax.fori_loop(0, batches, step, state)

    return jax.lax.fori_loop(first, last, epoch, state)
