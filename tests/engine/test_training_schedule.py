import numpy as np

from streamer.engine.training_schedule import TrainingSchedule


def test_drift_shortens_the_interval_to_the_next_run():
    schedule = TrainingSchedule(60)
    schedule.count_slots(2000, max_stream_slots=2000)
    schedule.mark_started()
    schedule.count_slots(1000, max_stream_slots=3000)
    schedule.detect_drift(np.random.default_rng(0).normal(-0.05, 0.1, 500))
    assert not schedule.is_due
    schedule.detect_drift(np.full(40, 0.4))
    assert schedule.is_due
