"""The part of a model discrepancy that changes the coefficients of the relations' terms."""

import sympy

from pdeinfer.model import Formula, Problem
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.priors.discrepancy import Discrepancy, TermBasis


def with_uncertain_terms(problem: Problem, discrepancy: Discrepancy) -> Problem:
    """Add the discrepancy's parameters to the unknowns, and multiply each term by its factor."""
    relations = list(problem.relations)
    for basis in discrepancy.on(problem).bases:
        if not isinstance(basis.functions, TermBasis):
            continue
        relation = relations[basis.relation]
        original = problem.relations[basis.relation].residual
        # A formula has its derivatives written out, which would lose the conservation form.
        as_written = {
            Formula(term, problem.coordinates).expression: term for term in sympy.Add.make_args(original)
        }
        residual = relation.residual
        for name, term in zip(basis.names, basis.functions.terms, strict=True):
            if term.expression != 0:
                residual += symbol(name) * as_written[term.expression] - as_written[term.expression]
        relations[basis.relation] = relation.rewritten(residual)
    return problem.with_relations(relations, discrepancy.unknowns)
