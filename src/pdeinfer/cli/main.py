"""The `pdeinfer` command. Nothing numerical is imported until a command needs it."""

import atexit
import gc
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pdeinfer
from pdeinfer.cli import arguments
from pdeinfer.cli.progress import progress_bar
from pdeinfer.errors import InputError
from pdeinfer.output import as_text, check_target, replacing

if TYPE_CHECKING:
    from pdeinfer import Result

BAD_INPUT, NOT_CONVERGED = 2, 3

app = typer.Typer(
    help="From an equation and a few noisy measurements to the whole field, with 95% bands.",
    epilog="Start with: pdeinfer example",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ProblemPath = Annotated[Path, typer.Argument(metavar="PROBLEM", help="The problem file (TOML).")]
ResultPath = Annotated[Path, typer.Argument(metavar="RESULT", help="A file that fit or solve wrote.")]
Out = Annotated[Path | None, typer.Option(metavar="RESULT.nc", help="Save the result here.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same answer.")]
Method = Annotated[
    str, typer.Option(metavar="auto|prior|pinn|solver", help="What to assume of the equations.")
]
KeepWild = Annotated[bool, typer.Option("--keep-wild", help="Fit every row, and set no wild one aside.")]
Folder = Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write. Run again to resume.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler to use in place of this machine's cores."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the summary.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pdeinfer {version('pdeinfer')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """The options that come before a command."""


@app.command()
def fit(
    problem: ProblemPath,
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATA", help="Tables of measurements, in place of the path in [[data]]."),
    ] = None,
    method: Method = "auto",
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
    posterior: Annotated[
        str,
        typer.Option(metavar="fast|nuts", help="nuts checks the intervals by sampling, which is far slower."),
    ] = "fast",
    prior: Annotated[
        str | None,
        typer.Option(
            metavar="KIND[,KEY=VALUE...]",
            help="A prior on each weight, as in Menicali et al., in place of the random forcing: fixed, "
            "relative, vague or vague-by-layer. For example: relative,size=0.03,hidden=10x10,published=true.",
        ),
    ] = None,
    pinn: Annotated[
        str | None,
        typer.Option(
            metavar="KIND[,KEY=VALUE...]",
            help="The weighted-loss PINN of Jekic et al.: plain or balanced, as in balanced,adam=2000.",
        ),
    ] = None,
    fem: Annotated[
        str | None,
        typer.Option(
            metavar="KIND[,KEY=VALUE...]",
            help="Their fixed finite elements with SLSQP: implicit or projection. With --pinn, they solve at "
            "its estimate. For example: projection,elements=64,degree=3.",
        ),
    ] = None,
    keep_wild: KeepWild = False,
) -> None:
    """Infer the fields and the unknown constants from the equations and some measurements."""
    described = pdeinfer.Problem.from_file(problem)
    if out:
        check_target(out, [problem, *arguments.tables(described, data or [])])
    published = arguments.published({"prior": prior, "pinn": pinn, "fem": fem})
    with progress_bar() as progress:
        result = pdeinfer.fit(
            described,
            data or None,
            method=method,
            seed=seed,
            posterior=posterior,
            **published,
            keep_wild=keep_wild,
            progress=progress,
        )
    _finish(result, out, as_json)


@app.command()
def solve(
    problem: ProblemPath,
    method: Annotated[
        str, typer.Option(metavar="auto|pinn|solver", help="What represents the fields.")
    ] = "auto",
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
    accuracy: Annotated[
        float | None,
        typer.Option(metavar="1e-7", help="Work until the error is this share of each field's range."),
    ] = None,
) -> None:
    """Solve the equations alone, with no data."""
    described = pdeinfer.Problem.from_file(problem)
    if out:
        check_target(out, [problem, *arguments.tables(described, [])])
    with progress_bar() as progress:
        result = pdeinfer.solve(described, method=method, seed=seed, accuracy=accuracy, progress=progress)
    _finish(result, out, as_json)


@app.command()
def predict(
    result: ResultPath,
    points: Annotated[
        Path | None, typer.Argument(metavar="POINTS", help="A table with a column for each coordinate.")
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="x=200,t=100", help="Evenly spaced points, in place of a table.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PREDICTIONS.csv", help="Write here, and not to standard output.")
    ] = None,
    change: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="Q=900", help="What would happen with another constant. May be repeated."
        ),
    ] = None,
) -> None:
    """Write the fields and their 95% bands at some points."""
    if out:
        check_target(out, [result, *([points] if points else [])])
    counts, loaded = None if grid is None else arguments.grid(grid), pdeinfer.load(result)
    with progress_bar() as progress:
        table = loaded.predict(points, grid=counts, set=arguments.constants(change or []), progress=progress)
    if not loaded.converged:
        print("Warning: this fit did not converge. Do not rely on its predictions.", file=sys.stderr)
    _write_csv(table, out, loaded.problem.has_experiments or bool(loaded.problem.holes))


@app.command()
def plot(
    result: ResultPath,
    out: Annotated[Path, typer.Option(metavar="PICTURE.png", help="A PNG, PDF or SVG file.")],
    show: Annotated[
        str,
        typer.Option(metavar="fields|unknowns|residuals|equations", help="Which of the report's figures."),
    ] = "fields",
) -> None:
    """Draw the fields, their bands and the data."""
    check_target(out, [result])
    pdeinfer.load(result).plot(out, show=show)
    print(f"Wrote {out}.", file=sys.stderr)


@app.command()
def report(
    result: ResultPath, out: Annotated[Path, typer.Option(metavar="REPORT.html", help="The page to write.")]
) -> None:
    """Write one page that gives the answer, the pictures and the checks, and works offline."""
    check_target(out, [result])
    pdeinfer.load(result).report(out)
    print(f"Wrote {out}.", file=sys.stderr)


@app.command()
def average(
    frames: Annotated[
        list[Path],
        typer.Argument(metavar="FRAMES", help="Files of vectors on one grid, or a quoted pattern."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="MEAN.csv", help="Write here, and not to standard output.")
    ] = None,
) -> None:
    """Reduce PIV frames to means, Reynolds stresses, counts and standard errors."""
    if out:
        check_target(out, arguments.files(frames))
    with progress_bar() as progress:
        table = pdeinfer.average(frames, progress=progress)
    found = table.attrs
    units = ", ".join(f"{name} in {unit}" for name, unit in found["units"].items() if unit)
    print(
        f"Averaged {found['frames']:,} frame{'s' * (found['frames'] > 1)}, and dropped {found['dropped']:,} "
        f"of {found['vectors']:,} vectors as bad, masked or empty.{f' Units: {units}.' * bool(units)}",
        file=sys.stderr,
    )
    _write_csv(table, out)


@app.command()
def example(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Leave it out to list the examples.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write it. The default is NAME.")
    ] = None,
) -> None:
    """List the examples, or write one out and run it."""
    with progress_bar() as progress:
        found = pdeinfer.example(name, out, progress=progress)
    if isinstance(found, dict):
        print("\n".join(f"{key:16}{text}" for key, text in found.items()))
        return
    stem = Path(out or str(name)) / str(name)
    print(f"{found}\n\nWrote {stem}.toml, with its data, .nc (result) and .png (picture).")
    print(f"For the points to measure next, run: pdeinfer suggest {stem}.nc")
    print(f"For a full report, run: pdeinfer report {stem}.nc --out {stem}.html")
    print(f"Edit the problem, and run it again with: pdeinfer fit {stem}.toml")
    raise typer.Exit(0 if found.converged else NOT_CONVERGED)


@app.command()
def batch(
    problem: ProblemPath,
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="The files, or a quoted pattern.")],
    out: Folder,
    method: Method = "auto",
    seed: Seed = 0,
    keep_wild: KeepWild = False,
    scheduler: Scheduler = None,
) -> None:
    """Fit one problem to each of many files, with one table of results."""
    with progress_bar() as progress:
        table = pdeinfer.batch(
            problem,
            data,
            out,
            method=method,
            seed=seed,
            keep_wild=keep_wild,
            scheduler=scheduler,
            progress=progress,
        )
    failed = table[table["error"] != ""]
    print(f"Fitted {len(table) - len(failed):,} of {len(table):,} files. Wrote {out / 'results.csv'}.")
    if len(failed):
        raise InputError(f"{failed['file'].iloc[0]} was not fitted: {failed['error'].iloc[0]}")
    raise typer.Exit(0 if table["converged"].all() else NOT_CONVERGED)


@app.command()
def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="burgers-priors, burgers-sensitivity, boundary-layer, burgers-noise, taylor-green-2d or "
            "taylor-green-3d.",
        ),
    ],
    out: Folder,
    quick: Annotated[
        bool, typer.Option("--quick", help="Every row in minutes, smaller and less often.")
    ] = False,
    full: Annotated[
        bool, typer.Option("--full", help="The paper's own sizes, however long they take.")
    ] = False,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Of each row.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The tunnel's field, for boundary-layer.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Reproduce a study of one of the two papers, beside the defaults."""
    if quick and full:
        raise InputError("--quick and --full are two sizes. Leave one of them out.")
    size = "quick" if quick else "full" if full else "standard"
    with progress_bar() as progress:
        table = pdeinfer.study(
            name, out, size=size, repeats=repeats, data=data, scheduler=scheduler, progress=progress
        )
    print(f"{table.attrs['text']}\n\nWrote the tables and figures to {out}.")


@app.command()
def suggest(
    result: ResultPath,
    allowed: Annotated[
        Path | None, typer.Argument(metavar="ALLOWED", help="A table of the positions that can be measured.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many points.")] = 5,
    target: Annotated[
        str | None,
        typer.Option("--for", metavar="NAME", help="An unknown or a quantity, in place of all fields."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="POINTS.csv", help="Write here, and not to standard output.")
    ] = None,
) -> None:
    """Say where to measure next, and what that should gain."""
    if out:
        check_target(out, [result, *arguments.files([allowed] if allowed else [])])
    table = pdeinfer.suggest(result, count, target=target, allowed=allowed)
    found = table.attrs
    print(
        f"These should leave {found['variance_left']:.1%} of the variance of {found['of']}. "
        f"As many points at random would leave {found['at_random']:.1%}.",
        file=sys.stderr,
    )
    _write_csv(table, out, True)


def _write_csv(table: Any, out: Path | None, has_text_or_gaps: bool = False) -> None:
    """NumPy writes numbers in a third of pandas' time."""
    import numpy as np

    with replacing(out) if out else nullcontext(sys.stdout) as target:
        if has_text_or_gaps:
            texts = {name: table[name].map(as_text) for name in table.select_dtypes(exclude="number")}
            table.assign(**texts).to_csv(target, index=False, float_format="%.15g")
        else:
            np.savetxt(
                target, table.to_numpy(), "%.15g", ",", header=",".join(table), comments="", encoding="utf-8"
            )
    if out:
        print(f"Wrote {len(table):,} points to {out}.", file=sys.stderr)


def _finish(result: "Result", out: Path | None, as_json: bool) -> None:
    if out:
        result.save(out)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print(f"{result}\n")
        print(f"Saved to {out}." if out else "Not saved: add --out RESULT.nc to predict, plot or report.")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


def main(words: list[str] | None = None) -> None:
    # Collecting the objects of SymPy and pandas would add half a second to the exit.
    atexit.register(gc.freeze)
    # And a tenth to the start, in collections of everything while they are imported.
    gc.set_threshold(2000, 10, 100)
    try:
        app(words, prog_name="pdeinfer")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
