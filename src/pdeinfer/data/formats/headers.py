"""Find a column by its header, which may differ in letter case or carry a unit.

Outside brackets, only the usual units count: 'y/mm' has one, and 'y/h' is a ratio.
"""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pdeinfer.units.usual import BARE, PRESSURE, QUOTIENT, SHORT, USUAL

_GAUGE = re.compile(rf"{PRESSURE} ?\((?:g|a|abs|gauge)\)$")
_BRACKETS = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]|\(((?:[^()]|\([^()]*\))*)\)|\{([^{}]*)\}|<([^<>]*)>")
_WORD_START = re.compile(r"(?<![^\W_])(?=[^\W_])|(?=[°º˚℃℉%‰])|(?<=[a-z]{3})(?=[A-Z])")
_AFTER_NUMBER = re.compile(r"(?:^|[ _=@])-?\d+(?:[.,]\d+)?[ _]?$")
_LAST_WORD = re.compile(r"(.+)[ _,]([^\W\d_][^ _,]{2,})")
_LONGEST = 300  # characters of a header in which a unit is looked for


@dataclass(frozen=True)
class Mention:
    """A part of a header that may be its unit."""

    name: str  # what stands before it
    unit: str
    is_certain: bool = False  # If so, it is a fault that it does not convert.
    may_be_label: bool = False  # If so, it is not converted without asking.


@functools.lru_cache(4096)
def split_unit(header: str) -> tuple[str, str]:
    """'y [mm]' is ('y', 'mm')."""
    if len(header) > _LONGEST:
        return header, ""
    groups = _groups(header)
    usual = [group for group in groups if is_usual(_inside(group))]
    last = groups[-1] if groups and groups[-1].end() == len(header) and header[-1] in ")]" else None
    if last and last not in usual and header[-1] == ")":
        earlier = split_unit(header[: last.start()].rstrip())
        if is_usual(earlier[1]):  # 'T, °C (probe 2)'
            return earlier
    if group := last or next(reversed(usual), None):
        name = f"{header[: group.start()].rstrip(' _')} {header[group.end() :].lstrip(' _')}".strip()
        return name, _inside(group)
    if bare_unit := BARE.fullmatch(header):
        return bare_unit["name"], next(filter(None, bare_unit.groups()[1:]))
    return header, ""


def is_usual(unit: str) -> bool:
    return len(unit) < _LONGEST and bool(USUAL.fullmatch(unit))


def mentions(header: str) -> list[Mention]:
    """All that may be the header's unit, the likeliest first. The wanted unit then shows which is."""
    if len(header) > _LONGEST:
        return []
    name, stated = split_unit(header)
    bracketed = []
    for group in reversed(_groups(header)):
        if unit := _inside(group):
            is_certain = unit == stated or group[0][0] == "["
            may_be_label = not (is_certain or is_usual(unit))
            bracketed.append(Mention(header[: group.start()].strip(), unit, is_certain, may_be_label))
    # In 'T [K] (C)', the square brackets hold the unit.
    bracketed.sort(key=lambda mention: f"[{mention.unit}]" not in header)
    if any(mention.is_certain and is_usual(mention.unit) for mention in bracketed):
        return bracketed
    text = header
    for group in reversed(_groups(header)):
        text = text[: group.start()] + text[group.end() :]
    unbracketed = list(_bare_mentions(text.strip()))
    # '5 cm' says where a probe is.
    if stated and not any(m.is_certain for m in bracketed) and not _AFTER_NUMBER.search(name):
        unbracketed.append(Mention(name, stated, is_certain=True))
    if last_word := _LAST_WORD.fullmatch(text.strip()):  # perhaps a rare unit
        unbracketed.append(Mention(last_word[1], last_word[2], may_be_label=True))
    return bracketed + unbracketed


def _bare_mentions(text: str) -> Iterator[Mention]:
    skip_to = 0
    for start in (match.start() for match in _WORD_START.finditer(text)):
        if start < skip_to or not (match := USUAL.match(text, start)):
            continue
        unit, name = match[0], text[:start].removesuffix(" in ").rstrip(" _/,:-")
        first = re.split(r"[ _/]", unit)[0]
        if not re.fullmatch(f"1|{SHORT}", first, re.IGNORECASE):
            skip_to = match.end()  # In mL/min, min is not the unit. In T_s_K, K may be.
        is_last, is_letter = match.end() == len(text), len(unit) == 1 and unit.isalpha()
        if name.endswith(" of") or (unit.lower() == "in" and not (name and is_last)):
            continue
        if not name and re.fullmatch(r"[^\W\d](?:[ _].*)?", unit):  # a symbol, as c in 'c mg/L'
            continue
        is_subscript = is_letter and (not is_last or (len(name) < 3 and not re.fullmatch(SHORT, unit)))
        may_be_label = is_subscript or unit.lower() in ("in", "atm") or bool(_AFTER_NUMBER.search(name))
        may_be_label &= not text[:start].endswith((" in ", ", "))
        yield Mention(name, unit, may_be_label=may_be_label)
        if quotient := QUOTIENT.fullmatch(unit):
            yield Mention(name, f"{quotient[1]}/{quotient[2]}", may_be_label=may_be_label)


def _groups(header: str) -> list[re.Match[str]]:
    """The parts in brackets that follow a name. The (g) of kPa(g) belongs to the unit before it."""
    groups = [group for group in _BRACKETS.finditer(header) if group.start()]
    return [group for group in groups if not _GAUGE.search(header[: group.end()])]


def _inside(group: re.Match[str]) -> str:
    """'T (in K)' is in kelvin, but 'p (in Hg)' is in inches of mercury."""
    return re.sub(r"^in (?!H2O|Hg|[wW]\.?[cC])", "", group[0][1:-1].strip())


def matching(wanted: str, headers: Sequence[str], taken: Collection[str] = ()) -> list[int]:
    """The positions that match most closely. A header that is exactly one of `taken` means something else."""
    wanted = " ".join(wanted.split())
    names = [header if header in taken else split_unit(header)[0] for header in headers]
    exact = [i for i, pair in enumerate(zip(headers, names, strict=True)) if wanted in pair]
    if wanted in headers:  # T, and not T_degF beside it
        return [i for i in exact if not headers[i].startswith(f"{wanted}_")]
    return exact or [
        i
        for i, (header, name) in enumerate(zip(headers, names, strict=True))
        if loose(wanted) in (loose(header), loose(name)) and name not in taken
    ]


def bare(header: str) -> str:
    """'Velocity u [m/s]' is 'velocityu'."""
    return loose(split_unit(header)[0])


def loose(text: str) -> str:
    return re.sub(r"[ _]", "", text.casefold()).replace("[", "(").replace("]", ")")
