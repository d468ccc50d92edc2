"""Time and memory on large mesh files: python -m benchmarks.mesh_scale [WORDS OF A CASE'S NAME]

Each case reads a mesh, solves, estimates the error and saves the result, in a process of its own.
Seconds are those of the processor, without the imports.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import permutations
from pathlib import Path

import meshio
import numpy as np
import pandas as pd

import pdeinfer

_JITTER = 0.15  # of a vertex inside, as a share of the spacing


def _poisson(axes):
    return {
        "fields": ["u"],
        "equations": [" + ".join(f"u_{x}{x}" for x in axes) + " = 0"],
        "conditions": ["u = exact at elsewhere"],
        "define": {"exact": "exp(x)*sin(y)"},
    }


def _elasticity(axes):
    """The displacement is harmonic, and has no divergence."""
    equations = [
        f"{u}_xx + {u}_yy + {u}_zz + 2.5*diff(dilation, {x}) = 0" for u, x in zip("uvw", axes, strict=True)
    ]
    return {
        "fields": ["u", "v", "w"],
        "equations": equations,
        "conditions": ["u = exact at elsewhere", "v = exp(x)*cos(y) at elsewhere", "w = x*y at elsewhere"],
        "define": {"exact": "exp(x)*sin(y)", "dilation": "u_x + v_y + w_z"},
    }


def _stokes(axes):
    equations = [f"{u}_xx + {u}_yy + {u}_zz = p_{x}" for u, x in zip("uvw", axes, strict=True)]
    return _elasticity(axes) | {"fields": ["u", "v", "w", "p"], "equations": [*equations, "dilation = 0"]}


# The equations, the axes, and the divisions along each.
CASES = {
    "plane, 10 thousand": (_poisson, "xy", 25),
    "plane, 100 thousand": (_poisson, "xy", 158),
    "plane, a million": (_poisson, "xy", 500),
    "solid, 100 thousand": (_poisson, "xyz", 23),
    "solid, a million": (_poisson, "xyz", 49),
    "elastic solid, a million": (_elasticity, "xyz", 34),
    "Stokes flow, 300 thousand": (_stokes, "xyz", 14),
}


def write_cube(path, dimension, divisions):
    """Kuhn's triangulation of the unit square or cube, with its vertices displaced and shuffled."""
    rng = np.random.default_rng(0)
    shape = (divisions + 1,) * dimension
    lattice = np.indices(shape).reshape(dimension, -1).T
    is_inside = (lattice > 0) & (lattice < divisions)
    points = (lattice + _JITTER * is_inside * rng.uniform(-1, 1, lattice.shape)) / divisions
    origins = np.flatnonzero((lattice < divisions).all(axis=1))
    strides = (divisions + 1) ** np.arange(dimension)
    cells = np.vstack([origins[:, None] + np.cumsum([0, *walk]) for walk in permutations(strides)])
    order = rng.permutation(len(points))
    points = np.pad(points[order], ((0, 0), (0, 3 - dimension)))
    meshio.write_points_cells(path, points, {("triangle", "tetra")[dimension - 2]: np.argsort(order)[cells]})


def measure(name):
    equations, axes, divisions = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        path, saved = Path(folder, "cube.vtu"), Path(folder, "result.nc")
        write_cube(path, 2, 4)
        pdeinfer.solve(pdeinfer.Problem(**_poisson("xy"), geometry={"path": str(path)})).save(
            saved
        )  # imports
        write_cube(path, len(axes), divisions)
        started = time.process_time()
        problem = pdeinfer.Problem(**equations(axes), geometry={"path": str(path)})
        result = pdeinfer.solve(problem)
        result.save(saved)
        seconds = time.process_time() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )
    table = result.predict(pd.DataFrame(np.random.default_rng(0).random((1000, len(axes))), columns=[*axes]))
    mesh = result.posteriors[0].mesh
    error = np.sqrt(np.mean((table.u - table.exact) ** 2))
    sizes = f"{len(mesh.cells):,} | {mesh.degree} | {len(mesh.nodes) * len(problem.fields):,}"
    return f"| {name} | {sizes} | {seconds:.2f} | {gigabytes:.1f} | {error:.0e} |"


def main(words):
    print("| Case | Cells | Degree | Nodes x fields | Seconds | GB | Error |\n|---|---|---|---|---|---|---|")
    for name in CASES:
        if all(word in name for word in words):
            with ProcessPoolExecutor(1) as pool:
                print(pool.submit(measure, name).result(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
