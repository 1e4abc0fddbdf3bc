"""Finds our daily indices that have grown old.

Age counts from an index's creation, not from the date in its name, so a replay of last year
stays as long as today's results do.
"""

import re

from ..schema.documents import DIAGNOSES, INCIDENTS
from ..schema.kibana_settings import RetentionSettings
from .elasticsearch import SearchServer

_DAY_S = 86_400


def expired_indices(server: SearchServer, retention: RetentionSettings, now_s: float) -> list[str]:
    expired = []
    for kind, days in (
        (DIAGNOSES, retention.diagnoses_days),
        (INCIDENTS, retention.incidents_days),
    ):
        name = server.index_name(kind)
        # The wildcard also finds copies that people have made, such as a restored snapshot.
        ours = re.compile(re.escape(name) + r"-\d{4}\.\d{2}\.\d{2}")
        dates = f"/{name}-*/_settings/index.creation_date?expand_wildcards=open,closed"
        for index, found in server.call("GET", dates).items():
            created_s = int(found["settings"]["index"]["creation_date"]) / 1000
            if ours.fullmatch(index) and now_s - created_s >= days * _DAY_S:
                expired.append(index)
    return sorted(expired)
