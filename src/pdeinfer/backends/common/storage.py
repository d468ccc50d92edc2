"""A mixture of solutions in a result file. Each solver says how to store one solution."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pdeinfer.backends.common.fields import LinearisedFields
from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.model import Problem
from pdeinfer.outcomes.detail import Details
from pdeinfer.outcomes.posterior import Codec
from pdeinfer.output.groups import Group

# A solution of more numbers has its sensitivities rounded, which lets them compress. The fields stay exact.
MAX_EXACT_NUMBERS = 1e6
_DROPPED_BITS = 24  # of the 52 in a mantissa, which leaves a relative error of 2e-9

Save = Callable[[Any, Problem], Group]
Load = Callable[[Group, Problem], LinearisedFields]


def codec(mixture: type[SolutionMixture], version: int, save_solution: Save, load_solution: Load) -> Codec:
    return Codec(mixture.kind, version, partial(_save, save_solution), partial(_load, mixture, load_solution))


def round_sensitivities(columns: np.ndarray, solution_size: int) -> None:
    """Round all columns but the first in place, so that their last bytes are zero. The range is kept."""
    if solution_size > MAX_EXACT_NUMBERS:
        bits = columns[1:].view(np.uint64)
        bits += 1 << (_DROPPED_BITS - 1)
        bits >>= _DROPPED_BITS
        bits <<= _DROPPED_BITS


def _save(save_solution: Save, posterior: SolutionMixture, problem: Problem) -> Group:
    group = Group.of(
        description="A mixture of Gaussians, with a linearised solution at the mean of each.",
        unknowns=list(problem.unknowns),
        latent=posterior.latent,
        numerical_error=_floats(posterior.errors),
        noise_sd=_floats(posterior.noise),
    )
    group.add("weights", ["component"], posterior.weights, "probability of each component")
    group.add("means", ["component", "unknown"], posterior.values, "mean of the unknowns")
    description = "factor F of the covariance F'F of the unknowns, and then the latent variables"
    group.add("factors", ["component", "rank", "variable"], posterior.factors, description)
    for index, solution in enumerate(posterior.solutions):
        group.groups[f"solution-{index}"] = save_solution(solution, problem)
    group.groups |= posterior.details.to_groups(problem)
    return group


def _load(
    mixture: type[SolutionMixture], load_solution: Load, group: Group, problem: Problem
) -> SolutionMixture:
    if group.json("unknowns") != list(problem.unknowns):
        raise ValueError("the unknowns are not those of the problem")
    errors = _floats(group.json("numerical_error"))
    return mixture(
        problem,
        [load_solution(solution, problem) for solution in group.numbered("solution")],
        values=group["means"],
        weights=group["weights"],
        factors=group["factors"],
        errors={name: errors[name] for name in problem.quantities},
        noise=_floats(group.json("noise_sd")),
        latent=tuple(group.json("latent")),
        details=Details.from_groups(group.groups, problem),
    )


def _floats(numbers: Mapping[str, float]) -> dict[str, float]:
    return {name: float(number) for name, number in numbers.items()}
