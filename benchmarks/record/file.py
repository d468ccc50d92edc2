"""The record as a TOML file, with one line for each estimate or prediction."""

import json
import os
import platform
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("record.toml")
_HEADER = """\
# Written by `python -m benchmarks.record --write`: see docs/record.md.
# Four numbers are an estimate or a mean, its standard deviation, and the ends of its 95% interval.
"""


def machine() -> str:
    """The hardware and the thread limit, which the times depend on."""
    processor = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (match := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        processor = match[1]
    words = f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
    if threads := os.environ.get("OMP_NUM_THREADS"):
        words += f", OMP_NUM_THREADS={threads}"
    return words


def read(path: Path) -> dict[str, dict[str, Any]]:
    """The entries by the names of their cases."""
    return tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def write(path: Path, entries: dict[str, dict[str, Any]]) -> None:
    lines = [_HEADER]
    for name, entry in entries.items():
        lines += [*_table([name], entry), ""]
    draft = path.with_suffix(".part")
    draft.write_text("\n".join(lines), encoding="utf-8", newline="\n")
    draft.replace(path)


def _table(keys: list[str], table: dict[str, Any]) -> Iterator[str]:
    """tomli-w would give each number a line of its own."""
    subtables = {key: value for key, value in table.items() if isinstance(value, dict)}
    values = {key: value for key, value in table.items() if key not in subtables}
    if values or not subtables:
        yield f"[{'.'.join(map(_key, keys))}]"
    for key, value in values.items():
        yield f"{_key(key)} = {_value(value)}"
    for key, subtable in subtables.items():
        yield from _table([*keys, key], subtable)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key)


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return f"{value:.8g}"
    return json.dumps(value)
