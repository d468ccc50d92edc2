"""NumPyro's No-U-Turn sampler (Hoffman and Gelman 2014), on a density that NumPy computes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.progress import Report

CHAINS, WARM_UP, DRAWS = 4, 60, 300
_DEPTH = 6  # of a trajectory's tree. A posterior that is nearly standard normal needs three or four.
_STATISTICS: dict[str, type] = {"diverging": bool, "energy": float, "n_steps": int, "acceptance_rate": float}

# Minus the log-density, which may be infinite, and its gradient.
Potential = Callable[[np.ndarray], tuple[float, np.ndarray]]


def run(
    potential: Potential, size: int, rng: np.random.Generator, report: Report, stride: int = 1
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Draws as [chains, draws, size], and the sampler's statistics. The density is near a standard normal.

    A draw is kept after each `stride` steps.
    """
    if not size:
        raise InputError("NUTS needs an unknown of the equations to draw, or the method prior. Leave it out.")
    import jax
    from numpyro.infer.hmc import hmc

    raised: list[BaseException] = []

    def guarded(position: np.ndarray) -> np.ndarray:
        """The value, and then the gradient. An error cannot pass through compiled code, so it waits."""
        try:
            with np.errstate(all="ignore"):
                return np.append(*((np.inf, 0 * position) if raised else potential(position)))
        except BaseException as error:
            raised.append(error)
            return guarded(position)

    def on_bits(bits: Any) -> np.ndarray:
        """JAX may call back on a thread where 64 bits are off, and would round any floats there."""
        return guarded(np.array(bits).view(float).ravel()).view(np.uint32).reshape(-1, 2)

    def both(position: jax.Array) -> Any:
        shape = jax.ShapeDtypeStruct((1 + size, 2), np.uint32)
        bits = jax.pure_callback(on_bits, shape, jax.lax.bitcast_convert_type(position, np.uint32))
        found = jax.lax.bitcast_convert_type(bits, position.dtype)
        return found[0], found[1:]

    energy = jax.custom_vjp(lambda position: both(position)[0])
    energy.defvjp(both, lambda gradient, factor: (factor * gradient,))
    positions, statistics = [], []
    # The density is computed on the host, so a graphics card would only add a transfer to each step.
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        start, advance = hmc(energy)
        options: dict[str, Any] = {
            "adapt_mass_matrix": False,
            "max_tree_depth": _DEPTH,
            "step_size": size**-0.25,
        }
        step = jax.jit(lambda state: jax.lax.fori_loop(0, stride, lambda _, own: advance(own), state))
        for chain in range(CHAINS):
            spreads = (spread * rng.standard_normal(size) for spread in (1.5, 1, 0.3, 0.1))
            first = next((own for own in spreads if np.isfinite(guarded(own)[0])), np.zeros(size))
            state = start(
                first, WARM_UP * stride, rng_key=jax.random.PRNGKey(int(rng.integers(2**31))), **options
            )
            for count in range(WARM_UP + DRAWS):
                state = jax.block_until_ready(step(state))
                if raised:
                    raise raised[0]
                if count % 20 == 0:
                    report(f"NUTS, chain {chain + 1} of {CHAINS}, step {count} of {WARM_UP + DRAWS}")
                if count >= WARM_UP:
                    positions.append(np.array(state.z))
                    statistics.append([state.diverging, state.energy, state.num_steps, state.accept_prob])
        columns = np.array(jax.device_get(statistics), float).T.reshape(-1, CHAINS, DRAWS)
    by_name: dict[str, np.ndarray] = {
        name: column.astype(kind) for (name, kind), column in zip(_STATISTICS.items(), columns, strict=True)
    }
    return np.reshape(positions, (CHAINS, DRAWS, size)), by_name


def diagnosed(draws: np.ndarray) -> tuple[float, float]:
    """Split R-hat and the effective sample size, for the worst entry of [chains, draws, ...]."""
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
    from scipy.special import ndtri
    from scipy.stats import rankdata

    # Ranks keep heavy tails from hiding a chain that is stuck (Vehtari et al. 2021).
    flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    scores = ndtri((rankdata(flat, axis=0) - 0.375) / (len(flat) + 0.25)).reshape(*draws.shape[:2], -1)
    with np.errstate(all="ignore"):
        worst, least = np.max(split_gelman_rubin(scores)), np.min(np.abs(effective_sample_size(scores)))
    return float(np.nan_to_num(worst, nan=99, posinf=99)), float(np.nan_to_num(least))
