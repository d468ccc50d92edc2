"""One problem, fitted to each of many files."""

import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import pdeinfer
from pdeinfer.data.formats.sheets import MAX_FILES, tables_of
from pdeinfer.data.formats.text import check_bytes
from pdeinfer.errors import InputError
from pdeinfer.output import check_target
from pdeinfer.output.tables import write_table
from pdeinfer.output.text import EXACT
from pdeinfer.progress import Report
from pdeinfer.runs.pool import Job, digest, prepared, run_all


def fit_each(
    problem: "pdeinfer.Problem",
    data: Any,
    out: Path,
    options: Mapping[str, Any],
    scheduler: str | None,
    report: Report,
) -> pd.DataFrame:
    paths = tables_of(data, Path(), MAX_FILES)
    if not paths or not all(isinstance(path, Path) for path in paths):
        raise InputError("batch takes files. Name one or more, or a pattern.")
    if len(problem.sources) > 1:
        raise InputError("each file takes the place of the problem's [[data]], and it has several. Keep one.")
    stems, jobs = Counter(path.stem.casefold() for path in paths), []
    prepared(out)
    check_target(out / "results.csv", paths)
    for number, path in enumerate(paths, 1):
        target = out / f"{path.stem}{f'-{number}' * (stems[path.stem.casefold()] > 1)}.nc"
        check_target(target, paths if target.exists() else ())
        try:
            check_bytes(path.stat().st_size, str(path))
            settings = {"problem": problem.to_dict(), "name": path.name, "options": dict(options)}
            jobs.append(Job(_fit, settings, partial(_content, path), digest(path), target))
        except OSError as error:
            raise InputError(f"cannot read the table {path}: {error.strerror}. Check the path.") from None
    answers = run_all(jobs, out, scheduler, report)
    rows = [_row(path, job, answer) for path, job, answer in zip(paths, jobs, answers, strict=True)]
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error")
    write_table(table, out / "results.csv", numbers=EXACT)
    return table


def _content(path: Path) -> dict[str, bytes]:
    return {"content": path.read_bytes()}


def _fit(problem: dict[str, Any], name: str, options: dict[str, Any], content: bytes) -> dict[str, Any]:
    described = pdeinfer.Problem(**{**problem, "data": [{**(problem.get("data") or [{}])[0], "path": name}]})
    with tempfile.TemporaryDirectory() as folder:
        described.directory, saved = Path(folder), Path(folder) / f"{name}.nc"
        (described.directory / name).write_bytes(content)
        result = pdeinfer.fit(described, **options)
        result.save(saved)
        return {
            **result.to_dict(),
            "set_aside": int(result.set_aside["row"].nunique()),
            "file": saved.read_bytes(),
        }


def _row(path: Path, job: Job, answer: Mapping[str, Any]) -> dict[str, Any]:
    if "error" in answer:
        return {"file": str(path), "error": answer["error"]}
    found = {**answer["unknowns"], **answer["derived"]}
    return {
        "file": str(path),
        **{
            key: answer[key]
            for key in ("converged", "physics_contradicted", "method", "observations", "set_aside")
        },
        "seconds": answer["seconds"],
        "result": job.file and job.file.name,
        "warnings": " ".join(answer["warnings"]),
        # A dot is in no unknown's name, so these cannot meet the columns above.
        **{f"{name}.{part}": value for name, own in found.items() for part, value in own.items()},
        **{f"{name}.noise": noise for name, noise in answer["noise"].items()},
        "error": "",
    }
