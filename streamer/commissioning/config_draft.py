"""Drafting of a config from topic profiles.

A family is a set of topics that one group can serve: they share a root, a depth, a layout and their field names.
"""

import math
import re
import statistics
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import tomli_w
from pydantic import ValidationError

from streamer.commissioning.format_detection import TopicProfile
from streamer.commissioning.signal_guessing import find_implausibility, guess_signal
from streamer.config.groups import GroupSettings
from streamer.core.errors import BadMessage
from streamer.core.signals import SIGNALS
from streamer.core.times import HOUR, format_duration
from streamer.inputs.names import find_signal, find_unit_in_name
from streamer.inputs.payloads.decoder import Trace
from streamer.inputs.payloads.rules import get_last_segment
from streamer.kinds.registry import get_kind_spec, get_kind_specs

_STANDARD_STEPS_S = (60, 120, 300, 360, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR)
_INTERVAL_JITTER = 0.05  # the fraction by which a measured interval may exceed the nominal one
_CLOCK_TOLERANCE_S = 120
_MAX_LISTED_ALTERNATIVES = 5
_MAX_TURBINE_KW = 30_000
_IEC_POWER_NAME = re.compile(r"(WTUR\d*[\W_]W|TotW)(?![a-zA-Z])")


class _Guess(NamedTuple):
    signal: str
    name: str
    unit: str | None  # set if the values contradict the unit that the name implies
    implausibility: str | None  # why the mapping is commented out


class _GroupDraft(NamedTuple):
    table: dict[str, Any]
    comments: list[str]
    guesses: list[_Guess]


def draft_config(profiles: list[TopicProfile], mqtt_table: dict[str, Any]) -> str:
    """Return TOML with one group per family and kind whose target the family has. Comments mark the guesses."""
    sections = []
    group_counts: Counter[str] = Counter()
    for family in _group_into_families(profiles):
        candidates = _find_candidate_fields(family)
        for kind, spec in get_kind_specs().items():
            if candidates.keys().isdisjoint(spec.kind_type.targets):
                continue
            try:
                draft = _draft_group(family, kind, candidates)
            except ValidationError:  # such as a topic that contains braces; the topic listing still shows it
                continue
            group_counts[kind] += 1
            sections.append(_format_group(kind if group_counts[kind] == 1 else f"{kind}-{group_counts[kind]}", draft))
    if not sections:
        sections.append("# No field name resembles a wind speed or direction, a power or a water level. Map one.\n")
    return "\n".join([tomli_w.dumps({"mqtt": mqtt_table}), *sections])


def _group_into_families(profiles: list[TopicProfile]) -> list[list[TopicProfile]]:
    families = defaultdict(list)
    for profile in profiles:
        if any(map(guess_signal, profile.fields)):
            families[_get_family_key(profile)].append(profile)
    return list(families.values())


def _get_family_key(profile: TopicProfile) -> tuple[object, ...]:
    levels = profile.topic.split("/")
    if profile.format_name == "sparkplug":
        return (*levels[:2], None)
    root = next(filter(None, levels), "").rstrip("0123456789")
    signal_fields = () if profile.is_named_by_topic else filter(guess_signal, profile.fields)
    return root, len(levels), str(profile.payload_settings), frozenset(map(get_last_segment, signal_fields))


def _find_candidate_fields(family: list[TopicProfile]) -> dict[str, list[str]]:
    """Return, for each signal, the field names that may hold it, most likely first."""
    candidates: dict[str, list[str]] = defaultdict(list)
    for profile in family:
        for field_name in profile.fields:
            name = _get_asset_independent_name(profile, field_name)
            if (signal := guess_signal(name)) and name not in candidates[signal]:
                candidates[signal].append(name)
    for names in candidates.values():
        names.sort(key=lambda name: not find_signal(get_last_segment(name)))
    return candidates


def _get_asset_independent_name(profile: TopicProfile, field_name: str) -> str:
    """Return the value for `from` that selects `field_name` on every asset."""
    if profile.is_named_by_topic:
        return profile.topic.rpartition("/")[2]
    if profile.format_name == "kepware":  # Channel.Device.Tag
        return field_name.split(".", 2)[-1]
    if profile.format_name == "senml":  # the base name identifies the device
        return get_last_segment(field_name)
    return field_name


def _draft_group(family: list[TopicProfile], kind: str, candidates: dict[str, list[str]]) -> _GroupDraft:
    spec = get_kind_spec(kind)
    topic = _infer_topic_pattern(family)
    payload = dict(family[0].payload_settings)
    if "{asset}" in topic:
        payload.pop("asset", None)
    intervals = [profile.interval_s for profile in family if profile.interval_s]
    step = _choose_step(intervals, spec.limits.min_suggested_step_s)
    table = {"kind": kind, "topic": topic, "step": format_duration(step), "payload": payload}

    comments = []
    if not intervals:
        comments.append("Too few messages arrived to measure their interval. The step must not be shorter than it.")
    traces, guesses = _trace_samples(family, table), []
    for signal, names in candidates.items():
        if decoded := [trace for trace in traces if trace.signal == signal]:
            if implausibility := find_implausibility(signal, signal, _list_values(decoded)):
                comments.append(f"Check: {decoded[0].field_name} is read as {signal}, but {implausibility}.")
        elif signal in spec.kind_type.signals:
            options = [_check_guess(family, table, signal, name) for name in names[: _MAX_LISTED_ALTERNATIVES + 1]]
            guesses.append(min(options, key=lambda guess: bool(guess.implausibility)))
            comments.append(_describe_guess(guesses[-1], names))
    mappings = {guess.signal: guess.name for guess in guesses if not guess.implausibility}
    if not _trace_samples(family, table | {"payload": payload | {"signals": mappings}}):
        comments.append("This draft decodes none of the messages received; `streamer check` shows why.")
    if clock_warning := _describe_clock_offset(family):
        comments.append(clock_warning)
    return _GroupDraft(table, comments, guesses)


def _check_guess(family: list[TopicProfile], group_table: dict[str, Any], signal: str, name: str) -> _Guess:
    """Decode the samples with `name` as the only mapped field, and judge the values as `signal`."""

    def decode_values(unit: str | None) -> list[float]:
        signals = get_kind_spec(group_table["kind"]).kind_type.signals
        mappings = {other: {"ignore": True} for other in signals} | {signal: {"from": name, "unit": unit}}
        payload = group_table["payload"] | {"signals": mappings}
        return _list_values(_trace_samples(family, group_table | {"payload": payload}))

    unit = None
    if signal == "power" and _IEC_POWER_NAME.search(name):  # W names the quantity, and is often sent in kW
        unit = "W" if max(decode_values("kW"), default=0) > _MAX_TURBINE_KW else "kW"
    return _Guess(signal, name, unit, find_implausibility(signal, name, decode_values(unit)))


def _list_values(traces: list[Trace]) -> list[float]:
    return [value for trace in traces if not math.isnan(value := trace.reading.values[trace.signal])]


def _choose_step(intervals_s: list[float], min_step_s: float) -> float:
    """Return the shortest standard step that is at least `min_step_s` and the median of `intervals_s`."""
    lower_bound = max(min_step_s, (1 - _INTERVAL_JITTER) * statistics.median(intervals_s or [0]))
    return next((step for step in _STANDARD_STEPS_S if step >= lower_bound), _STANDARD_STEPS_S[-1])


def _infer_topic_pattern(family: list[TopicProfile]) -> str:
    """Replace the level in which the topics differ with {asset}, or each of several such levels with +."""
    first = family[0]
    if first.format_name == "sparkplug":
        namespace, group, *_ = first.topic.split("/")
        return f"{namespace}/{group}/#"
    values_by_level = [set(values) for values in zip(*(profile.topic.split("/") for profile in family), strict=True)]
    if first.is_named_by_topic:
        values_by_level[-1] = {"{signal}"}
    wildcard = "{asset}" if sum(len(values) > 1 for values in values_by_level) == 1 else "+"
    return "/".join(wildcard if len(values) > 1 else values.pop() for values in values_by_level)


def _trace_samples(family: list[TopicProfile], group_table: dict[str, Any]) -> list[Trace]:
    """Return the values that the daemon would decode from the family's samples with `group_table`."""
    decoder = GroupSettings.model_validate(group_table).make_decoder()
    traces: list[Trace] = []
    for profile in family:
        for message in profile.sample.messages:
            decoder.traces = []
            with suppress(BadMessage):
                decoder.decode(message.topic, message.payload, message.arrival)
                traces += decoder.traces
    return traces


def _describe_guess(guess: _Guess, names: list[str]) -> str:
    signal, name, unit, implausibility = guess
    alternatives = [other for other in names if other != name]
    unit = unit or find_unit_in_name(signal, name) or f"{SIGNALS[signal].unit} unless the message declares a unit"
    comment = f"Check: {signal} is guessed to be {name}, in {unit}."
    if implausibility:
        comment = f"Check: {signal} may be {name}, but {implausibility}, so that mapping is commented out."
    if alternatives:
        comment += f" It could also be {', '.join(alternatives[:_MAX_LISTED_ALTERNATIVES])}."
    return comment


def _describe_clock_offset(family: list[TopicProfile]) -> str | None:
    offsets = [offset for profile in family if (offset := profile.clock_offset_s) is not None]
    offset_s = statistics.median(offsets or [0])
    if abs(offset_s) <= _CLOCK_TOLERANCE_S:
        return None
    difference = f"{abs(offset_s) / 60:.0f} min {'ahead of' if offset_s > 0 else 'behind'}"
    return f"Timestamps are {difference} this clock. If they are in local time, set payload.timezone."


def _abbreviate_group(table: dict[str, Any], allows_shorthand: bool) -> dict[str, Any]:
    """Omit the default format, and use the shorthand `payload = "name"` where it suffices."""
    payload = {key: value for key, value in table["payload"].items() if (key, value) != ("format", "json")}
    abbreviated = table | {
        "payload": payload["format"] if allows_shorthand and list(payload) == ["format"] else payload
    }
    return {key: value for key, value in abbreviated.items() if value}


def _format_group(name: str, draft: _GroupDraft) -> str:
    comments = "".join(f"# {''.join(filter(str.isprintable, comment))}\n" for comment in draft.comments)
    text = comments + tomli_w.dumps({"groups": {name: _abbreviate_group(draft.table, not draft.guesses)}})
    if draft.guesses:
        text += f"\n[groups.{name}.payload.signals]\n" + "".join(map(_format_mapping, draft.guesses))
    return text


def _format_mapping(guess: _Guess) -> str:
    source = tomli_w.dumps({"from": guess.name}).removeprefix("from = ").rstrip("\n")
    value = f'{{ from = {source}, unit = "{guess.unit}" }}' if guess.unit else source
    return f"{'# ' if guess.implausibility else ''}{guess.signal} = {value}\n"
