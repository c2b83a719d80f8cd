"""Heuristics that guess a field's signal. They are looser than the decoder's, because a person reviews the draft."""

import re
import statistics
from typing import NamedTuple

from streamer.core.signals import SIGNALS, wrap_degrees
from streamer.inputs.names import find_signal
from streamer.inputs.payloads.rules import MAX_NAME_LENGTH
from streamer.inputs.units import is_unit

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|[\W_]|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
# Statistics, set points, IEC 61400-25 quality and time attributes, and measurements of machine parts.
_EXCLUDED_WORDS = re.compile(
    r"\b(max|min|maximum|minimum|std|stdev|stddev|sd|sdv|dev|gust|peak|reactive|react|apparent|set ?point|sp|spt|dmd"
    r"|demand|ref|rotor|rot|rtr|rpm|gen|generator|wgen|wrot|wtrm|wcnv|gear|gearbox|bearing|brg|oil|batt|battery|pitch"
    r"|cpu|signal|rssi|factor|energy|[km] ?wh|log|limit|ver|vertical|chill|run|est|estimated|forecast|theoretical"
    r"|possible|psble|potential|available|rated|status|alarm|count|counter|quality)\b|\byaw (spd|speed|rate)\b| [qt]$"
)


class _Patterns(NamedTuple):
    specific: str  # identifies the signal among any other words
    generic: str = ""  # identifies it only among neutral words: Speed, but not FanSpeed


# The first signal that matches wins. wd, yw, cab wup and env tmp are abbreviations of IEC 61400-25.
_SIGNAL_PATTERNS = {
    "cable_twist": _Patterns(r"cab(le)? ?(wup|twist|windup|winding)"),
    "vane_angle": _Patterns(r"rel(ative)?\b.*\b(wind ?)?dir\w*|dir\w*\b.*\brel(ative)?|yaw ?(err|error|misalignment)"
                            r"|vane ?(angle|pos|position)", r"vane"),
    "nacelle_position": _Patterns(r"(nac|wnac|nacelle|yaw|yw) ?(pos(ition)?|dir(ection)?|ang(le)?|heading)",
                                  r"azimuth?|yaw|heading"),
    "wind_speed": _Patterns(r"(wind|wnd|wd|w) ?(spd|speed|vel|velocity)|anem|anemo|anemometer", r"ws|spd|speed"),
    "wind_direction": _Patterns(r"(wind|wnd|wd|w) ?(dir|direction)", r"wd|dir|direction"),
    "power": _Patterns(r"(act|active|real) ?(power|pwr)|wtur( \d+)? w|tot w", r"power|pwr|k ?w|mw|leistung"),
    "basin_level": _Patterns(r"(basin|lagoon) (water )?(level|lvl)", r"basin|lagoon"),
    "level": _Patterns(r"(sea|tide) ?(level|lvl|height)|pegel", r"level|lvl|wl|tide"),
    "temperature": _Patterns(r"(air|amb|ambient|env|ex|ext|out|outside|outdoor) ?(tmp|temp(erature)?)",
                             r"^temp(erature)?"),
    "pressure": _Patterns(r"baro|barometer|(air|amb|env|atm) ?(pres|press|pressure)", r"bp|^press(ure)?"),
}  # fmt: skip
_NEUTRAL_WORD = re.compile(
    r"\d+|.|avg|average|mean|act|actual|now|val|value|pv|mag|inst|abs|absolute|true|hor|wvt|wind|water|sea|gauge"
    r"|met|wmet|mast|weather|amb|data|values|grid|grd|prod|total|output|net|turbine|wt|wtg|scada"
)
_MAX_OUTLIER_FRACTION = 0.2
# The largest median magnitude that supports a guess, in the signal's canonical unit.
_MAX_TYPICAL_MAGNITUDES = {"wind_speed": 40, "vane_angle": 45, "power": 100_000, "level": 20, "basin_level": 20}


def guess_signal(name: str) -> str | None:
    """Return the signal that the field `name` most likely holds, or None."""
    if signal := find_signal(name[-MAX_NAME_LENGTH:]):
        return signal
    words = _split_words(name)
    if _EXCLUDED_WORDS.search(words):
        return None
    for patterns in zip(*_SIGNAL_PATTERNS.values(), strict=True):  # every specific pattern precedes the generic ones
        for signal, pattern in zip(_SIGNAL_PATTERNS, patterns, strict=True):
            if pattern and re.search(rf"\b({pattern})\b", words):
                return signal
    return "wind_speed" if words.split()[-1:] == ["wind"] else None


def find_implausibility(signal: str, name: str, values: list[float]) -> str | None:
    """Return why the field `name`, whose valid `values` are in the canonical unit, may not hold `signal`, or None."""
    unit, low, high, is_angle = SIGNALS[signal]
    if values:
        magnitude = statistics.median(abs(wrap_degrees(value) if is_angle else value) for value in values)
        is_out_of_range = sum(not low <= value <= high for value in values) > _MAX_OUTLIER_FRACTION * len(values)
        if is_out_of_range or magnitude > _MAX_TYPICAL_MAGNITUDES.get(signal, magnitude):
            return f"its values, {min(values):g} to {max(values):g}, are implausible in {unit}"
    if find_signal(name[-MAX_NAME_LENGTH:]):
        return None
    words, patterns = _split_words(name), _SIGNAL_PATTERNS[signal]
    if signal == "wind_direction" and re.search(r"\b(w?nac|nacelle)\b", words) and "abs" not in words:
        return "a direction measured on a nacelle may be relative to it"
    if re.search(rf"\b({patterns.specific})\b", words):
        return None
    other_words = re.sub(rf"\b({patterns.generic})\b", " ", words).split()
    unknown_words = [word for word in other_words if not (_NEUTRAL_WORD.fullmatch(word) or is_unit(word))]
    return f"{unknown_words[0]!r} may mean another quantity" if unknown_words else None


def _split_words(name: str) -> str:
    """Return the words of `name` in lower case, separated by spaces. A period such as 10min is omitted."""
    words = " ".join(_WORD_BOUNDARY.sub(" ", name[-MAX_NAME_LENGTH:]).lower().split())
    return re.sub(r"\b(1|2|5|10|15|30) min\b", "avg", words)
