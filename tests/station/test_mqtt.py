"""Publishing to a real broker."""

import json
import re
import subprocess

import jinja2
import pytest
from station_scenes import Film, block, finding, knowing_blocks

from benchmarks.rig import MOSQUITTO, Command, MjpegCamera, Mosquitto, Subscriber, eventually, plain
from edge_cl import BadArgument
from edge_cl.station import Layout, Station
from edge_cl.station.mqtt import Broker, BrokerError, Publisher

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")

ODD = "a/+# {{ é }}"
ODD_TOPIC = "line/3/state/a%2F%2B%23%20%7B%7B%20%C3%A9%20%7D%7D"
SLOT = (50 / 640, 50 / 480, 190 / 640, 190 / 480)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def learner(tiny, path):
    return knowing_blocks(tiny, path)


def retained(broker):
    with Subscriber(broker) as late:
        late.client.publish("end", "end")
        eventually(lambda: late.on("end"))
        return {m.topic: m.payload.decode() for m in late.messages if m.retain}


def test_objects_wait_for_a_broker_that_is_away(broker, learner, caplog):
    film = finding(learner)
    broker.stop()
    with Publisher(film.station, f"{broker.url}/line/3/") as publisher:
        film.across(block("red"))
        with publisher._lock:  # or it could reconnect before there is a subscriber
            broker.start()
            subscriber = Subscriber(broker)
        with subscriber:
            film.across(block("yellow"))
            eventually(lambda: len(subscriber.on("line/3/object")) == 2)
    assert list(map(json.loads, subscriber.on("line/3/object"))) == film.events
    assert (caplog.text.count("no broker"), caplog.text.count("is back")) == (1, 1)
    assert "line/3/object" not in retained(broker)
    assert retained(broker)["line/3/status"] == "offline"


def test_states_are_retained_again_after_a_restart_and_cleared_with_their_region(broker, learner):
    film = Film(Station(learner, Layout("regions", {ODD: SLOT})))
    with Publisher(film.station, f"{broker.url}/line/3"):
        film.show((block("red"), 60, 60), frames=8)
        broker.stop()
        film.show((block("blue"), 60, 60), frames=8)
        broker.start()
        eventually(lambda: retained(broker).get("line/3/status") == "online")
        assert json.loads(retained(broker)[ODD_TOPIC]) == film.events[-1]
        assert film.events[-1]["label"] == "blue"
        film.station.set_layout(Layout("regions"))
        eventually(lambda: set(retained(broker)) == {"line/3/status", "line/3/camera"})


@pytest.mark.parametrize("mode", ["regions", "find"])
def test_home_assistant_can_read_what_is_announced(broker, learner, mode):
    learner.rename("red", '{{ 1 }} "x"')
    film = Film(Station(learner, Layout(mode, {ODD: SLOT})))
    with Subscriber(broker) as subscriber, Publisher(film.station, f"{broker.url}/line/3"):
        film.show(frames=10)
        film.show((block("red"), 60, 60), frames=8)
        eventually(lambda: any(b"{{ 1 }}" in m.payload for m in subscriber.messages))
        configs = {t: json.loads(m) for t, m in retained(broker).items() if t.endswith("/config")}

        def value(topic, template="{{ value }}"):
            text = subscriber.on(topic)[-1]
            parsed = json.loads(text) if text.startswith("{") else None
            return jinja2.Template(template).render(value=text, value_json=parsed)

        assert len({config["unique_id"] for config in configs.values()}) == 1 + (mode == "find")
        for topic, config in configs.items():
            assert re.fullmatch(r"homeassistant/(sensor|event)(/[a-zA-Z0-9_-]+){2}/config", topic)
            assert config["device"]["identifiers"]
            assert [value(*entry.values()) for entry in config["availability"]] == ["online"] * 2
            shown = value(config["state_topic"], config["value_template"])
            if "/event/" in topic:
                assert json.loads(shown)["event_type"] in config["event_types"]
                shown = json.loads(shown)["label"]
            assert shown == '{{ 1 }} "x"'


def test_the_last_will_tells_of_a_killed_station(broker, learner, path):
    with (
        MjpegCamera(plain((9, 9, 9))) as camera,
        Subscriber(broker) as subscriber,
        Command("station", path, "--source", camera.url, "--mqtt", broker.url) as station,
    ):
        eventually(lambda: subscriber.on("edge-cl/state/frame"))
        station.process.kill()
        eventually(lambda: subscriber.on("edge-cl/status") == ["online", "offline"])


def test_passwords_and_certificates_are_checked(tmp_path, learner):
    key, certificate, passwords = (tmp_path / name for name in ("key", "certificate", "passwords"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "line", "p@ss/word"], check=True)
    settings = f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"
    station = Station(learner)
    with Mosquitto(tmp_path, *settings) as broker:
        address = f"127.0.0.1:{broker.port}"
        with pytest.raises(BrokerError, match="certificate verify failed"):
            Publisher(station, f"mqtts://line@{address}", password="p@ss/word")
        with pytest.raises(BrokerError, match="not authorized"):
            Publisher(station, f"mqtts://line:wrong@{address}", ca_file=certificate)
        for user, password in (("line", "p@ss/word"), ("line:p%40ss%2Fword", None)):
            url = f"mqtts://{user}@{address}"
            with Publisher(station, url, password=password, ca_file=certificate) as publisher:
                assert publisher.connected
    assert station.listeners == []


@pytest.mark.parametrize(
    "url",
    [
        "broker.test",
        "http://a:secret@b",
        "mqtt://a:1/secret@b",
        "mqtt://a:secret@b/#",
        "mqtt://b/+",
    ],
)
def test_a_bad_address_is_refused_without_its_password(url):
    with pytest.raises(BadArgument) as refusal:
        Broker.parse(url)
    assert "secret" not in str(refusal.value)
