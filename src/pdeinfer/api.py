"""The public functions that check, fit or solve one problem. `runs`, `studies` and `examples` call them."""

import math
import time
from collections.abc import Callable
from numbers import Real
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np

from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.interfaces import check_moving, is_plain
from pdeinfer.model.experiments import declared
from pdeinfer.model.geometry.domain import MESH_DIMENSIONS
from pdeinfer.model.meshing.occ import process as mesher
from pdeinfer.progress import Report, silent
from pdeinfer.recipes import FemRecipe, PinnRecipe, checked
from pdeinfer.request import Request, versions

if TYPE_CHECKING:
    import pandas as pd

    from pdeinfer.fitted import Result
    from pdeinfer.inspection.check import Check
    from pdeinfer.papers.weight_prior import WeightPrior

# The numerical libraries are imported once the input is known to be good, so that errors come quickly.

PathName = str | PathLike[str]

_FIT_METHODS = ("auto", "prior", "pinn", "solver")
_SOLVE_METHODS = ("auto", "pinn", "solver")


def fit(
    problem: Problem | PathName,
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
    started = time.perf_counter()
    problem = prepare_problem(problem, seed)
    _check_fit(problem, method)
    published = _published_settings(problem, method, prior, pinn, fem)
    check_time_limit(time_limit)
    _check_posterior(problem, method, posterior, bool(published))

    from pdeinfer.data.gather import gather

    sources = data if isinstance(data, list | tuple) else [data]
    paths = tuple(fspath(item) for item in sources if isinstance(item, str | PathLike))
    keeps_outliers = keep_wild or bool(pinn or fem)
    request = Request(method, keeps_outliers, paths, versions(), posterior)
    measurements = gather(problem, data)

    from pdeinfer.inspection.check import Check

    inspected = Check.of(problem, measurements, None if published else method)
    if show:
        show(inspected.before_fit())

    from pdeinfer.fitted import Result
    from pdeinfer.workflow.choice import Choice
    from pdeinfer.workflow.run import run

    choice = inspected.choice or Choice("prior" if prior else "pinn", "The method is as published.")
    record = run(
        problem, measurements, request, choice, published, int(seed), progress, started, time_limit, show
    )
    return Result(**vars(record))


def check(problem: Problem | PathName, data: Any = None, *, method: str = "auto") -> "Check":
    """Read a problem and its data as `fit` would, and say what was read, with no fit.

    Print the result, or call its `to_dict`. Input that `fit` would refuse raises the same `InputError`.
    """
    problem = prepare_problem(problem, seed=0)
    _check_fit(problem, method)

    from pdeinfer.data.gather import gather
    from pdeinfer.data.table import Measurements
    from pdeinfer.inspection.check import Check

    has_data = data is not None or any(source.path for source in problem.sources)
    measurements = gather(problem, data) if has_data else Measurements()
    inspected = Check.of(problem, measurements, method)
    inspected.try_formulas()
    return inspected


def solve(
    problem: Problem | PathName,
    *,
    method: str = "auto",
    seed: int = 0,
    accuracy: float | None = None,
    progress: Report | None = None,
) -> "Result":
    """Solve the physics alone, with any unknowns at their guesses. The bands show the numerical error.

    `accuracy` is the most that this error may be, as a root mean square over each field's range.
    """
    started = time.perf_counter()
    problem = prepare_problem(problem, seed)
    check_method(method, _SOLVE_METHODS)
    if accuracy is not None:
        _check_accuracy(problem, accuracy)
    guesses = _guesses(problem)

    from pdeinfer.data.table import Measurements

    experiment_count = len(problem.experiments) if problem.has_experiments else 0
    warnings: tuple[str, ...] = ()
    if guesses:
        values = ", ".join(f"{name} = {guess:g}" for name, guess in guesses.items())
        warnings = (f"The unknowns were set to their guesses: {values}.",)
        problem = problem.with_constants(guesses)
    no_data = Measurements(warnings=warnings, experiments=experiment_count)
    request = Request(method, versions=versions(), accuracy=None if accuracy is None else float(accuracy))

    from pdeinfer.fitted import Result
    from pdeinfer.workflow.choice import choose
    from pdeinfer.workflow.run import run

    choice = choose(problem, method, has_data=False)
    return Result(**vars(run(problem, no_data, request, choice, {}, int(seed), progress, started)))


def average(frames: Any, *, progress: Report | None = None) -> "pd.DataFrame":
    """Reduce frames of vectors on one grid to means, Reynolds stresses, counts and standard errors.

    `frames` is a path, a glob, a table or a list of these. The result's `attrs` count the frames, the
    vectors and those dropped, and give the units.
    """
    from pdeinfer.data.average import average

    return average(frames, progress or silent)


def suggest(
    result: "Result | PathName", count: int = 5, *, target: str | None = None, allowed: Any = None
) -> "pd.DataFrame":
    """See `Result.suggest`. The result may be the path of one."""
    if isinstance(result, str | PathLike):
        result = load(result)
    return result.suggest(count, target=target, allowed=allowed)


def load(path: PathName) -> "Result":
    """Open a result that `Result.save` or a command wrote."""
    from pdeinfer.fitted import Result
    from pdeinfer.result.file import read

    return Result(**vars(read(path)))


def prepare_problem(problem: Problem | PathName, seed: int) -> Problem:
    """Check the problem and the seed, and return the problem with its tables read and no bases chosen."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"the seed is {quoted(seed)}. Give a whole number from 0 to 2^63 - 1.")
    if not isinstance(problem, Problem | str | PathLike):
        raise InputError(
            f"a {type(problem).__name__} is not a problem. Give a Problem, or the path of its file."
        )
    if not isinstance(problem, Problem):
        problem = Problem.from_file(problem)
    if not problem.domain.is_box and len(problem.domain.space) in MESH_DIMENSIONS:
        mesher.start()
    if any(entry.basis for entry in problem.description.unknowns.values()):
        # Each fit chooses the bases anew, even for a problem taken from an earlier result.
        problem = problem.with_bases(dict.fromkeys(problem.functions))
    if problem.tables:
        from pdeinfer.data.tables import with_tables

        return with_tables(problem)
    return problem


def check_time_limit(time_limit: float | None) -> None:
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"the time limit is {quoted(time_limit)}. Give a positive number of seconds.")


def check_method(method: str, methods: tuple[str, ...] = _FIT_METHODS) -> None:
    if method not in methods:
        raise InputError(
            f"{quoted(method)} is not a method here. Use {', '.join(methods[:-1])} or {methods[-1]}."
        )


def _check_posterior(problem: Problem, method: str, posterior: str, is_published: bool) -> None:
    if posterior not in ("fast", "nuts"):
        raise InputError(f"{quoted(posterior)} is not a posterior. Use fast or nuts.")
    if posterior == "fast":
        return
    if is_published:
        raise InputError("NUTS does not sample the papers' methods. Leave one of them out.")
    if method in ("solver", "pinn") and not problem.unknowns and is_complete(problem):
        raise InputError("NUTS needs an unknown to draw, or the method prior. Leave it out.")


def _guesses(problem: Problem) -> dict[str, float]:
    """Return each unknown's guess, or else the centre of a constant's prior. Refuse one that has neither."""
    guesses = {}
    for name, unknown in problem.unknowns.items():
        guesses[declared(name)] = unknown.start if unknown.guess is not None or unknown.prior else math.nan
    for name, entry in problem.description.unknowns.items():
        if entry.of:
            guesses[name] = math.nan if entry.guess is None else problem.scope.number(entry.guess)
    for name, guess in guesses.items():
        if math.isnan(guess):
            raise InputError(f"solve needs a value for {name}. Give it a guess, or move it to [constants].")
    return guesses


def _check_accuracy(problem: Problem, accuracy: float) -> None:
    if not isinstance(accuracy, Real) or not 1e-10 <= accuracy <= 0.01:
        raise InputError(f"the accuracy is {quoted(accuracy)}. Give a number from 1e-10 to 0.01.")
    if not all(map(is_complete, problem.experiments)):
        raise InputError(
            "an accuracy needs one solution, and this problem has many. Add its missing conditions."
        )


def _check_fit(problem: Problem, method: str) -> None:
    check_method(method)
    for experiment in problem.experiments:
        check_moving(experiment)


def _published_settings(
    problem: Problem, method: str, prior: "WeightPrior | None", pinn: PinnRecipe | None, fem: FemRecipe | None
) -> dict[str, Any]:
    """Check the settings of the papers' methods, and return those that were given, by option name."""
    if (prior or pinn or fem) and not is_plain(problem):
        raise InputError(
            "the papers' methods take one experiment on a box, with no impulse, jump inside diff, integral, "
            "sensor, unknown dimension, unknown function or formula for the noise. Leave their settings out."
        )
    if prior is not None:
        prior = prior.checked()
        if problem.unknowns or method in ("pinn", "solver") or pinn or fem:
            raise InputError("a prior on the weights needs the method prior and no [unknowns]. Leave it out.")
    recipe_method = "solver" if fem else "pinn"
    if (pinn or fem) and method not in ("auto", recipe_method):
        raise InputError(f"a recipe takes the place of the method {method}. Leave one of them out.")
    settings: dict[str, Any] = {}
    if prior:
        settings["prior"] = prior
    if pinn:
        settings["pinn"] = checked(PinnRecipe, pinn, "recipe")
    if fem:
        settings["fem"] = checked(FemRecipe, fem, "recipe")
    return settings
