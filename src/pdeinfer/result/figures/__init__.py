"""The pictures of a result. `plot`, the report and a notebook all draw these panels."""

import io
import warnings
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from pdeinfer.errors import InputError, quoted
from pdeinfer.output import formats, replacing
from pdeinfer.result.figures import checks, fields, sensors, unknowns
from pdeinfer.result.figures.panel import Panel
from pdeinfer.result.figures.view import View
from pdeinfer.result.record import Record


def _shape_panels(view: View) -> list[Panel]:
    return [view.names.panel] if view.names else []


PARTS = {
    "shape": _shape_panels,
    "fields": fields.panels,
    "sensors": sensors.panels,
    "unknowns": unknowns.panels,
    "residuals": checks.residual_panels,
    "equations": checks.equation_panels,
}


def draw(record: Record, part: str) -> Figure:
    """Draw the panels of one part, one below the other."""
    if part not in PARTS:
        raise InputError(f"{quoted(part)} is not a picture. Use one of {', '.join(PARTS)}.")
    panels = PARTS[part](View(record))
    if not panels:
        raise InputError(f"this result has no picture of {part}. Draw its fields.")
    figure = stacked(panels)
    if not record.findings.converged:
        figure.suptitle("NOT CONVERGED")
    return figure


def stacked(panels: list[Panel]) -> Figure:
    from matplotlib import pyplot

    widths, heights = zip(*(panel.size for panel in panels), strict=True)
    figure = pyplot.figure(figsize=(max(widths), sum(heights)), layout="constrained")
    subfigures = figure.subfigures(len(panels), height_ratios=heights, squeeze=False)
    for panel, subfigure in zip(panels, subfigures.flat, strict=True):
        panel.draw(subfigure)
    return figure


def as_png(panel: Panel) -> bytes:
    figure = Figure(panel.size, layout="constrained")
    memory = io.BytesIO()
    panel.draw(figure)
    # A name in a script that the font lacks shows as boxes. The page around it has the name.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(memory, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return memory.getvalue()


def save(figure: Figure, path: str | PathLike[str]) -> None:
    formats.check_picture(path)
    with replacing(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=120)
