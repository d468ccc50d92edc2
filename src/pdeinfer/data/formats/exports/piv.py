"""What PIV programs mean by their columns: which are the velocities, and which vectors are bad.

docs/reference/piv.md gives each format's source.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import numbers
from pdeinfer.data.formats.delimited.rows import BLOCK
from pdeinfer.data.formats.headers import bare
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.errors import InputError

Test = Callable[[np.ndarray], np.ndarray]

SPELLINGS = {
    "u": ("u", "vx", "velocityu", "uoriginal"),
    "v": ("v", "vy", "velocityv", "voriginal"),
    "w": ("w", "vz", "velocityw"),
}
# For a column's header: the program that writes it, and the values that mark a bad vector.
_MARKS: dict[str, tuple[str, Test]] = {
    "chc": ("TSI Insight", lambda code: code <= 0),
    "isvalid": ("DaVis", lambda code: code == 0),
    "isnan": ("PIVlab", lambda code: code != 0),
    **dict.fromkeys(
        ("vectortype", "typevectororiginal", "typevectorfiltered"),
        ("PIVlab", lambda code: np.isin(code, (0, 2))),
    ),
    **dict.fromkeys(("flags", "mask"), ("OpenPIV", lambda code: code != 0)),
}
_OPENPIV = {"x", "y", "u", "v", "flags", "mask", "sig2noise", "s2n", BLOCK, ""}
_DAVIS = re.compile(r'(?m)^\W{0,4}DaVis \S+ [^"\n]*?vector[^"\d\n]*((?:\d{1,9} +){3,4})(".*)')
_DANTEC_PLACE = re.compile(r"(?i)([xyz]) \((\w+)\) ?\[\2\]")  # as in 'X (mm)[mm]'
_PIVLAB = re.compile(r'(?m)^"?PIVlab\b.*ASCII')
_PIVLAB_FACTOR = re.compile(r"\((px(?:/frame)?) -> (m(?:/s)?)\): *([-+.\de]*\d)")
_OPENPIV_ROW = re.compile(r"(?: *(?:-?\d+\.\d{4}(?:e[-+]\d+)?|nan)(?:\t|\n)){5,}")
_LEAST_SIDE = 3


def as_vectors(sheet: Sheet, wanted: Collection[str], top: str = "") -> Sheet:
    """The sheet with its marks, if it is a field of vectors. `top` is how its text begins."""
    if davis := _DAVIS.search(top):
        sheet = _davis(sheet, list(map(int, davis[1].split())), davis[2])
    elif "DSExport" in top or any(map(_DANTEC_PLACE.fullmatch, sheet.headers)):
        return _dantec(sheet)
    elif _PIVLAB.search(top) and "x" not in map(bare, sheet.headers):
        return _pivlab_without_header(sheet, top)
    elif not any(sheet.headers):
        return _without_header(sheet, wanted, top)
    names = list(map(bare, sheet.headers))
    velocities = {
        component: names.index(name)
        for component, spelled in SPELLINGS.items()
        for name in spelled[::-1]
        if name in names
    }
    if not {"x", "y"} <= set(names) or not {"u", "v"} <= velocities.keys():
        return sheet
    kind, marks = sheet.kind, dict(sheet.marks)
    for position, name in enumerate(names):
        if name in _MARKS and (_MARKS[name][0] != "OpenPIV" or _is_openpiv(sheet, names, top)):
            kind, test = _MARKS[name]
            marks[position] = _marked(sheet, position, test, velocities["u"])
    if davis:
        marks[None] = np.all([numbers(sheet, position) == 0 for position in velocities.values()], axis=0)
    elif kind in ("OpenPIV", "PIVlab") and sheet.row_word == "line":
        _check_whole(sheet, numbers(sheet, names.index("x")), numbers(sheet, names.index("y")))
    is_known = bool(marks) or names[velocities["u"]] == "velocityu"
    aliases = {**sheet.aliases, **(velocities if is_known else {})}
    return replace(sheet, kind=kind, marks=marks, aliases=aliases)


def _is_openpiv(sheet: Sheet, names: list[str], top: str) -> bool:
    """Other people's tables have flags and masks too, so one such column proves nothing."""
    numeric = {name for name, cells in zip(names, sheet.columns, strict=True) if cells.dtype.kind in "fi"}
    if {"flags", "mask"} <= numeric or top.startswith("# x\ty\tu\tv\t"):
        return True
    if not numeric <= _OPENPIV or ("mask" in numeric and not _codes(sheet, names.index("mask")) <= {0, 1}):
        return False
    return bool(sheet.shapes) or _spacing(sheet, names.index("x"), names.index("y")) is not None


def _marked(sheet: Sheet, position: int, test: Test, speed: int) -> np.ndarray:
    codes = numbers(sheet, position)
    bad = test(codes) & ~np.isnan(codes)
    if sheet.shape(position) == sheet.shape(speed) and bad.any() and not bad.all():
        # A mask of one's own may be 1 for the good vectors. Then only those have a speed.
        moves = np.nan_to_num(numbers(sheet, speed)) != 0
        bad = ~bad if moves.any() and not moves[~bad].any() else bad
    return bad.reshape(sheet.shape(position))


def _davis(sheet: Sheet, sizes: list[int], legend: str) -> Sheet:
    """Sizes are the spacing and the vectors along each axis. The legend has headers, or names and units."""
    width = max(k for k, column in enumerate(sheet.columns) if k == 0 or column.notna().any()) + 1
    rows, plane = sheet.columns[0].index, sizes[1] * sizes[2]
    # A spreadsheet doubles or drops the quotation marks.
    headers = [cell.strip() for cell in re.split(r'[";,\t]+', legend) if cell.strip()]
    if not plane or len(rows) % plane:
        raise InputError(
            f"{sheet.name}, line {rows[-1]}: the file ends after {len(rows):,} vectors, "
            f"and its header calls for {plane:,}. If it is cut short, copy or export it again."
        )
    if len(headers) != width or not any("[" in header for header in headers):
        labels = re.findall(r'"([^"]*)"', legend.replace('""', '"') if '"""' in legend else legend)
        if not 4 <= width <= 6:
            raise InputError(f"{sheet.name} has {width} columns, and DaVis writes 4 to 6. Export it again.")
        length, *_, speed = [unit.strip("[]") for unit in labels[1::2]] * 2 or ["", ""]
        units = {name: length if name in "xyz" else speed for name in ("xyuv", "xyuvw", "xyzuvw")[width - 4]}
        headers = [f"{name} [{unit}]" if unit else name for name, unit in units.items()]
    return replace(sheet, headers=headers, columns=sheet.columns[:width], header_row=1, kind="DaVis")


def _dantec(sheet: Sheet) -> Sheet:
    """Its 'X (mm)[mm]' is the place, and a plain 'x' beside that counts the vectors."""
    headers, aliases, marks = list(sheet.headers), dict(sheet.aliases), dict(sheet.marks)
    places = {k: match for k, header in enumerate(headers) if (match := _DANTEC_PLACE.fullmatch(header))}
    calibrated = {k: match for k, match in places.items() if match[2] != "pix"}
    for position, match in (calibrated or places).items():
        headers = [f"{header} index" if bare(header) == match[1].lower() else header for header in headers]
        headers[position] = f"{match[1]} [{match[2]}]"
        aliases |= dict.fromkeys((match[0], f"{match[1]} ({match[2]})"), position)
    for position, header in enumerate(headers):
        if bare(header) == "status":
            marks[position] = np.nan_to_num(numbers(sheet, position)) != 0
    return replace(sheet, headers=headers, aliases=aliases, marks=marks, kind="Dantec")


def _pivlab_without_header(sheet: Sheet, top: str) -> Sheet:
    """Its title gives the factors of the calibration, which are 1 where the numbers are in pixels."""
    if len(sheet.columns) < 4:
        return sheet
    sheet = _as_bare_export(sheet, "PIVlab")
    factors = _PIVLAB_FACTOR.findall(top)[:2]
    if len(factors) < 2:
        return sheet
    in_pixels = all(factor.lstrip("-") == "1" for _, _, factor in factors)
    length, speed = (pixels if in_pixels else metres for pixels, metres, _ in factors)
    headers = [f"x [{length}]", f"y [{length}]", f"u [{speed}]", f"v [{speed}]", *sheet.headers[4:]]
    return replace(sheet, headers=headers)


def _without_header(sheet: Sheet, wanted: Collection[str], top: str) -> Sheet:
    """Columns of numbers are x, y, u and v if the first two lie on an even grid, and more than that agrees.

    A plain table of times by samples is a grid too.
    """
    width = len(sheet.columns)
    if width < 4 or sheet.shapes or (spacing := _spacing(sheet, 0, 1)) is None:
        return sheet
    x, y = numbers(sheet, 0), numbers(sheet, 1)
    # PIVlab writes the grid column by column, and OpenPIV row by row.
    is_by_columns = 2 * np.count_nonzero(np.diff(x)) < len(x) < 2 * np.count_nonzero(np.diff(y))
    if width > 7:
        return _as_bare_export(sheet, "PIVlab") if is_by_columns and _has_magnitude(sheet) else sheet
    asked = {bare(name) for name in wanted} & {"x", "y", "u", "v"}
    is_asked_by_name = len(asked) > 1 and bool(asked & {"x", "y"})
    # Interrogation windows are square, and further apart than the steps of a counter.
    has_windows = np.isclose(spacing[0], spacing[1], rtol=0.02) and spacing[0] != 1
    if is_asked_by_name or has_windows or _OPENPIV_ROW.match(top):
        return _as_bare_export(sheet, "PIVlab" if is_by_columns else "OpenPIV")
    return sheet


def _as_bare_export(sheet: Sheet, program: str) -> Sheet:
    """PIVlab's fifth column is 1 for a good vector. OpenPIV's masks are 0."""
    width, marks = len(sheet.columns), dict(sheet.marks)
    for position in range(4, width if width <= 7 else 5):
        codes = _codes(sheet, position)
        if program == "PIVlab" and position == 4 and codes <= {0, 1, 2, 3} and 1 in codes:
            marks[position] = _marked(sheet, position, _MARKS["vectortype"][1], 2)
        elif codes <= {0, 1, 2, 3} and 0 in codes:
            marks[position] = _marked(sheet, position, _MARKS["mask"][1], 2)
    _check_whole(sheet, numbers(sheet, 0), numbers(sheet, 1))
    headers = ["x", "y", "u", "v", *[""] * (width - 4)]
    return replace(sheet, headers=headers, header_row=None, kind=f"{program} without a header", marks=marks)


def _codes(sheet: Sheet, position: int) -> set[float]:
    return set(pd.to_numeric(sheet.columns[position].unique(), "coerce"))


def _has_magnitude(sheet: Sheet) -> bool:
    """Among PIVlab's derived columns, the seventh is the speed."""
    u, v, speed = (pd.to_numeric(sheet.columns[k], "coerce").to_numpy(float) for k in (2, 3, 6))
    is_given = ~np.isnan(u + v + speed)
    return bool(is_given.any()) and np.allclose(np.hypot(u, v)[is_given], speed[is_given], 1e-3, 0)


def _spacing(sheet: Sheet, *positions: int) -> list[float] | None:
    """The steps of the even grid of which these columns fill a quarter or more, or else None."""
    try:
        columns = [numbers(sheet, position) for position in positions]
    except InputError:
        return None
    lines = [np.unique(column[~np.isnan(column)]) for column in columns]
    count = len(columns[0])
    if min(map(len, lines)) < _LEAST_SIDE or len(lines[0]) * len(lines[1]) > 4 * count:
        return None
    if not any(sheet.headers) and count > len(lines[0]) * len(lines[1]):
        return None  # points repeat
    spacing = []
    for steps in map(np.diff, lines):
        multiples = steps / np.median(steps)
        if not np.abs(multiples - np.round(multiples)).max() < 0.1:
            return None
        spacing.append(float(np.median(steps)))
    return spacing


def _check_whole(sheet: Sheet, x: np.ndarray, y: np.ndarray) -> None:
    """These programs write every vector of the grid, so a last line of it that stops early was cut."""
    for fast, slow in ((x, y), (y, x)):
        side = int(np.argmax(slow != slow[:1])) if len(slow) else 0
        if (
            side >= _LEAST_SIDE
            and len(x) > 2 * side
            and len(x) % side
            and np.all(fast[side:] == fast[:-side])
        ):
            raise InputError(
                f"{sheet.name}, line {sheet.columns[0].index[-1]}: the last line of the grid has "
                f"{len(x) % side} vectors, and the others {side}. "
                "Copy or export the file again, or delete those rows."
            )
