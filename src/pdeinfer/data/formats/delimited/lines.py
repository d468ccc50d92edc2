"""One line of a text table: whether it is a comment, and its cells."""

import csv
import re

from pdeinfer.data.formats.limits import with_signs_attached

SPACES = " "
DELIMITERS = "\t;|,"
NUMBERS = re.compile(r"[-+.,;|\s]*\d(?:[-+.,;|\s\deE]|NaN|nan)*")
RULE = re.compile(r"[-=_+|:*\s]*|```\w*\s*")  # an empty line, or one that is drawn across the table

# A spreadsheet's #N/A or #DIV/0! is a cell, and a quoted "#" heads a column. Abaqus writes @Loc.
_COMMENT = r'[ \t]*(?!"#"[,;\t])"?(?:#(?![A-Z/0]+[!?]|N/A)|%|//|@Loc )+'
_NAME_AND_UNIT = r"(?:[^\s(\[]\S*?\s?)?(?:\[[^]]{0,40}\]|\([^)]{0,40}\))(?=\s|$)"
_SETTING = r"[^\s=]+=[^\s,]+"  # COMSOL's 'T (K) @ t=5, p=1' is one name
_SPACED_NAME = re.compile(rf'"[^"]{{0,200}}"|(?:{_NAME_AND_UNIT}|\S+)(?: @ {_SETTING}(?:, {_SETTING})*)?')
_GAPS = (r"\s{2,}", r"(?<=\])\s+", r",(?! )")


def is_comment(line: str) -> bool:
    return bool(re.match(_COMMENT, line))


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    if not any(mark in text for mark in ("#", "%", "//", "@Loc")):
        return text
    return re.sub(rf'(?m)^{_COMMENT}.*|[ \t]#[ \t][^"\t;,\n]*$', "", text)


def split(line: str, separator: str) -> list[str]:
    line = with_signs_attached(" ".join(line.split())) if separator == SPACES else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [" ".join(cell.split()) for cell in cells]


def split_names(line: str, separator: str, width: int) -> list[str]:
    """A line read as a header. In a comment, it often has another separator than the rows."""
    comment = re.match(_COMMENT, line)
    if not comment and separator != SPACES:
        return split(without_comments(line), separator)
    text = line[comment.end() :] if comment else line
    if comment and '"' in comment[0]:  # a spreadsheet quoted the mark with the first name
        text = f'"{text}'
    if listed := re.fullmatch(r'\s*\((".*")\)\s*', text):  # Fluent's ("Time Step" "flow-time")
        text = listed[1]
    spaced = [name.strip('"') for name in _SPACED_NAME.findall(" ".join(text.split()))]
    readings = [split(text, mark) for mark in (separator, *DELIMITERS) if mark != SPACES and mark in text]
    readings.insert(0 if " @ " in text and separator == SPACES else len(readings), spaced)
    readings += [re.split(gap, text.strip()) for gap in _GAPS]
    return next((names for names in readings if len(names) == width), spaced)


def lined_up(line: str, header: str) -> list[str]:
    """The words of a line with gaps, each in the place of the name that it stands under."""
    names = list(_SPACED_NAME.finditer(header.expandtabs()))
    cells = [""] * len(names)
    for word in _SPACED_NAME.finditer(line.expandtabs()):
        distances = [abs(sum(name.span()) - sum(word.span())) for name in names]
        k = distances.index(min(distances))
        cells[k] = f"{cells[k]} {word[0]}".strip()
    return cells


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing separators make."""
    filled = [k for k, cell in enumerate(cells) if cell]
    return cells[: filled[-1] + 1] if filled else []
