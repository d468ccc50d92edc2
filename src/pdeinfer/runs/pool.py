"""Run jobs that are not yet done. Only this process writes, so the workers need no shared disk."""

import hashlib
import json
import logging
import os
from collections import deque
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
_QUEUED_PER_THREAD = 3  # jobs submitted at a time. A job's inputs are read only when it is submitted.
# Dask has glibc hand memory back at once, and faulting it in again would halve the speed of training.
_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_CONNECT_TIMEOUT = 20  # seconds for the scheduler to answer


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
        """A hash of everything that could change the answer."""
        identity = [self.function.__qualname__, self.settings, self.fingerprint, versions()]
        text = json.dumps(identity, sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:24]


def make_records_folder(folder: Path) -> Path:
    """Make and return the subfolder that records the finished jobs."""
    try:
        (folder / "finished").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot use the folder {folder}: {error.strerror}. Choose another with --out."
        ) from None
    return folder / "finished"


def run_all(jobs: Sequence[Job], folder: Path, scheduler: str | None, report: Report) -> list[dict[str, Any]]:
    """Return each job's answer, in order. A failed job's has only an "error", and is not saved."""
    if len(jobs) > MAX_JOBS:
        raise InputError(f"{len(jobs):,} runs are over the limit of {MAX_JOBS:,}. Ask for fewer.")
    records = make_records_folder(folder)
    clear_drafts(folder)
    clear_drafts(records)
    paths = [records / f"{job.key}.json" for job in jobs]
    answers = [_saved_answer(job, path) for job, path in zip(jobs, paths, strict=True)]
    waiting = deque(index for index, answer in enumerate(answers) if not answer)
    if not waiting:
        return answers

    from distributed import as_completed

    with _client(scheduler, len(waiting)) as client:
        completed = as_completed(loop=client.loop)
        submitted: dict[str, int] = {}  # the index of each future's job
        workers = Workers(client)
        threads = workers.checked_threads()
        while waiting or submitted:
            report(f"Finished {len(jobs) - len(waiting) - len(submitted):,} of {len(jobs):,} runs")
            capacity = _QUEUED_PER_THREAD * max(threads, 1)
            while waiting and len(submitted) < capacity:
                index = waiting.popleft()
                job = jobs[index]
                arguments = {**job.settings, **job.inputs()}
                future = client.submit(_attempt, job.function, arguments, pure=False, priority=-index)
                submitted[future.key] = index
                completed.add(future)
            future = next(completed)
            # Check the versions before saving the answer, since a worker may have joined meanwhile.
            if future.status != "cancelled":
                threads = workers.checked_threads()
            index = submitted.pop(future.key)
            answers[index] = _save_answer(jobs[index], paths[index], future)
    return answers


def _saved_answer(job: Job, path: Path) -> dict[str, Any]:
    """Return the answer of an earlier run, or {} if there is none or its file has changed since."""
    try:
        answer = json.loads(path.read_bytes())
        is_intact = job.file is None or digest(job.file) == answer["file"]
    except (OSError, ValueError):
        return {}
    return answer if is_intact else {}


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _attempt(function: Callable[..., dict[str, Any]], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Run a job on one thread of BLAS, so that the numbers do not depend on the worker's cores."""
    from pdeinfer.numerics.threads import one_thread

    try:
        with one_thread():
            return function(**arguments)
    except InputError as error:
        return {"error": str(error)}


def _save_answer(job: Job, path: Path, future: Any) -> dict[str, Any]:
    """Return a finished job's answer, and save it unless the job failed."""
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
    text = json.dumps(answer)
    with replacing(path, clear=False) as draft:
        draft.write_text(text, encoding="utf-8")
    # Use what was saved, so that a resumed study has the same digits.
    return json.loads(text)


@contextmanager
def _client(scheduler: str | None, jobs: int) -> Iterator[Any]:
    """Connect to the scheduler, or start a local cluster with a worker for each core."""
    import dask
    from distributed import Client, LocalCluster

    if scheduler is not None:
        try:
            client = Client(scheduler, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"no Dask scheduler answers at {quoted(scheduler)} ({quoted(error)}). "
                "Check the address, as in tcp://host:8786, or leave it out."
            ) from None
        with client:
            yield client
        return
    settings = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in _ENVIRONMENT.items()}
    with ExitStack() as stack:
        # Dask passes settings to its workers through this process's environment, and leaves them there.
        stack.callback(_restore_environment, dict(os.environ))
        stack.enter_context(dask.config.set(settings))
        # A scheduler runs whatever it is sent. So it listens on this machine alone, with keys of its own.
        cluster = LocalCluster(
            n_workers=min(_core_count(), jobs),
            threads_per_worker=1,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            host="127.0.0.1",
            protocol="tls://",
            security=True,
            worker_dashboard_address=None,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        )
        stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _restore_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
