"""Read a whole problem: each of its experiments, and what they have together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pdeinfer.errors import reading
from pdeinfer.model.experiments import declared, split_by_experiment, within
from pdeinfer.model.geometry.domain import hull
from pdeinfer.model.placed_columns import with_sensors
from pdeinfer.model.reading.checks import check_unknowns
from pdeinfer.model.reading.experiment import read_physics, with_data
from pdeinfer.model.reading.geometry import with_geometry
from pdeinfer.model.reading.places import with_common_bounds
from pdeinfer.model.schema import Description, describe
from pdeinfer.model.sources import shared_errors
from pdeinfer.model.statement import Statement
from pdeinfer.model.symbolic.composite import Quantity
from pdeinfer.model.symbolic.tables import Table

Value = TypeVar("Value")


def read_problem(entries: Mapping[str, Any], directory: Path) -> tuple[Statement, list[Statement]]:
    """The whole problem, and each experiment that [[data]] names. A geometry's path is from `directory`."""
    description = with_sensors(with_geometry(describe(entries), directory))
    tables = {}
    for name, entry in description.tables.items():
        with reading("table", name):
            tables[name] = Table(name, entry)
    by_experiment = split_by_experiment(description)
    if not by_experiment:
        return with_data(read_physics(description, tables, ""), ()), []

    parts = [read_physics(by_experiment[name], tables, name) for name in by_experiment]
    unknowns = with_common_bounds([part.unknowns for part in parts])
    parts = [replace(part, unknowns={name: unknowns[name] for name in part.unknowns}) for part in parts]
    # A constant of 0 can leave a definition with no field in one experiment, as in a control.
    quantity_names = {name for part in parts for name in part.quantities}
    parts = _with_derived_told_apart([with_data(part, quantity_names) for part in parts])
    check_unknowns(parts)
    whole = _joined(description, parts)
    return whole, [replace(part, noises=whole.noises, errors=whole.errors) for part in parts]


def _joined(description: Description, parts: Sequence[Statement]) -> Statement:
    """All that any experiment has, the constants that they share, and ranges that hold all of theirs."""
    unknowns = _in_declared_order(description, [part.unknowns for part in parts])
    coefficients_last = sorted(unknowns, key=lambda name: bool(unknowns[name].function))
    of_noise = _in_declared_order(description, [part.noise_unknowns for part in parts])
    first = parts[0]
    constants = {}
    for name, value in first.constants.items():
        if all(part.constants[name] == value for part in parts):
            constants[name] = value
    sources = tuple(source for part in parts for source in part.sources)
    return Statement(
        description=description,
        name="",
        constants=constants,
        quantities=_fullest_quantities(parts),
        derived=_in_declared_order(description, [part.derived for part in parts]),
        unknowns={name: unknowns[name] for name in coefficients_last},
        noise_unknowns={name: of_noise[name] for name in of_noise if name not in unknowns},
        values={name: unknowns[name].start for name in coefficients_last},
        sources=sources,
        errors=shared_errors(sources),
        noises={sd: formula for part in parts for sd, formula in part.noises.items()},
        # The rest has one text for all the experiments. Its form is the same in each, and its constants are
        # those of the first.
        scope=first.scope,
        domain=first.domain.with_ranges(hull(part.domain for part in parts)),
        dimensions=first.dimensions,
        tables=first.tables,
        table_sources=first.table_sources,
        equations=first.equations,
        conditions=first.conditions,
    )


def _in_declared_order(description: Description, groups: Iterable[Mapping[str, Value]]) -> dict[str, Value]:
    """Join the experiments' unknowns or definitions, in the order of the problem file."""
    order = [*description.unknowns, *description.define]
    joined: dict[str, Value] = {}
    for group in groups:
        joined.update(group)
    names = sorted(joined, key=lambda name: order.index(declared(name)))
    return {name: joined[name] for name in names}


def _with_derived_told_apart(parts: Sequence[Statement]) -> list[Statement]:
    """Give a derived number a name for each experiment, unless all have the same formula for it."""

    def is_shared(name: str) -> bool:
        return len({part.derived[name].expression if name in part.derived else None for part in parts}) == 1

    differing = {name for name in set().union(*(part.derived for part in parts)) if not is_shared(name)}
    renamed = []
    for part in parts:
        names = [within(name, part.name) if name in differing else name for name in part.derived]
        renamed.append(replace(part, derived=dict(zip(names, part.derived.values(), strict=True))))
    return renamed


def _fullest_quantities(parts: Sequence[Statement]) -> dict[str, Quantity]:
    """For each name, the formula of the experiment in which the fewest of its terms vanish."""
    formulas: dict[str, list[Quantity]] = {}
    for part in sorted(parts, key=lambda part: part.name):
        for name, formula in part.quantities.items():
            formulas.setdefault(name, []).append(formula)

    def fullness(formula: Quantity) -> tuple[int, int]:
        return len(formula.slots), len(formula.expression.free_symbols)

    return {name: max(versions, key=fullness) for name, versions in formulas.items()}
