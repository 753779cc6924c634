"""The messages by which Home Assistant discovers a station: see its page "MQTT Discovery"."""

import hashlib
import re
from typing import Any

DEFAULT_DISCOVERY = "homeassistant"

_LABEL = "{{ value_json.label or 'none of these' }}"


def slug(text: str) -> str:
    """Only the characters that ids may have. The digest keeps "a b" and "a/b" apart."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    return f"{re.sub('[^a-zA-Z0-9]+', '_', text)[:32]}_{digest}"


class Discovery:
    """Names appear only as plain values, never in a template."""

    def __init__(self, discovery_prefix: str, prefix: str) -> None:
        self._root, self._prefix, self._node = discovery_prefix, prefix, slug(prefix)

    def messages(self, regions: dict[str, str], finds: bool) -> dict[str, dict[str, Any] | None]:
        """By topic; None removes an entity. `regions` are names with their state topics."""
        objects = f"{self._prefix}/object"
        last = self._entity("last_object", "Last object", objects, _LABEL)
        each = self._entity(
            "object", "Object", objects, "{{ dict(value_json, event_type='object') | tojson }}"
        )
        last |= {"json_attributes_topic": objects, "force_update": True}
        each |= {"event_types": ["object"]}
        messages = {
            self._topic("sensor", "last_object"): last if finds else None,
            self._topic("event", "object"): each if finds else None,
        }
        for name, topic in regions.items():
            sensor = self._entity(slug(name), name, topic, _LABEL)
            messages[self.region_topic(name)] = sensor | {"json_attributes_topic": topic}
        return messages

    def region_topic(self, name: str) -> str:
        return self._topic("sensor", slug(name))

    def _topic(self, component: str, key: str) -> str:
        return f"{self._root}/{component}/{self._node}/{key}/config"

    def _entity(self, key: str, name: str, topic: str, template: str) -> dict[str, Any]:
        camera = {
            "topic": f"{self._prefix}/camera",
            "value_template": "{{ 'online' if value_json.connected else 'offline' }}",
        }
        return {
            "name": name,
            "unique_id": f"{self._node}_{key}",
            "state_topic": topic,
            "value_template": template,
            "availability": [{"topic": f"{self._prefix}/status"}, camera],
            "availability_mode": "all",
            "device": {"identifiers": [self._node], "name": self._prefix, "model": "edge-cl"},
            "origin": {"name": "edge-cl"},
        }
