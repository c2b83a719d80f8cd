"""Two instances on one broker, each with its own assets."""

from tests.deploy.prometheus import Prometheus
from tests.support.brokers import Client, wait_until
from tests.support.daemons import WIND_GROUP_TOML, Daemon, get_minute_start


def test_two_instances_share_a_fleet_and_prometheus_aggregates_them(program, mosquitto, tmp_path):
    assets = ["north-1", "north-2", "south-1"]
    start_time = get_minute_start(10)
    north, south = (
        Daemon(tmp_path / site, mosquitto.port, f'{WIND_GROUP_TOML}assets = ["{site}-*"]\n')
        for site in ("north", "south")
    )
    with (  # Prometheus first, as it waits 5 s before it scrapes
        Prometheus(program, tmp_path / "prometheus", north.metrics_port, south.metrics_port) as prometheus,
        north,
        south,
        Client(mosquitto.port) as client,
    ):

        def request_forecasts(minute, expected_count):
            """Publish one reading per asset for `minute`, and return the assets that get a forecast."""
            client.messages.clear()
            for asset in ["unassigned", *assets]:
                client.publish(f"sensors/{asset}/wind", {"time": start_time + 60 * minute, "wind_speed": 7 + minute})
            wait_until(lambda: len(client.get_payloads("/forecast")) >= expected_count)
            topics = [message.topic for message in client.messages]
            return sorted(topic.split("/")[2] for topic in topics if topic.endswith("/forecast"))

        wait_until(lambda: client.get_payloads("") == [{"status": "online"}] * 2)
        assert len({message.topic for message in client.messages}) == 2
        assert request_forecasts(0, 3) == assets
        assert [north.get_metric("streams"), south.get_metric("streams")] == [2, 1]
        assert [north.get_metric("mqtt_connections_total"), south.get_metric("mqtt_connections_total")] == [1, 1]
        wait_until(lambda: prometheus.query_values("sum by (group) (streamer_streams)") == [3], 60)

        south.kill()
        status_topic = f"/status/{(south.state_directory / 'client-id').read_text().strip()}"
        wait_until(lambda: client.get_payloads(status_topic) == [{"status": "offline"}])
        assert request_forecasts(1, 2) == ["north-1", "north-2"]
        wait_until(lambda: sorted(prometheus.query_values('up{job="streamer"}')) == [0, 1])
