"""The recorded problems: every example, and a choice from the other benchmarks."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pdeinfer
from benchmarks import equations, functions, inverse_problems, real_cases, trials, variety


@dataclass(frozen=True)
class Example:
    name: str

    def prepare(self, folder: Path) -> Callable[[], pdeinfer.Result]:
        return functools.partial(pdeinfer.example, self.name, folder)

    def checksum(self, folder: Path) -> str:
        """Of the data that the example wrote."""
        problem = pdeinfer.Problem.from_file(folder / f"{self.name}.toml")
        path = folder / problem.to_dict()["data"][0]["path"]
        return _checksum(path.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Fit:
    draw: Callable[[], tuple[Any, Any]]  # gives the problem and its data
    options: dict[str, Any] = field(default_factory=dict)

    def prepare(self, folder: Path) -> Callable[[], pdeinfer.Result]:
        return functools.partial(pdeinfer.fit, *self.draw(), **self.options)

    def checksum(self, folder: Path) -> str:
        _, data = self.draw()
        # Five digits, so that another machine's rounding errors leave it alone.
        return _checksum(pd.DataFrame(data).to_csv(index=False, float_format="%.5g", lineterminator="\n"))


@dataclass(frozen=True)
class Solve:
    equation: str  # a case of benchmarks.equations
    method: str

    def prepare(self, folder: Path) -> Callable[[], pdeinfer.Result]:
        entries, _ = equations.CASES[self.equation]
        return functools.partial(pdeinfer.solve, pdeinfer.Problem(**entries), method=self.method)

    def checksum(self, folder: Path) -> str:
        return _checksum("")


Case = Example | Fit | Solve


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _constants(name: str, **options: Any) -> Fit:
    return Fit(lambda: inverse_problems.draw(name), options)


def _experiment(name: str, **options: Any) -> Fit:
    case = real_cases.CASES[name]
    return Fit(lambda: (case.problem, case.data()), options)


def _function(name: str) -> Fit:
    case = functions.CASES[name]
    return Fit(lambda: (case.problem, case.data(0)))


def _burgers_with_a_source():
    trial = trials.burgers("a source", seed=0)
    return trial.problem, trial.data


def _wrong_growth_rate():
    true_name, changes, measured, rows, noise = variety.VARIETY["wrong growth from a seed"]
    entries, exact = equations.CASES[true_name]
    problem = pdeinfer.Problem(**entries | {"equations": variety.changed(entries["equations"], changes)})
    rng = np.random.default_rng(0)
    t = rng.uniform(*entries["domain"]["t"], rows)
    (truth,) = exact(t)
    return problem, {"t": t, measured: truth + rng.normal(0, noise, rows)}


def _chain_with_a_feed():
    """The reaction chain, whose data has a drift that its equations lack."""
    problem, data = inverse_problems.draw("reaction-chain", noise=0.002)
    return problem, data | {"B": data["B"] + 0.05 * np.sin(data["t"] / 500)}


def _quench_with_outliers():
    problem, data = inverse_problems.draw("steel-quench")
    data["T"][[7, 31, 58]] = [-9999, 90, 1200]
    return problem, data


def _quench_with_proportional_noise():
    entries = inverse_problems.CASES["steel-quench"].entries
    unknowns = entries["unknowns"] | {"cv": {"min": 0}}
    problem = pdeinfer.Problem(**entries | {"unknowns": unknowns, "data": [{"noise": {"T": "cv*T"}}]})
    _, data = inverse_problems.draw("steel-quench", noise=0)
    errors = np.random.default_rng(1).normal(0, 0.005, len(data["T"]))
    return problem, data | {"T": data["T"] * (1 + errors)}


def _two_uptakes():
    """One diffusivity, and a concentration at the surface for each experiment."""
    case = real_cases.CASES["an uptake"]
    unknowns = {"D": {"min": 0}, "c0": {"min": 0, "per": "experiment"}}
    sources = [{"experiment": "weak"}, {"experiment": "strong"}]
    problem = pdeinfer.Problem(**case.entries | {"unknowns": unknowns, "data": sources})
    weak = case.data(seed=0).assign(experiment="weak")
    strong = case.data(seed=1).assign(experiment="strong")
    strong["uptake"] *= 2
    return problem, pd.concat([weak, strong], ignore_index=True)


BENCHMARKS: dict[str, Case] = {
    "reaction-chain": _constants("reaction-chain"),
    "reaction-chain-pinn": _constants("reaction-chain", method="pinn"),
    "stiff-kinetics": _constants("stiff-kinetics"),
    "string": _constants("string"),
    "heated-plate": _constants("heated-plate"),
    "heated-plate-pinn": _constants("heated-plate", method="pinn"),
    "only-together": _constants("only-together"),
    "no-start": _constants("no-start"),
    "no-conditions": _constants("no-conditions"),
    "outliers": Fit(_quench_with_outliers),
    "noise-formula": Fit(_quench_with_proportional_noise),
    "wrong-chain": Fit(_chain_with_a_feed),
    "wrong-growth": Fit(_wrong_growth_rate),
    "wrong-burgers": Fit(_burgers_with_a_source),
    "unknown-diffusivity": _function("a diffusivity"),
    "unknown-material-curve": _function("a material curve"),
    "unknown-rate-no-start": _function("a rate with no start"),
    "logged-power": _experiment("a logged power"),
    "layer-of-unknown-depth": _experiment("a layer of unknown depth"),
    "kick-at-unknown-time": _experiment("a kick at an unknown time"),
    "flash": _experiment("a flash"),
    "hole": _experiment("a hole"),
    "two-uptakes": Fit(_two_uptakes),
    "two-layers-nuts": _experiment("two layers", posterior="nuts"),
    "solve-shock": Solve("burgers-shock", "solver"),
    "solve-flow": Solve("kovasznay", "solver"),
    "solve-wave-pinn": Solve("wave", "pinn"),
}


def all_cases() -> dict[str, Case]:
    examples = {f"example-{name}": Example(name) for name in pdeinfer.example()}
    return BENCHMARKS | examples
