"""The true flows of Jekic et al., at the points of their data sets."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from pdeinfer.examples.data import cole_hopf
from pdeinfer.examples.spectral import evolve, taylor_green

# A flow takes the viscosity, the final time, and the size of the grid if its truth needs one.
Flow = Callable[[float, float, int], pd.DataFrame]
_SAMPLES = 1_100_000  # of the vortex in three dimensions, over all its snapshots


def _grid(**lines: np.ndarray) -> pd.DataFrame:
    return pd.MultiIndex.from_product(list(lines.values()), names=list(lines)).to_frame(index=False)


@lru_cache(2)
def burgers(nu: float, end: float, grid: int) -> pd.DataFrame:
    """Burgers' equation, at the points of Raissi, Perdikaris and Karniadakis' data."""
    table = _grid(t=np.linspace(0, end, 100), x=np.linspace(-1, 1, 256))
    return table.assign(u=cole_hopf(table["x"], table["t"], nu))


@lru_cache(2)
def vortex_2d(nu: float, end: float, grid: int) -> pd.DataFrame:
    """The Taylor-Green vortex in two dimensions, which has an exact solution."""
    table = _grid(t=np.arange(0, end - 1e-9, 0.1), x=0.05 * np.arange(126), y=0.05 * np.arange(126))
    x, y = table["x"], table["y"]
    decay = np.exp(-2 * nu * table["t"])
    return table.assign(u=np.sin(x) * np.cos(y) * decay, v=-np.cos(x) * np.sin(y) * decay)


@lru_cache(2)
def vortex_3d(nu: float, end: float, grid: int) -> pd.DataFrame:
    """The Taylor-Green vortex in three dimensions, at random nodes of snapshots 0.25 apart in time."""
    rng = np.random.default_rng(0)
    times = np.arange(0, end + 1e-9, 0.25)
    nodes_per_snapshot = min(_SAMPLES // len(times), grid**3)
    snapshots = []
    for time, velocity in zip(times, evolve(taylor_green, nu, times, grid, 0.05), strict=True):
        nodes = rng.choice(grid**3, nodes_per_snapshot, replace=False)
        x, y, z = 2 * np.pi / grid * np.array(np.unravel_index(nodes, (grid,) * 3))
        u, v, w = velocity.reshape(3, -1)[:, nodes]
        columns = {"t": time, "x": _centred(x), "y": _centred(y), "z": z, "u": u, "v": v, "w": w}
        snapshots.append(pd.DataFrame(columns))
    return pd.concat(snapshots, ignore_index=True)


def _centred(angles: np.ndarray) -> np.ndarray:
    """Wrap angles into [-pi, pi)."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


# For each problem file, its flow and its true viscosity.
FLOWS: dict[str, tuple[Flow, float]] = {
    "burgers-inverse": (burgers, 0.01 / np.pi),
    "taylor-green-2d": (vortex_2d, 0.1),
    "taylor-green-3d": (vortex_3d, 0.01),
}
