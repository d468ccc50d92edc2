"""Refuse names that are declared but not used, or used but not declared."""

from collections.abc import Sequence

from pdeinfer.errors import InputError, did_you_mean, reading
from pdeinfer.model.experiments import declared
from pdeinfer.model.sources import noise_names
from pdeinfer.model.statement import Statement

_BAND_SUFFIXES = ("_sd", "_low", "_high", "_obs_low", "_obs_high")


def check_names(statement: Statement) -> None:
    used = {slot.field for relation in statement.relations for slot in relation.formula.slots}
    for index, name in enumerate(statement.fields):
        with reading("field", name):
            if index not in used:
                raise InputError("it appears in no equation or condition. Add one, or remove the field.")
    if not statement.name:  # an experiment need not use every unknown
        check_unknowns([statement])
    columns = [*statement.coordinates, *statement.quantities]
    for name in statement.units:
        with reading("units, at", name):
            if name not in statement.scope:
                raise InputError(f"the name is not declared.{did_you_mean(name, columns)} Remove it.")
    bands = {name + suffix: name for name in statement.quantities for suffix in _BAND_SUFFIXES}
    for name in bands.keys() & columns:
        with reading("the name", name):
            raise InputError(f"predictions use it for the uncertainty of {bands[name]}. Rename it.")


def check_unknowns(experiments: Sequence[Statement]) -> None:
    """Each unknown must be used in some experiment."""
    used = set[str]()
    for part in experiments:
        quantities = [formula for name, formula in part.quantities.items() if name not in part.functions]
        used.update(map(declared, noise_names(part.sources)))
        for formula in (*quantities, *part.relations):
            used.update(map(declared, formula.unknowns))
    for name in experiments[0].description.unknowns:
        with reading("unknown", name):
            if name not in used:
                raise InputError("it appears in no equation or condition. Use it, or remove it.")
