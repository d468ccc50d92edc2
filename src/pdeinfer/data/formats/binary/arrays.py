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
    if not given:
        raise InputError(f"{name} holds no arrays of numbers. Save each column as an array of its own.")
    # A field of a struct goes by its own name, where no other has that.
    last = Counter(key.rpartition(".")[2] for key in given)
    arrays = {own if last[own := key.rpartition(".")[2]] == 1 else key: a for key, a in given.items()}
    headers = list(arrays)
    needed = [key for i, key in enumerate(headers) if any(i in matching(h, headers) for h in wanted.headers)]
    if len(larger := [a for a in arrays.values() if a.size > 1]) == 1 and larger[0].squeeze().ndim == 2:
        table = larger[0].squeeze()
        table = table if len(table) >= table.shape[1] else table.T
        if not needed and table.shape[1] <= MAX_COLUMNS:
            return Sheet.of(name, [""] * table.shape[1], list(table.T))

    axes = {key: _axes(array.squeeze().shape) for key, array in arrays.items()}
    axes |= _lines(arrays, axes, needed or headers, wanted.axes, name)
    order = sorted({axis for own in axes.values() for axis in own}, key=lambda a: _rank(a, axes, needed))
    order, shapes, columns = order[:_MOST_AXES], [], []
    for key in (headers := [key for key in headers if set(axes[key]) <= set(order)]):
        shapes.append(tuple(axis[0] if axis in axes[key] else 1 for axis in order) or (1,))
        columns.append(arrays[key].squeeze().transpose(np.argsort(list(map(order.index, axes[key])))).ravel())
    return Sheet.of(name, headers, columns, shapes)


def _axes(shape: tuple[int, ...]) -> list[Axis]:
    return [(length, shape[:index].count(length)) for index, length in enumerate(shape)]


def _rank(axis: Axis, axes: Mapping[str, list[Axis]], needed: Sequence[str]) -> tuple[bool, int, int]:
    """The axes of the fullest array that is needed come first, in its order, so that its rows keep theirs."""
    return min((key not in needed, -len(own), own.index(axis)) for key, own in axes.items() if axis in own)


def _lines(
    arrays: Mapping[str, np.ndarray],
    axes: Mapping[str, list[Axis]],
    needed: Sequence[str],
    named: Sequence[str],
    name: str,
) -> dict[str, list[Axis]]:
    """The axis of each coordinate's array, where its length alone does not say."""
    headers = list(arrays)
    if named:
        found = [matching(header, headers) for header in named]
        if lacking := [h for h, own in zip(named, found, strict=True) if not own]:
            raise InputError(f"{name} has no array {quoted(lacking[0])}. Mend axes in [[data]].")
        keys = [headers[own[0]] for own in found]
        lengths = tuple(arrays[key].size for key in keys)
        return {key: [axis] for key, axis in zip(keys, _axes(lengths), strict=True) if len(axes[key]) == 1}
    lines = [key for key in needed if len(axes[key]) == 1]
    for key in needed:
        if doubtful := [line for line in lines if (arrays[line].size, 1) in axes[key]]:
            listed = ", ".join(f'"{quoted(line)[1:-1]}"' for line in lines)
            raise InputError(
                f"{name}: {quoted(key)} is {' by '.join(map(str, arrays[key].shape))}, "
                f"so {quoted(doubtful[0])} could run along more than one axis. "
                f"Give their order in [[data]], as axes = [{listed}]."
            )
    return {}
