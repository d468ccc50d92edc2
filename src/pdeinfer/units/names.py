"""What one word of a unit may mean. Pint knows most words, and this adds the spellings of laboratories."""

import functools
import math
from dataclasses import replace
from typing import Any

from pdeinfer.units.measure import Measure, likeliest, products

_KELVIN = frozenset({("kelvin", 1.0)})
_TEMPERATURES = {
    "degC": Measure(1.0, _KELVIN, name="degC", zero=273.15),
    "degF": Measure(5 / 9, _KELVIN, name="degF", zero=459.67 * 5 / 9),
}
# In place of what Pint would make of a word. It takes px for a 96th of an inch, and ppt for a picopint.
_MEANINGS = {
    "A": "ampere", "a": "year", "C": "degC|coulomb", "d": "day", "D": "darcy", "F": "degF|farad",
    "g": "gram|standard_gravity", "G": "1e-4*tesla", "h": "hour", "H": "henry", "J": "joule", "K": "kelvin",
    "l": "liter", "L": "liter", "m": "meter", "M": "molar", "N": "newton", "P": "poise", "s": "second",
    "S": "siemens", "t": "tonne", "T": "tesla", "U": "enzyme_unit", "V": "volt", "W": "watt", "y": "year",
    "%": "percent", "pct": "percent", "‰": "0.001", "ppb": "1e-9", "ppt": "0.001|1e-12", "°": "degree",
    "Å": "angstrom", "Ω": "ohm", "px": "pixel", "pix": "pixel", "gauss": "1e-4*tesla",
    "Hz": "1/second|turn/second", "hertz": "1/second|turn/second", "rev": "turn", "revs": "turn",
    "r": "turn", "cpm": "1/minute", "bpm": "1/minute", "wk": "week", "wks": "week", "mo": "month",
    "mil": "thou", "mils": "thou", "lb": "pound|force_pound", "lbs": "pound|force_pound",
    "lbm": "pound", "cfm": "foot**3/minute", "cfs": "foot**3/second", "gpm": "gallon/minute",
    "lpm": "liter/minute", "kmh": "kilometer/hour", "mD": "millidarcy", "molal": "mole/kilogram",
    "bbl": "oil_barrel", "Vdc": "volt", "mVdc": "millivolt", "Adc": "ampere", "mAdc": "milliampere",
}  # fmt: skip
_STRAINS = {"strain": 1.0, "ε": 1.0} | dict.fromkeys(("microstrain", "ustrain", "uε", "ue", "ustr"), 1e-6)
# Symbols that are also met in the wrong letter case, with the prefixes that each usually has.
_USUAL = {
    "m": "k c m u n", "s": "m u n", "sec": "m u", "g": "k m u n", "L": "d m u", "mol": "k m u n", "Ah": "m",
    "M": "m u n", "V": "k m u", "A": "k m u n", "W": "M k m u", "J": "M k m", "Wh": "M k", "N": "M k m",
    "Pa": "G M k h m", "bar": "m", "torr": "m", "Hz": "G M k m", "ohm": "M k m", "S": "m u", "T": "m u n",
    "P": "c", "St": "c", "cal": "k", "mHg": "m", "mH2O": "m c", "inHg": "", "inH2O": "", "K": "", "C": "",
    "F": "", "h": "", "d": "", "Vdc": "m", "Adc": "m", "ft": "", "in": "", "hr": "", "yr": "", "lb": "",
    "px": "", "cc": "", "hp": "", "wk": "", "uε": "", "ue": "", "Ω": "M k m",
}  # fmt: skip
# What may follow another symbol with no sign between them, as in kgK and Nm.
_JOINED = (
    "m",
    "cm",
    "mm",
    "ft",
    "in",
    "s",
    "min",
    "h",
    "hr",
    "d",
    "day",
    "K",
    "C",
    "F",
    "kg",
    "g",
    "L",
    "mol",
)
# Each of these converts only to itself, as cells/mL does to cells/L.
_COUNTED = ("cell", "cfu", "pfu", "copie", "particle", "individual", "iu", "frame")
_AFTER_MILLI = ("g", "L", "mol", "in")  # mg is never a metre times a gram
_NEVER_MEGA = ("second", "molar", "mole", "inch")  # so Ms is a millisecond with a capital
_NEPER = 20 / math.log(10)  # in decibels

# The rank of each liberty.
_JOINED_SYMBOLS = _NO_ANGLE = 1
EXACT_CASE = 2  # a rank of letter case at which only a word that has no meaning may change it


@functools.cache
def meanings(word: str, case_rank: int) -> list[Measure]:
    """`case_rank` is added to the rank of a meaning that needs another letter case, as mV for MV."""
    measures = list(_as_symbol(word, case_rank))
    for first, last in split_symbols(word, case_rank):
        measures += products(first, last)
    return likeliest(measures)


def split_symbols(word: str, case_rank: int) -> list[tuple[list[Measure], list[Measure]]]:
    """The ways to read a word as two symbols. A power after the word belongs to the second."""
    pairs = []
    for symbol in _JOINED:
        head, tail = word[: -len(symbol)], word[-len(symbol) :]
        if head in ("", tail) or (head.lower() == "m" and symbol in _AFTER_MILLI):
            continue
        if tail == symbol or (word.isupper() and tail == symbol.upper()):
            heads = _as_symbol(head, case_rank) if word.isupper() else _as_written(head)
            first = [replace(measure, rank=measure.rank + _JOINED_SYMBOLS) for measure in heads]
            pairs.append((first, _as_written(symbol)))
    return pairs


def _as_symbol(word: str, case_rank: int) -> list[Measure]:
    may_have_lost_case = word.isupper() or word.istitle() or (word.islower() and len(word) > 1)
    if _as_written(word) and (case_rank == EXACT_CASE or not may_have_lost_case):
        return _as_written(word)
    spellings = _by_lower_case().get(word.lower(), [])
    if len(word) > 2:
        spellings = [*spellings, word.lower()]  # Volts, RPM
    others = [measure for spelling in spellings if spelling != word for measure in _as_written(spelling)]
    return _as_written(word) + [replace(m, rank=m.rank + case_rank) for m in others]


@functools.cache
def _by_lower_case() -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for symbol, prefixes in _USUAL.items():
        for prefix in ("", *prefixes.split()):
            spellings.setdefault((prefix + symbol).lower(), []).append(prefix + symbol)
    return spellings


@functools.cache
def _as_written(word: str) -> list[Measure]:
    if word in _TEMPERATURES:
        return [_TEMPERATURES[word]]
    if word in _STRAINS:
        return [Measure(_STRAINS[word], name=word, ratio_of=frozenset({("meter", 1.0)}))]
    if (thing := word.lower().removesuffix("s")) in _COUNTED:
        return [Measure(1.0, frozenset({(thing, 1.0)}), name=word)]
    if word in ("dB", "Np"):  # as in dB/km
        return [Measure(1.0 if word == "dB" else _NEPER, frozenset({("dB", 1.0)}), name=word)]
    if word in _MEANINGS:
        return [measure for text in _MEANINGS[word].split("|") for measure in _defined(text)]
    if len(word) < 2:  # To Pint, c is the speed of light.
        return []
    candidates = _registry().parse_unit_name(word)
    has_plain = any(not prefix for prefix, _, _ in candidates)
    return [
        measure
        for prefix, name, _ in candidates
        if not (prefix and has_plain)
        for measure in _with_prefix(prefix, name)
    ]


def _with_prefix(prefix: str, name: str) -> list[Measure]:
    if prefix and (name in ("minute", "hour", "day") or (prefix == "mega" and name in _NEVER_MEGA)):
        return []
    if name == "hertz":
        return _defined(f"{prefix}hertz") + _defined(f"{prefix}hertz*turn")
    # Pint's other scales with an offset, and its logarithmic units, are no multiples of anything.
    return [] if _registry().Quantity(0.0, name).to_root_units().magnitude else _defined(prefix + name)


def _defined(text: str) -> list[Measure]:
    """From a definition of ours or a name of Pint's. Users' text is never evaluated."""
    from pint.util import to_units_container

    if text in _TEMPERATURES:
        return [_TEMPERATURES[text]]
    quantity = _registry().Quantity(text).to_root_units()
    container: Any = to_units_container(quantity.units)
    powers: dict[str, float] = dict(container)
    powers.pop("count", None)
    measure = Measure(float(quantity.magnitude), frozenset(powers.items()), name=text)
    if "radian" not in powers or "hertz" in text or text == "turn/second":
        return [measure]
    # A radian is also the number 1, and a revolution either 2 pi or one cycle.
    del powers["radian"]
    in_radians = Measure(measure.factor, frozenset(powers.items()), _NO_ANGLE, text)
    if "turn" not in text and "revolution" not in text:
        return [measure, in_radians]
    in_cycles = replace(in_radians, factor=measure.factor / math.tau, name=f"{text} counted as cycles")
    return [measure, replace(in_radians, name=f"{text} counted in radians"), in_cycles]


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
