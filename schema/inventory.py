"""The devices that the user has named."""

from msgspec import Struct


class InventoryEntry(Struct, frozen=True):
    name: str
    macs: tuple[str, ...] = ()  # as `mac_text` writes them
    networks: tuple[str, ...] = ()  # IP addresses, or ranges in CIDR form
    topics: tuple[str, ...] = ()  # MQTT topic filters; the first is the main topic
    role: str = ""  # for people and ground truth only: no model or baseline may read it


Inventory = tuple[InventoryEntry, ...]


def topic_matches(topic_filter: str, topic: str) -> bool:
    """MQTT's wildcards: `+` is one level, and a last `#` is any number of them."""
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted.pop()
        levels = levels[: len(wanted)]
    return len(wanted) == len(levels) and all(
        part in ("+", level) for part, level in zip(wanted, levels, strict=True)
    )
