"""Parse and check the description of a problem, and hold it symbolically."""

from pdeinfer.problem.composite import Quantity, read
from pdeinfer.problem.formula import Formula
from pdeinfer.problem.problem import Problem
from pdeinfer.problem.relations import Face, Place, Relation, Seams
from pdeinfer.problem.sources import Column, Source
from pdeinfer.problem.symbols import Slot

__all__ = [
    "Column",
    "Face",
    "Formula",
    "Place",
    "Problem",
    "Quantity",
    "Relation",
    "Seams",
    "Slot",
    "Source",
    "read",
]
