"""Examples that make their own data."""

import tomllib
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pdeinfer.api import PathName, fit
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.examples.data import GEOMETRY_MAKERS, MAKERS
from pdeinfer.output import replacing
from pdeinfer.output.tables import write_table
from pdeinfer.progress import Report

if TYPE_CHECKING:
    from pdeinfer.fitted import Result

_FITTED_BY_NUTS = {"enzyme"}
_MADE_BY_NGSOLVE = {"plate", "cylinder", "bearing", "aquifer"}
_SUGGESTION_TARGETS = {"plume": "D"}  # These examples also say where to measure next, for this unknown.


def example(
    name: str | None = None, out: PathName | None = None, *, progress: Report | None = None
) -> "Result | dict[str, str]":
    """Write an example's problem and data into the folder `out`, fit it, and save the result and a picture.

    The folder is named after the example by default. Without a name, return each example's description.
    """
    if name is None:
        return _descriptions()
    path = write_out(name, Path(name if out is None else out))
    posterior = "nuts" if name in _FITTED_BY_NUTS else "fast"
    result = fit(path, posterior=posterior, progress=progress)
    if name in _SUGGESTION_TARGETS:
        write_table(result.suggest(target=_SUGGESTION_TARGETS[name]), path.with_name("next.csv"))
    result.save(path.with_suffix(".nc"))
    result.plot(path.with_suffix(".png"))
    return result


def _problem_text(name: str) -> str:
    return (files(__name__) / f"{name}.toml").read_text(encoding="utf-8")


def _descriptions() -> dict[str, str]:
    """Return the comment on the first line of each problem file."""
    return {name: _problem_text(name).splitlines()[0].removeprefix("# ") for name in MAKERS}


def write_out(name: str, folder: Path) -> Path:
    """Write the problem, its data and any geometry, and return the problem's path."""
    if name not in MAKERS:
        raise InputError(
            f"there is no example {quoted(name)}.{did_you_mean(name, MAKERS)} Use one of {', '.join(MAKERS)}."
        )
    if name in _MADE_BY_NGSOLVE and not find_spec("ngsolve"):
        raise InputError(f"the example {name} needs NGSolve, which is not installed. Choose another.")
    problem = _problem_text(name)
    problem_path = folder / f"{name}.toml"
    entries = tomllib.loads(problem)
    data_path = folder / entries["data"][0]["path"]
    texts = {problem_path: problem.encode(), data_path: MAKERS[name]().encode()}
    if name in GEOMETRY_MAKERS:
        texts[folder / entries["geometry"]["path"]] = GEOMETRY_MAKERS[name]().encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        changed = [path for path, text in texts.items() if path.exists() and path.read_bytes() != text]
    except OSError as error:
        raise InputError(
            f"cannot use the folder {folder}: {error.strerror}. Choose another with --out."
        ) from None
    if changed:
        raise InputError(
            f"{changed[0]} exists and differs from the example. Fit it, or choose another folder with --out."
        )
    for path, text in texts.items():
        with replacing(path) as draft:
            draft.write_bytes(text)
    return problem_path
