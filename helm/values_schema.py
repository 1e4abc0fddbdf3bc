"""Writes values.schema.json from values.yaml and the settings: `python -m helm.values_schema`.

A key that values.yaml lacks is refused, except in the maps and lists that it leaves empty.
"""

import json
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from cpsnet.schema.settings import Settings

CHART = Path(__file__).parent
Schema = dict[str, Any]

_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_TEXTS = {"type": "array", "items": {"type": "string"}}
_LABELS = {"type": "object", "additionalProperties": {"type": "string"}}
_QUANTITIES = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
_URL = {"type": "string", "pattern": "^(https?://[^@]+)?$"}
_PORT = {"type": "integer", "minimum": 1024, "maximum": 65535}

# The settings that values of their own stand for.
_MIRRORED = {
    "kafka.bootstrapServers": "kafka.bootstrap_servers",
    "kafka.topicPrefix": "kafka.topic_prefix",
    "kafka.saslMechanism": "kafka.sasl_mechanism",
    "elasticsearch.indexPrefix": "elasticsearch.index_prefix",
    "filebeat.topics": "filebeat.topics",
    "retention.diagnosesDays": "retention.diagnoses_days",
    "retention.incidentsDays": "retention.incidents_days",
    "sites.name": "sites.name",
    "sites.readingsFrom": "sites.readings_from",
}
# What `settings` may hold: all that has no value of its own, and is no secret.
_PASSED_THROUGH = {
    "kafka": ("replication_factor", "retention_hours", "session_timeout_s"),
    "service": ("feed_silence_s", "checkpoint_interval_s", "stall_s", "log_level", "log_format"),
}


def values_schema() -> str:
    values = yaml.safe_load((CHART / "values.yaml").read_text("utf-8"))
    model = Settings.model_json_schema()
    settings = _plain(model, model["$defs"])
    sections = {
        section: _closed({name: _at(settings, f"{section}.{name}") for name in names})
        for section, names in _PASSED_THROUGH.items()
    }
    site_tap = {key: values["tap"][key] for key in ("enabled", "interface", "filter")}
    special = {path: _at(settings, setting) for path, setting in _MIRRORED.items()}
    special["kafka.bootstrapServers"] = {
        "anyOf": [{"const": ""}, special["kafka.bootstrapServers"]]
    }
    special |= {
        "settings": _closed(sections | {"detection": _at(settings, "detection")}),
        "sites.tap": _like(site_tap | {"nodeSelector": {}}, "tap", {"nodeSelector": _LABELS}),
        "resources": _closed({"requests": _QUANTITIES, "limits": _QUANTITIES}),
        "podSecurityContext": {"type": "object"},
        "pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
        "replicas": {"type": "integer", "minimum": 0},
        "threads": {"type": "integer", "minimum": 1},
        "port": _PORT,
        "args": {"type": "array", "items": {"type": ["string", "number"]}, "minItems": 1},
        "pullSecrets": _TEXTS,
        **dict.fromkeys(("url", "publicUrl"), _URL),
        **dict.fromkeys(("nodeSelector", "labels"), _LABELS),
    }
    schema = _like(values, "", special)
    # A parent chart always passes the first, and its condition reads the second.
    schema["properties"] |= {"global": {"type": "object"}, "enabled": {"type": "boolean"}}
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return json.dumps(draft | schema, indent=1) + "\n"


def _like(value: Any, path: str, special: dict[str, Schema]) -> Schema:
    """The schema of values shaped like this one. `special` goes by whole path, or by last key."""
    if given := special.get(path) or special.get(path.rpartition(".")[2]):
        return given
    if value and isinstance(value, dict):
        return _closed({k: _like(v, f"{path}.{k}".lstrip("."), special) for k, v in value.items()})
    if value and isinstance(value, list):
        return {"type": "array", "items": _like(value[0], path, special), "minItems": 1}
    return {"type": _TYPES[type(value)]}


def _closed(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _at(schema: Schema, path: str) -> Schema:
    return reduce(lambda at, key: at.get("items", at)["properties"][key], path.split("."), schema)


def _plain(schema: Any, definitions: dict[str, Schema]) -> Any:
    """With its references put in place, and without what is only for readers."""
    if isinstance(schema, list):
        return [_plain(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    dropped = ("title", "description", "default", "$defs")
    return {key: _plain(each, definitions) for key, each in schema.items() if key not in dropped}


if __name__ == "__main__":
    (CHART / "values.schema.json").write_text(values_schema(), "utf-8")
