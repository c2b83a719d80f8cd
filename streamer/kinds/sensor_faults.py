"""Missing data for the simulated sites of pretraining."""

from collections.abc import Mapping

from numpy.random import Generator

from streamer.engine.kind import Array
from streamer.kinds.random_processes import draw_event_mask, draw_log_uniform

OUTAGE_INTERVAL_SLOTS = (50, 2000)
OUTAGE_LENGTH_SLOTS = (0.5, 20)


def sample_outages(random: Generator, slot_count: int) -> Array:
    """Return a mask, [slot_count], of the slots in which a site reports nothing."""
    mean_interval = draw_log_uniform(random, *OUTAGE_INTERVAL_SLOTS)
    return draw_event_mask(random, slot_count, mean_interval, draw_log_uniform(random, *OUTAGE_LENGTH_SLOTS))


def drop_signals(random: Generator, site: dict[str, Array], probabilities: Mapping[str, float]) -> dict[str, Array]:
    """Return `site` without each signal of `probabilities`, with that probability."""
    dropped = {signal for signal, probability in probabilities.items() if random.random() < probability}
    return {signal: values for signal, values in site.items() if signal not in dropped}
