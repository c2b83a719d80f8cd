"""Finds which readings of a batch make the pipeline raise, so that the others can be kept."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

from msgspec.structs import replace

from streamer.pipeline.events import ClockTick, Event, JournalEvent, ReadingsReceived
from streamer.pipeline.pipeline import Pipeline

MAX_TRIALS = 40  # two per level of bisection find one reading in a million; the rest is rejected untried


class Isolation(NamedTuple):
    accepted: list[JournalEvent]
    rejected: list[JournalEvent]


def isolate_failure(pipeline: Pipeline, events: Sequence[Event], advise: bool = True) -> Isolation:
    """Bisect `events`, which fail together, on copies of `pipeline`. Events that are never stored are left out."""
    snapshot = pipeline.take_snapshot()
    assets = list(pipeline.engine.assets)

    def is_applicable(candidates: list[JournalEvent]) -> bool:
        trial = Pipeline(pipeline.spec)
        trial.restore_snapshot(deepcopy(snapshot))
        trial.engine.resampler.register_assets(assets)
        trial.engine.finish_restore()
        try:
            trial.apply(*_merge_readings(candidates), advise=advise)
        except Exception:
            return False
        return True

    accepted: list[JournalEvent] = []
    rejected: list[JournalEvent] = []
    stack = [units] if (units := _split_readings(events)) else []
    for _ in range(MAX_TRIALS):
        if not stack:
            break
        part = stack.pop()
        if is_applicable(accepted + part):
            accepted += part
        elif len(part) > 1:
            stack += part[len(part) // 2 :], part[: len(part) // 2]
        elif isinstance(tick := part[0], ClockTick) and not tick.skip_engine:
            stack.append([replace(tick, skip_engine=True)])  # or the same slots would fail at every tick
        else:
            rejected += part
    rejected += [event for part in reversed(stack) for event in part]
    return Isolation(_merge_readings(accepted), _merge_readings(rejected))


def _split_readings(events: Sequence[Event]) -> list[JournalEvent]:
    """Give each reading an event of its own."""
    units: list[JournalEvent] = []
    for event in events:
        if isinstance(event, ReadingsReceived):
            units += [replace(event, readings=[reading]) for reading in event.readings]
        elif isinstance(event, JournalEvent):
            units.append(event)
    return units


def _merge_readings(units: list[JournalEvent]) -> list[JournalEvent]:
    """Reverse `_split_readings`. The units of one event share its list of receipts."""
    events: list[JournalEvent] = []
    for unit in units:
        previous = events[-1] if events else None
        if not isinstance(unit, ReadingsReceived):
            events.append(unit)
        elif isinstance(previous, ReadingsReceived) and previous.receipts is unit.receipts:
            previous.readings += unit.readings
        else:
            events.append(replace(unit, readings=list(unit.readings)))
    return events
