"""hIPPYlib's tutorial on subsurface flow, on the plate: Newton-CG, and a low-rank Laplace approximation.

It is given the true noise, and the true sd and correlation length for its bi-Laplacian prior.
"""

import dolfin
import hippylib
import numpy as np

RANK, OVERSAMPLING = 100, 20

dolfin.set_log_level(40)
# One rule for all forms, so that the gradient is that of the discrete cost.
dolfin.parameters["form_compiler"]["quadrature_degree"] = 4
task = np.load("task.npz")
mesh, editor = dolfin.Mesh(), dolfin.MeshEditor()
editor.open(mesh, "triangle", 2, 2)
editor.init_vertices(len(task["vertices"]))
editor.init_cells(len(task["triangles"]))
for index, vertex in enumerate(task["vertices"]):
    editor.add_vertex(index, vertex)
for index, triangle in enumerate(task["triangles"]):
    editor.add_cell(index, triangle)
editor.close()

states, parameters = (dolfin.FunctionSpace(mesh, "Lagrange", degree) for degree in (2, 1))
SIDES = "on_boundary && (near(x[0], 0) || near(x[0], 1))"
BORE = "on_boundary && hypot(x[0] - 0.5, x[1] - 0.5) < 0.2"


def conditions(at_bore):
    return [
        dolfin.DirichletBC(states, dolfin.Constant(0), SIDES),
        dolfin.DirichletBC(states, dolfin.Constant(at_bore), BORE),
    ]


def weak_form(u, m, p):
    return (dolfin.exp(m) * dolfin.inner(dolfin.grad(u), dolfin.grad(p)) - 5 * p) * dolfin.dx


class Pde(hippylib.PDEVariationalProblem):
    """A reading in a cell at a fixed boundary must not load the adjoint there, or the gradient is wrong."""

    def solveAdj(self, adjoint, x, load):
        super().solveAdj(adjoint, x, self.freed(load))

    def solveIncremental(self, increment, load, is_adjoint):
        super().solveIncremental(increment, self.freed(load), is_adjoint)

    def freed(self, load):
        for condition in self.bc0:
            condition.apply(load)
        return load


spaces = [states, parameters, states]
pde = Pde(spaces, weak_form, conditions(1), conditions(0), is_fwd_linear=True)
gamma, delta = hippylib.BiLaplacianComputeCoefficients(float(task["sd"]) ** 2, 2 * float(task["length"]), 2)
prior = hippylib.BiLaplacianPrior(parameters, gamma, delta, robin_bc=True, solver_type="lu")
misfit = hippylib.PointwiseStateObservation(states, task["readings"][:, :2].copy())
misfit.d.set_local(task["readings"][:, 2].copy())
misfit.noise_variance = float(task["noise"]) ** 2
model = hippylib.Model(pde, prior, misfit)

newton = hippylib.ReducedSpaceNewtonCG(model)
newton.parameters["rel_tolerance"] = 1e-4
newton.parameters["max_iter"] = 50
newton.parameters["print_level"] = -1
optimum = newton.solve([None, prior.mean.copy(), None])
assert newton.converged, newton.termination_reasons[newton.reason]

model.setPointForHessianEvaluations(optimum, gauss_newton_approx=True)
sketch = hippylib.MultiVector(optimum[hippylib.PARAMETER], RANK + OVERSAMPLING)
hippylib.parRandom.normal(1.0, sketch)
hessian = hippylib.ReducedHessian(model, misfit_only=True)
eigenvalues, eigenvectors = hippylib.doublePassG(hessian, prior.R, prior.Rsolver, sketch, RANK)
posterior = hippylib.GaussianLRPosterior(prior, eigenvalues, eigenvectors)
variance, _, _ = posterior.pointwise_variance(
    method="Exact" if parameters.dim() < 2000 else "Randomized", r=500
)

at_probes = hippylib.assemblePointwiseObservation(parameters, task["probes"].copy())
means, variances = ((at_probes * vector).get_local() for vector in (optimum[hippylib.PARAMETER], variance))
np.savez("estimate.npz", m=means, m_sd=np.sqrt(np.maximum(variances, 0)))
