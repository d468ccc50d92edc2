"""With a real scheduler and workers on the loopback address, which are killed part of the way through."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import psutil
import pytest

import pdeinfer
from pdeinfer.runs import pool

PROBLEM = """fields = ["c"]
equations = ["c_t = -k*c"]
conditions = ["c = 1 at t = 0"]
domain = { t = [0, 4] }
unknowns = { k = { min = 0 } }
"""
RATES = np.linspace(0.3, 1.5, 24)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_text(PROBLEM)
    t, rng = np.linspace(0.1, 4, 20), np.random.default_rng(0)
    for index, rate in enumerate(RATES):
        pd.DataFrame({"t": t, "c": np.exp(-rate * t) + rng.normal(0, 0.005, 20)}).to_csv(
            f"d{index:02}.csv", index=False
        )
    return tmp_path


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_run_and_a_lost_worker_lose_nothing(files):
    def finished():
        return {path: path.stat().st_mtime_ns for path in files.glob("out/finished/*.json")}

    with ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", *words], stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        start("dask", "scheduler", *local, "--port", "0", "--scheduler-file", "s.json")
        until(lambda: (files / "s.json").exists() and (files / "s.json").read_text().endswith("}"))
        address = pd.read_json(files / "s.json", typ="series")["address"]
        workers = [
            start("dask", "worker", address, *local, "--nthreads", "1", "--no-nanny") for _ in range(2)
        ]
        command = "pdeinfer", "batch", "p.toml", "d*.csv", "--out", "out", "--scheduler", address
        first = start(*command)
        until(lambda: len(finished()) >= 3)
        first.kill()
        first.wait()
        early = finished()
        second = start(*command)
        until(lambda: len(finished()) >= len(early) + 3)
        workers[0].kill()
        assert len(finished()) < len(RATES) and second.wait(120) == 0
    assert early.items() <= finished().items()
    table = pd.read_csv("out/results.csv", converters={"k.estimate": float})
    direct = [pdeinfer.fit("p.toml", name).unknowns.estimate.k for name in table.file]
    assert (
        table["k.estimate"].tolist()
        == direct
        == [pdeinfer.load(f"out/{n}").unknowns.estimate.k for n in table.result]
    )
    np.testing.assert_allclose(direct, RATES, rtol=0.03)


def test_a_local_cluster_is_private_and_only_what_changed_runs_again(files, monkeypatch):
    (files / "=bad.csv").write_text("t,c\n1,oops\n2,3\n")
    names, environment, hosts = ["d00.csv", "d01.csv", "=bad.csv"], dict(os.environ), set()

    def look(stage):
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            hosts.update(c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN)

    table = pdeinfer.batch("p.toml", names, "out", progress=look)
    assert hosts == {"127.0.0.1"} and dict(os.environ) == environment
    assert "line 2" in table.error[2] and table.converged[:2].all()
    assert pd.read_csv("out/results.csv").file[2] == "'=bad.csv"

    monkeypatch.setattr(pool, "_client", lambda scheduler, jobs: pytest.fail(f"{jobs} to run"))
    assert (
        pdeinfer.batch("p.toml", names[:2], "out")["k.estimate"].tolist() == table["k.estimate"][:2].tolist()
    )
    (files / "d00.csv").write_text((files / "d05.csv").read_text())
    (files / "out/d01.nc").unlink()
    with pytest.raises(pytest.fail.Exception, match="2 to run"):
        pdeinfer.batch("p.toml", names[:2], "out")


def test_a_time_limit_reaches_each_fit(files):
    table = pdeinfer.batch("p.toml", "d00.csv", "fits", time_limit=1e-9)
    assert not table.converged[0] and "time limit" in table.warnings[0]
