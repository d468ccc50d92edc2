"""What a peer's script reads from its folder, and the record of its progress. It needs only NumPy."""

import json
import sys
import time
from pathlib import Path

import numpy as np

_TASK = json.loads(Path("task.json").read_text())
FIELDS, DOMAIN, PERIODIC, GUESSES = (_TASK[key] for key in ("fields", "domain", "periodic", "guesses"))
NAME, SECONDS = _TASK["name"], _TASK["seconds"]
# Each row has the coordinates, and then the fields that are measured.
DATA, CONDITIONS, TRUTH = (np.load(f"{name}.npy") for name in ("data", "conditions", "truth"))
AXES, (LOW, HIGH) = len(DOMAIN), np.transpose(list(DOMAIN.values()))
GIVEN = [rows for rows in (DATA, CONDITIONS) if len(rows)]
MEASURED = DATA.shape[1] - AXES


def _navier_stokes(d):
    pairs = list(zip("uvw", list(DOMAIN)[:-1], strict=False))
    momentum = [
        d(f"{f}_t")
        + d(f"p_{axis}")
        + sum(d(g) * d(f"{f}_{x}") - d("nu") * d(f"{f}_{x}{x}") for g, x in pairs)
        for f, axis in pairs
    ]
    return [*momentum, sum(d(f"{f}_{axis}") for f, axis in pairs)]


# `d` gives a field, a derivative, a coordinate or an unknown by its name.
residuals = {
    "Burgers": lambda d: [d("u_t") + d("u") * d("u_x") - d("nu") * d("u_xx")],
    "2D vortex": _navier_stokes,
    "tracks": _navier_stokes,
    "long wave": lambda d: [d("u_t") + (1 + d("a") * d("u")) * d("u_x") - d("b") * d("u_xxt")],
    "light pulse": lambda d: [
        d(f"{f}_t") + sign * (d("a") * d(f"{g}_xx") + d("b") * (d("u") ** 2 + d("v") ** 2) * d(g))
        for f, g, sign in (("u", "v", 1), ("v", "u", -1))
    ],
    "stirred dye": lambda d: [
        d("u_t") + d("a") * (d("x") * d("u_y") - d("y") * d("u_x")) - d("b") * (d("u_xx") + d("u_yy"))
    ],
    "Table 1": lambda d: [d("u_t") + d("u") * d("u_x") - 0.05 * d("u_xx")],
}.get(NAME)  # fmt: skip

_paused = 0.0


def features(points, xp):
    """A network's inputs: each coordinate from -1 to 1, or the sine and cosine of a periodic one."""
    columns = []
    for index, (name, (low, high)) in enumerate(DOMAIN.items()):
        s = 2 * (points[..., index] - low) / (high - low) - 1
        columns += [xp.sin(np.pi * s), xp.cos(np.pi * s)] if name in PERIODIC else [s]
    return xp.stack(columns, -1)


def record(predict, unknowns):
    """Note the errors so far, with the clock stopped. Exit once the aim is met or the time is up."""
    global _paused
    now = time.time()
    seconds = now - _TASK["started"] - _paused
    error = np.nan
    if len(TRUTH):
        found = np.asarray(predict(TRUTH[:, :AXES]))
        error = float(np.sqrt(np.mean((found[:, :MEASURED] - TRUTH[:, AXES:]) ** 2)))
        with Path("fields.npy").open("ab") as file:
            np.save(file, found)
    row = dict(zip(GUESSES, map(float, unknowns), strict=True), seconds=seconds, error=error)
    with Path("trace.jsonl").open("a") as file:
        print(json.dumps(row), file=file)
    _paused += time.time() - now
    if error <= _TASK["aim"] or seconds > SECONDS:
        sys.exit()
