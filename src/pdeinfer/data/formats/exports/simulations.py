"""Output of simulation programs, rewritten line for line as an ordinary table."""

import re
from collections.abc import Collection
from dataclasses import replace

from pdeinfer.data.formats.delimited import read_delimited
from pdeinfer.data.formats.delimited.lines import SPACES
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.formats.text import Text

FLUENT_CURVE = re.compile(r"(?m)^\(\(xy/key/label\b.*")
GRACE_LABEL = re.compile(r'(?m)^@\s+([xy])axis\s+label\s+"(.*)"')
# A list of probes, or a row whose time is followed by a vector in parentheses.
OPENFOAM = re.compile(
    r"(?m)^# Probe 0 \(|^[ \t]*\d[-+.\de]*(?:[ \t]+[-+.\de]+)*[ \t]+\(+[-+.\de]+ [-+.\de]+ [-\d]"
)
_COMPONENTS = {3: "x y z", 6: "xx xy xz yy yz zz", 9: "xx xy xz yx yy yz zx zy zz"}


def read_fluent(text: Text, wanted: Collection[str]) -> Sheet:
    """Each curve of an XY plot stands in parentheses, and becomes a block under the labels of the axes."""
    labels = re.search(r'(?m)^\(labels "(.*)" "(.*)"\)', text.top)
    names = labels.groups() if labels else ("X", "Y")
    table = FLUENT_CURVE.sub(lambda _: _header(names), text.whole)
    table = re.sub(r"(?m)^[ \t]*[()].*", "", table)
    return replace(read_delimited(Text.of(table, text.name), names, SPACES), kind="Fluent")


def read_grace(text: Text, wanted: Collection[str]) -> Sheet:
    """An .xvg file gives the columns' names and units as the labels of a plot."""
    rows = re.sub(r"(?m)^[@#&].*", "", text.whole)
    sheet = read_delimited(Text.of(rows, text.name), (), SPACES)
    labels = dict(GRACE_LABEL.findall(text.top))
    legends = dict(re.findall(r'(?m)^@\s+s(\d+)\s+legend\s+"(.*)"', text.top))
    name, unit = re.findall(r"\A(.*?) ?(\([^()]*\))?\Z", labels.get("y", ""))[0]
    curves = [f"{legends.get(str(k), name or 'y')} {unit}".strip() for k in range(len(sheet.columns) - 1)]
    return replace(sheet, headers=[labels.get("x", ""), *curves], header_row=None, kind="Grace")


def read_openfoam(text: Text, wanted: Collection[str]) -> Sheet:
    """Vectors and tensors stand in parentheses, and get a column for each component."""
    comments = re.findall(r"\A(?:#.*\n|[ \t]*\n)*", text.whole)[0]
    body = text.whole[len(comments) :]
    groups = re.findall(r"\(([^()]*)\)|([^\s()]+)", body.partition("\n")[0])
    sizes = [len((vector or scalar).split()) for vector, scalar in groups]
    probes = re.findall(r"(?m)^# Probe (\d+) \(", comments)
    last_comment = comments.rstrip().rpartition("\n")[2].lstrip("#")
    names = ["Time", *probes] if probes else last_comment.split()
    if len(names) == len(sizes):
        names = [column for name, size in zip(names, sizes, strict=True) for column in _columns(name, size)]
    else:
        names = [name.strip("()") for name in names]
    rows = "\n" * comments.count("\n") + body.replace("(", " ").replace(")", " ")
    sheet = read_delimited(Text.of(rows, text.name), (), SPACES)
    if len(names) != len(sheet.columns):
        names = [*names[:1], *[""] * len(sheet.columns)][: len(sheet.columns)]
    aliases = {"t": 0} if names[0] == "Time" else {}
    return replace(sheet, headers=names, header_row=None, aliases=aliases, kind="OpenFOAM")


def _columns(name: str, size: int) -> list[str]:
    if size == 1:
        return [name]
    components = _COMPONENTS[size].split() if size in _COMPONENTS else range(size)
    return [f"{name}_{component}" for component in components]


def _header(names: Collection[str]) -> str:
    return " ".join(f'"{name}"' for name in names)
