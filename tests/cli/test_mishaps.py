import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pdeinfer

resource = pytest.importorskip("resource", reason="these tests use the signals and limits of Unix")
DECAY = 'fields = ["c"]\nequations = ["c_t = -c"]\nconditions = ["c = 1 at t = 0"]\n[domain]\nt = [0, 2]\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(DECAY)
    Path("d.csv").write_text("t,c\n0.5,0.61\n1,0.36\n1.5,0.23\n")
    Path("r.nc").write_text("earlier")


def started(line, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    # Under a limit on the size of files, Python would leave its bytecode cut short.
    return subprocess.Popen([sys.executable, "-B", "-m", "pdeinfer", *line.split()], **options)


def is_untouched():
    return len(list(Path().iterdir())) == 3 and Path("r.nc").read_text() == "earlier"


def test_an_interruption_ends_quietly():
    run = started(
        "fit p.toml d.csv --posterior nuts --out r.nc",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in run.stderr if line.startswith("Method"))
    run.stderr.readline()  # the first stage of the fit
    run.send_signal(signal.SIGINT)
    assert "Traceback" not in run.communicate()[1] and run.returncode == 130 and is_untouched()


def test_a_disk_that_fills_keeps_the_earlier_result():
    run = started(
        "solve p.toml --out r.nc", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert "Free some space" in run.communicate()[1] and run.returncode == 2 and is_untouched()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_behind_standard_output_is_named():
    with Path("/dev/full").open("w") as full:
        run = started("solve p.toml --json", stdout=full)
    assert (
        run.communicate()[1].endswith("Free some space, or choose another place.\n") and run.returncode == 2
    )


def test_two_runs_at_once_agree_and_need_no_cache():
    variables = {k: v for k, v in os.environ.items() if not k.startswith("JAX")} | {
        "XDG_CACHE_HOME": "/dev/null/no"
    }
    line = "fit p.toml d.csv --prior vague,hidden=4,epochs=20 --seed 5 --json --out r.nc"
    runs = [started(line, env=variables) for _ in range(2)]
    (first, log), (second, _) = (run.communicate() for run in runs)
    assert [run.returncode for run in runs] == [0, 0] and "Warning" not in log
    found = [
        own | {"seconds": 0}
        for own in (json.loads(first), json.loads(second), pdeinfer.load("r.nc").to_dict())
    ]
    assert found[0] == found[1] == found[2] and len(list(Path().iterdir())) == 3
