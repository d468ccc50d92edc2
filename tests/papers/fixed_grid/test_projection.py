import numpy as np
import pytest
import skfem
from skfem.helpers import dot, grad

from benchmarks.timing import PROBLEMS
from benchmarks.vortex import uneven
from pdeinfer import InputError, Problem
from pdeinfer.examples.spectral import evolve, taylor_green
from pdeinfer.papers.fixed_grid.projection import Projection

START = ["u = sin(x)*cos(y) + 0.6*cos(2*y + 1) at t = 0", "v = -cos(x)*sin(y) + 0.4*sin(x + 0.5) at t = 0"]


def flow(name, end, **changes):
    entries = Problem.from_file(PROBLEMS / name).to_dict()
    entries["domain"]["t"] = [0, end]
    return Problem(**entries | changes)


def by_scikit_fem(elements, nu, step, steps):
    """Equations 18 to 20 of Jekic et al., with assembled matrices: the nodes, and the velocity there."""
    mesh = skfem.MeshQuad.init_tensor(*[np.linspace(0, 2 * np.pi, elements + 1)] * 2)
    fine, coarse = (
        skfem.Basis(mesh, kind(), intorder=5) for kind in (skfem.ElementQuad2, skfem.ElementQuad1)
    )

    def folding(basis):
        places = np.round(basis.doflocs.T * 2 * elements / (2 * np.pi)) % (2 * elements)
        owners = np.unique(places, axis=0, return_inverse=True)[1]
        return np.eye(owners.max() + 1)[owners]

    def matrix(form, trial, test):
        return folding(test).T @ skfem.BilinearForm(form).assemble(trial, test).toarray() @ folding(trial)

    mass = matrix(lambda u, v, _: u * v, fine, fine)
    stiffness, poisson = (matrix(lambda u, v, _: dot(grad(u), grad(v)), b, b) for b in (fine, coarse))
    divergence = [matrix(lambda u, q, _, i=i: grad(u)[i] * q, fine, coarse) for i in (0, 1)]
    gradient = [matrix(lambda p, v, _, i=i: grad(p)[i] * v, coarse, fine) for i in (0, 1)]
    fold, advection = (
        folding(fine),
        skfem.LinearForm(lambda v, w: (w.u * grad(w.f)[0] + w.v * grad(w.f)[1]) * v),
    )
    velocity = np.array(uneven(*fine.doflocs)) @ fold / fold.sum(axis=0)
    for _ in range(steps):
        u, v = (fine.interpolate(fold @ component) for component in velocity)
        carried = np.array([advection.assemble(fine, u=u, v=v, f=f) @ fold for f in (u, v)])
        velocity = np.linalg.solve(mass + step * nu * stiffness, (velocity @ mass - step * carried).T).T
        p = np.linalg.lstsq(poisson, -(divergence[0] @ velocity[0] + divergence[1] @ velocity[1]) / step)[0]
        velocity -= step * np.linalg.solve(mass, np.transpose([component @ p for component in gradient])).T
    return fine.doflocs.T, velocity @ fold.T


def test_it_agrees_with_assembled_matrices():
    problem = flow("taylor-green-2d.toml", 0.3, conditions=START)
    nodes, expected = by_scikit_fem(5, 0.1, 0.1, 3)
    solution = Projection(problem, 5, 2, 0.1).solve({"nu": 0.1})
    velocity = solution.evaluate(
        [problem.quantities[name] for name in "uv"], np.c_[nodes, np.full(len(nodes), 0.3)]
    )
    np.testing.assert_allclose(velocity, expected, atol=1e-10)


def test_in_a_volume_it_nears_a_spectral_solution_at_first_order():
    problem, line = flow("taylor-green-3d.toml", 0.8), np.arange(24) * np.pi / 12
    (exact,) = evolve(taylor_green, 0.05, [0.8], 24, 0.05)
    x, y, z = (axis.ravel() for axis in np.meshgrid(line, line, line, indexing="ij"))
    points = np.c_[(x + np.pi) % (2 * np.pi) - np.pi, (y + np.pi) % (2 * np.pi) - np.pi, z, 0 * x + 0.8]
    formulas = [problem.quantities[name] for name in "uvw"]
    errors = [
        np.std(
            Projection(problem, 10, 3, step).solve({"nu": 0.05}).evaluate(formulas, points)
            - exact.reshape(3, -1)
        )
        for step in (0.2, 0.1)
    ]
    assert errors[1] < 0.01 and np.log2(errors[0] / errors[1]) == pytest.approx(1, abs=0.2)


def test_other_problems_and_huge_grids_are_refused():
    with pytest.raises(InputError, match="incompressible flow that is periodic"):
        Projection(Problem.from_file(PROBLEMS / "burgers-inverse.toml"), 8, 2, None)
    with pytest.raises(InputError, match="over the limit"):
        Projection(flow("taylor-green-3d.toml", 1), 500, 2, None)
