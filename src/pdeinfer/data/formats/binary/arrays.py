"""Arrays whose axes have no names, as NumPy and MATLAB save them. Axes are matched by their lengths."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from pdeinfer.data.formats.headers import matching
from pdeinfer.data.formats.sheet import MAX_COLUMNS, Sheet, Wanted
from pdeinfer.errors import InputError, quoted

_MOST_AXES = 16

Axis = tuple[int, int]  # a length, and which of an array's axes of that length it is


def from_arrays(given: Mapping[str, np.ndarray], wanted: Wanted, name: str) -> Sheet:
    """A sheet with a column for each array, shaped so that the columns broadcast against each other."""
    if not given:
        raise InputError(f"{name} holds no arrays of numbers. Save each column as an array of its own.")
    arrays = _with_short_names(given)
    headers = list(arrays)
    matched = {position for header in wanted.headers for position in matching(header, headers)}
    needed = [headers[position] for position in sorted(matched)]

    # A lone matrix with no wanted name is a table with no header. Its longer axis runs down the rows.
    non_scalars = [array.squeeze() for array in arrays.values() if array.size > 1]
    if not needed and len(non_scalars) == 1 and non_scalars[0].ndim == 2:
        matrix = non_scalars[0]
        table = matrix if len(matrix) >= matrix.shape[1] else matrix.T
        if table.shape[1] <= MAX_COLUMNS:
            return Sheet.of(name, [""] * table.shape[1], list(table.T))

    axes = {key: _axes(array.squeeze().shape) for key, array in arrays.items()}
    if wanted.axes:
        axes |= _stated_axes(arrays, axes, wanted.axes, name)
    else:
        _check_unambiguous(arrays, axes, needed or headers, name)
    all_axes = {axis for array_axes in axes.values() for axis in array_axes}
    order = sorted(all_axes, key=lambda axis: _priority(axis, axes, needed))[:_MOST_AXES]
    headers = [key for key in headers if set(axes[key]) <= set(order)]
    shapes, columns = [], []
    for key in headers:
        shape = tuple(axis[0] if axis in axes[key] else 1 for axis in order)
        shapes.append(shape or (1,))
        permutation = np.argsort([order.index(axis) for axis in axes[key]])
        columns.append(arrays[key].squeeze().transpose(permutation).ravel())
    return Sheet.of(name, headers, columns, shapes)


def _with_short_names(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A field of a struct goes by the last part of its name, unless another array shares that."""
    short_names = {key: key.rpartition(".")[2] for key in arrays}
    counts = Counter(short_names.values())
    return {short if counts[short] == 1 else key: arrays[key] for key, short in short_names.items()}


def _axes(shape: tuple[int, ...]) -> list[Axis]:
    return [(length, shape[:index].count(length)) for index, length in enumerate(shape)]


def _priority(axis: Axis, axes: Mapping[str, list[Axis]], needed: Sequence[str]) -> tuple[bool, int, int]:
    """A sort key that puts first the axes of the fullest needed array, so that its rows keep their order."""
    return min(
        (key not in needed, -len(array_axes), array_axes.index(axis))
        for key, array_axes in axes.items()
        if axis in array_axes
    )


def _stated_axes(
    arrays: Mapping[str, np.ndarray], axes: Mapping[str, list[Axis]], stated: Sequence[str], name: str
) -> dict[str, list[Axis]]:
    """The axis of each coordinate's vector, from the order that `axes` in [[data]] states."""
    headers = list(arrays)
    keys = []
    for header in stated:
        positions = matching(header, headers)
        if not positions:
            raise InputError(f"{name} has no array {quoted(header)}. Mend axes in [[data]].")
        keys.append(headers[positions[0]])
    lengths = tuple(arrays[key].size for key in keys)
    return {key: [axis] for key, axis in zip(keys, _axes(lengths), strict=True) if len(axes[key]) == 1}


def _check_unambiguous(
    arrays: Mapping[str, np.ndarray], axes: Mapping[str, list[Axis]], needed: Sequence[str], name: str
) -> None:
    """Refuse an array that has two axes as long as one of the vectors."""
    vectors = [key for key in needed if len(axes[key]) == 1]
    for key in needed:
        ambiguous = [vector for vector in vectors if (arrays[vector].size, 1) in axes[key]]
        if ambiguous:
            listed = ", ".join(f'"{quoted(vector)[1:-1]}"' for vector in vectors)
            raise InputError(
                f"{name}: {quoted(key)} is {' by '.join(map(str, arrays[key].shape))}, "
                f"so {quoted(ambiguous[0])} could run along more than one axis. "
                f"Give their order in [[data]], as axes = [{listed}]."
            )
