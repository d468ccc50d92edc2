"""The NetCDF file of a result: numbers and JSON, and never code. docs/reference/results.md has its layout."""

import io
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from pydantic import TypeAdapter

from pdeinfer.data.formats.binary import check_root
from pdeinfer.data.points import are_buried, grid_points
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.posterior import moments
from pdeinfer.output import replacing
from pdeinfer.request import Request
from pdeinfer.result.record import Record
from pdeinfer.result.storage import Arrays, restored, stored

FORMAT = "pdeinfer result"
FORMAT_VERSION = 3
MAX_BYTES = 2**32
_CHAINS = ("posterior", "sample_stats")  # the groups that ArviZ reads
_PREVIEW = (201, 41, 11, 6)  # points along each coordinate, by their number


@dataclass(frozen=True)
class _Header:
    """What is not an array. It is stored as one JSON text, with the like part of the posterior."""

    method: str
    reason: str
    settings: dict[str, Any]
    seconds: float
    findings: Findings
    measured: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    request: Request


def write(record: Record, path: str | PathLike[str]) -> None:
    problem, data = record.problem, record.data
    kinds, (described, *others), numbers = zip(
        *(stored(own, tuple(data.quantities)) for own in record.posteriors), strict=True
    )
    header = _Header(
        record.method, record.reason, record.settings, record.seconds, record.findings,
        tuple(data.quantities), data.notes, data.warnings, record.request,
    )  # fmt: skip
    # HDF5 does not recover from a full disk, so it writes to memory.
    memory = io.BytesIO()
    with h5netcdf.File(memory, "w") as file:
        file.attrs.update(
            format=FORMAT,
            format_version=FORMAT_VERSION,
            problem=json.dumps(problem.to_dict()),
            method=record.method,
            converged=int(record.findings.converged),
            seed=record.seed,
            header=json.dumps(TypeAdapter(_Header).dump_python(header) | described | {"others": others}),
        )
        _put(file, _preview(record.parts[0]))
        for name in problem.units.keys() & file.variables.keys():
            file[name].attrs["units"] = problem.units[name]
        for index, rows in enumerate(data.quantities.values()):
            arrays = {
                "points": ("row axis", rows.points),
                "values": ("row", rows.values),
                "sd": ("row", rows.sd),
            }
            arrays |= {} if rows.rule is None else {"rule": ("row", rows.rule)}
            _put(file.create_group(f"data-{index}"), arrays)
        for k, (kind, own) in enumerate(zip(kinds, numbers, strict=True)):
            _put(file.create_group(_prefix(k) + kind), own)
        for name, variables in record.chains.items():
            _put(file.create_group(name), variables)
    with replacing(path) as draft:
        draft.write_bytes(memory.getbuffer())


def _prefix(experiment: int) -> str:
    return f"experiment-{experiment}-" * bool(experiment)


def _preview(record: Record) -> Arrays:
    """The fields on a coarse grid, for a look with any NetCDF viewer."""
    problem = record.problem
    shape = (_PREVIEW[len(problem.coordinates) - 1],) * len(problem.coordinates)
    arrays = {name: (name, np.linspace(*ends, shape[0])) for name, ends in problem.domain.items()}
    points = grid_points(problem, dict.fromkeys(problem.coordinates, shape[0]))
    for name in (*problem.fields, *problem.functions):
        for suffix, values in zip(("", "_sd"), moments(record.posterior, problem, name, points), strict=True):
            values[are_buried(problem, name, points)] = np.nan
            arrays[name + suffix] = " ".join(problem.coordinates), values.reshape(shape)
    return arrays


def _put(group: h5netcdf.Group, arrays: Arrays) -> None:
    for name, (dimensions, values) in arrays.items():
        for dimension, size in zip(dimensions.split(), values.shape, strict=True):
            if dimension not in group.dimensions:
                group.dimensions[dimension] = size
        # NetCDF has no booleans. xarray, and so ArviZ, restores them from bytes with this attribute.
        is_boolean = values.dtype == bool
        data = values.astype(np.int8) if is_boolean else values
        variable = group.create_variable(name, dimensions.split(), data=data, fletcher32=bool(values.size))
        if is_boolean:
            variable.attrs["dtype"] = "bool"


def _get(variable: h5netcdf.Variable) -> np.ndarray:
    """Version 0.4.0 did not mark `diverging` as boolean."""
    is_boolean = variable.attrs.get("dtype") == "bool" or variable.name == "/sample_stats/diverging"
    return variable[...].astype(bool) if is_boolean else variable[...]


def read(path: str | PathLike[str]) -> Record:
    try:
        with Path(path).open("rb") as stream:
            try:
                return _record(stream)
            except InputError as error:
                raise InputError(f"{path} cannot be opened: {error}") from None
            except Exception:  # HDF5 reports damage with errors of many kinds.
                raise InputError(
                    f"{path} is not a pdeinfer result, or is damaged. Give one that fit or solve wrote."
                ) from None
    except OSError as error:
        raise InputError(f"cannot read the result {path}: {error.strerror}. Check the path.") from None


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"it has format version {version}, beyond {FORMAT_VERSION}. Upgrade pdeinfer.")
    if version < FORMAT_VERSION:
        raise InputError(f"it has format version {version}, from before the first release. Fit again.")


def _record(stream: io.BufferedReader) -> Record:
    check_root(stream)
    with h5netcdf.File(stream, "r") as file:
        if file.attrs.get("format") != FORMAT:
            raise InputError("it is not a pdeinfer result. Give a file that fit or solve wrote with --out.")
        _check_version(int(file.attrs["format_version"]))
        problem, seed = Problem(**json.loads(file.attrs["problem"])), int(file.attrs["seed"])
        described = json.loads(file.attrs["header"])
        header = TypeAdapter(_Header).validate_python(described)
        variables = [variable for group in file.groups.values() for variable in group.variables.values()]
        if sum(8 * np.prod(variable.shape, dtype=float) for variable in variables) > MAX_BYTES:
            raise InputError("its arrays are over the limit of 4 GiB. Fit again with fewer rows.")
        groups = {
            name: {key: _get(v) for key, v in group.variables.items()} for name, group in file.groups.items()
        }
        chains = {
            name: {
                key: (" ".join(v.dimensions), groups[name][key]) for key, v in file[name].variables.items()
            }
            for name in _CHAINS
            if name in groups
        }
    quantities = {name: Readings(**groups[f"data-{index}"]) for index, name in enumerate(header.measured)}
    count, posteriors = len(problem.experiments) * problem.has_experiments, []
    data = Measurements(quantities, header.notes, header.warnings, experiments=count)
    for k, (own, texts) in enumerate(
        zip(problem.experiments, [described, *described["others"]], strict=True)
    ):
        arrays = {
            name.removeprefix(_prefix(k)): group
            for name, group in groups.items()
            if name.startswith(_prefix(k))
        }
        posteriors.append(restored(own, described | texts, arrays))
        # Parts that do not fit together show now, and not in the middle of a prediction.
        moments(posteriors[-1], own, own.fields[-1], np.transpose(list(own.domain.values())))
    return Record(
        problem,
        data,
        tuple(posteriors),
        header.findings,
        header.method,
        header.reason,
        header.settings,
        seed,
        header.seconds,
        header.request,
        chains,
    )
