"""One problem, fitted to each of many files."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pdeinfer.api import PathName, check_method, check_time_limit, fit, prepare_problem
from pdeinfer.data.formats.sheets import MAX_FILES, tables_of
from pdeinfer.data.formats.text import check_bytes
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.output import check_target
from pdeinfer.output.tables import write_table
from pdeinfer.output.text import EXACT
from pdeinfer.progress import Report, silent
from pdeinfer.runs.pool import Job, digest, make_records_folder, run_all

_COPIED_KEYS = ("converged", "physics_contradicted", "method", "observations", "set_aside", "seconds")


def batch(
    problem: Problem | PathName,
    data: PathName | Sequence[PathName],
    out: PathName,
    *,
    method: str = "auto",
    seed: int = 0,
    keep_wild: bool = False,
    time_limit: float | None = None,
    scheduler: str | None = None,
    progress: Report | None = None,
) -> pd.DataFrame:
    """Fit one problem to each of many files, in parallel, and return a table with a row for each.

    The folder `out` gets that table and each result. A second call does only what is missing there.
    `time_limit` applies to each file.
    """
    check_method(method)
    check_time_limit(time_limit)
    problem = prepare_problem(problem, seed)
    folder = Path(out)
    paths = tables_of(data, Path(), MAX_FILES)
    if not paths or not all(isinstance(path, Path) for path in paths):
        raise InputError("batch takes files. Name one or more, or a pattern.")
    if len(problem.sources) > 1:
        raise InputError("each file takes the place of the problem's [[data]], and it has several. Keep one.")
    make_records_folder(folder)
    check_target(folder / "results.csv", paths)

    options = {"method": method, "seed": seed, "keep_wild": keep_wild, "time_limit": time_limit}
    jobs = _jobs(problem, paths, folder, options)
    answers = run_all(jobs, folder, scheduler, progress or silent)
    rows = [_row(path, job, answer) for path, job, answer in zip(paths, jobs, answers, strict=True)]
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error")  # moves it to the last column
    write_table(table, folder / "results.csv", numbers=EXACT)
    return table


def _jobs(problem: Problem, paths: Sequence[Path], folder: Path, options: Mapping[str, Any]) -> list[Job]:
    """Make a job for each file. Its result is named after the file, and numbered if that name is shared."""
    stem_counts = Counter(path.stem.casefold() for path in paths)
    jobs = []
    for number, path in enumerate(paths, 1):
        is_shared = stem_counts[path.stem.casefold()] > 1
        stem = f"{path.stem}-{number}" if is_shared else path.stem
        target = folder / f"{stem}.nc"
        check_target(target, paths if target.exists() else ())
        try:
            check_bytes(path.stat().st_size, str(path))
            settings = {"problem": problem.to_dict(), "name": path.name, "options": dict(options)}
            jobs.append(Job(_fit, settings, partial(_content, path), digest(path), target))
        except OSError as error:
            raise InputError(f"cannot read the table {path}: {error.strerror}. Check the path.") from None
    return jobs


def _content(path: Path) -> dict[str, bytes]:
    return {"content": path.read_bytes()}


def _fit(problem: dict[str, Any], name: str, options: dict[str, Any], content: bytes) -> dict[str, Any]:
    """Fit one file on a worker, which receives the file's bytes and returns those of the result."""
    sources = problem.get("data") or [{}]
    source = {**sources[0], "path": name}
    file_problem = Problem(**{**problem, "data": [source]})
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        file_problem.directory = folder
        (folder / name).write_bytes(content)
        result = fit(file_problem, **options)
        result_path = folder / f"{name}.nc"
        result.save(result_path)
        return {
            **result.to_dict(),
            "set_aside": int(result.set_aside["row"].nunique()),
            "file": result_path.read_bytes(),
        }


def _row(path: Path, job: Job, answer: Mapping[str, Any]) -> dict[str, Any]:
    """Return one file's row of results.csv."""
    if "error" in answer:
        return {"file": str(path), "error": answer["error"]}
    row: dict[str, Any] = {"file": str(path)}
    row |= {key: answer[key] for key in _COPIED_KEYS}
    row["result"] = job.file.name if job.file else None
    row["warnings"] = " ".join(answer["warnings"])
    # No unknown's name has a dot, so these columns cannot collide with those above.
    for name, estimate in {**answer["unknowns"], **answer["derived"]}.items():
        for statistic, value in estimate.items():
            row[f"{name}.{statistic}"] = value
    for name, noise in answer["noise"].items():
        row[f"{name}.noise"] = noise
    row["error"] = ""
    return row
