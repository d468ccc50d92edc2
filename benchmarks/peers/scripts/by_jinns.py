"""jinns: its 4 x 20 network and its self-scaled Broyden, after 200 steps of Adam.

The loop is written out, since each call of `jinns.solve` compiles again. The points are drawn again by their
residual every 250 steps.
"""

import itertools
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import jax_physics
import jinns
import numpy as np
import optax
import task

_CHUNK, _POINTS = 50, 1500
rng, sizes = np.random.default_rng(0), [task.AXES + len(task.PERIODIC), *[20] * 4, len(task.FIELDS)]
layers = [part for pair in itertools.pairwise(sizes) for part in ((eqx.nn.Linear, *pair), (jnp.tanh,))]
network, weights = jinns.nn.PINN_MLP.create(
    key=jax.random.key(0),
    eqx_list=tuple(layers[:-1]),
    eq_type="PDENonStatio",
    input_transform=lambda point, _: task.features(point, jnp),
)
params = jinns.parameters.Params(weights, {name: jnp.log(guess) for name, guess in task.GUESSES.items()})


def unknowns(params):
    return {name: jnp.exp(getattr(params.eq_params, name)) for name in task.GUESSES}


def fields(params, points):
    return jax.vmap(network, (0, None))(points, params)


@jax.jit
def squares(params, points):
    return jnp.sum(jax_physics.residuals(partial(fields, params), points, unknowns(params)) ** 2, 0)


def loss(params, points):
    own = partial(fields, params)
    return squares(params, points).mean() + sum(jax_physics.misfit(own, r) for r in task.GIVEN)


@jax.jit
def by_adam(params, points):
    def step(_, carry):
        updates, state = adam.update(jax.grad(loss)(carry[0], points), carry[1])
        return optax.apply_updates(carry[0], updates), state

    adam = optax.adam(2e-2)
    return jax.lax.fori_loop(0, 200, step, (params, adam.init(params)))[0]


@jax.jit
def by_broyden(params, state, points):
    def step(_, carry):
        params, state, value, slope = carry
        updates, state = broyden.update(slope, state, params, value, slope, own, jax.grad(own))
        return (
            optax.apply_updates(params, updates),
            state,
            state.linesearch_state.value,
            state.linesearch_state.grad,
        )

    own = partial(loss, points=points)
    return jax.lax.fori_loop(0, _CHUNK, step, (params, state, *jax.value_and_grad(own)(params)))[:2]


points = rng.uniform(task.LOW, task.HIGH, (_POINTS, task.AXES))
params, broyden = by_adam(params, points), jinns.optimizers.scale_by_SSBroyden_family()
state = broyden.init(params)
for chunk in itertools.count(1):
    trial, state = jax.block_until_ready(by_broyden(params, state, points))
    if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trial)):
        params = trial
    else:
        state = broyden.init(params)
    task.record(partial(fields, params), unknowns(params).values())
    if chunk * _CHUNK % 250 == 0 or params is not trial:
        pool = rng.uniform(task.LOW, task.HIGH, (10, _POINTS, task.AXES))
        size = np.sqrt(np.concatenate([squares(params, part) for part in pool]))
        points = rng.choice(np.vstack(pool), _POINTS, False, (size + size.mean()) / (2 * size.sum()))
