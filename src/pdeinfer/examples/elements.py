"""True fields by scikit-fem. It shares no code with the methods."""

from collections.abc import Callable
from typing import Any

import numpy as np
import skfem
from scipy.sparse import bmat
from scipy.spatial import Delaunay
from skfem.helpers import ddot, div, dot, grad, mul, sym_grad, trace

Fields = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]

_NEWTON_STEPS = 6


def _mesh(radius: float, box: tuple[float, float, float, float], around: int) -> skfem.MeshTri:
    """Triangulate a box without a disc about the origin. Points are complex numbers, x + iy.

    They lie on the box's edges, and on staggered rings of `around` points whose radii grow geometrically.
    """
    left, right, bottom, top = box
    step = 2 * np.pi / around
    farthest = np.hypot(max(-left, right), top)
    radii = radius * np.exp(np.arange(0, np.log(farthest / radius), step))
    angle_indices = np.arange(around) + np.arange(len(radii))[:, None] / 2
    rings = (radii[:, None] * np.exp(1j * step * angle_indices)).ravel()
    margins = np.min([rings.real - left, right - rings.real, rings.imag - bottom, top - rings.imag], axis=0)
    rings = rings[margins > step * np.abs(rings) / 2]

    edge_spacing = step * top
    x = np.linspace(left, right, int((right - left) / edge_spacing) + 1)
    y = np.linspace(bottom, top, int((top - bottom) / edge_spacing) + 1)
    edges = np.concatenate([x + 1j * bottom, x + 1j * top, left + 1j * y[1:-1], right + 1j * y[1:-1]])

    points = np.append(rings, edges)
    triangles = Delaunay(np.column_stack([points.real, points.imag])).simplices
    centroids = points[triangles].mean(axis=1)
    outside = triangles[np.abs(centroids) > radius]
    return skfem.MeshTri(np.array([points.real, points.imag]), np.ascontiguousarray(outside.T))


def _evaluate(basis: Any, coefficients: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return basis.probes(np.array([x, y])) @ coefficients


def cylinder(nu: float = 0.05, around: int = 40) -> Fields:
    """Solve for steady flow at speed 1 past a diameter of 1, by Taylor-Hood elements and Newton's method."""
    mesh = _mesh(0.5, (-8, 20, -8, 8), around)
    velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
    pressure = velocity.with_element(skfem.ElementTriP1())
    viscous = skfem.BilinearForm(lambda u, v, _: nu * ddot(grad(u), grad(v))).assemble(velocity)
    divergence = skfem.BilinearForm(lambda u, q, _: div(u) * q).assemble(velocity, pressure)
    # About the current velocity a, (u.grad)u is (a.grad)u + (u.grad)a - (a.grad)a.
    convection = skfem.BilinearForm(lambda u, v, w: dot(mul(grad(u), w.a) + mul(grad(w.a), u), v))
    convection_load = skfem.LinearForm(lambda v, w: dot(mul(grad(w.a), w.a), v))

    # The velocity is (1, 0) on the box except at the outlet, and zero on the cylinder.
    dirichlet = velocity.get_dofs(mesh.facets_satisfying(lambda x: x[0] < 20 - 1e-9, boundaries_only=True))
    streamwise = dirichlet.all("u^1")
    is_on_box = np.hypot(*velocity.doflocs[:, streamwise]) > 1
    state = np.zeros(velocity.N + pressure.N)
    state[streamwise[is_on_box]] = 1

    for _ in range(_NEWTON_STEPS):
        current = velocity.interpolate(state[: velocity.N])
        momentum = viscous + convection.assemble(velocity, a=current)
        matrix = bmat([[momentum, -divergence.T], [-divergence, None]], "csr")
        load = np.append(convection_load.assemble(velocity, a=current), pressure.zeros())
        state = skfem.solve(*skfem.condense(matrix, load, state, D=dirichlet.all()))
    (u, scalar_basis), (v, _) = velocity.split(state[: velocity.N])
    return lambda x, y: {
        "u": _evaluate(scalar_basis, u, x, y),
        "v": _evaluate(scalar_basis, v, x, y),
        "p": _evaluate(pressure, state[velocity.N :], x, y),
    }


def plate(modulus: float = 70e9, ratio: float = 0.33, stress: float = 50e6, around: int = 64) -> Fields:
    """Solve for a strip in plane stress, 60 mm wide with a hole of 20 mm. One end is clamped, one pulled."""
    mesh = _mesh(0.01, (-0.09, 0.09, -0.03, 0.03), around)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))

    def energy(u: Any, v: Any, _: Any) -> Any:
        dilatation = ratio / (1 - ratio) * trace(grad(u)) * trace(grad(v))
        return modulus / (1 + ratio) * (ddot(sym_grad(u), sym_grad(v)) + dilatation)

    stiffness = skfem.BilinearForm(energy).assemble(basis)
    pulled = basis.boundary(lambda x: x[0] > 0.09 - 1e-9)
    load = skfem.LinearForm(lambda v, _: stress * v[0]).assemble(pulled)
    clamped = basis.get_dofs(lambda x: x[0] < -0.09 + 1e-9)
    displacement = skfem.solve(*skfem.condense(stiffness, load, D=clamped))
    (u, scalar_basis), (v, _) = basis.split(displacement)
    return lambda x, y: {"u": _evaluate(scalar_basis, u, x, y), "v": _evaluate(scalar_basis, v, x, y)}


def aquifer(conductivity: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Fields:
    """Solve -div(K grad h) = 1 on the unit square, with h = 0 on its edges, by quadratic elements."""
    basis = skfem.Basis(skfem.MeshTri().refined(6), skfem.ElementTriP2())
    darcy = skfem.BilinearForm(lambda u, v, w: conductivity(*w.x) * dot(grad(u), grad(v))).assemble(basis)
    recharge = skfem.LinearForm(lambda v, _: v).assemble(basis)
    head = skfem.solve(*skfem.condense(darcy, recharge, D=basis.get_dofs()))
    return lambda x, y: {"h": _evaluate(basis, head, x, y)}
