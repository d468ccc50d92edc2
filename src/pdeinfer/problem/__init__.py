"""Parse and check the description of a problem, and hold it symbolically."""

from pdeinfer.problem.formula import Formula
from pdeinfer.problem.problem import Problem
from pdeinfer.problem.relations import Face, Relation
from pdeinfer.problem.sources import Column, Source
from pdeinfer.problem.symbols import Slot

__all__ = ["Column", "Face", "Formula", "Problem", "Relation", "Slot", "Source"]
