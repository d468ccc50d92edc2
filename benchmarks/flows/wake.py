"""The wake of a cylinder at Re 100, by Taylor-Hood elements of degree 4 and semi-implicit BDF2 steps.

The window is that of Raissi, Perdikaris and Karniadakis (2019): 1 to 8 diameters behind the cylinder, 2 to
either side, for 20 units of time. It takes two minutes.
"""

import ngsolve as ng
import numpy as np
from netgen.occ import Glue, OCCGeometry, WorkPlane, X, Y

NU = 0.01
WINDOW = {"x": (1, 8), "y": (-2, 2), "t": (0, 20)}
STEP = 0.01
_START = 40  # The shedding is periodic by then.


def _mesh():
    cylinder = WorkPlane().Circle(0, 0, 0.5).Face()
    cylinder.edges.name = "cylinder"
    cylinder.edges.maxh = 0.2
    channel = WorkPlane().MoveTo(-8, -8).Rectangle(24, 16).Face()
    for edge in (channel.edges.Min(X), channel.edges.Min(Y), channel.edges.Max(Y)):
        edge.name = "stream"
    near = WorkPlane().MoveTo(-1, -2.2).Rectangle(10, 4.4).Face()
    near.maxh = 0.3
    geometry = OCCGeometry(Glue([channel - near, near - cylinder]), dim=2)
    return ng.Mesh(geometry.GenerateMesh(maxh=1.5, grading=0.3)).Curve(4)


def snapshots():
    """Yield, at each step in the window's time, a function that gives u, v and p at points."""
    mesh = _mesh()
    space = ng.VectorH1(mesh, order=4, dirichlet="stream|cylinder") * ng.H1(mesh, order=3)
    (u, p), (v, q) = space.TnT()
    mass = ng.BilinearForm(u * v * ng.dx).Assemble().mat
    stokes = NU * ng.InnerProduct(ng.Grad(u), ng.Grad(v)) - ng.div(u) * q - ng.div(v) * p
    # The penalty on the divergence is consistent, and keeps the velocity's error free of the pressure's.
    implicit = (
        ng.BilinearForm((1.5 / STEP * u * v + stokes + 0.1 * ng.div(u) * ng.div(v)) * ng.dx).Assemble().mat
    )
    inverse = implicit.Inverse(space.FreeDofs(), inverse="sparsecholesky")
    advection = ng.BilinearForm(ng.Grad(u) * u * v * ng.dx, nonassemble=True).mat

    state = ng.GridFunction(space)
    velocity, pressure = state.components
    # A gust behind the cylinder starts the shedding.
    gust = ng.exp(-((ng.x - 1.5) ** 2) - ng.y**2)
    velocity.Set((1, gust))
    for dofs in np.flatnonzero(space.GetDofs(mesh.Boundaries("cylinder"))):
        state.vec[int(dofs)] = 0
    before = state.vec.CreateVector()
    before.data = state.vec

    def at(x, y):
        return ng.CF((velocity, pressure))(mesh(x, y))

    for step in range(1, round((_START + WINDOW["t"][1]) / STEP) + 1):
        history = (2 * state.vec - 0.5 * before).Evaluate()
        extrapolated = (2 * state.vec - before).Evaluate()
        residual = (1 / STEP * mass * history - advection * extrapolated - implicit * state.vec).Evaluate()
        before.data = state.vec
        state.vec.data += inverse * residual
        if step >= round(_START / STEP):
            yield at
