"""The unit that a column states, and its conversion to the problem's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pdeinfer.data.formats.headers import Mention, mentions, split_unit
from pdeinfer.errors import quoted
from pdeinfer.units import AmbiguousUnitError, Conversion, UnitError, are_alike, conversion
from pdeinfer.units.usual import POWER_OF_TEN

# A temperature rise of 1 °C is 1 K, and not 274.15 K.
_DIFFERENCE = re.compile(
    r"(?<![^\W_])(?:[Δ∆]|d_?[TPp](?![a-z])|D[TP](?![A-Za-z])|(?i:delta)"
    r"|T(?:_?\w{0,2}|_\w+) ?[-\u2212] ?T(?:[\d_∞]|amb|ref|inf|\b))"
    r"|(?i:(?:\b|_|T|temp)(?:diff|difference|differential|rise|excess|anomaly|increase)(?![a-z]))"
    r"|(?i:(?:temp|temperature|pressure)[ _](?:drop|change)|change in)"
)


@dataclass(frozen=True)
class Stated:
    unit: str = ""
    conversion: Conversion = Conversion()  # noqa: RUF009
    is_difference: bool = False


def stated_in(headers: Sequence[str], position: int, name: str, wanted: str) -> Stated:
    """The first part of the header that converts to the wanted unit."""
    header = headers[position]
    # A header that is exactly a name of the problem, as T_C or x_m may be, has its unit in [units].
    candidates = [] if header == name else mentions(header)
    is_difference = bool(_DIFFERENCE.search(f"{name} {split_unit(header)[0]}"))
    refusal = None
    for mention in candidates:
        if POWER_OF_TEN.search(header.replace(mention.unit, "")):
            continue
        try:
            change = conversion(mention.unit, wanted, _has_case(headers, mention.unit), is_difference)
        except AmbiguousUnitError:
            raise
        except UnitError as error:
            if refusal is None and mention.is_certain:
                refusal = error
            continue
        if not change.is_identity and (mention.may_be_label or _has_siblings(headers, position, mention)):
            raise AmbiguousUnitError(
                f"{quoted(mention.unit)} may be its unit or a part of its name. Put its unit in brackets"
            )
        return Stated(mention.unit, change, is_difference)
    if POWER_OF_TEN.search(header) and not refusal:
        raise AmbiguousUnitError("the power of ten may multiply or divide. Put it in the unit, as [10^3 m]")
    if refusal:
        raise refusal
    return Stated()


def with_unit(name: str, headers: Sequence[str], wanted: str) -> list[int]:
    """The columns that only their unit shows to be for this name: t_s, t/h, or 't [°C]' for T."""
    return [
        position
        for position, header in enumerate(headers)
        if header.lower().startswith(name.lower())
        for mention in mentions(header)
        if mention.name.lower() == name.lower() and not mention.may_be_label
        if _is_last(mention, header) and are_alike(mention.unit, wanted)
    ]


def _is_last(mention: Mention, header: str) -> bool:
    return header.replace("/", "").rstrip(" )]").endswith(mention.unit.replace("/", "").rstrip(" )]"))


def _has_case(headers: Sequence[str], unit: str) -> bool:
    """Whether the case of a unit counts. It does not if all the units, or all the headers, are capitals."""
    if not unit.isupper():
        return True
    units = [split_unit(header)[1] for header in headers]
    lettered_units = [stated for stated in units if stated.lower() != stated.upper()]
    text = "".join(lettered_units if len(lettered_units) > 1 else headers)
    return not text.isupper()


def _has_siblings(headers: Sequence[str], position: int, mention: Mention) -> bool:
    """Whether a last letter tells columns apart, as in 'probe B' and 'probe C'."""
    header = headers[position]
    if len(mention.unit) > 1 or not header.endswith(mention.unit) or not mention.unit.isalpha():
        return False
    return any(other[:-1] == header[:-1] and other != header for other in headers)
