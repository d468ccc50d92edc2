"""A conductivity field on a plate with a hole, from 300 readings.

python -m benchmarks.conductivity draws [COUNT] [READINGS]  error and coverage, of smooth and rough fields
python -m benchmarks.conductivity solves                    the linear solves on three meshes
python -m benchmarks.conductivity peer FOLDER [COUNT] [SIZE...]  beside hIPPYlib, on cells of these sizes

micromamba installs hIPPYlib in FOLDER.
"""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from unittest import mock

import ngsolve
import numpy as np
import pandas as pd
from netgen import occ

import pdeinfer
from benchmarks.peers.environments import prepared
from pdeinfer.backends.unstructured import model
from pdeinfer.backends.unstructured.discretisation.linear.inverse import MatrixInverse

READINGS = 300
NOISE = 0.005
RADIUS = 0.15
SD = 0.7  # of the true log-conductivity
PROBLEM = """
fields = ["u"]
equations = ["-diff(exp(m)*u_x, x) - diff(exp(m)*u_y, y) = 5"]
conditions = ["u = 0 at x = 0", "u = 0 at x = 1", "u_y = 0 at y = 0", "u_y = 0 at y = 1", "u = 1 at bore"]

[domain]
x = [0, 1]
y = [0, 1]

[holes]
bore = "(x - 0.5)**2 + (y - 0.5)**2 < 0.15**2"

[unknowns]
m = { of = ["x", "y"], guess = 0 }
"""
# The Matérn smoothness and correlation length.
KINDS = {"smooth": (5.0, 0.25), "rough": (1.0, 0.15)}


def plate(size):
    square = occ.Rectangle(1, 1).Face()
    square.edges.Min(occ.X).name = square.edges.Max(occ.X).name = "sides"
    disc = occ.Circle((0.5, 0.5), RADIUS).Face()
    disc.edges.name = "bore"
    disc.edges.maxh = min(size, 0.02)
    return ngsolve.Mesh(occ.OCCGeometry(square - disc, dim=2).GenerateMesh(maxh=size))


def inside(count, rng):
    points = rng.uniform(0, 1, (2 * count, 2))
    return points[np.hypot(*(points - 0.5).T) > RADIUS][:count]


@dataclass(frozen=True)
class Truth:
    """A random field on 256 by 256 pixels, by the FFT on a larger square, and its solution by NGSolve."""

    kind: str
    seed: int

    @cached_property
    def field(self):
        order, length = KINDS[self.kind]
        frequencies = 2 * np.pi * np.fft.fftfreq(512, 1 / 256)
        squares = np.add.outer(frequencies**2, frequencies**2)
        density = (1 + length**2 * squares / (2 * order)) ** -(order + 1)
        white = np.random.default_rng(self.seed).standard_normal((512, 512))
        pixels = SD * np.fft.ifft2(np.fft.fft2(white) * np.sqrt(density / density.mean())).real
        return ngsolve.VoxelCoefficient((0, 0), (1, 1), pixels[:257, :257].copy(), linear=True)

    @cached_property
    def mesh(self):
        mesh = plate(0.015)
        mesh.Curve(3)
        return mesh

    def readings(self, count=READINGS):
        space = ngsolve.H1(self.mesh, order=3, dirichlet="sides|bore")
        trial, test = space.TnT()
        flux = ngsolve.exp(self.field) * ngsolve.grad(trial)
        stiffness = ngsolve.BilinearForm(flux * ngsolve.grad(test) * ngsolve.dx(bonus_intorder=4)).Assemble()
        load = ngsolve.LinearForm(5 * test * ngsolve.dx).Assemble()
        u = ngsolve.GridFunction(space)
        u.Set(self.mesh.BoundaryCF({"bore": 1}), ngsolve.BND)
        u.vec.data += stiffness.mat.Inverse(space.FreeDofs()) * (load.vec - stiffness.mat * u.vec)
        rng = np.random.default_rng([self.seed, 1])
        x, y = inside(count, rng).T
        values = u(self.mesh(x, y))[:, 0] + NOISE * rng.standard_normal(count)
        return pd.DataFrame({"x": x, "y": y, "u": values})

    @cached_property
    def probes(self):
        x, y = inside(2000, np.random.default_rng(99)).T
        return pd.DataFrame({"x": x, "y": y, "m": self.field(self.mesh(x, y))[:, 0]})

    def scores(self, table):
        """The root mean square error of an estimate at the probes, and the share of them inside its band."""
        errors = table["m"] - self.probes["m"]
        return np.sqrt(np.mean(errors**2)), np.mean(np.abs(errors) <= 1.96 * table["m_sd"])


def fitted(readings):
    return pdeinfer.fit(pdeinfer.Problem(**tomllib.loads(PROBLEM)), readings)


def draws(count="10", readings=READINGS):
    print("Field | Seed | Processor seconds | Basis functions | Error | Coverage")
    for kind in KINDS:
        scores = []
        for seed in range(int(count)):
            truth = Truth(kind, seed)
            data = truth.readings(int(readings))
            started = time.process_time()
            result = fitted(data)
            seconds = time.process_time() - started
            size = len(result.problem.functions["m"].coefficients)
            scores.append([seconds, size, *truth.scores(result.predict(truth.probes[["x", "y"]]))])
            print(kind, seed, *np.round(scores[-1], 3), *result.warnings, sep=" | ", flush=True)
        print(kind, "mean", *np.mean(scores, axis=0).round(3), sep=" | ")


def solves():
    """Fit on the first mesh, and on that mesh with each cell split in four, once and twice."""
    data = Truth("rough", 0).readings()
    first = model.Grid.first
    print("Nodes | Forward solves | Adjoint solves")
    for splits in range(3):

        def finer(triangulation, *others, splits=splits):
            grid = first(triangulation, *others)
            for _ in range(splits):
                triangulation = triangulation.refined(np.ones(len(triangulation.mesh(1).cells), bool))
            return replace(grid, triangulation=triangulation)

        counts = {False: 0, True: 0}

        def counted(self, right_sides, transpose, solve=MatrixInverse._solve_rows, counts=counts):
            counts[transpose] += right_sides.size // right_sides.shape[-1]
            return solve(self, right_sides, transpose)

        with (
            mock.patch.object(model.Grid, "first", finer),
            mock.patch.object(MatrixInverse, "_solve_rows", counted),
        ):
            result = fitted(data)
        print(len(result.posterior.mesh.nodes), *counts.values(), sep=" | ", flush=True)


def processor_seconds(command, folder, variables):
    before = os.times()
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def peer(root, count="4", *sizes):
    """Whole commands, after one run that fills hIPPYlib's cache of compiled forms."""
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    cache = {"DIJITSO_CACHE_DIR": str(Path(root).resolve() / "forms")}
    variables = prepared("hippylib", root) | one_thread | cache
    theirs = ["python", Path(__file__).parent / "peers/scripts/by_hippylib.py"]
    ours = [sys.executable, "-m", "pdeinfer", "fit", "plate.toml", "data.csv", "--out", "result.nc"]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plate.toml").write_text(PROBLEM)
        for truth in (Truth(kind, seed) for kind in KINDS for seed in range(int(count))):
            data, probes = truth.readings(), truth.probes[["x", "y"]]
            data.to_csv(folder / "data.csv", index=False)
            for size in map(float, sizes or (0.05, 0.025)):
                mesh = plate(size)
                np.savez(
                    folder / "task.npz",
                    vertices=[vertex.point for vertex in mesh.vertices],
                    triangles=[[vertex.nr for vertex in cell.vertices] for cell in mesh.Elements()],
                    readings=data,
                    probes=probes,
                    noise=NOISE,
                    sd=SD,
                    length=KINDS[truth.kind][1],
                )
                if not Path(cache["DIJITSO_CACHE_DIR"]).exists():
                    processor_seconds(theirs, folder, variables)
                seconds = processor_seconds(theirs, folder, variables)
                scores = truth.scores(np.load(folder / "estimate.npz"))
                rows.append([truth.kind, f"hIPPYlib, {mesh.nv:,} vertices", seconds, *scores])
            seconds = processor_seconds(ours, folder, os.environ | one_thread)
            scores = truth.scores(pdeinfer.load(folder / "result.nc").predict(probes))
            rows.append([truth.kind, "pdeinfer", seconds, *scores])
    table = pd.DataFrame(rows, columns=["field", "tool", "seconds", "error", "coverage"])
    print(table.groupby(["field", "tool"], sort=False).mean().round(3))


if __name__ == "__main__":
    {"draws": draws, "solves": solves, "peer": peer}[sys.argv[1]](*sys.argv[2:])
