"""Where a smooth formula changes within a short distance, so that a grid could pass over it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.model.relations import Relation
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.switches import is_along, is_localised, roots
from pdeinfer.model.symbolic.symbols import expand, partial, symbol

_DISTANCES = 2.0 ** -np.arange(1, 32)  # the widths to try, as fractions of the range
_MAX_WIDTH = 1 / 16
_MAX_PEAKS = 500  # of one term. With more, it is an oscillation, which any grid notices.
_NEGLIGIBLE_CHANGE = 1e-6  # relative to the largest change of the term


class Peak(NamedTuple):
    """A pulse, a steep step or a thin layer."""

    position: float
    width: float  # the distance within which it does a third of its changing


def peaks(relations: Iterable[Relation], axis: int, values: Mapping[str, float]) -> list[Peak]:
    """The peaks of the relations along one axis, in order, with the unknowns at `values`."""
    distinct: set[Peak] = set()
    for relation in relations:
        name = relation.coordinates[axis]
        for term, unknowns in _terms(relation.residual, name, relation.coordinates):
            term_values = tuple((unknown, values[unknown]) for unknown in unknowns)
            distinct.update(_peaks_of(term, symbol(name), relation.domain[name], term_values))
    return sorted(distinct)


@lru_cache(1024)
def _terms(
    residual: sympy.Expr, name: str, coordinates: tuple[str, ...]
) -> list[tuple[sympy.Expr, list[str]]]:
    """The residual's nonlinear functions of the coordinate `name` alone, each with its unknowns."""
    coordinate = symbol(name)
    terms = []
    for node in filter(is_localised, sympy.preorder_traversal(residual)):
        if isinstance(node, sympy.exp):
            # A Gaussian in several coordinates has a factor for each.
            summands = sympy.Add.make_args(sympy.expand_mul(node.args[0], deep=False))
            node = sympy.exp(sympy.Add(*(part for part in summands if part.has(coordinate))))
        if is_along(node, name, coordinates) and not node.has(Variation):
            unknowns = sorted(other.name for other in node.free_symbols - {coordinate})
            terms.append((expand(node, coordinates), unknowns))
    return terms


@lru_cache(1024)
def _peaks_of(
    term: sympy.Expr,
    coordinate: sympy.Symbol,
    ends: tuple[float, float],
    values: tuple[tuple[str, float], ...],
) -> list[Peak]:
    """The peaks of one term. Each lies at an end, or at a zero or an extremum of the term's argument."""
    low, high = ends
    known = {symbol(name): np.float64(value) for name, value in values}
    arguments = [part for part in term.args if part.has(coordinate)]
    functions = [*arguments, *(partial(argument, coordinate) for argument in arguments)]
    zeros = [roots(function, coordinate, ends, known) for function in functions if function.has(coordinate)]
    centres = np.concatenate([ends, *zeros])
    centres = centres[(low <= centres) & (centres <= high)]
    if len(centres) > _MAX_PEAKS:
        return []

    distances = (high - low) * _DISTANCES
    offsets = np.array([distances, -distances])[:, :, None]
    probes = np.clip(centres + offsets, low, high)  # [sides, distances, centres]
    with np.errstate(all="ignore"):
        at_probes = evaluate(term, {coordinate: probes, **known})
        at_centres = evaluate(term, {coordinate: centres, **known})
        changes = np.abs(at_probes - at_centres).max(axis=0)
        # A term that is next to nothing at an end has no peak there, however fast it falls.
        negligible = _NEGLIGIBLE_CHANGE * np.nanmax(changes, initial=0)
        is_changed = changes > np.maximum(changes.max(axis=0) / 3, negligible)
    widths = np.where(is_changed, distances[:, None], np.inf).min(axis=0)
    candidates = map(Peak, centres.tolist(), widths.tolist())
    return [peak for peak in candidates if peak.width <= _MAX_WIDTH * (high - low)]


def have_moved(before: list[Peak], after: list[Peak]) -> bool:
    """Whether a grid that was laid out for the peaks `before` could miss one of those `after`."""

    def is_resolved(new: Peak) -> bool:
        nearby = [old for old in before if abs(new.position - old.position) < old.width / 2]
        return any(old.width <= 2 * new.width for old in nearby)

    return not all(map(is_resolved, after))
