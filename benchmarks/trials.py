"""Seeded sets of measurements, each with the truth over the whole field."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.references import burgers_with
from pdeinfer.examples.data import cole_hopf

ROOT = Path(__file__).parents[1]
PROBLEMS = ROOT / "src/pdeinfer/studies/problems"  # by path, so that the record runs on any version
TUNNEL_FIELD = ROOT.parent / "shared/data/water-tunnel/field.csv"


class Trial(NamedTuple):
    problem: Path
    data: pd.DataFrame
    truth: pd.DataFrame
    band: str  # the tunnel's truth is itself measured, so it is judged by the band for a new measurement


# For each layout: the points in each of five columns, and the height that they lie above.
LAYOUTS = {"30 points": (6, 0.0), "5 points": (1, 0.0), "30 points, y > 0.02": (6, 0.02)}


@functools.cache
def _tunnel_field(path):
    return pd.read_csv(path, usecols=["x", "y", "u"])


def tunnel(layout, seed, path=TUNNEL_FIELD):
    field, rng, (each, lowest) = _tunnel_field(path), np.random.default_rng(seed), LAYOUTS[layout]
    columns = rng.choice(field.x.unique(), 5, replace=False)
    data = pd.concat(
        field[(field.x == x) & (field.y > lowest)].sample(each, random_state=rng) for x in columns
    )
    return Trial(PROBLEMS / "water-tunnel.toml", data, field, "u_obs")


# What the truth has, and the equation in burgers.toml lacks.
TRUTHS = {
    "the same equation": lambda: functools.partial(cole_hopf, nu=0.05),
    "nu = 0.15": lambda: functools.partial(cole_hopf, nu=0.15),
    "a source": lambda: burgers_with(lambda x, t, u, s: 0.3 * np.cos(np.pi * x / 2) * np.sin(np.pi * t / 2)),
    "a drag": lambda: burgers_with(lambda x, t, u, s: -0.6 * u),
    "a drift": lambda: burgers_with(lambda x, t, u, s: -0.1 * s),
    "a cubic drag": lambda: burgers_with(lambda x, t, u, s: -1.5 * u**3),
    "a weaker start": lambda: burgers_with(lambda x, t, u, s: 0, amplitude=0.65),
    "a local source": lambda: burgers_with(lambda x, t, u, s: np.exp(-((x - 0.4) ** 2 + (t - 1) ** 2) / 0.1)),
    "a wavy source": lambda: burgers_with(lambda x, t, u, s: 0.6 * np.sin(2 * np.pi * x) * np.cos(2 * t)),
}


@functools.cache
def _burgers_field(truth):
    x, t = (a.ravel() for a in np.meshgrid(np.linspace(-1, 1, 100), np.linspace(0, 2, 200)))
    return pd.DataFrame({"x": x, "t": t, "u": TRUTHS[truth]()(x, t)})


def burgers(truth, seed, count=50, noise=0.1):
    field, rng = _burgers_field(truth), np.random.default_rng(seed)
    data = field.sample(count, random_state=rng)
    data["u"] += noise * rng.standard_normal(count)
    return Trial(PROBLEMS / "burgers.toml", data, field, "u")
