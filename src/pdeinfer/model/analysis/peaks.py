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

_DISTANCES = 2.0 ** -np.arange(1, 32)  # as shares of the range
_WIDEST = 1 / 16
_MOST_PEAKS = 500  # of one term. With more, it is a wave, which any grid notices.


class Peak(NamedTuple):
    """A pulse, a steep step or a thin layer."""

    position: float
    width: float  # the distance within which it does a third of its changing


def peaks(relations: Iterable[Relation], axis: int, values: Mapping[str, float]) -> list[Peak]:
    """Along one axis, with the unknowns at `values`."""
    every = []
    for relation in relations:
        name, ends = list(relation.domain.items())[axis]
        for term, unknowns in _terms(relation.residual, name, relation.coordinates):
            every += _peaks_of(term, symbol(name), ends, tuple((k, values[k]) for k in unknowns))
    return sorted(set(every))


@lru_cache(1024)
def _terms(
    residual: sympy.Expr, name: str, coordinates: tuple[str, ...]
) -> list[tuple[sympy.Expr, list[str]]]:
    """Its nonlinear functions of one coordinate, with their unknowns. A Gaussian has a factor for each."""
    coordinate = symbol(name)
    terms = []
    for node in filter(is_localised, sympy.preorder_traversal(residual)):
        if isinstance(node, sympy.exp):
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
    """Each lies at an end, or at a zero or an extreme of the term's argument."""
    known = {symbol(name): np.float64(value) for name, value in values}
    arguments = [part for part in term.args if part.has(coordinate)]
    functions = [*arguments, *(partial(argument, coordinate) for argument in arguments)]
    zeros = [roots(function, coordinate, ends, known) for function in functions if function.has(coordinate)]
    centres = np.concatenate([ends, *zeros])
    centres = centres[(ends[0] <= centres) & (centres <= ends[1])]
    if len(centres) > _MOST_PEAKS:
        return []

    distances = (ends[1] - ends[0]) * _DISTANCES
    around = np.clip(centres + np.multiply.outer([distances, -distances], np.ones(len(centres))), *ends)
    with np.errstate(all="ignore"):
        nearby = evaluate(term, {coordinate: around, **known})
        changes = np.abs(nearby - evaluate(term, {coordinate: centres, **known})).max(axis=0)
        # A term that is next to nothing at an end has no peak there, however fast it falls.
        is_changed = changes > np.maximum(changes.max(axis=0) / 3, 1e-6 * np.nanmax(changes, initial=0))
    widths = np.where(is_changed, distances[:, None], np.inf).min(axis=0)
    is_narrow = widths <= _WIDEST * (ends[1] - ends[0])
    return [Peak(*pair) for pair in zip(centres[is_narrow].tolist(), widths[is_narrow].tolist(), strict=True)]


def have_moved(before: list[Peak], after: list[Peak]) -> bool:
    """Whether a grid that was laid out for the first could miss the second."""
    return not all(
        any(abs(new.position - old.position) < old.width / 2 and old.width <= 2 * new.width for old in before)
        for new in after
    )
