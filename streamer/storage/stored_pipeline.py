"""A configured group's pipeline, with the networks and the state that the store has for it."""

import logging
import sqlite3
from functools import partial

from streamer.config.groups import GroupSettings
from streamer.config.settings import Settings
from streamer.engine.forecaster import Network
from streamer.engine.kind import Kind
from streamer.pipeline.pipeline import Pipeline, PipelineSpec
from streamer.storage import model_registry, series
from streamer.storage.recovery import recover_pipeline

log = logging.getLogger(__name__)


def build_pipeline_spec(db: sqlite3.Connection, series_id: int, name: str, settings: Settings) -> PipelineSpec:
    group = settings.groups[name]
    load_network = partial(_load_network, db, series_id, name, group, group.make_kind())
    return PipelineSpec(
        name, group, load_network, group.stream_limit, settings.training.every, site_config=group.site_config
    )


def read_pipeline(db: sqlite3.Connection, name: str, settings: Settings) -> Pipeline:
    """Return a copy of group `name` as of the last commit. This writes nothing, so a daemon may be running."""
    group = settings.groups[name]
    series_id = series.require_series(db, name, group.kind, group.step)
    return recover_pipeline(db, series_id, build_pipeline_spec(db, series_id, name, settings)).pipeline


def _load_network(
    db: sqlite3.Connection, series_id: int, name: str, group: GroupSettings, kind: Kind, version: int
) -> Network | None:
    if weights := model_registry.read_weights(db, series_id, version):
        try:
            return group.load_model(weights, version, kind)
        except Exception as error:
            log.error("group %s: cannot load model %d (%r); using the shipped one", name, version, error)
    return group.load_model(None, 0, kind)
