"""Events to an MQTT broker. Nothing that comes from the broker reaches the station."""

import json
import logging
import re
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ..errors import BadArgument, EdgeCLError
from .home_assistant import DEFAULT_DISCOVERY, Discovery, slug
from .station import Station
from .watchers import Event

log = logging.getLogger(__package__)

DEFAULT_PREFIX = "edge-cl"
MAX_QUEUED = 1000  # objects that wait for a broker that is away
KEEPALIVE_S = 15
WAIT_S = 5.0
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class BrokerError(EdgeCLError):
    """The broker refuses this client, or cannot be trusted."""


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    prefix: str
    tls: bool
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Errors do not repeat the address, since it may hold a password."""
        form = BadArgument(
            "write the broker as mqtt://[USER[:PASSWORD]@]HOST[:PORT][/PREFIX], or with mqtts:// "
            "for TLS; in a password, write / ? # as %2F %3F %23"
        )
        try:
            parts = urlsplit(url.strip())
            host, port = parts.hostname, parts.port
            (host or "").encode("idna")
        except ValueError:
            raise form from None
        if parts.scheme not in _PORTS or not host or re.search("[?#]", url) or "@" in parts.path:
            raise form
        return cls(
            host,
            port or _PORTS[parts.scheme],
            clean_prefix(unquote(parts.path).strip("/") or DEFAULT_PREFIX),
            parts.scheme == "mqtts",
            parts.username and unquote(parts.username),
            parts.password and unquote(parts.password),
        )


def clean_prefix(prefix: str) -> str:
    if not (re.fullmatch(r"[^$+#][^+#]{0,199}", prefix) and prefix.isprintable()):
        raise BadArgument(f"a topic prefix has no + or #, and no $ at its start: {prefix!r:.80}")
    return prefix


class Publisher:
    """Publishes a station's events from its creation until `close`, and never makes it wait.

    A wrong password or certificate is an error at once. A broker that is away is waited for.
    """

    def __init__(
        self,
        station: Station,
        url: str,
        *,
        password: str | None = None,
        ca_file: Path | None = None,
        discovery: str | None = DEFAULT_DISCOVERY,
    ) -> None:
        broker = Broker.parse(url)
        self._station, self._prefix = station, broker.prefix
        self._name = f"{broker.host}:{broker.port}"
        self._discovery = Discovery(clean_prefix(discovery), broker.prefix) if discovery else None
        self._states: dict[str, Event] = {}
        self._camera: Event = {"event": "camera", "connected": station.connected}
        self._lock = threading.RLock()
        self._dropped = 0
        self._fault: str | None = None
        self._refused = False
        self._tried = threading.Event()
        self._client = client = _client(broker, password, ca_file)
        client.will_set(f"{self._prefix}/status", "offline", qos=1, retain=True)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_disconnect = lambda *_: self._lose("the connection was closed")
        try:
            client.connect(broker.host, broker.port, KEEPALIVE_S)
        except ssl.SSLError as error:
            raise BrokerError(f"no TLS with the broker at {self._name}: {error}") from error
        except OSError as error:
            self._lose(error.strerror or str(error))
            client.connect_async(broker.host, broker.port, KEEPALIVE_S)
        station.listeners.append(self._publish)
        client.loop_start()
        self._tried.wait(WAIT_S)
        if self._refused:
            fault = self._fault
            self.close()
            raise BrokerError(f"the broker at {self._name} refuses: {fault}")

    @property
    def connected(self) -> bool:
        return self._client.is_connected()

    def close(self) -> None:
        self._station.listeners.remove(self._publish)
        # A broker acknowledges in order, so this one vouches for all before it.
        goodbye = self._client.publish(f"{self._prefix}/status", "offline", qos=1, retain=True)
        with suppress(RuntimeError, ValueError):  # not connected; the queue is full
            goodbye.wait_for_publish(WAIT_S)
        if self._fault and not self._refused:
            log.warning("the last events did not reach the broker at %s", self._name)
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _publish(self, event: Event) -> None:
        with self._lock:
            if event["event"] == "object":
                sent = self._client.publish(f"{self._prefix}/object", json.dumps(event), qos=1)
                if sent.rc == paho.MQTT_ERR_QUEUE_SIZE:
                    if not self._dropped:
                        log.warning("%d events wait for the broker; dropping more", MAX_QUEUED)
                    self._dropped += 1
            elif event["event"] == "state":
                self._states[event["region"]] = event
                self._retain(self._state_topic(event["region"]), event)
            elif event["event"] == "camera":
                self._camera = event
                self._retain(f"{self._prefix}/camera", event)
            else:
                self._states = {}
                self._announce()

    def _announce(self) -> None:
        """All that the broker should retain."""
        regions = {name: self._state_topic(name) for name in self._station.regions}
        if self._discovery:
            finds = self._station.layout.mode == "find"
            for topic, config in self._discovery.messages(regions, finds).items():
                self._retain(topic, config)
        for name, event in self._states.items():
            self._retain(self._state_topic(name), event)
        self._retain(f"{self._prefix}/camera", self._camera)
        self._retain(f"{self._prefix}/status", "online")
        # The broker answers with the states that it retains, those of deleted regions too.
        self._client.subscribe(f"{self._prefix}/state/+")

    def _retain(self, topic: str, message: dict[str, Any] | str | None) -> None:
        """At QoS 0: after a reconnection, a queued old value would follow the announced new one."""
        text = json.dumps(message) if isinstance(message, dict) else message
        self._client.publish(topic, text, retain=True)

    def _state_topic(self, region: str) -> str:
        return f"{self._prefix}/state/{quote(region, safe='')}"

    def _on_connect(
        self, _client: object, _data: object, _flags: object, reason: ReasonCode, _: object
    ) -> None:
        if reason.is_failure:
            self._refused = reason != "Server unavailable"
            self._lose(str(reason).lower())
            return
        if self._fault:
            log.warning("the broker at %s is back", self._name)
        with self._lock:
            self._fault, self._refused, self._dropped = None, False, 0
            self._announce()
        self._tried.set()

    def _on_message(self, _client: object, _data: object, message: paho.MQTTMessage) -> None:
        region = unquote(message.topic.rpartition("/")[2])
        with self._lock:
            if message.retain and region not in self._station.regions:
                self._retain(message.topic, None)
                if self._discovery:
                    self._retain(self._discovery.region_topic(region), None)

    def _lose(self, fault: str) -> None:
        if not self._fault:
            self._fault = fault
            if self._tried.is_set() or not self._refused:
                log.warning("no broker at %s: %s; trying again", self._name, fault)
        self._tried.set()


def _client(broker: Broker, password: str | None, ca_file: Path | None) -> paho.Client:
    # With the same id, a new connection ends a dead one before its last will can come late.
    name = slug(f"{socket.gethostname()} {broker.prefix}")
    client = paho.Client(CallbackAPIVersion.VERSION2, f"edge-cl-{name}")
    client.max_queued_messages_set(MAX_QUEUED)
    client.reconnect_delay_set(1, 8)
    if broker.user:
        client.username_pw_set(broker.user, broker.password or password)
    elif password:
        raise BadArgument("a password needs a user: write the broker as mqtt://USER@HOST")
    if broker.tls:
        try:
            client.tls_set_context(ssl.create_default_context(cafile=ca_file))
        except OSError as error:
            raise BadArgument(f"cannot read certificates from {str(ca_file)!r}: {error}") from error
    elif ca_file:
        raise BadArgument("a certificate is for TLS: write the broker as mqtts://HOST")
    return client
