"""Reading a large table and averaging a long series, each against pandas merely reading the same files.

python -m benchmarks.reading [FRAMES]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from pdeinfer import Problem
from pdeinfer.data.gather import gather

ROWS = 1_000_000
DISTINCT = 20  # frames. The others are links to them, which the reader cannot tell.


def best(action) -> float:
    def once():
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return min(once() for _ in range(3))


def tables(folder: Path) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).random((ROWS, 3)), columns=["x", "t", "u"])
    problem = Problem(fields="u", equations="u_t = u_xx", domain={"x": [0, 1], "t": [0, 1]})
    gaps = frame.assign(u=frame.u.mask(frame.x < 0.01))
    cases = {
        "commas": (frame, {}, {}),
        "six digits": (frame, {"float_format": "%.6g"}, {}),
        "semicolons, decimal commas": (frame, {"sep": ";", "decimal": ","}, {"sep": ";", "decimal": ","}),
        "spaces": (frame, {"sep": " ", "float_format": "%.6e"}, {"sep": r"\s+"}),
        "Windows, with NaN": (gaps, {"lineterminator": "\r\n", "na_rep": "NaN", "float_format": "%.6g"}, {}),
        "a column of labels": (frame.assign(run="a"), {"float_format": "%.6g"}, {}),
    }
    for name, (table, written, read) in cases.items():
        table.to_csv(path := folder / "table.csv", index=False, **written)
        ours, theirs = best(lambda: gather(problem, path)), best(lambda: pd.read_csv(path, **read))  # noqa: B023
        print(f"{name:28} {ours:.2f} s, pandas {theirs:.2f} s: {ours / theirs:.2f} times (target: under 2)")


def series(folder: Path, count: int) -> None:
    rng, (x, y) = np.random.default_rng(0), np.meshgrid(np.arange(500) * 0.37, np.arange(124) * 0.37)
    formats = {
        "OpenPIV": ("# x\ty\tu\tv\tflags\tmask", "%.4e\t" * 5 + "%.4e", [0, 0], "\t"),
        "TSI": (
            'VARIABLES="X mm","Y mm","U m/s","V m/s","CHC" ZONE I=500, J=124',
            "%f, " * 4 + "%d",
            [1],
            ",",
        ),
    }
    for name, (header, layout, marks, separator) in formats.items():
        paths = [folder / f"{name}{index:04}.txt" for index in range(count)]
        for index, path in enumerate(paths):
            if index < DISTINCT:
                columns = np.broadcast_arrays(x.ravel(), y.ravel(), *rng.normal(size=(2, x.size)), *marks)
                np.savetxt(path, np.column_stack(columns), layout, header=header, comments="")
            else:
                os.link(paths[index % DISTINCT], path)
        theirs = best(lambda: [pd.read_csv(p, sep=separator, skiprows=1, header=None) for p in paths[:50]])  # noqa: B023
        theirs *= count / min(count, 50)
        started = time.perf_counter()
        command = [sys.executable, "-m", "pdeinfer", "average", *paths, "--out", folder / "mean.csv"]
        _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
        assert status == 0
        ours = time.perf_counter() - started
        print(
            f"{count:,} frames, {name:8} {ours:.0f} s, pandas {theirs:.0f} s: {ours / theirs:.2f} times "
            f"(target: under 2); {usage.ru_maxrss / 2**20:.2f} GB (target: 1)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        series(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
        tables(Path(scratch))
