"""The papers' methods as published. They are imported only when asked for, since they need JAX."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pdeinfer.data.error_model import INDEPENDENT
from pdeinfer.data.gather import gather
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.progress import Report


def fit(
    problem: Problem, data: Measurements, recipes: Mapping[str, Any], rng: np.random.Generator, report: Report
) -> Outcome:
    """`recipes` has the settings of the first paper's `prior`, or of the second paper's `pinn` or `fem`."""
    for name, rows in data.quantities.items():
        stated = problem.stated_errors(name)
        is_correlated = stated.memory or stated.offset or stated.window
        if rows.is_censored.any() or is_correlated or data.errors_of(name) != INDEPENDENT:
            raise InputError(
                f"a published method takes independent Gaussian errors, and those of {name} are stated "
                "otherwise or have limits of detection. Fit without it, or state only their sd."
            )
    if "prior" in recipes:
        from pdeinfer.papers import variational

        return variational.infer(problem, data, recipes["prior"], rng, report)

    from pdeinfer.papers import outcome, rewriting

    pinn, fem = recipes.get("pinn"), recipes.get("fem")
    test = gather(problem, pinn.test) if pinn and pinn.test is not None else Measurements()
    for recipe in recipes.values():
        problem = rewriting.with_floor(problem, recipe.floor)
    trained = rewriting.with_stream_function(problem) if pinn and pinn.stream else problem
    return outcome.fit(problem, trained, data, test, (pinn, fem), rng, report)


def settings(recipes: Mapping[str, Any]) -> dict[str, Any]:
    """The recipes as they apply to the outcome's fields, as plain JSON."""
    if "prior" in recipes:
        return _as_json(recipes["prior"])
    if "pinn" in recipes and "fem" not in recipes:
        # The outcome's problem already has the stream function as a field.
        return {"pinn": _as_json(replace(recipes["pinn"], stream=False))}
    return {option: _as_json(recipe) for option, recipe in recipes.items()}


def _as_json(recipe: Any) -> dict[str, Any]:
    """The settings of a recipe, without its test data."""
    entries = {key: value for key, value in vars(recipe).items() if key != "test"}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in entries.items()}
