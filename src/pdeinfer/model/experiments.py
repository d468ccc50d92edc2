"""The experiments that `[[data]]` names, and the constants of each."""

from pdeinfer.errors import InputError, quoted
from pdeinfer.model.schema import Description
from pdeinfer.model.scope import reading

MAX_EXPERIMENTS = 200
MAX_UNKNOWNS = 5000
COLUMN = "experiment"


def experiments(description: Description) -> dict[str, dict[str, float | str]]:
    found: dict[str, dict[str, float | str]] = {}
    for entry in description.data:
        if entry.experiment is None:
            if entry.constants or any(other.experiment is not None for other in description.data):
                raise InputError(
                    f"the [[data]] for {quoted(entry.path or 'a table')} names no experiment. Where one has "
                    'an experiment or constants, each needs a name, as in experiment = "one".'
                )
            continue
        own = found.setdefault(entry.experiment, {})
        with reading("the experiment", entry.experiment):
            if differing := [
                name for name, value in entry.constants.items() if own.setdefault(name, value) != value
            ]:
                raise InputError(f"its [[data]] give {differing[0]} two values. Keep one.")
    everywhere = {name: None for own in found.values() for name in own if name not in description.constants}
    for name, own in found.items():
        with reading("the experiment", name):
            if lacking := [constant for constant in everywhere if constant not in own]:
                raise InputError(
                    f"it lacks the constant {lacking[0]}, which another has. Add it to its constants, "
                    "or give a value for all under [constants]."
                )
    for name, unknown in description.unknowns.items():
        with reading("unknown", name):
            if unknown.per and not found:
                raise InputError(
                    'it is per experiment, but no [[data]] has one. Add experiment = "one" there.'
                )
    if found and any(
        COLUMN in names for names in (description.domain, description.fields, description.define)
    ):
        raise InputError(f"'{COLUMN}' is the column that names the experiments. Rename yours.")
    if len(found) > MAX_EXPERIMENTS:
        raise InputError(
            f"{len(found)} experiments are over the limit of {MAX_EXPERIMENTS}. Fit them in groups."
        )
    count = sum(len(found) if unknown.per else 1 for unknown in description.unknowns.values())
    if count > MAX_UNKNOWNS:
        raise InputError(
            f"{count:,} unknowns in all the experiments are over the limit of {MAX_UNKNOWNS:,}. "
            "Share more of them, or fit the experiments in groups."
        )
    return found


def within(name: str, experiment: str) -> str:
    return f"{name}[{experiment}]"


def declared(name: str) -> str:
    """The name in the problem file, for V[one] as for V."""
    return name.partition("[")[0]
