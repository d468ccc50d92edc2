"""The boundary, divided into segments that each have one set of conditions."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import sympy

from pdeinfer.backends.unstructured.formulation.probes import COUNT, ROUNDING, Probes
from pdeinfer.backends.unstructured.formulation.regions import Regions, is_on_boundary
from pdeinfer.backends.unstructured.formulation.variables import Axes, indicator, normal
from pdeinfer.model import Problem
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.symbols import symbol

_POINTS_PER_AXIS = 2


class Segment(NamedTuple):
    conditions: tuple[int, ...]  # their indices among the problem's relations
    patches: tuple[str, ...]  # those of the conditions' comparisons that hold on it


def segments(problem: Problem, regions: Regions, mesh: Mesh) -> dict[Segment, np.ndarray]:
    """The facets of each segment."""
    outer = mesh.outer_facets
    has_condition = np.zeros((len(outer), len(problem.relations)), bool)
    masks: dict[Any, np.ndarray] = {}
    for index, relation in enumerate(problem.relations):
        place: Any = relation.place
        if is_on_boundary(relation):
            if place not in masks:
                masks[place] = np.isin(outer, problem.domain.facets(place, mesh))
            has_condition[:, index] = masks[place]
    in_patch = [np.isin(outer, mesh.boundaries[name]) for name in regions.patches]
    kinds, kind_of_facet = np.unique(np.column_stack([has_condition, *in_patch]), axis=0, return_inverse=True)
    by_segment = {}
    for index, kind in enumerate(kinds):
        conditions, patches = np.split(kind, [len(problem.relations)])
        segment = Segment(
            tuple(np.flatnonzero(conditions).tolist()), tuple(compress(regions.patches, patches))
        )
        by_segment[segment] = outer[kind_of_facet == index]
    return by_segment


def place_in_words(problem: Problem, mesh: Mesh, facets: np.ndarray) -> str:
    """Where the first of some facets is: by the name of a boundary, or else by its position."""
    time = Axes(problem.coordinates).time
    for name, boundary in problem.domain.boundaries.items():
        is_in_time = getattr(boundary, "axis", -1) == time
        if not is_in_time and facets[0] in problem.domain.facets(boundary, mesh):
            return f"at {name}"
    centre = mesh.on_facets(facets[:1], 1).points[0, 0]
    return "near " + ", ".join(
        f"{x} = {at:.4g}" for x, at in zip(problem.domain.space_coordinates, centre, strict=True)
    )


def probes_of(
    problem: Problem, mesh: Mesh, regions: Sequence[str], facets: np.ndarray | None = None
) -> Probes:
    """Probes on some facets, or else in the cells. The unknowns are near their values, but never zero."""
    rng = np.random.default_rng(0)
    axes = Axes(problem.coordinates)
    known: dict[sympy.Symbol, Any] = {}
    if facets is None:
        points = mesh.centres[rng.integers(len(mesh.cells), size=COUNT)]
    else:
        # The facets are spread over the list, so that a short side among long ones is likely to be met.
        chosen = facets[np.linspace(0, len(facets) - 1, COUNT).astype(int)]
        rule = mesh.on_facets(chosen, _POINTS_PER_AXIS)
        assert rule.normals is not None
        nodes = np.arange(COUNT), np.arange(COUNT) % rule.weights.shape[1]
        points, normals = rule.points[nodes], _rounded_to_zero(rule.normals[nodes], 1.0)
        known |= {normal(x.name): column for x, column in zip(axes.space_symbols, normals.T, strict=True)}
    points = _rounded_to_zero(points, np.ptp(mesh.nodes, axis=0))
    known |= dict(zip(axes.space_symbols, points.T, strict=True))
    if "t" in problem.domain:
        known[symbol("t")] = rng.uniform(*problem.domain["t"], COUNT)
    for name in regions:
        known[indicator(name)] = rng.choice([-1.0, 1.0], COUNT)
    for name, unknown in problem.unknowns.items():
        if not unknown.frequencies:
            known[symbol(name)] = (problem.values[name] or 1.0) * rng.uniform(0.9, 0.99, COUNT)
    return Probes(known)


def _rounded_to_zero(values: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
    return np.where(np.abs(values) < ROUNDING * sizes, 0.0, values)
