"""Where a window's relations and measurements are evaluated, and their linearisations there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.separable.jacobian import Pointwise, Projected, Terms
from pdeinfer.backends.separable.network import Window
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.sampling import Grid, Points, along_all
from pdeinfer.backends.separable.subnetwork import Subnetwork
from pdeinfer.model import Face, Formula, Place, Slot
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread

Key = int | str  # of a formula: the position of a relation, or the name of a measured quantity

SAMPLING_ERROR = 1e-7  # relative, which is the rounding of single precision
_RIM_POINTS = 2  # on a hole's rim, for each product of outputs on the largest face


class Linear(NamedTuple):
    """One formula's rows, and their derivatives."""

    values: np.ndarray
    terms: Terms  # by the network's outputs and their derivatives
    by_unknown: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Site:
    """Formulas at some points, with a row for each point."""

    formulas: dict[Key, Formula]
    points: Grid | Points
    coordinates: Sequence[np.ndarray]  # which broadcast against each other
    subnetworks: Sequence[Subnetwork]

    def values(self, frame: Frame, weights: np.ndarray, unknowns: Mapping[str, float]) -> list[np.ndarray]:
        jets = self._jets(frame, weights)
        with np.errstate(all="ignore"):
            values = [formula.at(unknowns).value_on(self.coordinates, jets) for formula in self._formulas]
            return [self._rows(value) for value in values]

    def linearised(self, frame: Frame, weights: np.ndarray, unknowns: Mapping[str, float]) -> list[Linear]:
        jets = self._jets(frame, weights)
        linears = []
        for formula in self._formulas:
            with np.errstate(all="ignore"):
                value, by_slot, by_unknown = formula.at(unknowns).on_grid(self.coordinates, jets)
            terms = {slot: self._masked(part) * frame.scales[slot.field] for slot, part in by_slot.items()}
            columns = {name: self._rows(column) for name, column in by_unknown.items()}
            linears.append(Linear(self._rows(value), terms, columns))
        return linears

    def on_a_grid(self) -> "Site":
        """The same rows, with each scattered point moved by less than the network's resolution."""
        if isinstance(self.points, Grid) or isinstance(self.points.layout, Grid):
            return self
        lines = []
        for subnetwork, x in zip(self.subnetworks, self.coordinates, strict=True):
            lines.append(min(np.unique(x), _rule(subnetwork)[0], key=len))
        points = np.column_stack(self.coordinates)
        return replace(
            self, points=Points.at_nearest_nodes(self.subnetworks, points, _slots(self._formulas), lines)
        )

    def block(self, terms: Sequence[Terms]) -> Pointwise | Projected:
        return Pointwise(self.points, tuple(terms))

    def column_norms(self, terms: Terms, precisions: np.ndarray | float) -> dict[int, np.ndarray]:
        """Roughly the diagonal of JᵀJ for one formula, by field. It takes the points as evenly spread."""
        norms: dict[int, np.ndarray] = {}
        for slot, coefficient in terms.items():
            total = np.broadcast_to(precisions * coefficient**2, self._shape).sum()
            squares = map(Subnetwork.mean_squares, self.subnetworks, slot.orders)
            norms[slot.field] = norms.get(slot.field, 0) + total * reduce(np.multiply.outer, squares)
        return norms

    @property
    def frequencies(self) -> list[np.ndarray]:
        """Of the rows along each of their axes. Rows at points have none."""
        return [np.zeros(count) for count in self._shape]

    @property
    def _formulas(self) -> list[Formula]:
        return list(self.formulas.values())

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(line.shape for line in self.coordinates))

    def _jets(self, frame: Frame, weights: np.ndarray) -> dict[Slot, np.ndarray]:
        jets = self.points.jets(weights, _slots(self._formulas))
        return {
            slot: frame.scales[slot.field] * jet + (0 if any(slot.orders) else frame.offsets[slot.field])
            for slot, jet in jets.items()
        }

    def _masked(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, float)

    def _rows(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, self._shape)


@dataclass(frozen=True)
class GalerkinSite(Site):
    """Relations in the box or on a face. A row is the projection of a residual on a product of outputs.

    What lies beyond the outputs is not penalised, or the fit would smooth the fields to be rid of it.
    """

    tests: tuple[np.ndarray, ...]  # for each axis: [outputs, nodes]
    projections: Grid  # of the outputs' derivatives
    node_weights: np.ndarray  # of a mean
    is_inside: np.ndarray | None  # with holes, a mask of the nodes outside them

    def block(self, terms: Sequence[Terms]) -> Projected:
        varying = tuple({slot: part for slot, part in each.items() if part.ndim} for each in terms)
        constant = tuple({slot: part for slot, part in each.items() if not part.ndim} for each in terms)
        return Projected(Pointwise(self.points, varying), self.tests, Pointwise(self.projections, constant))

    def column_norms(self, terms: Terms, precisions: np.ndarray | float) -> dict[int, np.ndarray]:
        """It takes each coefficient as constant, at its root mean square."""
        precisions = np.broadcast_to(precisions, [len(test) for test in self.tests])
        norms: dict[int, np.ndarray] = {}
        for slot, coefficient in terms.items():
            matrices = [
                by_order[k] for by_order, k in zip(self.projections.matrices, slot.orders, strict=True)
            ]
            squares = [matrix if matrix is None else matrix.T**2 for matrix in matrices]
            mean_square = np.sum(self.node_weights * coefficient**2)
            norms[slot.field] = norms.get(slot.field, 0) + mean_square * along_all(precisions, squares)
        return norms

    @property
    def frequencies(self) -> list[np.ndarray]:
        pairs = zip(self.subnetworks, self.tests, strict=True)
        return [subnetwork.frequencies[: len(test)] for subnetwork, test in pairs]

    def _masked(self, values: np.ndarray) -> np.ndarray:
        return super()._masked(values) if self.is_inside is None else np.where(self.is_inside, values, 0.0)

    def _rows(self, values: np.ndarray) -> np.ndarray:
        return along_all(super()._rows(self._masked(values)), self.tests)


def sites_of(window: Window, subnetworks: Sequence[Subnetwork], rng: np.random.Generator) -> list[Site]:
    """Those of the relations that hold in the window, and then those of its measurements."""
    problem = window.problem
    by_place: dict[Place, dict[Key, Formula]] = {}
    for index, relation in enumerate(problem.relations):
        face = relation.face
        if face is None or window.ranges[face] == problem.domain.ends[face]:
            by_place.setdefault(relation.place, {})[index] = window.factors.formulas.get(
                index, relation.formula
            )

    sites = []
    for place, formulas in by_place.items():
        if place is None or isinstance(place, Face):
            sites.append(_on_grid(window, subnetworks, formulas, place))
        else:
            sites.append(_at_points(subnetworks, formulas, _on_rim(window, subnetworks, place, rng)))
    return sites + measurement_sites(window, subnetworks)


def measurement_sites(window: Window, subnetworks: Sequence[Subnetwork]) -> list[Site]:
    sites = []
    for names in window.data.together():
        quantities: dict[Key, Formula] = {name: window.problem.local(name) for name in names}
        sites.append(_at_points(subnetworks, quantities, window.data.quantities[names[0]].points))
    return sites


def _at_points(subnetworks: Sequence[Subnetwork], formulas: dict[Key, Formula], points: np.ndarray) -> Site:
    layout = Points.of(subnetworks, points, _slots(list(formulas.values())), SAMPLING_ERROR)
    return Site(formulas, layout, list(points.T), subnetworks)


def _on_rim(
    window: Window, subnetworks: Sequence[Subnetwork], place: Place, rng: np.random.Generator
) -> np.ndarray:
    sizes = [subnetwork.size for subnetwork in subnetworks]
    points = spread(window.frame, place, _RIM_POINTS * math.prod(sizes) // min(sizes), rng)
    domain = window.problem.domain
    return domain.carried_to(domain.with_ranges(dict(zip(domain, window.ranges, strict=True))), points)


def _on_grid(
    window: Window, subnetworks: Sequence[Subnetwork], formulas: dict[Key, Formula], face: Face | None
) -> Site:
    lines, weights, tests = [], [], []
    for axis, subnetwork in enumerate(subnetworks):
        if face is not None and axis == face.axis:
            line, line_weights, test = window.ranges[face][None], np.ones(1), np.ones((1, 1))
        else:
            line, line_weights = _rule(subnetwork)
            outputs = subnetwork(line)
            # Least squares is exact for the outputs themselves, which the rule alone is not quite.
            test = np.linalg.solve(outputs.T * line_weights @ outputs, outputs.T * line_weights)
        lines.append(line)
        weights.append(line_weights)
        tests.append(test)

    grid = Grid.of(subnetworks, lines, _slots(list(formulas.values())))
    projections = [
        {order: None if order == 0 and len(test) > 1 else test @ matrix for order, matrix in matrices.items()}
        for test, matrices in zip(tests, grid.matrices, strict=True)
    ]
    coordinates = np.meshgrid(*lines, indexing="ij", sparse=True)
    is_inside = None
    if not window.problem.domain.is_box:
        nodes = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
        is_inside = window.problem.domain.contains(nodes.reshape(-1, len(lines))).reshape(nodes.shape[:-1])
    node_weights = reduce(np.multiply.outer, weights)
    return GalerkinSite(
        formulas,
        grid,
        coordinates,
        subnetworks,
        tuple(tests),
        Grid(tuple(projections)),
        node_weights,
        is_inside,
    )


def _rule(subnetwork: Subnetwork) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a grid along one axis, and the weights of a mean."""
    return subnetwork.resized(int(SEPARABLE.oversampling * subnetwork.size) + 2).gauss_rule


def _slots(formulas: Sequence[Formula]) -> set[Slot]:
    return {slot for formula in formulas for slot in formula.slots}
