"""Flows that are seen through a window, with no conditions. Each gives a problem, its data and its truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.flows import turbulence

_TESTED = 100  # points at each time, of the truth
_TIME_STEP = 0.01


class Case(NamedTuple):
    problem: dict
    data: pd.DataFrame
    truth: pd.DataFrame  # with the pressure about its mean in the window, at each time
    nu: float


def navier_stokes(domain, guess):
    space = [name for name in domain if name != "t"]
    pairs = list(zip("uvw", space, strict=False))
    equations = []
    for component, direction in pairs:
        advection = " + ".join(f"{carrier}*{component}_{x}" for carrier, x in pairs)
        laplacian = " + ".join(f"{component}_{x}{x}" for x in space)
        equations.append(f"{component}_t + {advection} + p_{direction} = nu*({laplacian})")
    equations.append(" + ".join(f"{component}_{x}" for component, x in pairs) + " = 0")
    return {
        "fields": [component for component, _ in pairs] + ["p"],
        "equations": equations,
        "domain": {name: list(ends) for name, ends in domain.items()},
        "unknowns": {"nu": {"guess": guess, "min": 0}},
    }


def tracks(
    seed, dimension=2, nu=0.01, peak=3.0, side=2.5, duration=1.0, frames=21, particles=300, noise=0.02
):
    """Particles at random places in decaying turbulence. The noise is a share of the RMS velocity."""
    rng = np.random.default_rng(seed)
    size = {2: 128, 3: 64}[dimension]
    ranges = [(low, low + side) for low in rng.uniform(0, 3, dimension).round(1).tolist()]
    space, components = list("xyz"[:dimension]), list("uvw"[:dimension])
    times = np.linspace(0, duration, frames)
    start = turbulence.random_start(dimension, size, peak, rng)
    seen, tested = [], []
    # The flow has had time to make its fine scales.
    for time, spectrum in zip(
        times, turbulence.spectra(start, nu, times + 0.5, size, _TIME_STEP), strict=True
    ):
        points = rng.uniform(*np.transpose(ranges), (particles + _TESTED, dimension))
        values = turbulence.at_points(spectrum, points)
        values[:, -1] -= turbulence.mean_in_box(spectrum[-1], ranges)
        table = pd.DataFrame(np.hstack([points, values]), columns=[*space, *components, "p"]).assign(t=time)
        seen.append(table[:particles].drop(columns="p"))
        tested.append(table[particles:])
    data = pd.concat(seen, ignore_index=True)
    speed = np.sqrt(np.mean(data[components] ** 2))
    data[components] += noise * speed * rng.standard_normal((len(data), dimension))
    domain = dict(zip(space, ranges, strict=True)) | {"t": (0, duration)}
    return Case(navier_stokes(domain, 5 * nu), data, pd.concat(tested[1:-1], ignore_index=True), nu)


def wake_samples():
    """The exact wake: 40 random points at each step, and a grid with the pressure at ten times."""
    from benchmarks.flows import wake

    rng = np.random.default_rng(0)
    x, y = (np.ravel(each) for each in np.meshgrid(np.arange(1.1, 8, 0.2), np.arange(-1.9, 2, 0.2)))
    seen, tested = [], []
    for step, at in enumerate(wake.snapshots()):
        places = [rng.uniform(*wake.WINDOW[name], 40) for name in "xy"]
        table = pd.DataFrame(np.column_stack([*places, at(*places)]), columns=list("xyuvp"))
        seen.append(table.drop(columns="p").assign(t=step * wake.STEP))
        if step % 200 == 100:
            table = pd.DataFrame(np.column_stack([x, y, at(x, y)]), columns=list("xyuvp"))
            tested.append(table.assign(t=step * wake.STEP, p=table.p - table.p.mean()))
    return pd.concat(seen, ignore_index=True), pd.concat(tested, ignore_index=True)


def in_wake(seed, samples, points=5000, noise=0.01):
    """The noise is a share of each component's standard deviation."""
    rng = np.random.default_rng(seed)
    seen, tested = samples
    data = seen.sample(points, random_state=rng, ignore_index=True)
    data[["u", "v"]] += noise * data[["u", "v"]].std().to_numpy() * rng.standard_normal((points, 2))
    return Case(navier_stokes({"x": (1, 8), "y": (-2, 2), "t": (0, 20)}, 0.05), data, tested, 0.01)
