"""With a real scheduler on the loopback address, and workers that have another installation."""

import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version

import pytest
from distributed import Client, LocalCluster

import pdeinfer
from pdeinfer import InputError
from pdeinfer.runs.workers import Workers

WITHOUT_PDEINFER = """
import importlib.metadata

def version(name, real=importlib.metadata.version):
    return real("no such package" if name == "pdeinfer" else name)

importlib.metadata.version = version
"""


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@contextmanager
def worker(cluster, folder):
    """It looks in `folder` first for what is installed."""
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *local]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, stderr=subprocess.DEVNULL) as run:
        try:
            cluster.wait_for_workers(1, timeout=120)
            yield
        finally:
            run.kill()


def test_a_worker_of_another_version_is_refused_and_nothing_is_saved(cluster, tmp_path, decay):
    (tmp_path / "pdeinfer-0.0.1.dist-info").mkdir()
    (tmp_path / "pdeinfer-0.0.1.dist-info/METADATA").write_text("Name: pdeinfer\nVersion: 0.0.1\n")
    (tmp_path / "d.csv").write_text("t,c\n1,1.3\n2,0.9\n")
    with worker(cluster, tmp_path), pytest.raises(InputError) as error:
        pdeinfer.batch(decay, tmp_path / "d.csv", tmp_path / "out", scheduler=cluster.scheduler_address)
    assert f"runs pdeinfer 0.0.1, not {version('pdeinfer')}. Install" in str(error.value)
    assert [path.name for path in (tmp_path / "out").rglob("*")] == ["finished"]


def test_a_worker_that_joins_later_without_pdeinfer_is_refused(cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_PDEINFER)
    with Client(cluster, set_as_default=False) as client:
        workers = Workers(client)
        assert workers.checked_threads() == 0
        with worker(cluster, tmp_path), pytest.raises(InputError, match=r"worker at .* lacks pdeinfer"):
            workers.checked_threads()
