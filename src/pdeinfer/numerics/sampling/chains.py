"""NumPyro's No-U-Turn sampler (Hoffman and Gelman 2014), on a density that NumPy computes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.progress import Report

CHAINS = 4
WARM_UP = 60
DRAWS = 300
_MAX_TREE_DEPTH = 6  # a posterior that is nearly standard normal needs three or four
_START_SDS = (1.5, 1, 0.3, 0.1)  # overdispersed at first, and narrower until the density is positive
_STEPS_PER_REPORT = 20
_FAILED_R_HAT = 99  # stands for one that is not finite
_STATISTICS: dict[str, type] = {"diverging": bool, "energy": float, "n_steps": int, "acceptance_rate": float}

# Minus the log-density, which may be infinite, and its gradient.
Potential = Callable[[np.ndarray], tuple[float, np.ndarray]]


class _GuardedPotential:
    """A potential that compiled code can call. An exception cannot pass through that code, so it is kept."""

    def __init__(self, potential: Potential) -> None:
        self._potential = potential
        self.error: BaseException | None = None

    def __call__(self, position: np.ndarray) -> np.ndarray:
        """The value and then the gradient, in one array. After an exception the value is infinite."""
        with np.errstate(all="ignore"):
            if self.error is None:
                try:
                    value, gradient = self._potential(position)
                    return np.append(value, gradient)
                except BaseException as error:
                    self.error = error
            return np.append(np.inf, 0 * position)


def run(
    potential: Potential, size: int, rng: np.random.Generator, report: Report, stride: int = 1
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Run NUTS, and return the draws as [chains, draws, size] with the sampler's statistics.

    The density must be near a standard normal: warm-up adapts the step size, but not the mass matrix.
    The chains are thinned to one draw in `stride` steps.
    """
    if not size:
        raise InputError("NUTS needs an unknown of the equations to draw, or the method prior. Leave it out.")
    import jax
    from numpyro.infer.hmc import hmc

    guarded = _GuardedPotential(potential)
    energy = _as_jax_function(guarded, size)
    options: dict[str, Any] = {
        "adapt_mass_matrix": False,
        "max_tree_depth": _MAX_TREE_DEPTH,
        "step_size": size**-0.25,
    }
    positions, statistics = [], []
    # The density is computed on the host, so a graphics card would only add a transfer to each step.
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        initialise, advance = hmc(energy)

        @jax.jit
        def next_draw(state: Any) -> Any:
            return jax.lax.fori_loop(0, stride, lambda _, current: advance(current), state)

        for chain in range(CHAINS):
            start = _starting_point(guarded, size, rng)
            key = jax.random.PRNGKey(int(rng.integers(2**31)))
            state = initialise(start, WARM_UP * stride, rng_key=key, **options)
            for step in range(WARM_UP + DRAWS):
                state = jax.block_until_ready(next_draw(state))
                if guarded.error is not None:
                    raise guarded.error
                if step % _STEPS_PER_REPORT == 0:
                    report(f"NUTS, chain {chain + 1} of {CHAINS}, step {step} of {WARM_UP + DRAWS}")
                if step >= WARM_UP:
                    positions.append(np.array(state.z))
                    statistics.append([state.diverging, state.energy, state.num_steps, state.accept_prob])
        columns = np.array(jax.device_get(statistics), float).T.reshape(-1, CHAINS, DRAWS)

    by_name: dict[str, np.ndarray] = {}
    for (name, dtype), column in zip(_STATISTICS.items(), columns, strict=True):
        by_name[name] = column.astype(dtype)
    return np.reshape(positions, (CHAINS, DRAWS, size)), by_name


def _starting_point(potential: _GuardedPotential, size: int, rng: np.random.Generator) -> np.ndarray:
    for sd in _START_SDS:
        position = sd * rng.standard_normal(size)
        if np.isfinite(potential(position)[0]):
            return position
    return np.zeros(size)


def _as_jax_function(potential: _GuardedPotential, size: int) -> Any:
    """Wrap the potential as a differentiable JAX function that calls back to NumPy.

    JAX may call back on a thread where 64 bits are off, and would round any floats there. So each float
    travels as a pair of 32-bit integers.
    """
    import jax

    def on_bits(bits: Any) -> np.ndarray:
        position = np.array(bits).view(float).ravel()
        return potential(position).view(np.uint32).reshape(-1, 2)

    def value_and_gradient(position: jax.Array) -> Any:
        shape = jax.ShapeDtypeStruct((1 + size, 2), np.uint32)
        bits = jax.pure_callback(on_bits, shape, jax.lax.bitcast_convert_type(position, np.uint32))
        numbers = jax.lax.bitcast_convert_type(bits, position.dtype)
        return numbers[0], numbers[1:]

    energy = jax.custom_vjp(lambda position: value_and_gradient(position)[0])
    energy.defvjp(value_and_gradient, lambda gradient, cotangent: (cotangent * gradient,))
    return energy


def convergence_diagnostics(draws: np.ndarray) -> tuple[float, float]:
    """The largest split R-hat and the least effective sample size of draws given as [chains, draws, ...].

    Both are rank-normalised (Vehtari et al. 2021), which keeps heavy tails from hiding a stuck chain.
    """
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
    from scipy.special import ndtri
    from scipy.stats import rankdata

    chain_count, draw_count = draws.shape[:2]
    pooled = draws.reshape(chain_count * draw_count, -1)
    quantiles = (rankdata(pooled, axis=0) - 0.375) / (len(pooled) + 0.25)  # Blom's plotting positions
    normal_scores = ndtri(quantiles).reshape(chain_count, draw_count, -1)
    with np.errstate(all="ignore"):
        r_hat = np.max(split_gelman_rubin(normal_scores))
        sample_size = np.min(np.abs(effective_sample_size(normal_scores)))
    r_hat = np.nan_to_num(r_hat, nan=_FAILED_R_HAT, posinf=_FAILED_R_HAT)
    return float(r_hat), float(np.nan_to_num(sample_size))
