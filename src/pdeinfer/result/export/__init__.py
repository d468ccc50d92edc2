"""Predictions as VTK files, for ParaView."""

import heapq
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pdeinfer.model.experiments import COLUMN
from pdeinfer.output.vtk import Frame, Piece, write_pvd, write_vtu
from pdeinfer.progress import Report
from pdeinfer.result.export.arrays import point_arrays
from pdeinfer.result.export.selection import Selection
from pdeinfer.result.record import Record
from pdeinfer.result.shape import regions_at


def export(record: Record, selection: Selection, path: Path, report: Report) -> None:
    series = [_frames(record, index, selection, report) for index in range(len(record.parts))]
    frames = heapq.merge(*series, key=lambda frame: frame.time)
    if selection.is_series:
        write_pvd(frames, path)
    else:
        write_vtu([frame.piece for frame in frames], path)


def _frames(record: Record, index: int, selection: Selection, report: Report) -> Iterator[Frame]:
    """The pieces of one experiment, in the order of time."""
    part = record.parts[index]
    for time, layout in selection.layouts(record, index):
        report(f"Writing t = {time:.4g}" if time else "Writing the fields")
        layout = layout.within(part.problem.extent)
        positions = np.zeros((len(layout.points), 3))
        positions[:, : len(selection.axes)] = layout.points[:, selection.axes]
        point_data = point_arrays(record, index, layout, selection.coordinates)
        regions = regions_at(part.problem, part.findings.estimates, layout.centres, layout.regions)
        cell_data = {name: is_inside.astype(np.uint8) for name, is_inside in regions.items()}
        if record.problem.has_experiments:
            point_data[COLUMN] = np.full(len(layout.points), index, np.int32)
        piece = Piece(positions, layout.cell_type, layout.cells, point_data, cell_data)
        yield Frame(time, index, part.problem.name, piece)
