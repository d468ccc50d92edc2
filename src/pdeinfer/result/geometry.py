"""A problem's geometry and subspaces as arrays, and back, so that a result needs no other file or mesher."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.geometry.part import Part
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import Cad, Polygon
from pdeinfer.model.subspace import Subspace
from pdeinfer.output.groups import Group

_GROUP = "geometry"


def save_problem(problem: Problem, root: Group) -> None:
    entries = problem.to_dict()
    if "geometry" in entries:
        root.groups[_GROUP] = _save_part(entries["geometry"].pop("data"))
    for name, unknown in entries.get("unknowns", {}).items():
        if subspace := unknown.get("basis", {}).pop("subspace", None):
            root.groups[f"subspace-{name}"] = _save_subspace(subspace, unknown["of"])
    root.set(problem=entries)


def load_problem(root: Group) -> Problem:
    entries: dict[str, Any] = root.json("problem")
    if "geometry" in entries:
        entries["geometry"]["data"] = _load_part(root.groups[_GROUP])
    for name, unknown in entries.get("unknowns", {}).items():
        if group := root.groups.get(f"subspace-{name}"):
            unknown["basis"]["subspace"] = Subspace(group["splines"], group["frequencies"], group["weights"])
    return Problem(**entries)


def _save_subspace(subspace: Subspace, arguments: Sequence[str]) -> Group:
    group = Group.of(description="The basis functions of an unknown function that follow its cosines.")
    dimensions = [*(f"basis_{argument}" for argument in arguments), "function"]
    group.add(
        "splines", dimensions, subspace.splines, "coefficients of the products of uniform cubic B-splines"
    )
    group.add("frequencies", ["function", "argument"], subspace.frequencies, "typical frequencies")
    group.add("weights", ["function"], subspace.weights, "prior variance, as a share of fine_variance")
    return group


def _save_part(part: Part) -> Group:
    mesh = part.mesh
    group = Group.of(description="The shape that [geometry] describes.", origin=part.origin)
    group.add("ranges", ["axis", "end"], part.ends, "least and greatest value of each coordinate")
    group.add("nodes", ["node", "axis"], mesh.nodes, "coordinates of the nodes")
    group.add("cells", ["cell", "node_of_cell"], mesh.cells, "nodes of each cell, the vertices first")
    _save_sets(group, "regions", mesh.regions, "cells of each region, in turn")
    _save_sets(group, "boundaries", mesh.boundaries, "facets of each boundary, in turn")
    if isinstance(part.shape, Polygon):
        group.add("corners", ["corner", "axis"], np.array(part.shape.corners), "corners of the polygon")
    if isinstance(part.shape, Cad):
        group.add("step", ["byte"], np.frombuffer(part.shape.step, np.uint8), "the STEP file")
        group.set(scale=part.shape.scale)
    return group


def _load_part(group: Group) -> Part:
    mesh = Mesh(group["nodes"], group["cells"], _load_sets(group, "regions"), _load_sets(group, "boundaries"))
    shape: Polygon | Cad | Mesh = mesh
    if "corners" in group.variables:
        shape = Polygon(tuple(map(tuple, group["corners"].tolist())))
    if "step" in group.variables:
        shape = Cad(group["step"].tobytes(), float(group.attributes["scale"]))
    return Part(shape, mesh, group["ranges"], str(group.attributes["origin"]))


def _save_sets(group: Group, name: str, sets: Mapping[str, np.ndarray], description: str) -> None:
    """The sets follow each other in one array, and an attribute has the size of each."""
    group.set(**{name: {key: len(values) for key, values in sets.items()}})
    if any(map(len, sets.values())):
        values = np.concatenate(list(sets.values()))
        group.add(name, [f"member_of_{name}"], values, description)


def _load_sets(group: Group, name: str) -> dict[str, np.ndarray]:
    sizes = group.json(name)
    values = group[name] if name in group.variables else np.zeros(0, int)
    return dict(zip(sizes, np.split(values, np.cumsum(list(sizes.values()), dtype=int)), strict=False))
