"""True fields from weak forms written out in NGSolve. They share no code with the methods."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ngsolve
import numpy as np
from netgen import occ
from ngsolve import Grad, InnerProduct, Sym, Trace, div, ds, dx, grad

Fields = Callable[..., dict[str, np.ndarray]]  # of an array for each coordinate

_NEWTON_STEPS = 6
_VOXELS = 257  # along each side of the table of a conductivity


def _fields(mesh: Any, **solutions: Any) -> Fields:
    def evaluate(*coordinates: np.ndarray) -> dict[str, np.ndarray]:
        points = mesh(*coordinates)
        return {name: solution(points).ravel() for name, solution in solutions.items()}

    return evaluate


def _solved(stiffness: Any, load: Any, space: Any) -> Any:
    """Solve a symmetric positive definite problem whose Dirichlet values are zero."""
    matrix = ngsolve.BilinearForm(stiffness, symmetric=True).Assemble().mat
    vector = ngsolve.LinearForm(load).Assemble().vec
    solution = ngsolve.GridFunction(space)
    solution.vec.data = matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky") * vector
    return solution


def _around_disc(radius: float, box: tuple[float, float, float, float], around: int) -> Any:
    """Mesh a box without a disc about the origin, which has `around` edges on its rim."""
    left, right, bottom, top = box
    rectangle = occ.MoveTo(left, bottom).Rectangle(right - left, top - bottom).Face()
    rectangle.edges.name = "side"
    rectangle.edges.Min(occ.X).name = "left"
    rectangle.edges.Max(occ.X).name = "right"
    disc = occ.Circle((0, 0), radius).Face()
    disc.edges.name = "rim"
    step = 2 * np.pi / around
    disc.edges.maxh = step * radius
    mesh = occ.OCCGeometry(rectangle - disc, dim=2).GenerateMesh(maxh=step * top, grading=step)
    return ngsolve.Mesh(mesh).Curve(3)


def cylinder(nu: float = 0.05, around: int = 24) -> Fields:
    """Solve for steady flow at speed 1 past a diameter of 1, by Taylor-Hood elements and Newton's method."""
    mesh = _around_disc(0.5, (-8, 20, -8, 8), around)
    space = ngsolve.VectorH1(mesh, order=3, dirichlet="left|side|rim") * ngsolve.H1(mesh, order=2)
    (u, p), (v, q) = space.TnT()
    momentum = nu * InnerProduct(Grad(u), Grad(v)) + (Grad(u) * u) * v - p * div(v)
    form = ngsolve.BilinearForm((momentum - q * div(u)) * dx)

    state = ngsolve.GridFunction(space)
    velocity, pressure = state.components
    velocity.Set((1, 0), definedon=mesh.Boundaries("left|side"))
    residual = state.vec.CreateVector()
    for _ in range(_NEWTON_STEPS):
        form.Apply(state.vec, residual)
        form.AssembleLinearization(state.vec)
        state.vec.data -= form.mat.Inverse(space.FreeDofs(), inverse="umfpack") * residual
    return _fields(mesh, u=velocity[0], v=velocity[1], p=pressure)


def plate(modulus: float = 70e9, ratio: float = 0.33, stress: float = 50e6, around: int = 32) -> Fields:
    """Solve for a strip in plane stress, 60 mm wide with a hole of 20 mm. One end is clamped, one pulled."""
    mesh = _around_disc(0.01, (-0.09, 0.09, -0.03, 0.03), around)
    space = ngsolve.VectorH1(mesh, order=3, dirichlet="left")
    u, v = space.TnT()
    dilatation = ratio / (1 - ratio) * Trace(Grad(u)) * Trace(Grad(v))
    energy = modulus / (1 + ratio) * (InnerProduct(Sym(Grad(u)), Sym(Grad(v))) + dilatation)
    displacement = _solved(energy * dx, stress * v[0] * ds("right"), space)
    return _fields(mesh, u=displacement[0], v=displacement[1])


def bearing_housing() -> Any:
    """A pillow block for a bearing of 32 mm, with two bolt holes in its foot. Lengths are in millimetres."""
    plane = occ.WorkPlane(occ.Axes((0, 12, 0), n=-occ.Y, h=occ.X))
    outline = plane.MoveTo(-60, 0).Line(120).Rotate(90).Line(10).Rotate(90)
    outline.Line(24).Arc(10, -90).Line(20).Arc(26, 180).Line(20).Arc(10, -90).Line(24).Close()
    bore = occ.Cylinder((0, -12, 40), occ.Y, r=16, h=24)
    left, right = (occ.Cylinder((x, 0, 0), occ.Z, r=5, h=10) for x in (-48, 48))
    return outline.Face().Extrude(24) - bore - left - right


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenCascade prints statistics from C++, so only the file descriptor can be redirected."""
    sys.stdout.flush()
    original = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def as_step(shape: Any) -> str:
    """The text of a STEP file. It has no date or serial number, so it is the same at every call."""
    with tempfile.TemporaryDirectory() as folder, _silenced():
        path = Path(folder) / "part.step"
        shape.WriteStep(str(path))
        text = path.read_text(encoding="utf-8")
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+", "2000-01-01T00:00:00", text)
    return re.sub(r"'Open CASCADE STEP translator[^']*'", "'part'", text)


def bearing(power: float = 30, contact: float = 2000, size: float = 0.005) -> Fields:
    """Solve for the steady temperature of the cast iron housing, in air at 20 °C and on a frame at 25 °C."""
    housing = bearing_housing()
    housing.faces.name = "air"
    housing.faces.Min(occ.Z).name = "foot"
    housing.faces.Nearest((0, 0, 55)).name = "bore"
    geometry = occ.OCCGeometry(housing.Scale((0, 0, 0), 1e-3))
    mesh = ngsolve.Mesh(geometry.GenerateMesh(maxh=size)).Curve(3)
    space = ngsolve.H1(mesh, order=3)
    t, v = space.TnT()
    stiffness = 50 * grad(t) * grad(v) * dx + 12 * t * v * ds("air") + contact * t * v * ds("foot")
    flux = power / (np.pi * 0.032 * 0.024)
    load = flux * v * ds("bore") + 12 * 20 * v * ds("air") + contact * 25 * v * ds("foot")
    return _fields(mesh, T=_solved(stiffness, load, space))


def aquifer(conductivity: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Fields:
    """Solve -div(K grad h) = 1 on the unit square, with h = 0 on its edges, by cubic elements."""
    mesh = ngsolve.Mesh(occ.unit_square.GenerateMesh(maxh=0.03))
    line = np.linspace(0, 1, _VOXELS)
    table = ngsolve.VoxelCoefficient((0, 0), (1, 1), conductivity(*np.meshgrid(line, line)), linear=True)
    space = ngsolve.H1(mesh, order=3, dirichlet=".*")
    h, v = space.TnT()
    return _fields(mesh, h=_solved(table * grad(h) * grad(v) * dx(bonus_intorder=2), v * dx, space))
