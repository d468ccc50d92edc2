"""FEniCS, dolfin-adjoint and SLSQP, as in Jekic et al.: 255 linear elements and 99 implicit steps."""

import dolfin
import dolfin_adjoint as adjoint
import numpy as np
import task

dolfin.set_log_level(40)
space = dolfin.FunctionSpace(adjoint.IntervalMesh(255, -1, 1), "CG", 1)
nodes, nu = space.tabulate_dof_coordinates()[:, 0], adjoint.Constant(task.GUESSES["nu"])
walls = adjoint.DirichletBC(space, adjoint.Constant(0), "on_boundary")


def function(values):
    made = adjoint.Function(space)
    made.vector()[:] = values
    return made


def marched():
    old, new, v = (
        function(-np.sin(np.pi * nodes)),
        function(-np.sin(np.pi * nodes)),
        dolfin.TestFunction(space),
    )
    form = ((new - old) / 0.01 * v + new * new.dx(0) * v + nu * new.dx(0) * v.dx(0)) * dolfin.dx
    yield old
    for _ in range(99):
        adjoint.solve(form == 0, new, walls)
        old.assign(new)
        yield old


def predict(points):
    states, order = np.array([u.vector()[:] for u in marched()]), np.argsort(nodes)
    return np.array([[np.interp(x, nodes[order], states[round(t / 0.01)][order])] for x, t in points])


misfit = 0
for step, u in enumerate(marched()):
    rows = task.DATA[np.abs(task.DATA[:, 1] - 0.01 * step) < 1e-9]
    if len(rows):
        misfit += adjoint.assemble((u - function(np.interp(nodes, rows[:, 0], rows[:, 2]))) ** 2 * dolfin.dx)
reduced = adjoint.ReducedFunctional(misfit, adjoint.Control(nu))
best = adjoint.minimize(reduced, "SLSQP", bounds=(np.pi / 1000, 10), tol=1e-15, options={"maxiter": 100})
nu.assign(best)
task.record(predict, [float(best)])
