"""The NetCDF file of a result: numbers and JSON, and never code. docs/reference/results.md has its layout."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from pydantic import TypeAdapter

from pdeinfer.data.formats.binary import check_root
from pdeinfer.data.points import are_in_hole, grid_points
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.outcomes.findings import Findings
from pdeinfer.outcomes.outcome import Draws
from pdeinfer.outcomes.posterior import Posterior, moments
from pdeinfer.output import replacing
from pdeinfer.request import Request
from pdeinfer.result.record import Record
from pdeinfer.result.storage import Arrays, Groups, decode, encode

FORMAT = "pdeinfer result"
FORMAT_VERSION = 3
MAX_BYTES = 2**32
_CHAIN_GROUPS = ("posterior", "sample_stats")  # the groups that ArviZ reads
_PREVIEW_POINTS = {1: 201, 2: 41, 3: 11, 4: 6}  # along each coordinate, by the number of coordinates


@dataclass(frozen=True)
class _Header:
    """The parts of a result that are not arrays. They share one JSON text with the posteriors' metadata."""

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
    problem = record.problem
    encoded = [encode(posterior, tuple(record.data.quantities)) for posterior in record.posteriors]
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
            header=_header_text(record, [posterior.metadata for posterior in encoded]),
        )
        _put(file, _preview(record.parts[0]))
        for name in problem.units.keys() & file.variables.keys():
            file[name].attrs["units"] = problem.units[name]
        for index, readings in enumerate(record.data.quantities.values()):
            _put(file.create_group(f"data-{index}"), _data_arrays(readings))
        for index, posterior in enumerate(encoded):
            _put(file.create_group(_prefix(index) + posterior.group), posterior.arrays)
        for name, variables in record.chains.items():
            _put(file.create_group(name), variables)
    with replacing(path) as draft:
        draft.write_bytes(memory.getbuffer())


def _header_text(record: Record, posterior_metadata: list[dict[str, Any]]) -> str:
    """Return the JSON header. The first experiment's metadata is at its top level, the rest in "others"."""
    header = _Header(
        method=record.method,
        reason=record.reason,
        settings=record.settings,
        seconds=record.seconds,
        findings=record.findings,
        measured=tuple(record.data.quantities),
        notes=record.data.notes,
        warnings=record.data.warnings,
        request=record.request,
    )
    first, *others = posterior_metadata
    return json.dumps(TypeAdapter(_Header).dump_python(header) | first | {"others": others})


def _data_arrays(readings: Readings) -> Arrays:
    arrays = {
        "points": ("row axis", readings.points),
        "values": ("row", readings.values),
        "sd": ("row", readings.sd),
    }
    if readings.rule is not None:
        arrays["rule"] = ("row", readings.rule)
    return arrays


def _prefix(experiment: int) -> str:
    """Return the start of the names of an experiment's groups. The first experiment's have none."""
    return "" if experiment == 0 else f"experiment-{experiment}-"


def _preview(record: Record) -> Arrays:
    """Evaluate the fields on a coarse grid, for a look with any NetCDF viewer."""
    problem = record.problem
    count = _PREVIEW_POINTS[len(problem.coordinates)]
    shape = (count,) * len(problem.coordinates)
    dimensions = " ".join(problem.coordinates)
    arrays = {name: (name, np.linspace(*ends, count)) for name, ends in problem.domain.items()}
    points = grid_points(problem, dict.fromkeys(problem.coordinates, count))
    for name in (*problem.fields, *problem.functions):
        mean, sd = moments(record.posterior, problem, name, points)
        for variable, values in ((name, mean), (f"{name}_sd", sd)):
            values[are_in_hole(problem, name, points)] = np.nan
            arrays[variable] = (dimensions, values.reshape(shape))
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
    # Version 0.4.0 did not mark `diverging` as boolean.
    is_boolean = variable.attrs.get("dtype") == "bool" or variable.name == "/sample_stats/diverging"
    return variable[...].astype(bool) if is_boolean else variable[...]


def read(path: str | PathLike[str]) -> Record:
    try:
        with Path(path).open("rb") as stream:
            try:
                return _read_record(stream)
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


def _read_record(stream: io.BufferedReader) -> Record:
    check_root(stream)
    with h5netcdf.File(stream, "r") as file:
        if file.attrs.get("format") != FORMAT:
            raise InputError("it is not a pdeinfer result. Give a file that fit or solve wrote with --out.")
        _check_version(int(file.attrs["format_version"]))
        problem = Problem(**json.loads(file.attrs["problem"]))
        seed = int(file.attrs["seed"])
        metadata = json.loads(file.attrs["header"])
        header = TypeAdapter(_Header).validate_python(metadata)
        groups = _read_groups(file)
        chains = _read_chains(file, groups)
    quantities = {name: Readings(**groups[f"data-{index}"]) for index, name in enumerate(header.measured)}
    experiment_count = len(problem.experiments) if problem.has_experiments else 0
    return Record(
        problem=problem,
        data=Measurements(quantities, header.notes, header.warnings, experiments=experiment_count),
        posteriors=_decode_posteriors(problem, metadata, groups),
        findings=header.findings,
        method=header.method,
        reason=header.reason,
        settings=header.settings,
        seed=seed,
        seconds=header.seconds,
        request=header.request,
        chains=chains,
    )


def _read_groups(file: h5netcdf.File) -> Groups:
    """Read the arrays of every group, after checking that they are within the limit on memory."""
    total_bytes = 0.0
    for group in file.groups.values():
        for variable in group.variables.values():
            total_bytes += 8 * np.prod(variable.shape, dtype=float)
    if total_bytes > MAX_BYTES:
        raise InputError("its arrays are over the limit of 4 GiB. Fit again with fewer rows.")
    groups = {}
    for group_name, group in file.groups.items():
        groups[group_name] = {name: _get(variable) for name, variable in group.variables.items()}
    return groups


def _read_chains(file: h5netcdf.File, groups: Groups) -> Draws:
    """Pair the draws of NUTS, if there are any, with the names of their dimensions."""
    chains = {}
    for group in _CHAIN_GROUPS:
        if group in groups:
            chains[group] = {
                name: (" ".join(variable.dimensions), groups[group][name])
                for name, variable in file[group].variables.items()
            }
    return chains


def _decode_posteriors(problem: Problem, header: Mapping[str, Any], groups: Groups) -> tuple[Posterior, ...]:
    posteriors = []
    all_metadata = [header, *header["others"]]
    for index, (experiment, metadata) in enumerate(zip(problem.experiments, all_metadata, strict=True)):
        prefix = _prefix(index)
        experiment_groups = {
            name.removeprefix(prefix): arrays for name, arrays in groups.items() if name.startswith(prefix)
        }
        posterior = decode(experiment, {**header, **metadata}, experiment_groups)
        # A trial evaluation, so that arrays that do not fit together fail now and not in a prediction.
        corners = np.transpose(list(experiment.domain.values()))
        moments(posterior, experiment, experiment.fields[-1], corners)
        posteriors.append(posterior)
    return tuple(posteriors)
