"""The usual units as patterns, to find them in a header that has no brackets."""

import re

PRESSURE = r"(?i:psi|m?bar|[hkM]?Pa)"
# Units that are seldom anything else.
_CLEAR = (
    r"[°º˚] ?[CFKR]?|[℃℉%‰]|(?i:deg(?:rees?)?(?:[ ._]{0,2}(?:[cfk]|celsius|fahrenheit|kelvin))?)"
    rf"|{PRESSURE}(?:[ag]| ?\((?:g|a|abs|gauge)\))|[hkmMG]?Pa|mbar|psi|(?:mm|cm|in) ?(?:Hg|H2O)"
    r"|[kdcmµμun]m|[CM]M|ft|cc|px|[mµμun]s(?:ec)?|hrs?|yrs?|[kmµμun]g|lb[sf]?|[dmµμu][lL]|gal|lpm|gpm|cf[ms]"
    r"|mph|kph|kmh|knots|miles"
    r"|[kmµμun]mol|[mµμun]M|pp[mb]|pct|[kmµμu]V|[mµμun]A|[Mkmµμu]W|[kM]Wh|mAh|[Mk]J|[km]N|[kMG]?Hz|rp[ms]|RPM"
    r"|[kM]?(?:[oO]hms?|Ω)|[mµμu]S|cP|dB[mWV]?|[µμu]ε|mrad"
    r"|(?i:(?:kilo|centi|milli|micro|nano)?(?:met(?:er|re)s?|seconds|grams?|lit(?:er|re)s?|volts?|amps|watts?)"
    r"|secs?|mins|minutes|hours|days|weeks|months|years|microns?|feet|inch(?:es)?|pixels?|percent|radians"
    r"|celsius|fahrenheit|kelvin|newtons?|pascals?|joules?|torr|microstrain)"
)
# Those that are also common subscripts and labels, as in T_s, u_bar and 'probe C'.
SHORT = r"min|bar|atm|rad|mol|day|hour|minute|second|week|month|year|frame|in|[msKhdCFgLlNVAWJM]"
_COMMONEST = r"m|s|K|min|bar"  # that need only a space or a slash before them
_POWER = r"(?:\^?-?\d|\^\(-?\d\)|⁻?[¹²³⁴])?"
_FACTOR = rf"(?:{_CLEAR}|{SHORT}){_POWER}(?:(?:K|p?s|m|L|p?h|°C|degC){_POWER}){{0,2}}"
_NEXT = rf"(?:[/*·.]\(?|[ ](?=\w+\^?[-⁻])){_FACTOR}\)?"
_CLEAR_UNIT = rf"(?:(?:{_CLEAR}){_POWER}|(?:1|{_FACTOR}){_NEXT}|M/S)(?:{_NEXT}){{0,4}}"
# A name and its unit, with no brackets.
BARE = re.compile(
    rf"(?P<name>.+?)(?:(?: ?/ ?|,? in |, ?|[ _]|(?=[°º˚℃℉%]))(?P<clear>{_CLEAR_UNIT})"
    rf"|(?: ?/ ?| in |, | )(?P<commonest>{_COMMONEST})|(?: in |, )(?P<short>{SHORT})"
    rf"| ?/ ?(?P<scaled>10(?:\^|[⁻²³⁴-⁹])\S* .+))"
)
# Any product of these, in any letter case.
USUAL = re.compile(
    rf"(?:1(?=/)|{_FACTOR})(?:(?:[ _]per[ _]| ?/ ?\(?|[*·. _]){_FACTOR}\)?){{0,5}}(?![^\W_])", re.IGNORECASE
)
# A quotient in a name that can hold no slash, as mgL, m3h or mps.
QUOTIENT = re.compile(rf"((?:{_CLEAR}|[mgL])[23]?)p?(s|h|d|min|[Ll]|m[23]|kg)")
POWER_OF_TEN = re.compile(
    r"10 ?(?:\^|\*\*|[⁻²³⁴-⁹])|(?:[\N{MULTIPLICATION SIGN}*]|[ (\[]x) ?10+(?!\d)|(?<![\w.])1[eE][-+]?\d"
)
