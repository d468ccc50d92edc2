"""The trial functions of all fields on one mesh, and the test functions of each relation.

Throughout the solver, `axis` counts all the coordinates, and `at` counts only those of space.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import Basis, Fourier, Splines, across, along
from pdeinfer.backends.galerkin.discretisation.mesh import Line, Mesh, are_among, kinks
from pdeinfer.backends.galerkin.formulation.plan import Plan, Testing
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.model import Face, Formula, Problem, Slot
from pdeinfer.model.symbolic.symbols import rounding_offset


@dataclass(frozen=True, eq=False)
class Patch:
    """The quadrature of the domain, a face or one side of some interfaces, shared by the relations there."""

    nodes: list[np.ndarray]  # along each axis of space
    across: int | None  # which of those axes is normal to the face or the interfaces


@dataclass(frozen=True, eq=False)
class Block:
    """The rows of one relation. The two sides of a jump condition add to the same rows."""

    formula: Formula
    patch: Patch
    tests: list[np.ndarray]  # along each axis, [rows, nodes]
    rows: slice


class _Relation(NamedTuple):
    """A relation that has no rows yet."""

    sides: list[tuple[Formula, Patch]]
    tests: list[np.ndarray]


class _AxisBases(NamedTuple):
    """One field's bases along one axis. The trial basis has one more function for each jump condition."""

    trial: Basis  # free to jump at the interfaces
    test: Basis  # joined at the interfaces, which conserves what crosses them


class Space:
    """A tensor-product basis for each field. All coefficients are one vector, where each field has a span."""

    def __init__(self, problem: Problem, plan: Plan, mesh: Mesh) -> None:
        self._problem = problem
        self.plan = plan
        self.mesh = mesh
        self.coordinates = problem.coordinates
        self._interfaces = {
            axis: plan.coupling.breaks(problem, axis) for axis in plan.space if axis in plan.coupling.sides
        }
        by_axis = [
            _bases(problem, plan, axis, line, self._interfaces.get(axis, np.empty(0)))
            for axis, line in zip(plan.space, mesh, strict=True)
        ]
        fields = range(len(problem.fields))
        # Both are by field, and then by axis.
        self.bases = [[bases[field].trial for bases in by_axis] for field in fields]
        self._test_bases = [[bases[field].test for bases in by_axis] for field in fields]

        self.shapes = [tuple(basis.size for basis in bases) for bases in self.bases]
        self.starts = np.cumsum([0, *map(math.prod, self.shapes)])
        self.spans = [slice(*ends) for ends in itertools.pairwise(self.starts.tolist())]
        self.size = int(self.starts[-1])
        self.field_of = np.repeat(fields, np.diff(self.starts))  # each coefficient
        # The coefficients with which every field is 1.
        self.constant = np.concatenate([_kronecker([b.constant for b in bases]) for bases in self.bases])
        self.norm_weights = np.array([math.prod(b.norm_weight for b in bases) for bases in self.bases])
        self.interior = Patch([basis.nodes for basis in self.bases[0]], None)
        self.nodes = math.prod(map(len, self.interior.nodes))
        self.trial = cache(self._trial)
        self.grams = cache(self._grams)

        # `build_rows` fills these in.
        self.blocks: list[Block] = []
        self.faces: dict[Face, Patch] = {}  # those that have a condition
        self.diracs: dict[str, np.ndarray] = {}  # to broadcast to [stages, *nodes]

    def build_rows(self) -> None:
        """Give rows to the equations, boundary conditions and jump conditions. Only solving needs them."""
        plan = self.plan
        equation_tests = self._equation_tests()
        relations = [
            _Relation([(plan.formulas[index], self.interior)], tests)
            for index, tests in zip(plan.equations, equation_tests, strict=True)
        ]
        relations += self._boundary_conditions(equation_tests)
        relations += self._jump_conditions(equation_tests)

        self.blocks = []
        start = 0
        for sides, tests in relations:
            rows = slice(start, start + math.prod(map(len, tests)))
            self.blocks += [Block(formula, patch, tests, rows) for formula, patch in sides]
            start = rows.stop
        self.diracs = self._point_sources()
        # A field that is defined up to a constant has its first coefficient pinned at zero, in place of a
        # row that the others imply.
        pinned_rows = np.array([self.blocks[field].rows.start for field in plan.up_to_a_constant], int)
        self.pins = pinned_rows, self.starts[list(plan.up_to_a_constant)]

    def field(self, vectors: np.ndarray, field: int) -> np.ndarray:
        """Return one field's coefficients, with an array axis for each axis of space."""
        return vectors[..., self.spans[field]].reshape(*vectors.shape[:-1], *self.shapes[field])

    def projected(self, values: np.ndarray, field: int) -> np.ndarray:
        """Return the coefficients of the L2 projection of values on the interior's nodes."""
        coefficients = across([basis.projector for basis in self.bases[field]], values)
        leading_shape = coefficients.shape[: coefficients.ndim - len(self.shapes[field])]
        return coefficients.reshape(*leading_shape, -1)

    def with_face_values(self, vectors: np.ndarray, field: int, face: Face, values: np.ndarray) -> np.ndarray:
        """Return one field's coefficients, changed to take `values` on a face's nodes.

        The change is orthogonal to the test functions of its equation, so it adds nothing to the interior.
        """
        at = self.plan.space.index(face.axis)
        bases = self.bases[field]
        on_face = bases[at].values(self.faces[face].nodes[at])
        moments = self.blocks[field].tests[at] @ bases[at].on_nodes(0)
        # The lift is the function that is 1 on the face, and whose moments are zero.
        rows = np.vstack([moments / np.abs(moments).sum(axis=1, keepdims=True), on_face])
        lift = np.linalg.lstsq(rows, np.eye(len(rows))[:, -1:])[0]

        coefficients = self.field(vectors, field)
        array_axis = at - len(bases)
        projectors = [np.eye(1) if other == at else basis.projector for other, basis in enumerate(bases)]
        mismatch = across(projectors, values) - along(on_face, coefficients, array_axis)
        return (coefficients + along(lift, mismatch, array_axis)).reshape(len(vectors), -1)

    def transferred(self, vector: np.ndarray, old: "Space") -> np.ndarray:
        """Project coefficients on another mesh onto this one."""
        by_field = []
        for field, (new_bases, old_bases) in enumerate(zip(self.bases, old.bases, strict=True)):
            matrices = [
                new_basis.projector @ old_basis.values(new_basis.nodes)
                for new_basis, old_basis in zip(new_bases, old_bases, strict=True)
            ]
            by_field.append(across(matrices, old.field(vector, field)).ravel())
        return np.concatenate(by_field)

    def centre(self, vectors: np.ndarray) -> None:
        """Give zero mean to each field that is defined up to a constant, in place."""
        for field in self.plan.up_to_a_constant:
            span = self.spans[field]
            basis_means = _kronecker([basis.moments.sum(axis=1) for basis in self.bases[field]])
            field_means = vectors[..., span] @ basis_means
            vectors[..., span] -= field_means[..., None] * self.constant[span]

    def norms(self, vectors: np.ndarray) -> np.ndarray:
        """Estimate each field's root mean square over all the vectors, from its coefficients."""
        squares = np.square(vectors).reshape(-1, self.size)
        sums = np.add.reduceat(squares.sum(axis=0), self.starts[:-1])
        return np.sqrt(sums * self.norm_weights / len(squares))

    def _equation_tests(self) -> list[list[np.ndarray]]:
        """Return the test functions of each field's equation, along each axis."""
        plan = self.plan
        shared_tests = cache(_tests)
        by_field = []
        for field, bases in enumerate(self._test_bases):
            testings = [plan.testing[field, axis] for axis in plan.space]
            by_field.append(list(map(shared_tests, bases, testings)))
        return by_field

    def _boundary_conditions(self, equation_tests: list[list[np.ndarray]]) -> Iterator[_Relation]:
        problem = self._problem
        for index, field in self.plan.condition_fields.items():
            face = problem.relations[index].face
            assert face
            at = self.plan.space.index(face.axis)
            end = problem.domain[problem.coordinates[face.axis]][face.side]
            patch = self.faces.setdefault(face, self._patch_across(at, np.array([end])))
            tests = self._surface_tests(equation_tests[field], field, at, 1)
            yield _Relation([(self.plan.formulas[index], patch)], tests)

    def _jump_conditions(self, equation_tests: list[list[np.ndarray]]) -> Iterator[_Relation]:
        problem = self._problem
        for axis, interfaces in self._interfaces.items():
            if len(interfaces) == 0:
                continue
            at = self.plan.space.index(axis)
            gap = rounding_offset(problem.domain[problem.coordinates[axis]])
            before = self._patch_across(at, interfaces - gap)
            after = self._patch_across(at, interfaces + gap)
            for condition in self.plan.coupling.sides[axis]:
                field = condition.field
                tests = self._surface_tests(equation_tests[field], field, at, len(interfaces))
                yield _Relation([(condition.before, before), (condition.after, after)], tests)

    def _patch_across(self, at: int, positions: np.ndarray) -> Patch:
        nodes = list(self.interior.nodes)
        nodes[at] = positions
        return Patch(nodes, at)

    def _surface_tests(
        self, equation_tests: Sequence[np.ndarray], field: int, at: int, count: int
    ) -> list[np.ndarray]:
        """Return the test functions on `count` surfaces across an axis.

        Along earlier axes they are the equation's, so where faces meet, the earlier axis's condition holds.
        """
        later_axes = [basis.moments for basis in self.bases[field][at + 1 :]]
        return [*equation_tests[:at], np.eye(count), *later_axes]

    def _point_sources(self) -> dict[str, np.ndarray]:
        """Return each `dirac` and its derivative by its position, as values on the nodes."""
        plan, problem = self.plan, self._problem
        diracs = {}
        for point in plan.coupling.points.values():
            at = plan.space.index(point.axis)
            position = float(point.position.at(problem.values).value_on([0] * len(problem.domain), {}))
            later_axes = [1] * (len(plan.space) - at - 1)
            for order, name in enumerate(point.names):
                diracs[name] = self.bases[0][at].dirac(position, order).reshape(-1, *later_axes)
        return diracs

    def _grams(self, block: Block, slot: Slot) -> list[np.ndarray]:
        """Return the Gram matrix of the test functions and the trial functions' derivatives on each axis."""
        return [
            block.tests[at] @ self.trial(block.patch, slot.field, at, slot.orders[axis])
            for at, axis in enumerate(self.plan.space)
        ]

    def _trial(self, patch: Patch, field: int, at: int, order: int) -> np.ndarray:
        """Return a derivative of the trial functions on a patch along one axis, as [nodes, functions]."""
        basis = self.bases[field][at]
        return basis.values(patch.nodes[at], order) if at == patch.across else basis.on_nodes(order)


def _kronecker(vectors: list[np.ndarray]) -> np.ndarray:
    return reduce(np.kron, vectors, np.ones(1))


def _bases(problem: Problem, plan: Plan, axis: int, line: Line, interfaces: np.ndarray) -> list[_AxisBases]:
    """Return each field's bases along one axis."""
    if not isinstance(line, np.ndarray):
        fourier = Fourier(*problem.domain[problem.coordinates[axis]], line)
        return [_AxisBases(fourier, fourier)] * len(problem.fields)

    formulas = [equation.formula for equation in problem.equations]
    usual_degree = MESHES.degree_on_a_line if len(plan.space) == 1 else MESHES.degree_in_more_dimensions
    full_degree = max(usual_degree, max(formula.order(axis) for formula in formulas) + 2)
    is_kink = are_among(line, kinks(problem.equations, axis, len(plan.space)))
    is_interface = are_among(line, interfaces)

    @cache
    def splines(is_multiplier: bool, kink_order: int, interface_order: int) -> Splines:
        """Derivatives from `kink_order` up may jump at kinks, and from `interface_order` up at interfaces."""
        # Taylor and Hood's pairing: a pressure must be poorer than its velocity, or it has spurious modes.
        degree = full_degree - 1 if is_multiplier else full_degree
        usual_multiplicity = 2 if plan.multipliers and not is_multiplier else 1
        kink_multiplicity = max(degree + 1 - kink_order, usual_multiplicity)
        multiplicities = np.where(is_kink, kink_multiplicity, usual_multiplicity)
        multiplicities = np.where(is_interface, degree + 1 - interface_order, multiplicities)
        return Splines(line, degree, multiplicities, full_degree + 1)

    bases = []
    for field in range(len(problem.fields)):
        is_multiplier = field in plan.multipliers
        # An order that has no effect is set to zero, so that fields share their splines.
        kink_order = max(formula.order(axis, field) for formula in formulas) if is_kink.any() else 0
        interface_order = plan.coupling.order(field, axis) if len(interfaces) else 0
        trial = splines(is_multiplier, kink_order, 0)
        test = splines(is_multiplier, kink_order, interface_order)
        bases.append(_AxisBases(trial, test))
    return bases


def _tests(basis: Basis, testing: Testing) -> np.ndarray:
    """Return an equation's test functions along one axis, times the quadrature weights: [rows, nodes]."""
    if not isinstance(basis, Splines):
        return basis.moments
    if testing.lowered:
        return basis.differentiated(testing.lowered).moments
    return basis.vanishing_at_ends(testing.vanishing) @ basis.moments
