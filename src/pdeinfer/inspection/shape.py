"""A problem's geometry, and its named boundaries and regions with their sizes and conditions."""

from dataclasses import dataclass

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.geometry.boundaries import Boundary, Patch
from pdeinfer.model.geometry.geometry import Geometry
from pdeinfer.model.geometry.names import identifier

_MEASURES = {1: "length", 2: "area", 3: "volume"}
_GAUSS_POINTS = 3
_MAX_LISTED = 30  # boundaries or regions, in the text


@dataclass(frozen=True)
class NamedPart:
    """A boundary or a region."""

    test: str | None  # None if the geometry's file names it
    size: float | None  # its length, area or volume, where a mesh has it
    conditions: list[str]


@dataclass(frozen=True)
class Shape:
    geometry: dict[str, object] | None
    boundaries: dict[str, NamedPart]
    regions: dict[str, NamedPart]

    @classmethod
    def of(cls, problem: Problem) -> "Shape":
        """That of the first experiment."""
        problem = problem.experiments[0]
        return cls(_geometry(problem), _boundaries(problem), _regions(problem))

    def lines(self, dimension: int) -> list[str]:
        lines = []
        if self.geometry:
            path, count, size = (self.geometry[key] for key in ("path", "cells", "size"))
            cells = "triangles" if dimension == 2 else "tetrahedra"
            lines.append(
                f"Geometry: {path or 'a polygon'}, in {dimension} dimensions, with {count:,} {cells} "
                f"and the {_MEASURES[dimension]} {size:.4g}"
            )
        lines += _listed("Boundaries", self.boundaries, _MEASURES.get(dimension - 1, ""))
        return lines + _listed("Regions", self.regions, _MEASURES.get(dimension, ""))


def _geometry(problem: Problem) -> dict[str, object] | None:
    entry = problem.description.geometry
    if entry is None:
        return None
    mesh = entry.data.mesh
    return {
        "path": entry.path,
        "dimension": mesh.dimension,
        "coordinates": entry.coordinates,
        "cells": len(mesh.cells),
        "degree": mesh.degree,
        "size": float(mesh.on_cells(np.arange(len(mesh.cells)), mesh.degree).weights.sum()),
    }


def _is_meshed(problem: Problem) -> bool:
    """Whether reading the problem has made a mesh. Holes alone take none."""
    has_patches = problem.description.boundaries and len(problem.domain.space) > 1
    return bool(has_patches or problem.description.geometry)


def _boundaries(problem: Problem) -> dict[str, NamedPart]:
    domain, description = problem.domain, problem.description
    places: dict[str, Boundary] = dict(domain.named_boundaries)
    places |= {c.place.name: c.place for c in problem.conditions if isinstance(c.place, Patch)}
    tests = description.holes | description.boundaries
    parts = {}
    for name, place in places.items():
        size = None
        members: list[Boundary] = [place]
        if _is_meshed(problem):
            rule = domain.mesh.on_facets(domain.facets(place, domain.mesh), _GAUSS_POINTS)
            size = float(rule.weights.sum())
        elif name in domain.boundary_tests:
            members += domain.ends_where(domain.boundary_tests[name])
        conditions = [condition.text for condition in problem.conditions if condition.place in members]
        parts[name] = NamedPart(tests.get(name), size, list(dict.fromkeys(conditions)))
    return parts


def _regions(problem: Problem) -> dict[str, NamedPart]:
    domain, tests = problem.domain, problem.description.regions
    of_file = domain.part.mesh.regions if isinstance(domain, Geometry) else {}
    parts = {}
    for name, key in ({identifier(key): key for key in of_file} | {name: name for name in tests}).items():
        size = None
        if _is_meshed(problem) and key in domain.mesh.regions:
            size = float(domain.mesh.on_cells(domain.mesh.regions[key], _GAUSS_POINTS).weights.sum())
        parts[name] = NamedPart(tests.get(name), size, [])
    return parts


def _listed(title: str, parts: dict[str, NamedPart], measure: str) -> list[str]:
    lines = [f"{title}:"] if parts else []
    for name, part in list(parts.items())[:_MAX_LISTED]:
        facts = [] if part.test is None else [" ".join(part.test.split())]
        facts += [] if part.size is None else [f"{measure} {part.size:.4g}"]
        lines.append(f"  {name}: {', '.join(facts)}")
        lines += [f"      {' '.join(text.split())}" for text in part.conditions]
    if len(parts) > _MAX_LISTED:
        lines.append(f"  and {len(parts) - _MAX_LISTED} more, which check --json lists")
    return lines
