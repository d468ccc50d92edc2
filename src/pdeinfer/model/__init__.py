"""Parse and check the description of a problem, and hold it symbolically."""

from pdeinfer.model.events import Event
from pdeinfer.model.geometry.boundaries import Face
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Interfaces, Place, Relation
from pdeinfer.model.sources import Column, Source
from pdeinfer.model.symbolic.composite import Quantity, read
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Slot

__all__ = [
    "Column",
    "Domain",
    "Event",
    "Face",
    "Formula",
    "Interfaces",
    "Place",
    "Problem",
    "Quantity",
    "Relation",
    "Slot",
    "Source",
    "read",
]
