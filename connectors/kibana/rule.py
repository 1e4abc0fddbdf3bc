"""The detection rule that makes one alert of each live incident.

Kibana derives an alert's id from the rule and the document's index and id, and never makes an id
twice. So neither a rewritten incident nor a long look back repeats an alert.
"""

from uuid import NAMESPACE_OID, uuid5

from ...schema.documents import INCIDENTS, SEVERITIES
from ..elasticsearch import index_name
from .lens import Json


def detection_rule(prefix: str) -> Json:
    index = index_name(prefix, INCIDENTS)
    return {
        "rule_id": str(uuid5(NAMESPACE_OID, index)),
        "name": f"Plant network incident ({prefix})",
        "description": "An attack, an anomaly, a new device or a dead feed. Replays are left out.",
        "author": ["cpsnet"],
        "tags": ["cpsnet", "ICS"],
        "enabled": True,
        "type": "query",
        "language": "kuery",
        "index": [f"{index}-*"],
        "query": "event.kind:alert and cpsnet.replay:false and not cpsnet.closure:suppressed",
        # By arrival, since after an outage incidents come hours later than their own time.
        "timestamp_override": "event.ingested",
        "interval": "1m",
        "from": "now-24h",  # after an outage of its own, Kibana makes up only four intervals
        "to": "now+1h",  # an open incident is stamped anew each window, by a clock that may be fast
        "max_signals": 1000,
        "rule_name_override": "message",
        "severity": "medium",
        "severity_mapping": [
            {"field": "cpsnet.level", "operator": "equals", "value": level, "severity": level}
            for level in SEVERITIES
        ],
        "risk_score": SEVERITIES["medium"],
        "risk_score_mapping": [{"field": "event.severity", "operator": "equals", "value": ""}],
        "investigation_fields": {
            "field_names": [
                "observer.name",
                "cpsnet.cause",
                "cpsnet.targets",
                "cpsnet.sources",
                "cpsnet.wireshark_filter",
            ]
        },
    }
