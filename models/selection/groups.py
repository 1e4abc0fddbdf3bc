"""Stage 1: context groups. The first nine are the paper's Table 5."""

import re

from ...schema.features import STATISTICS

_RULES = {
    "log data rate": r"log_(messages|interval|present|topics)",
    "log data stats": r"log_",
    "packet traffic rate": r"network_(packets|interval|present|bytes)",
    "network multiplexing": r"network_(ports|protocols)",
    "address diversity": r"network_(ips|macs)",
    "fragmentation": r"network_fragment",
    "header flags": r"network_(tcp|ip)-flags",
    "timing control": r"network_(time-delta|ttl|window-size)",
    "size length": r"network_(packet-size|\w+-length|mss)",
    "identity": r"network_(arp|forged|impersonated|self-addressed|topic)",
    "young callers": r"network_young-(callers|served_)",
    "young traffic": r"network_young",
    "conversations": r"network_.*(served|requested|opens|resets|conversation|caller)",
    "protocol mix": r"network_",
}
_STATISTIC = re.compile(rf"[_ -]({'|'.join(STATISTICS)}|mean|std)$", re.IGNORECASE)


def context_group(name: str) -> str:
    """Of columns that are not ours, only the statistics of one quantity share a group."""
    matches = (group for group, rule in _RULES.items() if re.match(rule, name))
    return next(matches, _STATISTIC.sub("", name))
