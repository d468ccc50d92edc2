"""The equations' residuals for a function in JAX, by forward differentiation of all points at once."""

import functools

import jax
import jax.numpy as jnp
import task

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_compilation_cache_dir", "cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def residuals(fields, points, unknowns):
    axes = list(task.DOMAIN)

    def along(function, axis):
        step = jnp.zeros_like(points).at[:, axes.index(axis)].set(1)
        return lambda p: jax.jvp(function, (p,), (step,))[1]

    @functools.cache
    def derivative(letters):
        return functools.reduce(along, letters, fields)(points)

    def d(name):
        if name in unknowns or name in axes:
            return unknowns[name] if name in unknowns else points[:, axes.index(name)]
        return derivative(name[2:])[:, task.FIELDS.index(name[0])]

    return jnp.array(task.residuals(d))


def misfit(fields, rows):
    return jnp.mean(
        jnp.sum((fields(rows[:, : task.AXES])[:, : task.MEASURED] - rows[:, task.AXES :]) ** 2, 1)
    )
