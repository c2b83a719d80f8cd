"""TLS, authentication and the daemon's network activity, tested against Mosquitto."""

import asyncio
import json
import logging
import re
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from streamer.config.settings import load_settings
from streamer.core.errors import UserError
from streamer.mqtt.connection import MqttConnection
from tests.support.brokers import Client, Mosquitto, find_free_port, is_listening, wait_until
from tests.support.daemons import STREAMER_COMMAND, WIND_GROUP_TOML, Daemon, get_minute_start

PASSWORD = "tide-and-time-7"
LOGIN = f'username = "edge"\npassword = "{PASSWORD}"\n'


@pytest.fixture(scope="module")
def keys(program, tmp_path_factory):
    """A directory with a password file and certificates issued by a trusted CA and by an untrusted one.

    The CAs have no key usage extension, as in mosquitto-tls(7).
    """
    directory = tmp_path_factory.mktemp("keys")

    def create_certificate(name, ca=None, alt_names=None):
        arguments = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        arguments += f" -keyout {name}.key -out {name}.crt"
        if ca:
            arguments += (
                f" -CA {ca}.crt -CAkey {ca}.key -addext basicConstraints=CA:FALSE -addext subjectAltName={alt_names}"
            )
        subprocess.run([program("openssl"), *arguments.split()], cwd=directory, check=True, capture_output=True)

    create_certificate("ca")
    create_certificate("other-ca")
    create_certificate("broker", "ca", "IP:127.0.0.1")
    create_certificate("wrong-host", "ca", "DNS:broker.example")
    create_certificate("client", "ca", "DNS:edge.example")
    create_certificate("untrusted-client", "other-ca", "DNS:edge.example")
    (directory / "passarguments").write_text(f"edge:{PASSWORD}\n")
    subprocess.run([program("mosquitto_passwd"), "-U", directory / "passarguments"], check=True)
    return directory


@pytest.fixture
def broker(program, tmp_path, keys):
    def make_broker(certificate=None, extra_settings=""):
        settings = f"allow_anonymous false\npassword_file {keys}/passarguments\n{extra_settings}\n"
        if certificate:
            settings += f"cafile {keys}/ca.crt\ncertfile {keys}/{certificate}.crt\nkeyfile {keys}/{certificate}.key\n"
        return Mosquitto(program("mosquitto"), tmp_path / "mosquitto", settings)

    return make_broker


@pytest.fixture
def connect(tmp_path, caplog):
    """A function that runs a connection until it subscribes or logs a warning, and returns (subscribed, log)."""
    caplog.set_level(logging.DEBUG)

    async def try_subscribe(settings):
        connection = MqttConnection(settings, "edge-1", ["sensors/+/wind"], lambda *_: None, lambda: None)
        task, deadline = asyncio.create_task(connection.run()), time.monotonic() + 30
        while not connection.subscribed and not any(record.levelno >= logging.WARNING for record in caplog.records):
            assert time.monotonic() < deadline
            await asyncio.sleep(0.01)
        subscribed = connection.subscribed
        task.cancel()
        connection.close()
        return subscribed

    def run_connection(port, mqtt_toml):
        (config := tmp_path / "config.toml").write_text(f"[mqtt]\nport = {port}\n{mqtt_toml}")
        settings = load_settings(config)
        subscribed = asyncio.run(try_subscribe(settings.mqtt))
        assert PASSWORD not in caplog.text + repr(settings) + settings.model_dump_json()
        return subscribed, caplog.text

    return run_connection


def test_a_broker_signed_by_the_ca_is_trusted(broker, connect, keys):
    with broker("broker") as tls:
        assert connect(tls.port, f'{LOGIN}ca_file = "{keys}/ca.crt"')[0]


@pytest.mark.parametrize(("ca_name", "is_trusted"), [("ca", True), ("other-ca", False)])
def test_websockets_use_tls(broker, connect, keys, ca_name, is_trusted):
    port = find_free_port()
    with broker("broker", f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"):
        wait_until(lambda: is_listening(port))
        assert connect(port, f'{LOGIN}transport = "websockets"\nca_file = "{keys}/{ca_name}.crt"')[0] == is_trusted


@pytest.mark.parametrize(
    ("certificate", "ca_toml", "cause"),
    [
        ("broker", 'ca_file = "{keys}/other-ca.crt"', "certificate in certificate chain|unable to get local issuer"),
        ("broker", "tls = true", "certificate in certificate chain|unable to get local issuer"),
        ("wrong-host", 'ca_file = "{keys}/ca.crt"', "certificate is not valid for '127.0.0.1'"),
    ],
    ids=["wrong CA", "the system's CAs", "wrong host"],
)
def test_an_unverified_broker_is_rejected_and_logged(broker, connect, keys, certificate, ca_toml, cause):
    with broker(certificate) as tls:
        subscribed, log = connect(tls.port, LOGIN + ca_toml.format(keys=keys))
    assert not subscribed
    assert re.search(f"127.0.0.1:{tls.port}.*certificate verify failed.*({cause})", log)


def test_tls_never_falls_back_to_plain_text(broker, connect, keys):
    with broker() as plain:
        subscribed, log = connect(plain.port, f'{LOGIN}ca_file = "{keys}/ca.crt"')
    assert not subscribed
    assert "cannot connect to the broker" in log


@pytest.mark.parametrize(("name", "accepted"), [("client", True), ("untrusted-client", False), (None, False)])
def test_a_broker_may_require_a_client_certificate(broker, connect, keys, name, accepted):
    client_toml = f'cert_file = "{keys}/{name}.crt"\nkey_file = "{keys}/{name}.key"' if name else ""
    with broker("broker", "require_certificate true\nuse_identity_as_username true") as tls:
        assert connect(tls.port, f'ca_file = "{keys}/ca.crt"\n{client_toml}')[0] == accepted


def test_the_password_may_come_from_the_environment(broker, connect, monkeypatch):
    monkeypatch.setenv("STREAMER_MQTT__PASSWORD", PASSWORD)
    with broker() as plain:
        assert connect(plain.port, 'username = "edge"')[0]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_refused_login_is_logged(broker, connect, protocol):
    with broker() as plain:
        subscribed, log = connect(plain.port, f'username = "edge"\npassword = "{PASSWORD}8"\nprotocol = "{protocol}"')
    assert not subscribed
    assert "the broker refused the login (edge): Not authorized" in log


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_refused_subscription_is_logged(program, connect, tmp_path, protocol):
    """Uses the dynamic security plugin, because an acl_file never rejects a subscription."""
    plugins = [*Path(program("mosquitto")).resolve().parents[1].glob("lib*/*/mosquitto_dynamic_security.so")]
    plugin = plugins[0] if plugins else program("mosquitto_dynamic_security.so")
    (rules := tmp_path / "rules.json").write_text(json.dumps({"defaultACLAccess": {"subscribe": False}}))
    settings = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {rules}"
    with Mosquitto(program("mosquitto"), tmp_path / "mosquitto", settings) as strict:
        subscribed, log = connect(strict.port, f'protocol = "{protocol}"')
    assert not subscribed
    assert "the broker refused the subscription to sensors/+/wind" in log


@pytest.mark.parametrize(
    "mqtt_toml",
    [f'password = "{PASSWORD}"', f'{LOGIN}port = "x"', f'pasword = "{PASSWORD}"', f'password = ["{PASSWORD}"]'],
)
def test_a_config_error_does_not_show_the_password(tmp_path, mqtt_toml):
    (config := tmp_path / "config.toml").write_text(f"[mqtt]\n{mqtt_toml}")
    with pytest.raises(UserError) as error:
        load_settings(config)
    assert PASSWORD not in str(error.value)


def test_the_daemon_leaks_no_password_and_connects_only_to_the_broker(program, broker, keys, tmp_path):
    (credentials := tmp_path / "credentials").mkdir()
    (credentials / "mqtt-password").write_text(f"{PASSWORD}\n")
    files = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}
    tables = 'username = "edge"\n' + "".join(f'{key} = "{keys / name}"\n' for key, name in files.items())
    tables += f'[log]\nlevel = "debug"\n[training]\nsteps = 5\n{WIND_GROUP_TOML}'
    trace_path = tmp_path / "strace.log"
    strace_command = [
        program("strace"),
        "-DDDf",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto,sendmsg",
        "-o",
        trace_path,
    ]

    def configure_credentials(client):
        client.username_pw_set("edge", PASSWORD)
        client.tls_set(*(str(keys / name) for name in files.values()))

    with broker("broker", "require_certificate true") as tls, Client(tls.port, prepare=configure_credentials) as client:
        daemon = Daemon(tmp_path / "daemon", tls.port, tables, {"CREDENTIALS_DIRECTORY": str(credentials)}, True)
        try:
            daemon.start(launcher=[*strace_command, *STREAMER_COMMAND])
            end = get_minute_start(0)
            readings = [{"time": end - 60 * n, "wind_speed": 8 + n % 7, "wind_direction": n % 9} for n in range(600)]
            client.publish("sensors/wt1/wind", readings[::-1])
            wait_until(lambda: client.get_payloads("/forecast"))
            http_responses = daemon.fetch_page("/") + daemon.fetch_page("/metrics")
            wait_until(lambda: "fine-tune" in daemon.log, 120, "the trainer")
            sockets = psutil.Process(daemon.process.pid).net_connections()
            post = urllib.request.Request(f"http://127.0.0.1:{daemon.metrics_port}/", b"")
            with pytest.raises(urllib.error.HTTPError, match="501"):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(post)
            assert daemon.stop() == 0
        finally:
            daemon.kill()

    assert [tuple(sock.laddr) for sock in sockets if sock.status == "LISTEN"] == [("127.0.0.1", daemon.metrics_port)]
    socket_calls = re.findall(
        r'(\w+)\(\d+, .*?sa_family=AF_INET6?, \w+=htons\((\d+)\).*?"(.*?)"', trace_path.read_text()
    )
    expected = {("bind", str(daemon.metrics_port), "127.0.0.1"), ("connect", str(tls.port), "127.0.0.1")}
    assert set(socket_calls) - {("bind", "0", "0.0.0.0")} == expected  # paho binds the local address before it connects
    stored = b"".join(path.read_bytes() for path in daemon.state_directory.iterdir())
    published = b"".join(message.payload for message in client.messages)
    assert PASSWORD.encode() not in (daemon.log + http_responses).encode() + stored + published
