"""Options that hold several values."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import pdeinfer
from pdeinfer.errors import InputError, quoted


def _pairs(items: list[str], example: str) -> dict[str, str]:
    pairs = {key.strip(): value.strip() for key, _, value in (item.partition("=") for item in items)}
    if len(pairs) < len(items) or not all(pairs.values()):
        raise InputError(f"cannot read {quoted(','.join(items))}. Name each once, as in {example}.")
    return pairs


def grid(text: str) -> dict[str, int]:
    pairs = _pairs(text.split(","), "x=200,t=100")
    if not all(value.isdecimal() and len(value) < 20 for value in pairs.values()):
        raise InputError(f"cannot read the grid {quoted(text)}. Give whole numbers, as in x=200,t=100.")
    return {name: int(value) for name, value in pairs.items()}


def constants(texts: list[str]) -> dict[str, str]:
    """A comma parts two settings only if a name and = follow it, so 0,5 is refused and not cut short."""
    return _pairs([item for text in texts for item in re.split(r",(?=\s*\w+\s*=)", text)], "--set Q=900")


def published(texts: Mapping[str, str | None]) -> dict[str, Any]:
    """The options KIND,KEY=VALUE,... of the papers' methods, as keyword arguments of `fit`."""
    found = {}
    for option, (kind, *items) in (
        (option, text.split(",")) for option, text in texts.items() if text is not None
    ):
        made = getattr(pdeinfer, {"prior": "WeightPrior", "pinn": "PinnRecipe", "fem": "FemRecipe"}[option])
        pairs = _pairs(
            items, "hidden=10x10,learning_rate=0.01" if option != "fem" else "elements=64,degree=3"
        )
        settings: dict[str, Any] = {key: None if value == "none" else value for key, value in pairs.items()}
        known = [field.name for field in fields(made)]
        if others := sorted(settings.keys() - known):
            raise InputError(f"the {option} has no setting {quoted(others[0])}. Use {', '.join(known[1:])}.")
        if "hidden" in settings:
            settings["hidden"] = pairs["hidden"].split("x")
        found[option] = made(**settings | {"kind": kind.strip()})
    return found


def tables(problem: "pdeinfer.Problem", given: list[Path]) -> Iterator[Path]:
    """Every file that is named, so that no output takes its place."""
    sources = (*problem.sources, *problem.table_sources.values())
    yield from files([Path(source.path) for source in sources if source.path], problem.directory)
    yield from files(given)


def files(patterns: list[Path], directory: Path = Path()) -> Iterator[Path]:
    from pdeinfer.data.formats.sheets import expand

    for pattern in patterns:
        with suppress(InputError):
            yield from expand(pattern, directory)
