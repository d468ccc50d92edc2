"""From an equation and a few noisy measurements to the whole field, with bands that hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pdeinfer.errors import InputError

if TYPE_CHECKING:
    from pdeinfer.api import average, batch, check, example, fit, load, solve, study, suggest
    from pdeinfer.inspection.check import Check
    from pdeinfer.model import Problem
    from pdeinfer.papers.weight_prior import WeightPrior
    from pdeinfer.recipes import FemRecipe, PinnRecipe
    from pdeinfer.result import Result

__all__ = [
    "Check",
    "FemRecipe",
    "InputError",
    "PinnRecipe",
    "Problem",
    "Result",
    "WeightPrior",
    "average",
    "batch",
    "check",
    "example",
    "fit",
    "load",
    "solve",
    "study",
    "suggest",
]

# Imported on first use, so that `pdeinfer --help` waits for no numerical library.
_HOMES = {
    "Check": "inspection.check",
    "FemRecipe": "recipes",
    "PinnRecipe": "recipes",
    "Problem": "model",
    "Result": "result",
    "WeightPrior": "papers.weight_prior",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pdeinfer' has no attribute '{name}'")
    return getattr(import_module(f"pdeinfer.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
