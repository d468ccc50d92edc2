"""Examples that make their own data."""

import tomllib
from importlib.resources import files
from pathlib import Path

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.examples.data import MAKERS
from pdeinfer.output import replacing

SAMPLED = {"enzyme"}  # those that are fitted by NUTS
SUGGESTING = {"plume": "D"}  # those that also say where to measure next, and for what


def _problem_text(name: str) -> str:
    return (files(__name__) / f"{name}.toml").read_text(encoding="utf-8")


def descriptions() -> dict[str, str]:
    return {name: _problem_text(name).splitlines()[0].removeprefix("# ") for name in MAKERS}


def write_out(name: str, folder: Path) -> Path:
    """Write the problem and its data, and return the problem's path."""
    if name not in MAKERS:
        raise InputError(
            f"there is no example {quoted(name)}.{did_you_mean(name, MAKERS)} Use one of {', '.join(MAKERS)}."
        )
    problem = _problem_text(name)
    texts = {
        folder / f"{name}.toml": problem.encode(),
        folder / tomllib.loads(problem)["data"][0]["path"]: MAKERS[name]().encode(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        changed = [path for path, text in texts.items() if path.exists() and path.read_bytes() != text]
    except OSError as error:
        raise InputError(
            f"cannot use the folder {folder}: {error.strerror}. Choose another with --out."
        ) from None
    if changed:
        raise InputError(
            f"{changed[0]} exists and differs from the example. Fit it, or choose another folder with --out."
        )
    for path, text in texts.items():
        with replacing(path) as draft:
            draft.write_bytes(text)
    return next(iter(texts))
