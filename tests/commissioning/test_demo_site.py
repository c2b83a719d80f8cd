import json

import numpy as np

from streamer.commissioning.demo import DemoSite, make_demo_settings
from streamer.commissioning.demo_machines import RATED_KW, TURBINES, compute_power

START_TIME = 1_800_000_000


def test_each_turbines_power_follows_its_own_wind_except_in_scheduled_outages(tmp_path):
    site = DemoSite(make_demo_settings(tmp_path, 1883, 9464), START_TIME)
    messages = [(topic, json.loads(payload)) for topic, payload in site.drain_messages(START_TIME, lambda *_: None)]
    for asset in TURBINES:
        readings = dict(messages)[f"sensors/{asset}/power"]
        times, speeds, power_kw, available = (
            np.array([reading[name] for reading in readings]) for name in ("time", "wind_speed", "power", "available")
        )
        errors = np.abs(power_kw - available * compute_power(speeds)) / RATED_KW
        assert errors.mean() < 0.02
        assert errors.max() < 0.2  # near the rated speed, the mean power is well below the power at the mean speed

        minute_speeds = {one["time"]: one["wind_speed"] for one in dict(messages)[f"sensors/{asset}/wind"]}
        assert abs(np.mean([minute_speeds[times[-1] - 60 * index] for index in range(10)]) - speeds[-1]) < 0.2
        for (period,) in (payload for topic, payload in messages if topic == f"schedule/{asset}/power"):
            assert not available[(times > period["start"]) & (times <= period["end"])].any()
        assert not available.all()
