"""Progress, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pdeinfer.progress import Report

_QUIET_SECONDS = 2.0  # between the lines of a log


@contextmanager
def progress_bar() -> Iterator[Report]:
    """A bar on a terminal, and an occasional line elsewhere. The bar pulses, since the end is not known."""
    if not sys.stderr.isatty():
        yield _log()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda stage: bar.update(task, description=stage)


def show(text: str) -> None:
    """Print lines that stay on the screen, above any bar."""
    print(text, file=sys.stderr, flush=True)


def _log() -> Report:
    """Return a reporter that prints a stage only if the last was printed a while ago."""
    last_printed = -float("inf")

    def report(stage: str) -> None:
        nonlocal last_printed
        if time.monotonic() - last_printed > _QUIET_SECONDS:
            last_printed = time.monotonic()
            print(stage, file=sys.stderr, flush=True)

    return report
