"""Every meaning that a written unit may have: W/mK is watts per metre kelvin, or per millikelvin."""

import functools
import math
import re
import unicodedata
from dataclasses import replace

from pdeinfer.units.measure import Measure, likeliest, products
from pdeinfer.units.names import meanings, split_symbols
from pdeinfer.units.usual import PRESSURE

_LONGEST = 60  # characters. Powers are taken of floats, so no unit is costly to read.
_SUPERSCRIPTS = re.compile("[⁻⁺]?[⁰¹²³⁴-⁹]+")
_SIGNS = str.maketrans(
    {"º": "°", "˚": "°", "\u2212": "-", "\u2013": "-", "\u03bc": "u", "\u00b5": "u", "\u2044": "/"}
    | dict.fromkeys("·•\u22c5\u2219", " ")
    | {"\u00d7": "*", "{": "(", "[": "(", "}": ")", "]": ")", "$": None}
)
_END = r"(?![^\W\d_])"
_RESPELLINGS = [
    (r"^(?:([CFK]) ?°|\*([CFK]))$", r"°\1\2"),
    (rf"(?i)(?:°|deg(?:ree)?s?\.?|grad|\bo|\^o)?[ _]*(?:celsius|centigrade){_END}", " degC"),
    (rf"(?i)(?:°|deg(?:ree)?s?\.?|grad)?[ _]*fahrenheit{_END}", " degF"),
    (rf"(?i)(?:°|deg(?:ree)?s?\.?|grad)[ _]*(?:k|kelvin){_END}", " K"),
    *((rf"(?:(?i:(?:°|deg(?:ree)?s?\.?|grad)[ _]*{c})|(?:\b|\^)o{c}){_END}", f" deg{c}") for c in "CFR"),
    (r"(?i)degrees?_(?:north|east|[ne])\b", "degree"),
    (rf"(?i)\b(mm|cm|m|in|ft)\.?[ _]?(?:H2O|w\.?[cgs]\.?){_END}", r"\1H2O"),
    (rf"(?i)\b(mm|cm|in)\.?[ _]Hg{_END}", r"\1Hg"),
    (r"(?i)\bmicro[ _-]strains?\b", "microstrain"),
    (r"(?i)\b(?:sq\.?|square)[ _]([^\W\d_]+)", r"\1^2"),
    (r"(?i)\b(?:cu\.?|cubic)[ _]([^\W\d_]+)", r"\1^3"),
    (r"(?i)(?:^|[ _])per[ _]", "/"),
    (r"(?i) (?:since|after) .*", ""),
    (r" ?\*\* ?", "^"),
    (r"^(?:-+|dimensionless|unitless|none|fraction|ratio)$", "1"),
]
_REFERENCE = re.compile(rf"({PRESSURE})[ _,-]?\(?(g|gauge|a|abs|absolute|d|diff)\.?\)?", re.IGNORECASE)
_DIFFERENCE = re.compile(r"(?:Δ|∆|delta)[ _]*(.+)", re.IGNORECASE)
_LEVELS = {"dbm": "mW", "dbw": "W", "dbv": "V", "dbmv": "mV", "dbuv": "uV", "dbspl": "2e-5 Pa"}
_LEVEL = re.compile(r"dB ?\(?(?:re\.?|ref\.?) ?([\d.]+(?:e-?\d+)?)? ?([^)]+)\)?")
# What a percentage or a ppm is a share of, as in wt% and ppmv.
_BASES = {
    **dict.fromkeys(("wt", "w", "w/w", "m/m", "mass"), ("gram", 1.0)),
    **dict.fromkeys(("vol", "v", "v/v"), ("meter", 3.0)),
    **dict.fromkeys(("mol", "at"), ("mole", 1.0)),
    "rh": ("humidity", 1.0),
}
_BASIS = "|".join(_BASES)
_SHARE = re.compile(rf"(?:({_BASIS})[. _-]*)?(%|pp[mb])[ _-]?(?:\(?({_BASIS})\.?\)?)?", re.IGNORECASE)

_WORD = re.compile(r"[^\W\d_]*H2O|[^\W\d_]+|[%‰°]")
_PINT_NAME = re.compile(r"[^\W\d_]+(?:_[^\W\d_]+)+")
_NUMBER = re.compile(r"(?:x ?)?(?:10(?:\^\(?|(?=-))([-+]?\d\d?)\)?|(1|1(?:\.0)?[eE][-+]?\d\d?))(?![\d.eE])")
_ROUND_NUMBER = re.compile(r"10+(?![-\d.^eE])")  # only in a divisor: (10 m) is a place, but mg/100 mL a unit
_POWER = re.compile(r" ?\^ ?(?:\((-?\d(?:\.\d+)?)(?:/([1-9]))?\)|([-+]?\d(?:\.\d+)?))|(-[1-9]|[2-9])(?!\d)")
_OPERATOR = re.compile(r" *([*/._-]?) *")


@functools.cache
def readings(text: str, case_rank: int = 1) -> list[Measure]:
    """Empty if it is not written as a unit. `case_rank` is the cost of each word in the wrong letter case."""
    text = _respelled(text[: 4 * _LONGEST])
    if len(text) > _LONGEST:
        return []
    if share := _SHARE.fullmatch(text):
        bases = frozenset(_BASES[word.lower()] for word in (share[1], share[3]) if word)
        return [replace(_parse(share[2].lower(), 1)[0], ratio_of=bases)]
    if pressure := _REFERENCE.fullmatch(text):
        is_observation_parameter = pressure[2][0] in "gG"
        return [
            replace(measure, is_observation_parameter=is_observation_parameter)
            for measure in _parse(pressure[1], case_rank)
        ]
    if difference := _DIFFERENCE.fullmatch(text):
        return [replace(measure, is_difference=True) for measure in _parse(difference[1], case_rank)]
    if level := _level(text):
        return level
    return _parse(text, case_rank)


def _respelled(text: str) -> str:
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text)
    # The normal form has plain digits and letters for signs such as ℃ and ㎡, but would spoil º.
    text = unicodedata.normalize("NFKC", text.translate(_SIGNS)).translate(_SIGNS).strip()
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def _level(text: str) -> list[Measure]:
    """Decibels above a reference: 10 for each decade of a power, and 20 for each of an amplitude."""
    if reference := _LEVELS.get(re.sub(r"[ _()]", "", text.lower())):
        text = f"dB re {reference}"
    if not (level := _LEVEL.fullmatch(text)):
        return []
    try:
        size = float(level[1] or 1)
    except ValueError:
        return []
    per_decade = 10 if "W" in level[2] else 20
    return [replace(m, factor=size * m.factor, per_decade=per_decade) for m in _parse(level[2], 1) if size]


def _parse(text: str, case_rank: int) -> list[Measure]:
    parser = _Parser("1" + text if text.startswith("/") else text, case_rank)
    try:
        measures = parser.product()
    except (SyntaxError, ArithmeticError):
        return []
    return [measure for measure in measures if parser.is_done and 0 < measure.factor < math.inf]


class _Parser:
    """Recursive descent, in which each part gives all of its meanings."""

    def __init__(self, text: str, case_rank: int) -> None:
        self._rest, self._case_rank = text, case_rank

    @property
    def is_done(self) -> bool:
        return not self._rest

    def product(self) -> list[Measure]:
        measures, is_after_slash = self._power(), False
        while True:
            match = self._take(_OPERATOR)
            operator = match[1] if match else ""
            if self._rest[:1] in ("", ")"):
                if operator not in ("", "."):  # as in 'sec.'
                    raise SyntaxError
                return measures
            number = self._take(_ROUND_NUMBER) if operator == "/" else None
            factors = [Measure(float(number[0]), name=number[0])] if number else self._power()
            divisors = [factor**-1 for factor in factors]
            if operator == "/":
                is_after_slash, choices = True, divisors
            elif operator == "_" or (operator == "*" and is_after_slash):
                is_after_slash, choices = True, factors + divisors  # kg_m3, W/m*K
            elif is_after_slash:
                choices = divisors + [replace(factor, rank=factor.rank + 1) for factor in factors]  # J/kg K
            else:
                choices = factors
            measures = products(measures, likeliest(choices))

    def _power(self) -> list[Measure]:
        if number := self._take(_NUMBER):
            size = 10.0 ** int(number[1]) if number[1] else float(number[2])
            return [Measure(size, name=f"{size:g}")]
        if self._rest.startswith("("):
            self._rest = self._rest[1:].lstrip()
            inner = self.product()
            if not self._rest.startswith(")"):
                raise SyntaxError
            self._rest = self._rest[1:]
            exponent = self._exponent()
            return [measure**exponent for measure in inner]
        name = _PINT_NAME.match(self._rest)
        is_one_name = name and any(
            m.rank == 0 for m in meanings(name[0], 1)
        )  # standard_atmosphere, but not m_s
        if not (word := self._take(_PINT_NAME if is_one_name else _WORD)):
            raise SyntaxError
        exponent = self._exponent()
        measures = [measure**exponent for measure in meanings(word[0], self._case_rank)]
        for first, last in split_symbols(word[0], self._case_rank):
            measures += products(first, [measure**exponent for measure in last])  # kgm-3
        return likeliest(measures)

    def _exponent(self) -> float:
        if not (power := self._take(_POWER)):
            return 1
        return float(power[1] or power[3] or power[4]) / float(power[2] or 1)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._rest):
            self._rest = self._rest[match.end() :]
        return match
