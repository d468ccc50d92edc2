"""The commands that run many fits."""

from pathlib import Path
from typing import Annotated

import typer

import pdeinfer
from pdeinfer.cli.options import (
    NOT_CONVERGED,
    Folder,
    KeepWild,
    Method,
    ProblemPath,
    Scheduler,
    Seed,
    TimeLimit,
)
from pdeinfer.cli.progress import progress_bar
from pdeinfer.errors import InputError


def batch(
    problem: ProblemPath,
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="The files, or a quoted pattern.")],
    out: Folder,
    method: Method = "auto",
    seed: Seed = 0,
    keep_wild: KeepWild = False,
    time_limit: TimeLimit = None,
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
            time_limit=time_limit,
            scheduler=scheduler,
            progress=progress,
        )
    failed = table[table["error"] != ""]
    print(f"Fitted {len(table) - len(failed):,} of {len(table):,} files. Wrote {out / 'results.csv'}.")
    if len(failed):
        raise InputError(f"{failed['file'].iloc[0]} was not fitted: {failed['error'].iloc[0]}")
    raise typer.Exit(0 if table["converged"].all() else NOT_CONVERGED)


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
    repeats: Annotated[int | None, typer.Option(metavar="N", help="How many times to run each row.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The tunnel's field, for boundary-layer.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Reproduce a study of one of the two papers, beside the defaults."""
    if quick and full:
        raise InputError("--quick and --full are two sizes. Leave one of them out.")
    size = "standard"
    if quick:
        size = "quick"
    elif full:
        size = "full"
    with progress_bar() as progress:
        table = pdeinfer.study(
            name, out, size=size, repeats=repeats, data=data, scheduler=scheduler, progress=progress
        )
    print(f"{table.attrs['text']}\n\nWrote the tables and figures to {out}.")
