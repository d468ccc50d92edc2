"""The experiments that `[[data]]` names: the constants of each, and the names of what differs."""

from collections.abc import Mapping

from pdeinfer.errors import InputError, quoted, reading
from pdeinfer.model.schema import Description, limit

MAX_EXPERIMENTS = 200
MAX_UNKNOWNS = 5000
COLUMN = "experiment"

Constants = dict[str, float | str]


def within(name: str, experiment: str) -> str:
    """The name of something that differs between experiments, such as V[one]."""
    return f"{name}[{experiment}]"


def declared(name: str) -> str:
    """The name in the problem file, for V[one] as for V."""
    return name.partition("[")[0]


def split_by_experiment(description: Description) -> dict[str, Description]:
    """A description of each experiment, with its constants and its data. Empty if [[data]] names none."""
    constants = _constants_by_experiment(description)
    _check_constants(description, constants)
    _check_names_and_sizes(description, len(constants))
    descriptions = {}
    for experiment in constants:
        changes = {
            "constants": description.constants | constants[experiment],
            "data": [entry for entry in description.data if entry.experiment == experiment],
        }
        descriptions[experiment] = description.model_copy(update=changes)
    return descriptions


def _constants_by_experiment(description: Description) -> dict[str, Constants]:
    by_experiment: dict[str, Constants] = {}
    is_any_named = any(entry.experiment is not None for entry in description.data)
    for entry in description.data:
        if entry.experiment is None:
            if entry.constants or is_any_named:
                raise InputError(
                    f"the [[data]] for {quoted(entry.path or 'a table')} names no experiment. Where one has "
                    'an experiment or constants, each needs a name, as in experiment = "one".'
                )
            continue
        constants = by_experiment.setdefault(entry.experiment, {})
        with reading("the experiment", entry.experiment):
            for name, value in entry.constants.items():
                constants.setdefault(name, value)
                if constants[name] != value:
                    raise InputError(f"its [[data]] give {name} two values. Keep one.")
    return by_experiment


def _check_constants(description: Description, by_experiment: Mapping[str, Constants]) -> None:
    """Every experiment must give each constant that has no value under [constants]."""
    given = dict.fromkeys(name for constants in by_experiment.values() for name in constants)
    required = [name for name in given if name not in description.constants]
    for experiment, constants in by_experiment.items():
        with reading("the experiment", experiment):
            for name in required:
                if name not in constants:
                    raise InputError(
                        f"it lacks the constant {name}, which another has. Add it to its constants, "
                        "or give a value for all under [constants]."
                    )


def _check_names_and_sizes(description: Description, experiment_count: int) -> None:
    for name, unknown in description.unknowns.items():
        with reading("unknown", name):
            if unknown.per and not experiment_count:
                raise InputError(
                    'it is per experiment, but no [[data]] has one. Add experiment = "one" there.'
                )
    if experiment_count and COLUMN in (*description.ranges, *description.fields, *description.define):
        raise InputError(f"'{COLUMN}' is the column that names the experiments. Rename yours.")
    if experiment_count > MAX_EXPERIMENTS:
        raise InputError(
            f"{experiment_count} experiments are over the limit of {MAX_EXPERIMENTS}. Fit them in groups."
        )
    unknown_count = sum(experiment_count if unknown.per else 1 for unknown in description.unknowns.values())
    if unknown_count > limit(MAX_UNKNOWNS):
        raise InputError(
            f"{unknown_count:,} unknowns in all the experiments are over the limit of {MAX_UNKNOWNS:,}. "
            "Share more of them, or fit the experiments in groups."
        )
