"""How a fit was asked for."""

import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version


@dataclass(frozen=True)
class Request:
    """What it takes to repeat one, beside the problem and the seed."""

    method: str  # as asked for, which may be auto
    keep_wild: bool = True
    data: tuple[str, ...] = ()  # the paths that were given in place of the problem's
    versions: str = ""  # of pdeinfer and its main libraries
    posterior: str = "fast"
    accuracy: float | None = None


@cache
def versions() -> str:
    libraries = (f"{name} {version(name)}" for name in ("pdeinfer", "numpy", "scipy", "sympy"))
    return f"{', '.join(libraries)} and Python {platform.python_version()}"
