"""The trial functions of all fields on one mesh, and the test functions of each relation."""

import itertools
import math
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import Basis, Fourier, Splines, across, along
from pdeinfer.backends.galerkin.discretisation.mesh import Mesh, are_among, kinks
from pdeinfer.backends.galerkin.formulation.plan import Plan, Testing
from pdeinfer.model import Face, Formula, Problem, Slot
from pdeinfer.model.symbolic.symbols import hair


@dataclass(frozen=True, eq=False)
class Patch:
    """The quadrature of the domain, a face or one side of some seams, shared by the relations there."""

    nodes: list[np.ndarray]  # along each axis of space
    across: int | None  # which of those axes the face or the seams lie across


@dataclass(frozen=True, eq=False)
class Block:
    """The rows of one relation. The two sides of a joint add to the same rows."""

    formula: Formula
    patch: Patch
    tests: list[np.ndarray]  # along each axis, [rows, nodes]
    rows: slice


class Space:
    """The coefficients of all fields are one vector, in which each has its `span`."""

    def __init__(self, problem: Problem, plan: Plan, mesh: Mesh) -> None:
        self.plan, self.mesh, self.coordinates = plan, mesh, problem.coordinates
        fields = range(len(problem.fields))
        self._interfaces = {
            axis: plan.joining.breaks(problem, axis) for axis in plan.space if axis in plan.joining.sides
        }
        lines = [
            _bases(problem, plan, axis, line, self._interfaces.get(axis, np.empty(0)))
            for axis, line in zip(plan.space, mesh, strict=True)
        ]
        self.bases = [[line[field][0] for line in lines] for field in fields]
        self._joined = [[line[field][1] for line in lines] for field in fields]
        self.shapes = [tuple(basis.size for basis in bases) for bases in self.bases]
        self.starts = np.cumsum([0, *map(math.prod, self.shapes)])
        self.spans = [slice(*ends) for ends in itertools.pairwise(self.starts.tolist())]
        self.size = int(self.starts[-1])
        self.owners = np.repeat(fields, np.diff(self.starts))
        self.constant = np.concatenate([_outer([b.constant for b in bases]) for bases in self.bases])
        self.shares = np.array([math.prod(basis.share for basis in bases) for bases in self.bases])
        self.interior = Patch([basis.nodes for basis in self.bases[0]], None)
        self.nodes = math.prod(map(len, self.interior.nodes))
        self.trial, self.grams = cache(self._trial), cache(self._grams)
        self._problem = problem
        self.blocks: list[Block] = []
        self.faces: dict[Face, Patch] = {}  # those that have a condition
        self.diracs: dict[str, np.ndarray] = {}  # to broadcast to [stages, *nodes]

    def build_rows(self) -> None:
        """Only solving needs them. Where faces meet, the earlier axis's condition holds."""
        plan, problem, tested = self.plan, self._problem, cache(_tests)
        inner = [
            [tested(basis, plan.testing[field, axis]) for axis, basis in zip(plan.space, bases, strict=True)]
            for field, bases in enumerate(self._joined)
        ]

        def tests(field: int, at: int, count: int) -> list[np.ndarray]:
            return [*inner[field][:at], np.eye(count), *(b.moments for b in self.bases[field][at + 1 :])]

        def patch(at: int, places: np.ndarray) -> Patch:
            return Patch([places if k == at else own for k, own in enumerate(self.interior.nodes)], at)

        parts = [
            ([(plan.formulas[index], self.interior)], inner[f]) for f, index in enumerate(plan.equations)
        ]
        for index, field in plan.owners.items():
            face = problem.relations[index].face
            assert face
            at, end = plan.space.index(face.axis), problem.domain[problem.coordinates[face.axis]][face.side]
            own = self.faces.setdefault(face, patch(at, np.array([end])))
            parts.append(([(plan.formulas[index], own)], tests(field, at, 1)))
        for axis, interfaces in (
            (axis, interfaces) for axis, interfaces in self._interfaces.items() if len(interfaces)
        ):
            at, step = plan.space.index(axis), hair(problem.domain[problem.coordinates[axis]])
            before, after = patch(at, interfaces - step), patch(at, interfaces + step)
            parts += [
                ([(joint.before, before), (joint.after, after)], tests(joint.owner, at, len(interfaces)))
                for joint in plan.joining.sides[axis]
            ]
        ends = itertools.accumulate((math.prod(map(len, own)) for _, own in parts), initial=0)
        self.blocks = [
            Block(*side, own, slice(*rows))
            for (sides, own), rows in zip(parts, itertools.pairwise(ends), strict=True)
            for side in sides
        ]
        for point in plan.joining.points.values():
            at, x = (
                plan.space.index(point.axis),
                float(point.position.at(problem.values).value_on([0] * len(problem.domain), {})),
            )
            for order, name in enumerate(point.names):
                self.diracs[name] = (
                    self.bases[0][at].dirac(x, order).reshape(-1, *[1] * (len(plan.space) - at - 1))
                )
        # A floating field's first coefficient is held at zero, in place of a row that the others imply.
        self.pins = (
            np.array([self.blocks[f].rows.start for f in plan.floating], int),
            self.starts[list(plan.floating)],
        )

    def field(self, vectors: np.ndarray, field: int) -> np.ndarray:
        """One field's coefficients, with an axis for each of space."""
        return vectors[..., self.spans[field]].reshape(*vectors.shape[:-1], *self.shapes[field])

    def projected(self, values: np.ndarray, field: int) -> np.ndarray:
        """The coefficients of values on the interior's nodes."""
        fitted = across([basis.projector for basis in self.bases[field]], values)
        return fitted.reshape(*fitted.shape[: fitted.ndim - len(self.shapes[field])], -1)

    def with_face_values(self, vectors: np.ndarray, field: int, face: Face, values: np.ndarray) -> np.ndarray:
        """One field's coefficients, changed to take `values` on a face's nodes.

        The change is orthogonal to the test functions of its equation, so it adds nothing to the interior.
        """
        at, bases = self.plan.space.index(face.axis), self.bases[field]
        on_face = bases[at].values(self.faces[face].nodes[at])
        moments = self.blocks[field].tests[at] @ bases[at].on_nodes(0)
        rows = np.vstack([moments / np.abs(moments).sum(axis=1, keepdims=True), on_face])
        lift = np.linalg.lstsq(rows, np.eye(len(rows))[:, -1:])[0]

        coefficients, axis = self.field(vectors, field), at - len(bases)
        projectors = [np.eye(1) if k == at else basis.projector for k, basis in enumerate(bases)]
        lacking = across(projectors, values) - along(on_face, coefficients, axis)
        return (coefficients + along(lift, lacking, axis)).reshape(len(vectors), -1)

    def transferred(self, vector: np.ndarray, old: "Space") -> np.ndarray:
        """Coefficients on another mesh, as coefficients on this one."""
        parts = []
        for field, (bases, olds) in enumerate(zip(self.bases, old.bases, strict=True)):
            matrices = [new.projector @ old.values(new.nodes) for new, old in zip(bases, olds, strict=True)]
            parts.append(across(matrices, old.field(vector, field)).ravel())
        return np.concatenate(parts)

    def centre(self, vectors: np.ndarray) -> None:
        """Give each floating field zero mean, in place."""
        for field in self.plan.floating:
            span, means = self.spans[field], _outer([b.moments.sum(axis=1) for b in self.bases[field]])
            vectors[..., span] -= (vectors[..., span] @ means)[..., None] * self.constant[span]

    def norms(self, vectors: np.ndarray) -> np.ndarray:
        """About each field's root mean square, over all the vectors."""
        squares = np.square(vectors).reshape(-1, self.size)
        return np.sqrt(np.add.reduceat(squares.sum(axis=0), self.starts[:-1]) * self.shares / len(squares))

    def _grams(self, block: Block, slot: Slot) -> list[np.ndarray]:
        """Along each axis, the means of each test function times each trial function's derivative."""
        pairs = enumerate(zip(block.tests, self.plan.space, strict=True))
        return [
            test @ self.trial(block.patch, slot.field, at, slot.orders[axis]) for at, (test, axis) in pairs
        ]

    def _trial(self, patch: Patch, field: int, at: int, order: int) -> np.ndarray:
        basis = self.bases[field][at]
        return basis.values(patch.nodes[at], order) if at == patch.across else basis.on_nodes(order)


def _outer(vectors: list[np.ndarray]) -> np.ndarray:
    return reduce(np.kron, vectors, np.ones(1))


def _bases(
    problem: Problem, plan: Plan, axis: int, line: np.ndarray | int, interfaces: np.ndarray
) -> list[tuple[Basis, Basis]]:
    """Each field's along one axis: free to jump at the seams, and joined there to test the equations.

    The first has one more function for each joint. Tests that span a seam conserve what crosses it.
    """
    if not isinstance(line, np.ndarray):
        return [(Fourier(*problem.domain[problem.coordinates[axis]], line),) * 2] * len(problem.fields)
    formulas = [equation.formula for equation in problem.equations]
    top = max(formula.order(axis) for formula in formulas)
    degree = max(5 if len(plan.space) == 1 else 4, top + 2)
    is_kink, is_seam = (
        are_among(line, kinks(problem.equations, axis, len(plan.space))),
        are_among(line, interfaces),
    )

    @cache
    def splines(is_multiplier: bool, order: int, jump_conditions: int) -> Splines:
        # Taylor and Hood's pairing: a pressure must be poorer than its velocity, or it has spurious modes.
        own, repeats = degree - is_multiplier, 2 if plan.multipliers and not is_multiplier else 1
        counts = np.where(is_kink, max(own + 1 - order, repeats), repeats)
        return Splines(line, own, np.where(is_seam, own + 1 - jump_conditions, counts), degree + 1)

    found = list[tuple[Basis, Basis]]()
    for field in range(len(problem.fields)):
        own = field in plan.multipliers, max(f.order(axis, field) for f in formulas) * bool(is_kink.any())
        found.append(
            (splines(*own, 0), splines(*own, plan.joining.order(field, axis) * bool(len(interfaces))))
        )
    return found


def _tests(basis: Basis, testing: Testing) -> np.ndarray:
    if not isinstance(basis, Splines):
        return basis.moments
    if testing.lowered:
        return basis.differentiated(testing.lowered).moments
    return basis.meeting(testing.vanishing) @ basis.moments
