"""The basis functions of the model discrepancy: a forcing term added to each equation and condition."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import sympy

from pdeinfer.model import Formula, Problem, Relation
from pdeinfer.model.symbolic.functions import functions_in
from pdeinfer.model.unknowns import Unknown
from pdeinfer.outcomes.posterior import Fields
from pdeinfer.priors.options import BASES
from pdeinfer.response import Kind
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes, axis_modes
from pdeinfer.scales.sampling import spread, uniform
from pdeinfer.scales.sizes import residual_scale

_UNEVEN_RATIO = 10  # terms whose size varies by this factor over the domain call for a local basis
_SMALLEST_TERM = 0.01  # a smaller term may be numerical error, so it is not magnified to full size


@dataclass(frozen=True)
class ModeBasis:
    """Modes, multiplied by a size that may vary from point to point."""

    kind: Kind
    modes: Modes
    size: Callable[[np.ndarray], np.ndarray]  # at some points, in the units of the relation

    @property
    def frequencies(self) -> np.ndarray:
        return self.modes.frequencies

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return each basis function at each point: [points, functions]."""
        return self.modes.values(points) * self.size(points)[:, None]

    def on_grid(self, lines: Sequence[np.ndarray]) -> np.ndarray:
        """Return `values` as [functions, *grid], for coordinates that broadcast against each other."""
        coordinates = np.broadcast_arrays(*lines)
        points = np.column_stack([coordinate.ravel() for coordinate in coordinates])
        product = self.size(points).reshape(coordinates[0].shape)
        for axis, numbers, line in zip(self.modes.axes, self.modes.numbers.T, lines, strict=True):
            (table,) = axis_modes(axis, line.ravel(), int(numbers.max()), 0)
            product = product * table[numbers].reshape(-1, *line.shape)
        return product

    def total(self, coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
        zero = (0,) * points.shape[1]
        return self.modes.sums(coefficients, points, {zero})[zero] * self.size(points)


@dataclass(frozen=True)
class TermBasis:
    """The relation's terms, as if their coefficients were wrong. Each is scaled to the residual's scale."""

    frame: Frame
    fields: Fields
    terms: tuple[Formula, ...]
    gains: np.ndarray
    kind: Kind = "terms"

    @classmethod
    def of(cls, relation: Relation, frame: Frame, fields: Fields, rng: np.random.Generator) -> "TermBasis":
        fixed = _fixed_terms(relation, frame, fields, rng)
        terms = tuple(term for index, term in enumerate(relation.terms) if index not in fixed)
        unscaled = cls(frame, fields, terms, np.ones(len(terms)))
        points = spread(frame, relation.place, 512, rng)
        relative = unscaled.values(points) / residual_scale(frame, relation.whole, points)[:, None]
        sizes = np.sqrt(np.mean(relative**2, axis=0))
        return replace(unscaled, gains=1 / np.maximum(sizes, _SMALLEST_TERM))

    def on(self, relation: Relation, fields: Fields) -> "TermBasis":
        """Return the matching terms of a relation with other constants. One that has vanished is zero."""
        unmatched = list(relation.terms)
        matches = []
        for old in self.terms:
            similar = [term for term in unmatched if _form(term) == _form(old)]
            identical = [term for term in similar if term.expression == old.expression]
            if similar:
                match = identical[0] if identical else similar[0]
                unmatched.remove(match)
            else:
                match = Formula(sympy.S.Zero, relation.coordinates)
            matches.append(match)
        return replace(self, fields=fields, terms=tuple(matches))

    @property
    def frequencies(self) -> np.ndarray:
        return np.zeros((len(self.terms), len(self.frame.axes)))

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return each basis function at each point: [points, functions]."""
        terms = self.fields(self.terms, points).T
        return np.nan_to_num(terms, posinf=0, neginf=0) * self.gains

    def total(self, coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.values(points) @ coefficients


class _Rank(NamedTuple):
    """The leading term of a relation has the greatest rank."""

    time_order: int
    order: int  # -1 for a term without a field
    size: float


def _fixed_terms(relation: Relation, frame: Frame, fields: Fields, rng: np.random.Generator) -> set[int]:
    """Return the indices of the terms that keep their coefficients.

    The leading one always does. At a fit, all the terms sum to the fitted discrepancy, and offering that as a
    basis function would count the data twice.
    """
    points = uniform(frame, 256, rng, relation.place)
    sizes = np.nan_to_num(np.abs(fields(relation.terms, points)))
    time = relation.coordinates.index("t") if "t" in relation.coordinates else None
    ranks = []
    for term, size in zip(relation.terms, sizes, strict=True):
        time_order = 0 if time is None else term.order(time)
        order = max((sum(slot.orders) for slot in term.slots), default=-1)
        ranks.append(_Rank(time_order, order, np.median(size)))

    present = {slot.field for slot in relation.formula.slots}
    pressures = present & set(frame.up_to_a_constant)
    if not pressures or pressures == present:
        return {ranks.index(max(ranks))}
    # A pressure balances whatever the largest terms are, so no data would keep them from vanishing or
    # changing sign, and it with them. Only the highest derivatives in space are uncertain.
    highest_order = max(rank.order for rank in ranks)
    largest = int(np.argmax(sizes.mean(axis=1)))
    fixed = {index for index, rank in enumerate(ranks) if rank.time_order or rank.order < highest_order}
    return fixed | {largest}


def _form(term: Formula) -> tuple[set[Any], set[str]]:
    """Return the symbols and the functions in a term, which other values of the constants leave alone."""
    # Each reading of a problem makes new classes for its unknown functions and tables, so names are compared.
    functions = {type(node).__name__ for node in term.expression.atoms(sympy.Function)}
    return term.expression.free_symbols, functions


def _tangential_axes(relation: Relation) -> list[int]:
    """Return the axes along which a relation runs: all but the normal of its face."""
    normal = relation.face.axis if relation.face else None
    return [axis for axis in range(len(relation.coordinates)) if axis != normal]


def _has_free_function(relation: Relation, ignored: Collection[str]) -> bool:
    """Whether the relation has an unknown function of all the coordinates that it runs along."""
    coordinates = {relation.coordinates[axis] for axis in _tangential_axes(relation)}
    if not coordinates:
        return False
    functions = functions_in(relation.residual)
    return any(coordinates <= set(functions[name].of) for name in functions if name not in ignored)


def _is_stretched_along(frame: Frame, relation: Relation) -> bool:
    axes = [frame.axes[index] for index in _tangential_axes(relation)]
    return any(any(axis.layers) or axis.steps or axis.cuts for axis in axes)


@dataclass(frozen=True)
class Load:
    """All the basis functions of one relation's discrepancy."""

    parts: tuple[ModeBasis | TermBasis, ...]

    @classmethod
    def of(
        cls,
        relation: Relation,
        frame: Frame,
        fields: Fields,
        count: int,
        rng: np.random.Generator,
        face_count: int = 0,
        shared_functions: Collection[str] = (),
    ) -> "Load":
        """Return the bases that suit a relation. An equation gets `count` modes in each."""
        place = relation.place
        if place:
            count = face_count or BASES.network_face_modes[len(frame.axes) - 1]
        local_size = partial(residual_scale, frame, relation.whole)
        median_size = np.median(local_size(uniform(frame, 256, rng, place)))
        has_free_function = _has_free_function(relation, shared_functions)
        # A jump condition holds whatever else is wrong, and a discrepancy would only take a free function's
        # place. But the network may fall short of either, so modes still stand for its numerical error.
        is_exact = bool(relation.jump) or has_free_function
        even = ModeBasis(
            "error" if is_exact else "even",
            Modes.lowest(frame.unstretched, count, place),
            lambda points: np.full(len(points), median_size),
        )
        parts: list[ModeBasis | TermBasis] = [even]

        low, high = np.quantile(local_size(spread(frame, place, 256, rng)), [0.05, 0.95])
        is_uneven = _is_stretched_along(frame, relation) or high > _UNEVEN_RATIO * low
        if is_uneven and not is_exact:
            parts.append(ModeBasis("local", Modes.lowest(frame, count, place), local_size))

        # On a single point, every term is a multiple of the constant mode.
        is_point = relation.face and len(frame.axes) == 1
        if len(relation.terms) > 1 and not has_free_function and not is_point:
            parts.append(TermBasis.of(relation, frame, fields, rng))
        return cls(tuple(part for part in parts if len(part.frequencies)))

    def on(self, relation: Relation, fields: Fields) -> "Load":
        """Return the same discrepancy, in a relation that has other constants and so another solution."""
        parts = [part.on(relation, fields) if isinstance(part, TermBasis) else part for part in self.parts]
        return Load(tuple(parts))

    def __len__(self) -> int:
        return sum(len(part.frequencies) for part in self.parts)

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return each basis function at each point: [points, functions]."""
        return np.hstack([part.values(points) for part in self.parts])

    def total(self, coefficients: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the sum of the basis functions times their coefficients."""
        ends = np.cumsum([len(part.frequencies) for part in self.parts[:-1]], dtype=int)
        pairs = zip(self.parts, np.split(coefficients, ends), strict=True)
        return np.sum([part.total(part_coefficients, points) for part, part_coefficients in pairs], axis=0)


@dataclass(frozen=True)
class NamedBasis:
    """Some basis functions of one relation's discrepancy, with a name for the coefficient of each."""

    experiment: str
    relation: int
    functions: ModeBasis | TermBasis

    @cached_property
    def group(self) -> str:
        """No unknown of a problem can have this name, as it holds a space."""
        return f"model discrepancy[{self.experiment}][{self.relation}][{self.functions.kind}]"

    @cached_property
    def names(self) -> list[str]:
        """A mode keeps its name in a larger basis."""
        functions = self.functions
        labels = (
            functions.modes.numbers.tolist()
            if isinstance(functions, ModeBasis)
            else range(len(functions.terms))
        )
        return [f"{self.group}[{label}]" for label in labels]


@dataclass(frozen=True)
class Discrepancy:
    """The model discrepancy of one experiment, as parameters of a forward model."""

    frame: Frame
    bases: tuple[NamedBasis, ...]

    @classmethod
    def of(
        cls, problem: Problem, frame: Frame, fields: Fields, exact: Collection[int], rng: np.random.Generator
    ) -> "Discrepancy":
        """Small bases for every relation but the `exact` ones. `fields` solve the problem as written."""
        dimension = len(frame.axes)
        count = BASES.first_modes[dimension]
        face_count = BASES.first_face_modes[dimension]
        # A function cannot take the place of a discrepancy in several relations at once.
        uses = Counter(name for relation in problem.relations for name in functions_in(relation.residual))
        shared = [name for name, relation_count in uses.items() if relation_count > 1]
        bases = []
        for index, relation in enumerate(problem.relations):
            if index not in exact:
                parts = Load.of(relation, frame, fields, count, rng, face_count, shared).parts
                bases += [NamedBasis(problem.name, index, part) for part in parts if part.kind != "error"]
        return cls(frame, tuple(bases))

    @cached_property
    def unknowns(self) -> dict[str, Unknown]:
        """A mode has a coefficient. A term has a positive factor, so that it keeps its sign."""
        unknowns: dict[str, Unknown] = {}
        for basis in self.bases:
            guess, low = (1.0, 0.0) if isinstance(basis.functions, TermBasis) else (0.0, -math.inf)
            unknowns |= dict.fromkeys(basis.names, Unknown(guess, low, math.inf, None, basis.group))
        return unknowns

    @property
    def units(self) -> np.ndarray:
        """The change of each transformed parameter that is as large as its relation's terms."""
        by_basis = [
            basis.functions.gains if isinstance(basis.functions, TermBasis) else np.ones(len(basis.names))
            for basis in self.bases
        ]
        return np.concatenate([[], *by_basis])

    @property
    def parts(self) -> list[tuple[Kind, int, np.ndarray, float]]:
        """For `listed_forcings`."""
        return [
            (basis.functions.kind, basis.relation, basis.functions.frequencies, 0.0) for basis in self.bases
        ]

    def enlarged(self, problem: Problem, too_coarse: Collection[str]) -> "Discrepancy":
        """Double the modes of the groups that are `too_coarse`, as far as their limits allow."""
        bases = []
        for basis in self.bases:
            functions = basis.functions
            if basis.group in too_coarse and isinstance(functions, ModeBasis):
                relation = problem.relations[basis.relation]
                count = min(2 * len(functions.modes), BASES.max_modes[len(_tangential_axes(relation))])
                frame = replace(self.frame, axes=functions.modes.axes)
                functions = replace(functions, modes=Modes.lowest(frame, count, relation.place))
            bases.append(replace(basis, functions=functions))
        return replace(self, bases=tuple(bases))

    def on(self, problem: Problem) -> "Discrepancy":
        """Return the same discrepancy, in a problem that has other constants or bases."""
        bases = []
        for basis in self.bases:
            functions = basis.functions
            if isinstance(functions, TermBasis):
                functions = functions.on(problem.relations[basis.relation], functions.fields)
            bases.append(replace(basis, functions=functions))
        return replace(self, bases=tuple(bases))

    def total(
        self, relation: int, values: Mapping[str, float], fields: Fields, points: np.ndarray
    ) -> np.ndarray:
        """Return the discrepancy of one relation, where it has the solution `fields`."""
        total = np.zeros(len(points))
        for basis in self.bases:
            if basis.relation == relation:
                functions = basis.functions
                coefficients = np.array([values[name] for name in basis.names])
                if isinstance(functions, TermBasis):
                    functions = replace(functions, fields=fields)
                    coefficients = (1 - coefficients) / functions.gains
                total += functions.total(coefficients, points)
        return total

    def periods(self, axis: int) -> list[np.ndarray]:
        """For each set of modes, the ends of the periods of its fastest mode along an axis."""
        edges = []
        for basis in self.bases:
            if isinstance(basis.functions, ModeBasis):
                line = basis.functions.modes.axes[axis]
                per_piece = math.ceil(basis.functions.frequencies[:, axis].max() / (2 * np.pi))
                count = max(per_piece * (len(line.cuts) + 1), 1)
                edges.append(line.position(np.linspace(0, 1, count + 1)))
        return edges
