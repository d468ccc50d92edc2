"""Damaged problems, tables and results must be read or refused: python -m benchmarks.fuzz [COUNT] [SEED]"""

import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat

import pdeinfer
from benchmarks.trials import ROOT
from pdeinfer.data.gather import gather
from pdeinfer.examples.data import MAKERS

WORDS = [
    "u",
    "x",
    "t",
    "u_x",
    "u_xx",
    "n_x",
    "pi",
    "nu",
    "0",
    "1",
    "-1",
    "1e308",
    "1e-320",
    "0.5",
    "(",
    ")",
    ",",
    "+",
    "-",
    "*",
    "/",
    "**",
    "^",
    "=",
    "<",
    ">",
    "==",
    "at",
    "and",
    "or",
    "not",
    "where(",
    "diff(",
    "dirac(",
    "integral(",
    "sqrt(",
    "log(",
    "exp(",
    "abs(",
    "min(",
    "max(",
    "sign(",
    "erf(",
    "atan2(",
    "tan(",
    '"',
    "[",
    "]",
    "{",
    "}",
    "nan",
    "inf",
    "of",
    "path",
]
_TOKEN = re.compile(r"\w+(?:\.\d+)?|\s+|.")
PLANE = {"fields": ["u", "v"], "equations": ["u_x + v_y = 0"], "domain": {"x": [-9, 999], "y": [-9, 999]}}


def reworded(text, rng):
    """A few of its words are swapped, dropped or repeated."""
    tokens = _TOKEN.findall(re.sub(r"(?m)^#.*\n", "", text))
    words = [own for own in tokens if not own.isspace()]
    for at in rng.integers(len(tokens), size=rng.integers(1, 4)):
        is_name = tokens[at][:1].isalnum() and rng.random() < 0.6
        pool = (
            [own for own in [*words, *WORDS] if own[0].isalnum()] if is_name else [*WORDS, "", tokens[at] * 2]
        )
        tokens[at] = pool[rng.integers(len(pool))]
    return "".join(tokens).encode()


def damaged(data, rng):
    """A few stretches of its bytes are changed, dropped or repeated, or it is cut short."""
    data = bytearray(data)
    for kind in rng.integers(5, size=rng.integers(1, 4)):
        at, length = int(len(data) * rng.random() ** 2), int(rng.choice([1, 1, 4, 30]))
        marks = bytes(rng.choice(list(b',;\t\n "#=.-e09'), length).tolist())
        new = (rng.bytes(length), marks, b"", data[at : at + length] * 3, b"")[kind]
        data[at : None if kind == 4 and rng.random() < 0.3 else at + length] = new
    return bytes(data)


def samples(folder):
    """Each kind of input: its file, how to change it, and how to read it."""
    table = pd.DataFrame(np.random.default_rng(0).random((12, 4)).round(4), columns=list("xyuv"))
    arrays, plane = {name: table[name].to_numpy() for name in table}, pdeinfer.Problem(**PLANE)
    table.to_csv(folder / "a.csv", index=False)
    table.to_csv(folder / "b.csv", index=False, sep=";", decimal=",")
    table.to_excel(folder / "a.xlsx", index=False)
    table.to_parquet(folder / "a.parquet")
    table.to_xarray().to_netcdf(folder / "a.nc", engine="h5netcdf")
    np.savez(folder / "a.npz", **arrays)
    savemat(folder / "a.mat", arrays)
    (folder / "piv.txt").write_text("\n".join(MAKERS["piv"]().splitlines()[:40]) + "\n")
    zone = 'VARIABLES = "x", "y", "u", "v"\nZONE I=4, J=3, F=POINT\n'
    (folder / "a.dat").write_text(zone + table.to_csv(index=False, header=False, sep=" "))
    found = [(path, damaged, lambda own: gather(plane, own)) for path in sorted(folder.iterdir())]
    decay = pdeinfer.Problem(
        fields="u", equations="u_t = -u", conditions="u = 1 at t = 0", domain={"t": [0, 1]}
    )
    pdeinfer.solve(decay).save(folder / "result.nc")
    found.append((folder / "result.nc", damaged, lambda own: pdeinfer.load(own).predict(grid={"t": 3})))
    problems = sorted((ROOT / "src/pdeinfer/examples").glob("*.toml"))
    return found + [
        (p, lambda data, rng: reworded(data.decode(), rng), pdeinfer.Problem.from_file) for p in problems
    ]


def run(count, seed):
    """How many were read and refused, each fault with its input, and the longest time."""
    rng, tally, faults, longest = np.random.default_rng(seed), Counter(), [], 0.0
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        kinds = samples(folder := Path(name))
        for index in range(count):
            source, change, read = kinds[index % len(kinds)]
            path = folder / f"changed{source.suffix}"
            path.write_bytes(data := change(source.read_bytes(), rng))
            started = time.perf_counter()
            try:
                read(path)
                tally["read"] += 1
            except pdeinfer.InputError:
                tally["refused"] += 1
            except BaseException as error:
                faults.append((source.name, data, "".join(traceback.format_exception(error)[-2:])))
            longest = max(longest, time.perf_counter() - started)
    return dict(tally), faults, longest


if __name__ == "__main__":
    tally, faults, longest = run(*map(int, [*sys.argv[1:], "0"][:2] if sys.argv[1:] else (5000, 0)))
    print(tally, f"with {len(faults)} faults. The slowest took {longest:.1f} s.")
    for name, _, text in {fault[2][:150]: fault for fault in faults}.values():
        print(name, text)
