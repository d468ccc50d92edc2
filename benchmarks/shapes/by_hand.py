"""The forward problems of the shape cases as plain NGSolve scripts, written as an expert would.

Each takes a mesh size, and gives the mesh and the fields as one coefficient function.
"""

import ngsolve as ng
from netgen import occ
from ngsolve import dx, grad, x, y, z


def _solved(space, bilinear, linear, boundary_values=None):
    solution = ng.GridFunction(space)
    if boundary_values is not None:
        solution.Set(boundary_values, ng.BND)
    matrix = ng.BilinearForm(bilinear, symmetric=True).Assemble().mat
    residual = ng.LinearForm(linear).Assemble().vec - matrix * solution.vec
    solution.vec.data += matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky") * residual
    return solution


def _rectangle(left, bottom, right, top):
    face = occ.MoveTo(left, bottom).Rectangle(right - left, top - bottom).Face()
    face.edges.name = "wall"
    return face


def _without_discs(face, discs, name):
    for *centre, radius in discs:
        disc = occ.Circle(tuple(centre), radius).Face()
        disc.edges.name = name
        face -= disc
    return face


def screened(size):
    discs = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]
    face = _without_discs(_rectangle(-1, -1, 1, 1), discs, "disc")
    mesh = ng.Mesh(occ.OCCGeometry(face, dim=2).GenerateMesh(maxh=2 * size)).Curve(4)
    space = ng.H1(mesh, order=4, dirichlet="wall|disc")
    u, v = space.TnT()
    source = 10 * (17 + x**2 + y**2) * ng.sin(ng.pi * x) * ng.sin(4 * ng.pi * y)
    values = mesh.BoundaryCF({"wall": 0.2, "disc": 1})
    return mesh, _solved(space, (grad(u) * grad(v) + 64 * u * v) * dx, source * v * dx, values)


def _flow(face, size, viscosity, inflow, strain):
    face.edges.Min(occ.X).name = "inlet"
    face.edges.Max(occ.X).name = "outlet"
    mesh = ng.Mesh(occ.OCCGeometry(face, dim=2).GenerateMesh(maxh=size)).Curve(4)
    space = ng.VectorH1(mesh, order=4, dirichlet="wall|inlet") * ng.H1(mesh, order=3)
    (u, p), (v, q) = space.TnT()
    solution = ng.GridFunction(space)
    velocity = solution.components[0]
    velocity.Set((inflow, 0), definedon=mesh.Boundaries("inlet"))
    stokes = viscosity * ng.InnerProduct(strain(u), grad(v)) - ng.div(v) * p - ng.div(u) * q
    residual = ng.BilinearForm((stokes + (grad(u) * u) * v) * dx, nonassemble=True)
    jacobian = ng.BilinearForm((stokes + (grad(u) * velocity + grad(velocity) * u) * v) * dx)
    for _ in range(20):
        inverse = jacobian.Assemble().mat.Inverse(space.FreeDofs(), inverse="umfpack")
        step = (inverse * residual.Apply(solution.vec)).Evaluate()
        solution.vec.data -= step
        if ng.Norm(step) < 1e-3 * ng.Norm(solution.vec):
            break
    return mesh, velocity


def step(size):
    face = _rectangle(0, 0, 4, 2) - _rectangle(-1, 1, 2, 3)
    face.vertices.Nearest((2, 1, 0)).maxh = size**2
    return _flow(face, 4 * size, 0.01, 4 * y * (1 - y), grad)


def two_cylinders(size):
    face = _without_discs(_rectangle(0, 0, 8, 8), [(6, 6, 1), (2, 1, 0.5)], "wall")
    for corner in ((8, 0, 0), (8, 8, 0)):
        face.vertices.Nearest(corner).maxh = 8 * size**2
    return _flow(face, 8 * size, 1.0, y * (8 - y) / 16, lambda u: grad(u) + grad(u).trans)


def cheese(size):
    layers = [occ.Box((0, 0, 0), (1, 1, 0.5)), occ.Box((0, 0, 0.5), (1, 1, 1))]
    for *centre, radius in [
        (0.4, 0.3, 0.6, 0.2),
        (0.6, 0.7, 0.6, 0.2),
        (0.2, 0.8, 0.7, 0.1),
        (0.6, 0.2, 0.3, 0.1),
    ]:
        layers = [layer - occ.Sphere(tuple(centre), radius) for layer in layers]
    mesh = ng.Mesh(occ.OCCGeometry(occ.Glue(layers)).GenerateMesh(maxh=size)).Curve(3)
    space = ng.H1(mesh, order=3)
    u, v = space.TnT()
    waves = ng.sin(ng.pi * x), ng.sin(10 * ng.pi * y), ng.sin(5 * ng.pi * z)
    s = x**2 + y**2 + z**2
    source = 20 * ng.exp(sum(waves)) * (s - 1) / (s + 1) + 100 * waves[0] * waves[1] * waves[2]
    bilinear = ng.BilinearForm((grad(u) * grad(v) + ng.IfPos(z - 0.5, 100, 64) * u * v) * dx)
    preconditioner = ng.Preconditioner(bilinear, "bddc", inverse="sparsecholesky")
    inverse = ng.CGSolver(bilinear.Assemble().mat, preconditioner.mat, tol=1e-6)
    solution = ng.GridFunction(space)
    solution.vec.data = inverse * ng.LinearForm(source * v * dx).Assemble().vec
    return mesh, solution


SCRIPTS = {"screened": screened, "step": step, "two-cylinders": two_cylinders, "cheese": cheese}
