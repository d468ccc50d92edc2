"""Compare this checkout's results and times with the record: python -m benchmarks.record [NAME...]"""

import argparse
import fnmatch
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.record import file
from benchmarks.record.cases import all_cases
from benchmarks.record.compare import differences, is_slower
from benchmarks.record.measure import measure

RETRIES = 2  # of a case that seems slower, since other work on the machine only ever adds time


def measure_afresh(name: str) -> dict[str, Any]:
    """In a new process, so that no case gains from what an earlier one imported or cached."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name).result()


def renew(names: list[str], path: Path) -> None:
    entries = file.read(path)
    for name in names:
        entries[name] = {"machine": file.machine()} | measure_afresh(name)
        file.write(path, {key: entries[key] for key in all_cases() if key in entries})
        print(f"{name}: recorded, {entries[name]['seconds']:.1f} s", flush=True)


def check(names: list[str], path: Path, with_times: bool) -> bool:
    """Print a line for each case and each difference, and return whether all agree with the record."""
    entries = file.read(path)
    changed, slower = [], []
    for name in names:
        if name not in entries:
            print(f"{name}: not in the record. Add it with --write.", flush=True)
            changed.append(name)
            continue
        recorded = entries[name]
        try:
            current = measure_afresh(name)
        except Exception as error:  # one broken case must not hide the others
            print(f"{name}: FAILED with {error!r}", flush=True)
            changed.append(name)
            continue

        sentences = differences(recorded, current)
        if sentences:
            changed.append(name)
        if with_times:
            current = _fastest(name, recorded, current)
            if is_slower(recorded, current):
                slower.append(name)
        status = ("CHANGED" if sentences else "same") + (", SLOWER" if name in slower else "")
        print(f"{name}: {status}, {_times(recorded, current)}", *sentences, sep="\n    ", flush=True)

    print(f"\nChanged: {', '.join(changed) or 'none'}")
    if with_times:
        print(f"Slower: {', '.join(slower) or 'none'}")
    for machine in {entries[name]["machine"] for name in slower} - {file.machine()}:
        print(f"The recorded times are from {machine}. This is {file.machine()}, so try --ignore-times.")
    return not changed and not slower


def _fastest(name: str, recorded: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    for _ in range(RETRIES):
        if is_slower(recorded, current):
            current = min(current, measure_afresh(name), key=lambda entry: entry["seconds"])
    return current


def _times(recorded: dict[str, Any], current: dict[str, Any]) -> str:
    return (
        f"{current['seconds']:.1f} s against {recorded['seconds']:.1f} "
        f"(processor {current['processor_seconds']:.1f} against {recorded['processor_seconds']:.1f})"
    )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.record", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases, or patterns such as 'example-*'")
    parser.add_argument("--write", action="store_true", help="renew the record of these cases")
    parser.add_argument("--ignore-times", action="store_true", help="compare the results alone")
    parser.add_argument("--record", type=Path, default=file.PATH, metavar="FILE", help="another record")
    options = parser.parse_args(arguments)

    # A case that is only in the record, such as an example that was lost, fails the comparison.
    known = list(all_cases() if options.write else all_cases() | file.read(options.record))
    patterns = options.names or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no case matches '{pattern}'. The cases are {', '.join(known)}.")
    names = [name for name in known if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]

    if options.write:
        renew(names, options.record)
        return 0
    return 0 if check(names, options.record, with_times=not options.ignore_times) else 1


if __name__ == "__main__":
    sys.exit(main())
