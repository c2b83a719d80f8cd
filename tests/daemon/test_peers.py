"""Two instances that serve the same asset, under the shipped broker ACL."""

import time

import pytest

from tests.deploy.test_mosquitto import connect_client, create_broker
from tests.support.brokers import wait_until
from tests.support.daemons import Daemon

GROUP_TOML = '[groups.turbines]\nkind = "wind"\ntopic = "sensors/{asset}/wind"\nstep = "1s"\nnetwork = false\n'


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_one_instance_advises_and_the_other_takes_over_when_it_stops(program, tmp_path, protocol):
    login = f'protocol = "{protocol}"\nusername = "streamer"\npassword = "streamer-password"\n'
    with (
        create_broker(program, tmp_path / "mosquitto") as broker,
        Daemon(tmp_path / "a", broker.port, f'client_id = "a"\n{login}{GROUP_TOML}horizon = 2\n') as first,
        Daemon(tmp_path / "b", broker.port, f'client_id = "b"\n{login}{GROUP_TOML}horizon = 2\n') as second,
        connect_client(broker, "gateway") as gateway,
        connect_client(broker, "controller") as controller,
    ):

        def poll_senders():
            """Publish a reading, and return the sender of each advice message so far."""
            gateway.publish("sensors/wt1/wind", {"time": time.time(), "wind_direction": 90 + time.time() % 1})
            time.sleep(0.2)
            return [advice["instance"] for advice in controller.get_payloads("/advice")]

        wait_until(lambda: poll_senders()[-3:] == ["a"] * 3 and second.get_metric("advice_conflicts") == 1)
        assert "instance 'a' also advises 'wt1', so this one enters standby" in second.log
        first.kill()
        wait_until(lambda: poll_senders()[-1] == "b")
        assert second.get_metric("advice_conflicts") == 0
