"""Constants, unknown functions and model discrepancy as one vector of parameters, with its prior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pdeinfer.model import Problem
from pdeinfer.model.gaussian import BROAD_PRIOR_SD, Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.response import Forcing, listed_forcings


@dataclass(frozen=True)
class Parameters:
    """The coefficients of the discrepancies come first, and then the problem's unknowns."""

    problem: Problem  # with the bases of its functions
    scales: Mapping[str, float]  # of the unknowns, for their transform
    discrepancies: tuple[Discrepancy, ...] = ()  # for each experiment, if there are any
    known: Gaussian | None = None  # the distribution of the unknowns, if an earlier fit has given it
    values: Mapping[str, float] = field(default_factory=dict)  # where a fit starts. The rest are as guessed.

    @cached_property
    def transform(self) -> Transform:
        coefficients = {
            name: unknown
            for discrepancy in self.discrepancies
            for name, unknown in discrepancy.unknowns.items()
        }
        return Transform(coefficients | self.problem.unknowns, self.scales)

    @property
    def start(self) -> np.ndarray:
        guesses = {name: unknown.start for name, unknown in self.transform.unknowns.items()}
        return self.transform.of({**guesses, **self.values, **self.problem.values})

    @property
    def bases(self) -> dict[str, dict[str, Any]]:
        """Those of the functions, for `Problem.with_bases`."""
        entries = self.problem.to_dict()["unknowns"]
        return {name: entries[name]["basis"] for name in self.problem.functions}

    def at(self, z: np.ndarray) -> "Parameters":
        values = self.transform.values(z)
        problem = self.problem.at({name: values[name] for name in self.problem.unknowns})
        return replace(self, problem=problem, values=values)

    def prior(self, z: np.ndarray) -> tuple[Gaussian, tuple[Forcing, ...]]:
        """The prior, linearised at z, and the blocks of its standard normal variables.

        Hyperparameters scale the blocks of the discrepancies and of any functions that are not yet known.
        """
        count = len(z) - len(self.problem.unknowns)
        of_unknowns = self.known or Gaussian.broad(
            self.transform.only(self.problem.unknowns), z[count:], BROAD_PRIOR_SD
        )
        mean = np.append(np.zeros(count), of_unknowns.mean)
        factor = block_diag(
            *(np.diag(discrepancy.units) for discrepancy in self.discrepancies), of_unknowns.factor
        )
        parts = [part for discrepancy in self.discrepancies for part in discrepancy.parts]
        return Gaussian(self.transform, mean, factor), listed_forcings(parts + of_unknowns.parts)
