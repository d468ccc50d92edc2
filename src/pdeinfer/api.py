"""The public functions. Each command is a thin layer over one of them, or over a method of the result."""

import math
import time
from collections.abc import Callable, Sequence
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.interfaces import check_moving, is_plain
from pdeinfer.model.experiments import declared
from pdeinfer.output.tables import write_table
from pdeinfer.progress import Report, silent
from pdeinfer.recipes import FemRecipe, PinnRecipe, checked
from pdeinfer.request import Request, versions

if TYPE_CHECKING:
    import pandas as pd

    from pdeinfer.inspection.check import Check
    from pdeinfer.papers.weight_prior import WeightPrior
    from pdeinfer.result import Result

# The numerical libraries are imported once the input is known to be good, so that errors come quickly.

Where = str | PathLike[str]

_METHODS = ("auto", "prior", "pinn", "solver")


def fit(
    problem: Problem | Where,
    data: Any = None,
    *,
    method: str = "auto",
    seed: int = 0,
    posterior: str = "fast",
    prior: "WeightPrior | None" = None,
    pinn: PinnRecipe | None = None,
    fem: FemRecipe | None = None,
    keep_wild: bool = False,
    time_limit: float | None = None,
    progress: Report | None = None,
    show: Callable[[str], None] | None = None,
) -> "Result":
    """Infer the fields and the unknown constants from the physics and some measurements.

    `data` is a path, a glob, a DataFrame, a Dataset, a dict of arrays or a list of these. Without it, the
    problem's [[data]] are read. `posterior="nuts"` checks the fast posterior by sampling.
    `prior` chooses the paper's prior on the weights in place of the default.
    `pinn` and `fem` choose the published recipes for unknowns; both together put the network's estimate into
    the finite elements. `keep_wild` fits every row, however far off. After `time_limit` seconds, the fit
    stops and gives its best result so far. `progress` is called with a few words at each stage, and
    `show` with what was read and with the estimates, as soon as each is known.
    """
    started, problem = time.perf_counter(), _problem(problem, seed)
    _check_method(method, _METHODS)
    for experiment in problem.experiments:
        check_moving(experiment)
    published = _published(problem, method, prior, pinn, fem)
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"the time limit is {quoted(time_limit)}. Give a positive number of seconds.")
    if posterior not in ("fast", "nuts"):
        raise InputError(f"{quoted(posterior)} is not a posterior. Use fast or nuts.")
    if posterior == "nuts" and published:
        raise InputError("NUTS does not sample the papers' methods. Leave one of them out.")
    if posterior == "nuts" and method in ("solver", "pinn") and not problem.unknowns and is_complete(problem):
        raise InputError("NUTS needs an unknown to draw, or the method prior. Leave it out.")

    from pdeinfer.data.gather import gather

    given = data if isinstance(data, list | tuple) else [data]
    paths = tuple(fspath(item) for item in given if isinstance(item, str | PathLike))
    request = Request(method, keep_wild or bool(pinn or fem), paths, versions(), posterior)
    rows = gather(problem, data)

    from pdeinfer.inspection.check import Check

    inspected = Check.of(problem, rows, None if published else method)
    if show:
        show(inspected.before_fit())

    from pdeinfer.workflow import run

    return run(problem, rows, request, published, int(seed), progress, started, time_limit, show)


def check(problem: Problem | Where, data: Any = None, *, method: str = "auto") -> "Check":
    """Read a problem and its data as `fit` would, and say what was read, with no fit.

    Print the result, or call its `to_dict`. Input that `fit` would refuse raises the same `InputError`.
    """
    problem = _problem(problem, 0)
    _check_method(method, _METHODS)
    for experiment in problem.experiments:
        check_moving(experiment)

    from pdeinfer.data.gather import gather
    from pdeinfer.data.table import Measurements
    from pdeinfer.inspection.check import Check

    has_data = data is not None or any(source.path for source in problem.sources)
    inspected = Check.of(problem, gather(problem, data) if has_data else Measurements(), method)
    inspected.try_formulas()
    return inspected


def solve(
    problem: Problem | Where,
    *,
    method: str = "auto",
    seed: int = 0,
    accuracy: float | None = None,
    progress: Report | None = None,
) -> "Result":
    """Solve the physics alone, with any unknowns at their guesses. The bands show the numerical error.

    `accuracy` is the most that this error may be, as a root mean square over each field's range.
    """
    started, problem = time.perf_counter(), _problem(problem, seed)
    _check_method(method, ("auto", "pinn", "solver"))
    if accuracy is not None:
        _check_accuracy(problem, accuracy)
    guesses = {
        declared(name): unknown.guess if unknown.guess is not None else math.nan
        for name, unknown in problem.unknowns.items()
    } | {
        name: math.nan if entry.guess is None else problem.scope.number(entry.guess)
        for name, entry in problem.description.unknowns.items()
        if entry.of
    }
    if lacking := [name for name, guess in guesses.items() if math.isnan(guess)]:
        raise InputError(f"solve needs a value for {lacking[0]}. Give it a guess, or move it to [constants].")

    from pdeinfer.data.table import Measurements

    values = ", ".join(f"{name} = {guess:g}" for name, guess in guesses.items())
    nothing = Measurements(
        warnings=(f"The unknowns were set to their guesses: {values}.",) if guesses else (),
        experiments=len(problem.experiments) * problem.has_experiments,
    )
    problem = problem.with_constants(guesses) if guesses else problem

    from pdeinfer.workflow import run

    return run(
        problem,
        nothing,
        Request(method, versions=versions(), accuracy=accuracy and float(accuracy)),
        {},
        int(seed),
        progress,
        started,
    )


def average(frames: Any, *, progress: Report | None = None) -> "pd.DataFrame":
    """The means, Reynolds stresses, counts and standard errors of frames of vectors on one grid.

    `frames` is a path, a glob, a table or a list of these. The result's `attrs` count the frames, the
    vectors and those dropped, and give the units.
    """
    from pdeinfer.data.average import average

    return average(frames, progress or silent)


def batch(
    problem: Problem | Where,
    data: Where | Sequence[Where],
    out: Where,
    *,
    method: str = "auto",
    seed: int = 0,
    keep_wild: bool = False,
    scheduler: str | None = None,
    progress: Report | None = None,
) -> "pd.DataFrame":
    """Fit one problem to each of many files, in parallel, and return a table with a row for each.

    The folder `out` gets that table and each result. A second call does only what is missing there.
    """
    from pdeinfer.runs.batch import fit_each

    _check_method(method, _METHODS)
    options = {"method": method, "seed": seed, "keep_wild": keep_wild}
    return fit_each(_problem(problem, seed), data, Path(out), options, scheduler, progress or silent)


def study(
    name: str,
    out: Where,
    *,
    size: str = "standard",
    repeats: int | None = None,
    data: Where | None = None,
    scheduler: str | None = None,
    progress: Report | None = None,
) -> "pd.DataFrame":
    """Run one of the papers' studies at the size "quick", "standard" or "full", and return its summary.

    The folder `out` gets the tables and the figures. A second call does only what is missing there.
    """
    from pdeinfer.studies import conduct

    return conduct(name, Path(out), size, repeats, data, scheduler, progress or silent)


def suggest(
    result: "Result | Where", count: int = 5, *, target: str | None = None, allowed: Any = None
) -> "pd.DataFrame":
    """See `Result.suggest`. The result may be the path of one."""
    own = load(result) if isinstance(result, str | PathLike) else result
    return own.suggest(count, target=target, allowed=allowed)


def load(path: Where) -> "Result":
    """Open a result that `Result.save` or a command wrote."""
    from pdeinfer.result import Result
    from pdeinfer.result.file import read

    return Result(**vars(read(path)))


def example(
    name: str | None = None, out: Where | None = None, *, progress: Report | None = None
) -> "Result | dict[str, str]":
    """Write an example's problem and data into the folder `out`, fit it, and save the result and a picture.

    The folder is named after the example by default. Without a name, return each example's description.
    """
    from pdeinfer.examples import SAMPLED, SUGGESTING, descriptions, write_out

    if name is None:
        return descriptions()
    path = write_out(name, Path(name if out is None else out))
    result = fit(path, posterior="nuts" if name in SAMPLED else "fast", progress=progress)
    if name in SUGGESTING:
        write_table(result.suggest(target=SUGGESTING[name]), path.with_name("next.csv"))
    result.save(path.with_suffix(".nc"))
    result.plot(path.with_suffix(".png"))
    return result


def _problem(problem: Problem | Where, seed: int) -> Problem:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"the seed is {quoted(seed)}. Give a whole number from 0 to 2^63 - 1.")
    if not isinstance(problem, Problem | str | PathLike):
        raise InputError(
            f"a {type(problem).__name__} is not a problem. Give a Problem, or the path of its file."
        )
    problem = problem if isinstance(problem, Problem) else Problem.from_file(problem)
    if any(entry.basis for entry in problem.description.unknowns.values()):
        # A fit chooses its own, also for the problem of an earlier result.
        problem = problem.with_bases(dict.fromkeys(problem.functions))
    if problem.tables:
        from pdeinfer.data.tables import with_tables

        return with_tables(problem)
    return problem


def _check_method(method: str, methods: tuple[str, ...]) -> None:
    if method not in methods:
        raise InputError(
            f"{quoted(method)} is not a method here. Use {', '.join(methods[:-1])} or {methods[-1]}."
        )


def _check_accuracy(problem: Problem, accuracy: float) -> None:
    if not isinstance(accuracy, Real) or not 1e-10 <= accuracy <= 0.01:
        raise InputError(f"the accuracy is {quoted(accuracy)}. Give a number from 1e-10 to 0.01.")
    if not all(map(is_complete, problem.experiments)):
        raise InputError(
            "an accuracy needs one solution, and this problem has many. Add its missing conditions."
        )


def _published(
    problem: Problem, method: str, prior: "WeightPrior | None", pinn: PinnRecipe | None, fem: FemRecipe | None
) -> dict[str, Any]:
    """The settings that were given, checked, by the names of their options."""
    if (prior or pinn or fem) and not is_plain(problem):
        raise InputError(
            "the papers' methods take one experiment on a box, with no impulse, jump inside diff, integral, "
            "unknown function or formula for the noise. Leave their settings out."
        )
    if prior is not None:
        prior = prior.checked()
        if problem.unknowns or method in ("pinn", "solver") or pinn or fem:
            raise InputError("a prior on the weights needs the method prior and no [unknowns]. Leave it out.")
    if (pinn or fem) and method not in ("auto", "solver" if fem else "pinn"):
        raise InputError(f"a recipe takes the place of the method {method}. Leave one of them out.")
    given = {
        "prior": prior,
        "pinn": pinn and checked(PinnRecipe, pinn, "recipe"),
        "fem": fem and checked(FemRecipe, fem, "recipe"),
    }
    return {name: settings for name, settings in given.items() if settings}
