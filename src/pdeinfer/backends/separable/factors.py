"""Unknown factors on the equations' terms, which stand for wrong coefficients under the method `prior`."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.model import Formula, Problem, Relation
from pdeinfer.model.analysis.structure import fields_up_to_a_constant
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.unknowns import Unknown

_SPREAD = 1.5  # of a factor's log-normal prior
_BAYES_FACTOR = 30.0
_MATERIAL = 0.01  # A smaller error of a coefficient may be the network's own.


@dataclass(frozen=True)
class Factors:
    """Terms that have the same coefficient and order share a factor, as the parts of a Laplacian do."""

    unknowns: dict[str, Unknown]
    formulas: dict[int, Formula]  # of the equations with their factors, by the position of the relation

    @classmethod
    def none(cls) -> "Factors":
        return cls({}, {})

    @classmethod
    def of(cls, problem: Problem) -> "Factors":
        """For one experiment."""
        factor = Unknown(1.0, 0.0, math.inf, ("lognormal", 1.0, _SPREAD))
        pressures = fields_up_to_a_constant(problem)
        unknowns, formulas = {}, {}
        for index, relation in enumerate(problem.relations):
            expression = relation.formula.expression
            for term in _uncertain_terms(relation, pressures) if relation.place is None else ():
                coefficient = abs(term.expression.as_coeff_Mul()[0])
                # No unknown of a problem can have this name, as it holds a space.
                name = f"factor on[{coefficient}][{_order(term)}][{len(term.slots)}]"
                unknowns[name] = factor
                expression += (symbol(name) - 1) * term.expression
                formulas[index] = Formula(expression, relation.coordinates)
        return cls(unknowns, formulas)


def _uncertain_terms(relation: Relation, pressures: Collection[int]) -> list[Formula]:
    """The leading terms set the equation's scale, and an unknown is free already."""
    time = relation.coordinates.index("t") if "t" in relation.coordinates else None
    ranks = [(0 if time is None else term.order(time), _order(term)) for term in relation.terms]
    of_pressures = [sum(slot.orders) for slot in relation.formula.slots if slot.field in pressures]
    if of_pressures and len(of_pressures) < len(relation.formula.slots):
        # A pressure balances whatever the largest terms are. Only higher derivatives can be told from it.
        are_uncertain = [not time_order and order > max(of_pressures) for time_order, order in ranks]
    else:
        are_uncertain = [rank < max(ranks) for rank in ranks]
    return [
        term
        for term, is_uncertain in zip(relation.terms, are_uncertain, strict=True)
        if is_uncertain and not term.unknowns
    ]


def _order(term: Formula) -> int:
    return max((sum(slot.orders) for slot in term.slots), default=-1)


def differ_from_one(posterior: Gaussian, names: Sequence[str]) -> bool:
    """Whether any of these factors does, by the Savage-Dickey ratio of its marginal densities at 1."""
    marginal = posterior.columns(names)
    sds = np.sqrt(np.diag(marginal.covariance))
    log_bayes_factors = (marginal.mean / sds) ** 2 / 2 + np.log(sds / math.log(_SPREAD))
    return bool(np.any((log_bayes_factors > math.log(_BAYES_FACTOR)) & (np.abs(marginal.mean) > _MATERIAL)))
