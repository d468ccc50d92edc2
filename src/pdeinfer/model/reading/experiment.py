"""Read one experiment: first its physics, and then its data."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import sympy

from pdeinfer.errors import reading
from pdeinfer.model.experiments import within
from pdeinfer.model.reading.checks import check_names
from pdeinfer.model.reading.conditions import read_conditions
from pdeinfer.model.reading.domain import read_domain
from pdeinfer.model.reading.places import check_sensors, read_dimensions, with_sensors_inside
from pdeinfer.model.relations import read_equation
from pdeinfer.model.schema import Description
from pdeinfer.model.scope import Scope
from pdeinfer.model.sources import noise_names, read_source, shared_errors, table_source
from pdeinfer.model.statement import Statement
from pdeinfer.model.symbolic.composite import Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.parser import NAME
from pdeinfer.model.symbolic.switches import check_limit
from pdeinfer.model.symbolic.symbols import Dirac, Normal, Ranges, symbol
from pdeinfer.model.symbolic.tables import Table
from pdeinfer.model.unknowns import Unknown, read_unknown


def read_physics(
    description: Description, tables: Mapping[str, Table], experiment: str, reference: Ranges | None = None
) -> Statement:
    """All but the data. `with_data` completes it. `reference` fixes the ranges on which it is solved."""
    local_names = {
        name: within(name, experiment) if entry.per else name for name, entry in description.unknowns.items()
    }
    scope = Scope(description, tables, local_names)
    constants = {name: float(scope.lookup(name)) for name in description.constants}
    unknowns = _read_unknowns(description, scope, local_names)
    dimensions, unknowns = read_dimensions(description, scope, unknowns, reference)
    domain = read_domain(scope, dimensions)
    for name in (*tables, *description.define):
        scope.lookup(name)  # so that its errors show, even if nothing uses it
    equations = []
    for text in description.equations:
        with reading("the equation", text):
            equations.append(read_equation(text, scope, domain, dimensions))
    starts = {name: unknown.start for name, unknown in unknowns.items()}
    formulas = [equation.formula.at(starts) for equation in equations]
    conditions = read_conditions(scope, domain, dimensions, formulas)
    physics = Statement(
        description=description,
        name=experiment,
        scope=scope,
        domain=domain,
        dimensions=dimensions,
        tables=tables,
        constants=constants,
        equations=tuple(equations),
        conditions=conditions,
        quantities={},
        derived={},
        unknowns=unknowns,
        noise_unknowns={},
        values={},
        sources=(),
        table_sources={},
        noises={},
        errors={},
    )
    return _with_definitions(physics)


def _read_unknowns(
    description: Description, scope: Scope, local_names: Mapping[str, str]
) -> dict[str, Unknown]:
    unknowns = {}
    for name, entry in description.unknowns.items():
        with reading("unknown", name):
            function = scope.functions.get(name)
            unknowns[local_names[name]] = function.level if function else read_unknown(entry, scope.number)
    for function in scope.functions.values():
        unknowns |= function.coefficients
    return unknowns


def _with_definitions(physics: Statement) -> Statement:
    """Add the quantities, and the derived numbers."""
    scope, builder = physics.scope, physics.builder
    quantities = {name: builder.of(scope.lookup(name)) for name in (*physics.fields, *scope.functions)}
    derived = {}
    for name in physics.description.define:
        with reading("definition", name):
            physics = replace(physics, unknowns=with_sensors_inside(physics, name, scope.lookup(name)))
            expression = builder.without_impulses(scope.lookup(name))
            # An impulse and a normal have no value at an ordinary point.
            if expression.has(Dirac, Normal):
                continue
            formula = builder.of(expression)
        if formula.slots or formula.expression.has(*map(symbol, physics.coordinates)):
            quantities[name] = formula
        elif formula.unknowns and isinstance(formula, Formula):
            derived[name] = formula
    return replace(physics, quantities=quantities, derived=derived)


def with_data(physics: Statement, quantity_names: Collection[str]) -> Statement:
    """Add the sources, check the whole, and start the unknowns at their guesses.

    `quantity_names` are those of all the experiments. Each gets them all, in the same order.
    """
    description, scope = physics.description, physics.scope
    quantities: dict[str, Quantity] = {}
    for name in (*physics.fields, *physics.functions, *description.define):
        if name in physics.quantities:
            quantities[name] = physics.quantities[name]
        elif name in quantity_names:
            quantities[name] = Formula(scope.lookup(name), physics.coordinates)
    sources = tuple(read_source(entry, scope, quantities) for entry in description.data)
    sds = [sd for source in sources for sd in source.noise.values() if isinstance(sd, sympy.Expr)]
    statement = replace(
        physics,
        quantities=quantities,
        sources=sources,
        table_sources={name: table_source(name, entry, scope) for name, entry in description.tables.items()},
        noises={sd: Formula(sd, physics.coordinates) for sd in sds},
        errors=shared_errors(sources),
    )
    statement = _with_noise_unknowns_apart(statement)
    statement = statement.at({name: unknown.start for name, unknown in statement.unknowns.items()})
    check_names(statement)
    check_sensors(statement)
    residuals = sympy.Tuple(*(relation.residual for relation in statement.relations))
    check_limit(residuals, statement.domain, statement.values)
    return statement


def _with_noise_unknowns_apart(statement: Statement) -> Statement:
    """Move the unknowns that only the noise depends on to `noise_unknowns`, as they change no field."""
    noises = [
        (name, str(noise.sd))
        for entry in statement.description.data
        for name, noise in entry.noise_entries.items()
        if noise.sd is not None
    ]
    mentioned = {word for _, text in noises for word in re.findall(NAME, text)}
    noise_definitions = mentioned - {name for name, _ in noises}

    unknowns, quantities = statement.unknowns, statement.quantities
    noise_only = noise_names(statement.sources) & unknowns.keys()
    for relation in statement.relations:
        noise_only -= relation.unknowns
    for name, formula in quantities.items():
        if name not in noise_definitions:
            noise_only -= set(formula.unknowns)
    mixed = [formula for formula in statement.derived.values() if not noise_only.issuperset(formula.unknowns)]
    for formula in mixed:
        noise_only -= set(formula.unknowns)

    return replace(
        statement,
        noise_unknowns={name: unknowns[name] for name in unknowns if name in noise_only},
        unknowns={name: unknowns[name] for name in unknowns if name not in noise_only},
        quantities={
            name: quantities[name] for name in quantities if noise_only.isdisjoint(quantities[name].unknowns)
        },
    )
