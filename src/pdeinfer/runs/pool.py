"""Run jobs that are not yet done. Only this process writes, so the workers need no shared disk."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pdeinfer.errors import InputError, quoted
from pdeinfer.output import clear_drafts, replacing
from pdeinfer.progress import Report
from pdeinfer.request import versions
from pdeinfer.runs.workers import Workers

MAX_JOBS = 100_000
_AHEAD = 3  # jobs for each worker's thread. Their inputs are read only then.
# Dask has glibc hand memory back at once, and faulting it in again would halve the speed of training.
_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_PATIENCE = 20  # seconds for the scheduler to answer


@dataclass(frozen=True)
class Job:
    """`function(**settings, **inputs())` returns a dict for JSON, with any bytes under "file"."""

    function: Callable[..., dict[str, Any]]
    settings: Mapping[str, Any]
    inputs: Callable[[], Mapping[str, Any]] = field(default=dict)  # too large to hold for all jobs at once
    fingerprint: str = ""  # of the inputs
    file: Path | None = None  # where the bytes go

    @property
    def key(self) -> str:
        """Whatever could change the answer changes the key."""
        text = json.dumps(
            [self.function.__qualname__, self.settings, self.fingerprint, versions()], sort_keys=True
        )
        return hashlib.sha256(text.encode()).hexdigest()[:24]


def prepared(folder: Path) -> Path:
    """The folder for the records, within the user's."""
    try:
        (folder / "finished").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot use the folder {folder}: {error.strerror}. Choose another with --out."
        ) from None
    return folder / "finished"


def run_all(jobs: Sequence[Job], folder: Path, scheduler: str | None, report: Report) -> list[dict[str, Any]]:
    """Each job's answer, in order. One that fails has only an "error", and is tried again the next time."""
    if len(jobs) > MAX_JOBS:
        raise InputError(f"{len(jobs):,} runs are over the limit of {MAX_JOBS:,}. Ask for fewer.")
    records = prepared(folder)
    clear_drafts(folder)
    clear_drafts(records)
    paths = [records / f"{job.key}.json" for job in jobs]
    answers = [_saved(job, path) for job, path in zip(jobs, paths, strict=True)]
    waiting = [index for index, answer in enumerate(answers) if not answer][::-1]
    if not waiting:
        return answers

    from distributed import as_completed

    with _client(scheduler, len(waiting)) as client:
        running, owners = as_completed(loop=client.loop), dict[str, int]()
        workers = Workers(client)
        threads = workers.checked_threads()
        while waiting or owners:
            report(f"Finished {len(jobs) - len(waiting) - len(owners):,} of {len(jobs):,} runs")
            room = _AHEAD * max(threads, 1)
            while waiting and len(owners) < room:
                job = jobs[index := waiting.pop()]
                future = client.submit(
                    _attempt, job.function, {**job.settings, **job.inputs()}, pure=False, priority=-index
                )
                owners[future.key] = index
                running.add(future)
            future = next(running)
            # Before the answer is kept, since a worker may have joined meanwhile.
            if future.status != "cancelled":
                threads = workers.checked_threads()
            index = owners.pop(future.key)
            answers[index] = _kept(jobs[index], paths[index], future)
    return answers


def _saved(job: Job, path: Path) -> dict[str, Any]:
    try:
        answer = json.loads(path.read_bytes())
        return answer if job.file is None or digest(job.file) == answer["file"] else {}
    except (OSError, ValueError):
        return {}


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _attempt(function: Callable[..., dict[str, Any]], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """On one thread of BLAS, so that the numbers do not depend on the worker's cores."""
    from pdeinfer.numerics.threads import one_thread

    try:
        with one_thread():
            return function(**arguments)
    except InputError as error:
        return {"error": str(error)}


def _kept(job: Job, path: Path, future: Any) -> dict[str, Any]:
    if future.status == "cancelled":
        raise InputError(
            "the scheduler was lost. The finished runs are saved: run the same command to resume."
        )
    try:
        answer: dict[str, Any] = future.result()
    except Exception as error:  # as when a job kills every worker that takes it
        return {"error": f"{type(error).__name__}: {quoted(error, 200)}"}
    if "error" in answer:
        return answer
    if job.file:
        with replacing(job.file, clear=False) as draft:
            draft.write_bytes(answer["file"])
        answer["file"] = digest(job.file)
    # What is used is what was saved, so that a resumed study has the same digits.
    with replacing(path, clear=False) as draft:
        draft.write_text(text := json.dumps(answer), encoding="utf-8")
    return json.loads(text)


@contextmanager
def _client(scheduler: str | None, jobs: int) -> Iterator[Any]:
    import dask
    from distributed import Client, LocalCluster

    if scheduler is not None:
        try:
            client = Client(scheduler, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"no Dask scheduler answers at {quoted(scheduler)} ({quoted(error)}). "
                "Check the address, as in tcp://host:8786, or leave it out."
            ) from None
        with client:
            yield client
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    settings = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _ENVIRONMENT.items()}
    with ExitStack() as stack:
        # Dask passes settings to its workers through this process's environment, and leaves them there.
        stack.callback(_restore, dict(os.environ))
        stack.enter_context(dask.config.set(settings))
        # A scheduler runs whatever it is sent. So it listens on this machine alone, with keys of its own.
        cluster = LocalCluster(
            n_workers=min(cores, jobs), threads_per_worker=1, memory_limit=0, silence_logs=logging.CRITICAL,
            host="127.0.0.1", protocol="tls://", security=True, worker_dashboard_address=None,
            dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        )  # fmt: skip
        yield stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


def _restore(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
