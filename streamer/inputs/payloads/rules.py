"""Mapping of field names to signals, and conversion of raw values to each signal's canonical unit."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamer.core.cache import BoundedCache
from streamer.core.errors import BadMessage
from streamer.core.signals import SIGNALS
from streamer.inputs.names import find_signal, find_unit_in_name, is_time_key
from streamer.inputs.payloads.paths import compile_path
from streamer.inputs.payloads.settings import MAX_QUERY_LENGTH, PayloadSettings, SignalSettings
from streamer.inputs.units import Unit, get_value_words, make_conversion, require_unit

MAX_NAME_LENGTH = 256
# After a prefix such as Gearbox/ or Battery/, these words are not ambient measurements.
_CONTEXT_DEPENDENT_NAMES = ("temperature", "pressure", "level")
_ENVELOPE_PREFIX = re.compile(r"\A(?:(?:values|data|payload|fields|readings|measurements|state|reported|object|d)\.)+")
_MAX_REPORTED_NAMES = 100

log = logging.getLogger(__name__)


class SignalRule:
    """Converts one signal's raw values to numbers.

    Attributes:
        conversions: the conversion for each unit that a message may declare; "" means none declared.
        is_linear: whether `conversions` alone converts a number, with no quality rule, unit query or angle wrap.
    """

    def __init__(self, signal: str, payload: PayloadSettings) -> None:
        self.signal = signal
        self.settings = settings = payload.signals.get(signal) or SignalSettings.model_validate({})
        markers = map(_parse_number, payload.missing + settings.missing)
        self._missing_markers = [marker for marker in markers if math.isfinite(marker)]
        self._quality_rules = [
            (compile_path(rules.quality), rules.good) for rules in (payload, settings) if rules.quality
        ]
        self._unit_query = compile_path(settings.unit_from) if settings.unit_from else None
        self._value_words = get_value_words(signal)
        self.conversions = BoundedCache(self._build_conversion)
        may_wrap = settings.offset and SIGNALS[signal].angle
        self.is_linear = not (self._quality_rules or self._unit_query or may_wrap)

    def convert_value(self, raw_value: Any, declared_unit: str, context: Any) -> float:
        """Return `raw_value` in the canonical unit, or NaN if it is unusable. Queries run on `context`."""
        if any(query(context) not in good_values for query, good_values in self._quality_rules):
            return math.nan
        if type(raw_value) in (str, bool) and (word := str(raw_value).strip().lower()) in self._value_words:
            raw_value = self._value_words[word]
            if SIGNALS[self.signal].angle:  # a compass point is in degrees, whatever the unit and scale of numbers
                return float(raw_value + self.settings.offset) % 360
        if self._unit_query and type(queried_unit := self._unit_query(context)) is str:
            declared_unit = queried_unit
        number = _parse_number(raw_value)
        if not math.isfinite(number):
            return math.nan
        factor, shift, missing_values, wraps = self.conversions[declared_unit]
        value = number * factor + shift
        if number in missing_values or not math.isfinite(value):
            return math.nan
        return value % 360 if wraps and abs(number * factor) <= 360 else value

    def _build_conversion(self, declared_unit: str) -> tuple[float, float, frozenset[float], bool]:
        """Return a Conversion as a plain tuple, which the interpreter unpacks faster."""
        settings = self.settings
        # A `scale` without a `unit` is the complete conversion; applying the declared unit too would convert twice.
        uses_declared_unit = abs(settings.scale) == 1 or self._unit_query
        spelling = settings.unit or (declared_unit.strip() if uses_declared_unit else "")
        try:
            unit = require_unit(self.signal, spelling) if spelling else Unit()
        except ValueError as error:
            raise BadMessage("unit", f"{error}; set payload.signals.{self.signal}.unit") from None
        return (*make_conversion(self.signal, unit, settings.scale, settings.offset, self._missing_markers),)


class FieldMapping(NamedTuple):
    """One signal that a field supplies."""

    rule: SignalRule
    unit: str  # the unit in the field's name, or ""
    asset: str | None  # the {asset} in the field's name


class NameMatcher:
    """Maps a key, tag or metric name to signals: by the configured `from`, or else by its spelling."""

    def __init__(
        self, payload: PayloadSettings, signals: Sequence[str], strip_device_prefix: Callable[[str], str]
    ) -> None:
        for signal in payload.signals:
            if signal not in signals:
                raise ValueError(f"this group does not use {signal}; remove it, or map one of {', '.join(signals)}")
        rules = [rule for signal in signals if not (rule := SignalRule(signal, payload)).settings.ignore]
        self._explicit_rules = [(_compile_source(source), rule) for rule in rules if (source := rule.settings.source)]
        self._automatic_rules = {rule.signal: rule for rule in rules if not rule.settings.source}
        self._strip_device_prefix = strip_device_prefix
        self.unrecognized_names: set[str] = set()

    def match_field(self, name: str) -> list[FieldMapping]:
        """Return the mappings of `name`. There may be several: a status word can give available and curtailed."""
        mappings = [
            _make_mapping(rule, name, match.groupdict().get("asset"))
            for pattern, rule in self._explicit_rules
            if (match := pattern.search(name[-MAX_QUERY_LENGTH:]))
        ]
        if mappings or len(name) > MAX_NAME_LENGTH:
            return mappings
        signal = _infer_signal(self._strip_device_prefix(name))
        if not (signal or is_time_key(name)) and len(self.unrecognized_names) < _MAX_REPORTED_NAMES:
            self.unrecognized_names.add(name)
            log.info("the field %r names no signal and is ignored; to use it, map it in payload.signals", name)
        return [_make_mapping(self._automatic_rules[signal], name, None)] if signal in self._automatic_rules else []


def get_last_segment(name: str) -> str:
    """Return what follows the last separator of a hierarchical field name."""
    return re.split(r"[./:]", name)[-1]


def _infer_signal(name: str) -> str | None:
    if signal := find_signal(_ENVELOPE_PREFIX.sub("", name)):
        return signal
    segment = get_last_segment(name)
    return None if segment.lower().startswith(_CONTEXT_DEPENDENT_NAMES) else find_signal(segment)


def _make_mapping(rule: SignalRule, name: str, asset: str | None) -> FieldMapping:
    return FieldMapping(rule, find_unit_in_name(rule.signal, name[-MAX_NAME_LENGTH:]) or "", asset)


def _compile_source(source: str) -> re.Pattern[str]:
    """Return a pattern that matches `source` as a whole field name, or as its suffix after a separator."""
    prefix, placeholder, suffix = source.partition("{asset}")
    asset_group = "(?P<asset>[^./:]+)" if placeholder else ""
    return re.compile(rf"(?:^|[./:]){re.escape(prefix)}{asset_group}{re.escape(suffix)}\Z")


def _parse_number(raw_value: Any) -> float:
    """Return `raw_value` as a float, or NaN. Unlike `float`, reject booleans and digit separators."""
    if type(raw_value) is bool or (type(raw_value) is str and "_" in raw_value):
        return math.nan
    try:
        return float(raw_value)
    except ValueError, TypeError, OverflowError:
        return math.nan
