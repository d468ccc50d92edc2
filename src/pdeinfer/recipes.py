"""The settings of the published methods of Jekic et al. See docs/methods/published.md."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from pdeinfer.errors import InputError

Settings = TypeVar("Settings")
Positive = Annotated[float, Field(gt=0, lt=1e6)]
Hidden = Annotated[tuple[Annotated[int, Field(ge=2, le=200)], ...], Field(min_length=1, max_length=12)]
_Steps = Annotated[int, Field(ge=0, le=10**7)]
_Points = Annotated[int, Field(ge=2, le=10**6)]


def checked(kind: type[Settings], settings: Any, name: str) -> Settings:
    try:
        return TypeAdapter(kind).validate_python(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        subject = f"the {name}'s {fault['loc'][0]}" if fault["loc"] else f"the {name}"
        raise InputError(f"{subject} is not valid: {fault['msg'].lower()}.") from None


@dataclass(frozen=True)
class PinnRecipe:
    """A network and the unknowns, trained together on `weight` times the data's loss plus the equations'.

    "plain" keeps that weight. "balanced" moves it towards the largest gradient of the equations' loss over
    the mean gradient of the data's. The defaults are those for Burgers' equation.
    """

    __pydantic_config__ = ConfigDict(revalidate_instances="always")

    kind: Literal["plain", "balanced"] = "plain"
    hidden: Hidden = (20, 20, 20, 20)
    adam: _Steps = 4000
    lbfgs: _Steps = 4000
    learning_rate: Positive = 1e-3
    weight: Positive = 1.0
    points: _Points | None = 2540  # for the equations. None takes those of the measurements.
    initial: _Points = 160
    boundary: _Points = 80
    stream: bool = False  # whether a stream function stands for a planar, incompressible velocity
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # the share of the rows that is held out
    stop_after: _Steps | None = None  # from this step on, keep the network that suits those rows best
    scale: Literal["log", "softplus"] = "log"  # in which an unknown with a lower bound is trained
    floor: Positive | None = None  # for every unknown whose min is 0 or more
    test: Any = None  # a table whose loss goes into the history, and nowhere else


@dataclass(frozen=True)
class FemRecipe:
    """Finite elements on an even grid, with the unknowns found by SLSQP on the mean squared misfit.

    "implicit" is backward Euler with Newton's method, and "projection" is Chorin's, for incompressible flow.
    """

    __pydantic_config__ = ConfigDict(revalidate_instances="always")

    kind: Literal["implicit", "projection"] = "implicit"
    elements: Annotated[int, Field(ge=2, le=4000)] | None = None  # along each axis. By default 255, or 32.
    degree: Annotated[int, Field(ge=1, le=5)] | None = None  # by default 1, or 2
    step: Positive | None = None  # in time. By default a hundredth of its range.
    gradient: Literal["adjoint", "differences"] | None = None  # by default the first, or the second
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 100
    tolerance: Positive = 1e-15
    floor: Positive | None = None
