"""Detection of the signal and unit in the name of a key, tag or column."""

import re

from streamer.core.signals import SIGNALS
from streamer.inputs.units import find_unit, is_unit

# Unambiguous names only. Looser heuristics belong to `discover`, whose output a person reviews.
_SYNONYMS_BY_SIGNAL = {
    "wind_speed": "windspd wspd windvelocity windgeschwindigkeit windsnelheid",
    "wind_direction": "winddir wdir windbearing windrichtung windrichting",
    "nacelle_position": "nacelledirection nacelleheading gondelposition",
    "power": "activepower realpower wirkleistung",
    "level": "waterlevel sealevel tidelevel tideheight wasserstand waterstand",
    "temperature": "airtemperature airtemp ambienttemperature ambienttemp outtemp lufttemperatur",
    "pressure": "airpressure barometricpressure atmosphericpressure luftdruck",
}
_SYNONYMS = {name: signal for signal, names in _SYNONYMS_BY_SIGNAL.items() for name in names.split()}
_SYNONYMS |= {signal.replace("_", ""): signal for signal in SIGNALS}
_SIGNAL_AND_SUFFIX = re.compile(f"({'|'.join(sorted(_SYNONYMS, key=len, reverse=True))})(.*)")
_TIME_KEY = re.compile(r"(utc)?(time|timestamp|ts|datetime|date|epoch|unixtime)(utc|gmt|ms)?")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def normalize_name(name: str) -> str:
    """Return `name` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_time_key(name: str) -> bool:
    """Return whether `name` is a usual key of a message's timestamp, such as TS, @timestamp or dateutc."""
    return bool(_TIME_KEY.fullmatch(normalize_name(name)))


def strip_unit(name: str) -> str:
    """Return `name` without its bracketed annotations."""
    return _BRACKETS.sub("", name).strip()


def find_signal(name: str) -> str | None:
    """Return the signal that a name such as WindSpeed, wind_speed_kph or "Wind speed (m/s)" identifies, or None."""
    match = _SIGNAL_AND_SUFFIX.fullmatch(normalize_name(strip_unit(name)))
    if not match:
        return None
    signal, suffix = _SYNONYMS[match[1]], match[2]
    if suffix and not (find_unit_in_name(signal, name) and find_unit(signal, suffix)):
        return None
    for annotation in _BRACKETS.findall(name):
        if not is_unit(annotation) and not find_unit_in_name(signal, f"({annotation})"):
            return None  # "Wind speed (max)" is a different quantity
    return signal


def find_unit_in_name(signal: str, name: str) -> str | None:
    """Return the unit that `name` declares in brackets or as a suffix. A bracketed unit may not fit `signal`."""
    return _find_bracketed_unit(signal, name) or _find_unit_suffix(signal, name)


def _find_bracketed_unit(signal: str, name: str) -> str | None:
    annotations: list[str] = _BRACKETS.findall(name)
    for annotation in reversed(annotations):
        for spelling in (annotation, re.split(r"[\s,;]", annotation.strip())[0]):  # as in "(ft above MLLW)"
            if find_unit(signal, spelling):
                return spelling
        if is_unit(annotation):
            return annotation
    return None


def _find_unit_suffix(signal: str, name: str) -> str | None:
    words = re.split(r"[\s_,.]+|(?<=[a-z]{2})(?=[A-Z])", strip_unit(name))
    if match := _SIGNAL_AND_SUFFIX.fullmatch(re.split(r"[/:]", words[-1])[-1].lower()):
        words[-1:] = filter(None, match.groups())  # no separator precedes the unit, as in windspeedmph
    for word_count in (3, 2, 1):
        suffix = "".join(words[-word_count:])
        # The unit may be the entire name, such as "MW", unless it is a single letter.
        is_candidate = len(words) > word_count or (len(words) == word_count and len(suffix) > 1)
        # A trailing "in" more often means inlet than inch.
        if is_candidate and suffix.lower() != "in" and find_unit(signal, suffix):
            return suffix
    return None
