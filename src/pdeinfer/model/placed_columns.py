"""Tables whose position has an unknown, as in `columns = { x = { value = "L" } }`.

Their rows have no number for x, so they are readings of a sensor: the definition T_at_L = "T(L, t)".
"""

import re

from pdeinfer.model.schema import DataEntry, Description
from pdeinfer.model.symbolic.parser import NAME


def unknown_positions(entry: DataEntry, description: Description) -> dict[str, str]:
    """The text of each coordinate that is given one value, where that has an unknown."""
    positions = {}
    for name in description.ranges:
        value = entry.columns[name].value if name in entry.columns else None
        if isinstance(value, str) and _has_unknown(value, description):
            positions[name] = value
    return positions


def with_sensors(description: Description) -> Description:
    """Define the sensors that the tables need, unless they are defined already."""
    define = dict(description.define)
    others = {*description.fields, *description.constants, *description.unknowns, *description.tables}
    for entry in description.data:
        place = "_".join(re.findall(r"\w+", " ".join(unknown_positions(entry, description).values())))
        for quantity, call in _calls(entry, description).items():
            if call in define.values():
                continue
            name = f"{quantity}_at_{place}"
            while name in define or name in others:
                name += "_"
            define[name] = call
    return description if define == description.define else description.model_copy(update={"define": define})


def sensor_names(entry: DataEntry, description: Description) -> dict[str, str]:
    """For each quantity of a table, the definition that its rows measure."""
    names = {text: name for name, text in description.define.items()}
    return {quantity: names[call] for quantity, call in _calls(entry, description).items() if call in names}


def _calls(entry: DataEntry, description: Description) -> dict[str, str]:
    """The call for each quantity that the entry names, or else for each field."""
    positions = unknown_positions(entry, description)
    if not positions:
        return {}
    arguments = ", ".join(positions.get(name, name) for name in description.ranges)
    named = [
        name for name in (*description.fields, *description.define) if name in {*entry.columns, *entry.noise}
    ]
    return {name: f"{name}({arguments})" for name in named or description.fields}


def _has_unknown(text: str, description: Description) -> bool:
    """Whether a formula names an unknown, itself or through definitions."""
    names = set(re.findall(NAME, text))
    for _ in description.define:
        for name in names & description.define.keys():
            names |= set(re.findall(NAME, str(description.define[name])))
    return not names.isdisjoint(description.unknowns)
