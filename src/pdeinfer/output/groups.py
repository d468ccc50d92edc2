"""A tree of described arrays in memory, and the NetCDF-4 file that holds one."""

import io
import json
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from pdeinfer.errors import InputError

if TYPE_CHECKING:
    import h5netcdf

# A file may unpack to this many bytes, plus a multiple of its size that no result's compression reaches.
MAX_BYTES = 2**32
_MAX_COMPRESSION = 20
_MAX_DEPTH = 4
_CHUNK_SIZE = 2**17  # numbers that are compressed together


class Variable(NamedTuple):
    dimensions: Sequence[str]
    values: np.ndarray
    attributes: dict[str, Any]


@dataclass
class Group:
    """A group of a NetCDF file. Its attributes are numbers and text, and so lists and mappings are JSON."""

    attributes: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    groups: dict[str, "Group"] = field(default_factory=dict)

    @classmethod
    def of(cls, **attributes: Any) -> "Group":
        group = cls()
        group.set(**attributes)
        return group

    def set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            self.attributes[name] = value if isinstance(value, str | int | float) else json.dumps(value)

    def json(self, name: str) -> Any:
        """Return an attribute that was set to neither a number nor text."""
        return json.loads(self.attributes[name])

    def add(
        self, name: str, dimensions: Sequence[str], values: np.ndarray, description: str, **attributes: Any
    ) -> None:
        self.variables[name] = Variable(dimensions, values, {"long_name": description, **attributes})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.variables[name].values

    def numbered(self, stem: str) -> Iterator["Group"]:
        """Yield the groups stem-0, stem-1 and so on."""
        index = 0
        while (name := f"{stem}-{index}") in self.groups:
            yield self.groups[name]
            index += 1

    def checksum(self, crc: int = 0) -> int:
        """Return the CRC-32 of all attributes and arrays. HDF5 checks neither text nor its chunk index."""
        crc = zlib.crc32(_canonical(self.attributes), crc)
        for _, (_, values, attributes) in sorted(self.variables.items()):
            crc = zlib.crc32(_canonical(attributes), crc)
            crc = zlib.crc32(values.ravel().view(np.uint8).data, crc)
        for _, group in sorted(self.groups.items()):
            crc = group.checksum(crc)
        return crc

    def add_knots(self, coordinate: str, knots: np.ndarray, degree: int) -> None:
        description = f"knots of the B-splines along {coordinate}"
        self.add(f"knots_{coordinate}", [f"knot_{coordinate}"], knots, description, degree=degree)

    def knots(self, coordinate: str) -> tuple[np.ndarray, int]:
        """Return the knots and the degree of the B-splines along a coordinate."""
        _, knots, attributes = self.variables[f"knots_{coordinate}"]
        return knots, int(attributes["degree"])

    def add_spline(
        self, coordinates: Sequence[str], knots: Sequence[np.ndarray], coefficients: np.ndarray
    ) -> None:
        """Add a tensor-product spline, whose coefficients have an axis for each of the coordinates."""
        for coordinate, line, size in zip(coordinates, knots, coefficients.shape, strict=True):
            self.add_knots(coordinate, line, degree=len(line) - size - 1)
        dimensions = [f"basis_{coordinate}" for coordinate in coordinates]
        self.add("coefficients", dimensions, coefficients, "coefficients of the products of the B-splines")

    def spline(self, coordinates: Sequence[str]) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return the knots and the coefficients that `add_spline` was given."""
        bases = [self.knots(coordinate) for coordinate in coordinates]
        shape = [len(knots) - degree - 1 for knots, degree in bases]
        return tuple(knots for knots, _ in bases), self["coefficients"].reshape(shape)


def _canonical(attributes: dict[str, Any]) -> bytes:
    return "".join(f"{name}={value};" for name, value in sorted(attributes.items())).encode()


def to_netcdf(root: Group) -> memoryview:
    """Return the bytes of the file. HDF5 does not recover from a full disk, so it writes to memory."""
    import h5netcdf

    memory = io.BytesIO()
    with h5netcdf.File(memory, "w") as file:
        _write(root, file)
    return memory.getbuffer()


def _write(group: Group, target: "h5netcdf.Group") -> None:
    target.attrs.update(group.attributes)
    for name, (dimensions, values, attributes) in group.variables.items():
        for dimension, size in zip(dimensions, values.shape, strict=True):
            if dimension not in target.dimensions:
                target.dimensions[dimension] = size
        # NetCDF has no booleans. xarray, and so ArviZ, restores them from bytes with this attribute.
        if values.dtype == bool:
            values, attributes = values.astype(np.int8), attributes | {"dtype": "bool"}
        variable = target.create_variable(name, dimensions, data=values, **_filters(values.shape))
        variable.attrs.update(attributes)
    for name, child in group.groups.items():
        _write(child, target.create_group(name))


def _filters(shape: tuple[int, ...]) -> dict[str, Any]:
    """Return the options for compression, in chunks that are contiguous in memory."""
    if not math.prod(shape):
        return {}
    chunks = []
    room = _CHUNK_SIZE
    for size in reversed(shape):
        chunks.append(min(size, room))
        room = max(room // size, 1)
    return {
        "chunks": tuple(reversed(chunks)),
        "shuffle": True,
        "compression": "gzip",
        "compression_opts": 1,
    }


def from_netcdf(stream: BinaryIO) -> Group:
    """Read a whole file. It may hold only numbers, and only as many as its size makes plausible."""
    import h5netcdf

    room = MAX_BYTES + _MAX_COMPRESSION * stream.seek(0, io.SEEK_END)

    def read_variable(source: h5netcdf.Variable) -> Variable:
        nonlocal room
        room -= 8 * math.prod(max(size, 1) for size in source.shape)
        if room < 0:
            raise InputError(
                "its arrays would unpack to over 4 GiB, far more than a result of its size. Copy it again."
            )
        if np.dtype(source.dtype).kind not in "iuf":
            raise ValueError("an array is not of numbers")
        attributes = dict(source.attrs)
        values = source[...].astype(bool) if attributes.pop("dtype", None) == "bool" else source[...]
        return Variable(source.dimensions, values, attributes)

    def read_group(source: h5netcdf.Group, depth: int) -> Group:
        if depth > _MAX_DEPTH:
            raise ValueError("the groups are nested too deeply")
        variables = {name: read_variable(variable) for name, variable in source.variables.items()}
        groups = {name: read_group(child, depth + 1) for name, child in source.groups.items()}
        return Group(dict(source.attrs), variables, groups)

    with h5netcdf.File(stream, "r") as file:
        return read_group(file, 0)


def root_attributes(stream: BinaryIO) -> dict[str, Any]:
    """Read these alone, to learn what kind of file it is."""
    import h5netcdf
    import h5py

    # Where they are damaged, h5netcdf would print a traceback after its error.
    with h5py.File(stream) as file:
        file.attrs.get("_nc3_strict")
    with h5netcdf.File(stream, "r") as file:
        return dict(file.attrs)
