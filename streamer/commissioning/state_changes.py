"""What a config would discard of the learned state in an existing store."""

import sqlite3
from collections.abc import Iterator

from streamer.config.groups import GroupSettings
from streamer.config.settings import Settings
from streamer.core.times import format_duration
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from streamer.storage import database, series, snapshots
from streamer.storage.series import StoredSeries


def describe_state_changes(settings: Settings) -> list[str]:
    """Return one sentence for each loss that starting or reloading with `settings` would cause."""
    if not database.has_current_store(settings.state.dir):
        return []
    with database.open_store(settings.state.dir) as db:
        stored = series.list_series(db)
        changes = [
            f"group {name}: {change}"
            for name, group in settings.groups.items()
            for change in _describe_group_changes(db, name, group, [one for one in stored if one.name == name])
        ]
    absent_names = dict.fromkeys(one.name for one in stored if one.name not in settings.groups)
    return changes + [f"group {name}: it is stored but not in the config, so it is not served" for name in absent_names]


def _describe_group_changes(
    db: sqlite3.Connection, name: str, group: GroupSettings, stored: list[StoredSeries]
) -> Iterator[str]:
    if current := [one for one in stored if (one.kind, one.step) == (group.kind, group.step)]:
        pipeline = Pipeline(PipelineSpec(name, group, lambda _: None))
        snapshot, _ = snapshots.read_snapshot(db, current[-1].id)
        lost_names = pipeline.restore_snapshot(snapshot).keys()
        if rebuilt_names := sorted(lost_names & pipeline.engine.components.keys()):
            yield f"these components would be learned again from recent history: {', '.join(rebuilt_names)}"
        if discarded_names := sorted((snapshot.keys() - pipeline.components.keys()) | (lost_names - {*rebuilt_names})):
            yield f"these components would be discarded: {', '.join(discarded_names)}"
    elif source := series.find_resampling_source(stored, group.kind, group.step):
        steps = f"from {format_duration(source.step)} to {format_duration(group.step)}"
        yield f"its history would be resampled {steps}; its fine-tuned networks and online models would be discarded"
    elif stored:
        previous = f"{stored[-1].kind} at {format_duration(stored[-1].step)}"
        yield f"it would start with no learned state, because its history ({previous}) cannot be resampled to it"
