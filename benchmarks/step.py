"""A training step's share of the machine's rate for float64 matrix products: python -m benchmarks.step

Only the multiplications and additions that the step cannot do without are counted: one symmetric product, one
Cholesky factor, and the layers' products for a Jacobian and two residuals. A rejected trial counts as waste.
"""

import time
import timeit

import numpy as np

import pdeinfer
from benchmarks.timing import PROBLEMS
from pdeinfer.backends.pinn.representation.growth import new_network
from pdeinfer.backends.pinn.representation.rows import Objective
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.numerics import State, descend, one_thread
from pdeinfer.numerics.normal_equations import Cholesky
from pdeinfer.scales.sizes import first_frame

_STEPS = 12


def peak():
    square = np.random.default_rng(0).random((2500, 2500))
    other = square.copy()
    return 2 * len(square) ** 3 / min(timeit.repeat(lambda: square @ other, number=1, repeat=4))


def measured(problem, width):
    """The rows, the weights, and the seconds and operations of a step."""
    rng = np.random.default_rng(0)
    network = new_network(first_frame(problem, {}, {}, rng), [width] * 4, rng)
    groups = [draw.rows for draw in Training(network, sites_of(problem), rng, Progress()).draws]
    objective, weights = Objective(network, groups), len(network.weights)
    with one_thread():
        start, started = descend(objective, State(network.weights, 1e-2), Cholesky, 3), time.perf_counter()
        steps = descend(objective, start, Cholesky, _STEPS).steps - start.steps
    seconds = (time.perf_counter() - started) / steps
    sweeps = sum(
        len(probe.series) * len(probe.points) * (3 + 2 * len(rows.formulas))
        for rows in groups
        for _, probe in rows.probes(network.frame)
    )
    return (
        objective.size,
        weights,
        seconds,
        objective.size * weights**2 + weights**3 / 3 + 2 * sweeps * weights,
    )


def main():
    rate = peak()
    print(f"A large product runs at {rate / 1e9:.0f} GFLOP/s.")
    print("Problem | Network | Rows | Weights | ms | Share")
    for name, nu in {"burgers-inverse": 0.003, "taylor-green-2d": 0.1}.items():
        problem = pdeinfer.Problem.from_file(PROBLEMS / f"{name}.toml").with_constants({"nu": nu})
        for width in (10, 14, 20, 28):
            rows, weights, seconds, operations = measured(problem, width)
            cells = (
                f"4 x {width}",
                rows,
                weights,
                f"{1e3 * seconds:.0f}",
                f"{operations / seconds / rate:.2f}",
            )
            print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
