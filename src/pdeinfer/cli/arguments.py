"""Parse the options that hold several values."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import pdeinfer
from pdeinfer.errors import InputError, quoted

_SETTINGS_CLASSES = {"prior": "WeightPrior", "pinn": "PinnRecipe", "fem": "FemRecipe"}  # by option


def _pairs(items: list[str], example: str) -> dict[str, str]:
    """Parse items of the form KEY=VALUE. `example` is for the error message."""
    pairs = {}
    for item in items:
        key, _, value = item.partition("=")
        pairs[key.strip()] = value.strip()
    if len(pairs) < len(items) or not all(pairs.values()):
        raise InputError(f"cannot read {quoted(','.join(items))}. Name each once, as in {example}.")
    return pairs


def grid(text: str) -> dict[str, int]:
    pairs = _pairs(text.split(","), "x=200,t=100")
    if not all(value.isdecimal() and len(value) < 20 for value in pairs.values()):
        raise InputError(f"cannot read the grid {quoted(text)}. Give whole numbers, as in x=200,t=100.")
    return {name: int(value) for name, value in pairs.items()}


def times(text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise InputError(f"cannot read the times {quoted(text)}. Give numbers, as in 0,10,60.") from None


def constants(texts: list[str]) -> dict[str, str]:
    """Parse --set. A comma separates only where NAME= follows, so that 0,5 is refused and not cut short."""
    items = []
    for text in texts:
        items += re.split(r",(?=\s*\w+\s*=)", text)
    return _pairs(items, "--set Q=900")


def published(texts: Mapping[str, str | None]) -> dict[str, Any]:
    """Parse the options of the papers' methods into keyword arguments of `fit`."""
    return {option: _settings(option, text) for option, text in texts.items() if text is not None}


def _settings(option: str, text: str) -> Any:
    """Parse KIND,KEY=VALUE,... into the option's class of settings."""
    settings_class = getattr(pdeinfer, _SETTINGS_CLASSES[option])
    kind, *items = text.split(",")
    example = "elements=64,degree=3" if option == "fem" else "hidden=10x10,learning_rate=0.01"
    pairs = _pairs(items, example)
    known = [field.name for field in fields(settings_class)]  # The first is the kind.
    unknown = sorted(pairs.keys() - known)
    if unknown:
        raise InputError(f"the {option} has no setting {quoted(unknown[0])}. Use {', '.join(known[1:])}.")
    settings: dict[str, Any] = {key: None if value == "none" else value for key, value in pairs.items()}
    if "hidden" in settings:
        settings["hidden"] = pairs["hidden"].split("x")
    settings["kind"] = kind.strip()
    return settings_class(**settings)


def tables(problem: "pdeinfer.Problem", given: list[Path]) -> Iterator[Path]:
    """Yield every table that the problem or the command names, so that no output overwrites one."""
    sources = (*problem.sources, *problem.table_sources.values())
    yield from files([Path(source.path) for source in sources if source.path], problem.directory)
    yield from files(given)


def files(patterns: list[Path], directory: Path = Path()) -> Iterator[Path]:
    """Yield the files that match. A pattern that matches none is reported later, when it is read."""
    from pdeinfer.data.formats.sheets import expand

    for pattern in patterns:
        with suppress(InputError):
            yield from expand(pattern, directory)
