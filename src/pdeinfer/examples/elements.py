"""True fields by scikit-fem. It shares no code with the methods."""

from collections.abc import Callable
from typing import Any

import numpy as np
import skfem
from scipy.sparse import bmat
from scipy.spatial import Delaunay
from skfem.helpers import ddot, div, dot, grad, mul, sym_grad, trace

Fields = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]


def _mesh(radius: float, box: tuple[float, float, float, float], around: int) -> skfem.MeshTri:
    """Rings of points about the origin, which grow with the distance, and the edges of the box."""
    (left, right, bottom, top), step = box, 2 * np.pi / around
    radii = radius * np.exp(np.arange(0, np.log(np.hypot(max(-left, right), top) / radius), step))
    rings = (
        radii[:, None] * np.exp(1j * step * (np.arange(around) + np.arange(len(radii))[:, None] / 2))
    ).ravel()
    margins = np.min([rings.real - left, right - rings.real, rings.imag - bottom, top - rings.imag], axis=0)
    x, y = (np.linspace(a, b, int((b - a) / (step * top)) + 1) for a, b in ((left, right), (bottom, top)))
    edges = np.r_[x + 1j * bottom, x + 1j * top, left + 1j * y[1:-1], right + 1j * y[1:-1]]
    points = np.append(rings[margins > step * np.abs(rings) / 2], edges)
    triangles = Delaunay(np.column_stack([points.real, points.imag])).simplices
    outside = triangles[np.abs(points[triangles].mean(axis=1)) > radius]
    return skfem.MeshTri(np.array([points.real, points.imag]), np.ascontiguousarray(outside.T))


def _at(basis: Any, values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return basis.probes(np.array([x, y])) @ values


def cylinder(nu: float = 0.05, around: int = 40) -> Fields:
    """Steady flow at speed 1 past a diameter of 1, by Taylor and Hood's elements and Newton's method."""
    mesh = _mesh(0.5, (-8, 20, -8, 8), around)
    flow = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
    pressure = flow.with_element(skfem.ElementTriP1())
    viscous = skfem.BilinearForm(lambda u, v, _: nu * ddot(grad(u), grad(v))).assemble(flow)
    spread = skfem.BilinearForm(lambda u, q, _: div(u) * q).assemble(flow, pressure)
    carried = skfem.BilinearForm(lambda u, v, w: dot(mul(grad(u), w.a) + mul(grad(w.a), u), v))
    known = skfem.LinearForm(lambda v, w: dot(mul(grad(w.a), w.a), v))
    held = flow.get_dofs(mesh.facets_satisfying(lambda x: x[0] < 20 - 1e-9, boundaries_only=True))
    state, along = np.zeros(flow.N + pressure.N), held.all("u^1")
    state[along] = np.hypot(*flow.doflocs[:, along]) > 1
    for _ in range(6):
        now = flow.interpolate(state[: flow.N])
        matrix = bmat([[viscous + carried.assemble(flow, a=now), -spread.T], [-spread, None]], "csr")
        load = np.append(known.assemble(flow, a=now), pressure.zeros())
        state = skfem.solve(*skfem.condense(matrix, load, state, D=held.all()))
    (u, plane), (v, _) = flow.split(state[: flow.N])
    return lambda x, y: {
        "u": _at(plane, u, x, y),
        "v": _at(plane, v, x, y),
        "p": _at(pressure, state[flow.N :], x, y),
    }


def plate(modulus: float = 70e9, ratio: float = 0.33, stress: float = 50e6, around: int = 64) -> Fields:
    """A strip in plane stress, 60 mm wide with a hole of 20 mm. One end is clamped and one is pulled."""
    mesh = _mesh(0.01, (-0.09, 0.09, -0.03, 0.03), around)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))

    def energy(u: Any, v: Any, _: Any) -> Any:
        shear = ddot(sym_grad(u), sym_grad(v)) + ratio / (1 - ratio) * trace(grad(u)) * trace(grad(v))
        return modulus / (1 + ratio) * shear

    end = basis.boundary(lambda x: x[0] > 0.09 - 1e-9)
    load = skfem.LinearForm(lambda v, _: stress * v[0]).assemble(end)
    clamped = basis.get_dofs(lambda x: x[0] < -0.09 + 1e-9)
    (u, plane), (v, _) = basis.split(
        skfem.solve(*skfem.condense(skfem.BilinearForm(energy).assemble(basis), load, D=clamped))
    )
    return lambda x, y: {"u": _at(plane, u, x, y), "v": _at(plane, v, x, y)}


def aquifer(conductivity: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Fields:
    """The head under a unit recharge of the unit square, whose edges are held at zero."""
    basis = skfem.Basis(skfem.MeshTri().refined(6), skfem.ElementTriP2())
    flow = skfem.BilinearForm(lambda u, v, w: conductivity(*w.x) * dot(grad(u), grad(v))).assemble(basis)
    head = skfem.solve(
        *skfem.condense(flow, skfem.LinearForm(lambda v, _: v).assemble(basis), D=basis.get_dofs())
    )
    return lambda x, y: {"h": _at(basis, head, x, y)}
