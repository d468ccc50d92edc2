"""From an equation and a few noisy measurements to the whole field, with bands that hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pdeinfer.errors import InputError

if TYPE_CHECKING:
    from pdeinfer.api import average, check, fit, load, solve, suggest
    from pdeinfer.examples import example
    from pdeinfer.fitted import Result
    from pdeinfer.inspection.check import Check
    from pdeinfer.model import Problem
    from pdeinfer.papers.weight_prior import WeightPrior
    from pdeinfer.recipes import FemRecipe, PinnRecipe
    from pdeinfer.runs.batch import batch
    from pdeinfer.studies import study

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

# Each name's module is imported on first use, so that `pdeinfer --help` waits for no numerical library.
_MODULES = {
    "Check": "inspection.check",
    "FemRecipe": "recipes",
    "PinnRecipe": "recipes",
    "Problem": "model",
    "Result": "fitted",
    "WeightPrior": "papers.weight_prior",
    "average": "api",
    "batch": "runs.batch",
    "check": "api",
    "example": "examples",
    "fit": "api",
    "load": "api",
    "solve": "api",
    "study": "studies",
    "suggest": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pdeinfer' has no attribute '{name}'")
    module = import_module(f"pdeinfer.{_MODULES[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
