"""NumPyro: the network and prior of Menicali et al., calibrated by Optax, with mean-field inference."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import jax_physics
import numpy as np
import numpyro
import optax
import task
from jax.flatten_util import ravel_pytree
from numpyro import distributions, infer

rng = np.random.default_rng(0)
layers = [rng.normal(size=(a + 1, b)) / np.sqrt(a) for a, b in itertools.pairwise([2, *[10] * 4, 2])]
layers[-1][:, 1] = 0  # the output for the variance, of which the physics says nothing
start, unravel = ravel_pytree(layers)
points = rng.uniform(task.LOW, task.HIGH, (1000, 2))


def outputs(weights, points):
    values = task.features(points, jnp)
    for depth, layer in enumerate(unravel(weights)):
        values = (jnp.tanh(values) if depth else values) @ layer[:-1] + layer[-1]
    return values


def physics(weights):
    own = partial(outputs, weights)
    return jnp.mean(jax_physics.residuals(own, points, {}) ** 2) + jax_physics.misfit(own, task.CONDITIONS)


@jax.jit
def calibrated(weights):
    optimiser = optax.lbfgs(memory_size=30)

    def step(_, carry):
        value, slope = optax.value_and_grad_from_state(physics)(carry[0], state=carry[1])
        updates, state = optimiser.update(
            slope, carry[1], carry[0], value=value, grad=slope, value_fn=physics
        )
        return carry[0] + updates, state

    return jax.lax.fori_loop(0, 1000, step, (weights, optimiser.init(weights)))[0]


means, sds = calibrated(start), [np.full(layer.shape, 0.0025) for layer in layers]
sds[-1][:, 1] = [*[0.1] * 10, 10]


def model():
    weights = numpyro.sample("weights", distributions.Normal(means, ravel_pytree(sds)[0]).to_event(1))
    mean, level = outputs(weights, task.DATA[:, :2]).T
    numpyro.sample("u", distributions.Normal(mean, jnp.sqrt(jax.nn.softplus(level))), obs=task.DATA[:, 2])


first = infer.init_to_value(values={"weights": means.at[-1].set(-3)})
guide = infer.autoguide.AutoNormal(model, init_loc_fn=first, init_scale=0.0025)
adam = optax.adam(optax.cosine_decay_schedule(1e-3, 20_000, 0.01))
found = infer.SVI(model, guide, adam, infer.TraceMeanField_ELBO()).run(
    jax.random.key(0), 20_000, progress_bar=False
)
draws = guide.sample_posterior(jax.random.key(1), found.params, sample_shape=(100,))[
    "weights"
].block_until_ready()
task.record(lambda points: jax.vmap(outputs, (0, None))(draws, points).mean(0), [])
