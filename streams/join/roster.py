"""Finds a window's row by name, address or topic, as the devices stood in that window."""

from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address, ip_network

from ...schema.inventory import Inventory, topic_matches
from ...schema.windows import Device


class Roster:
    def __init__(self, devices: Sequence[Device], inventory: Inventory) -> None:
        self.devices, self.inventory = devices, inventory
        self.by_name = {device.name: row for row, device in enumerate(devices)}
        listed = [(self.by_name[e.name], e) for e in inventory if e.name in self.by_name]
        self._by_mac = {mac: row for row, entry in listed for mac in entry.macs}
        self._by_mac |= {device.mac: row for row, device in enumerate(devices) if device.mac}
        self._by_ip = {device.ip: row for row, device in enumerate(devices) if device.ip}
        self._networks = sorted(
            ((ip_network(text, strict=False), row) for row, e in listed for text in e.networks),
            key=lambda pair: pair[0].num_addresses,
        )
        self._filters: dict[str, set[int]] = {}
        for row, entry in listed:
            for topic_filter in entry.topics:
                self._filters.setdefault(topic_filter, set()).add(row)
        self._wildcards = [text for text in self._filters if "+" in text or "#" in text]
        self.main_topics = {row: entry.topics[0] for row, entry in listed if entry.topics}
        self.by_address = lru_cache(1 << 16)(self._by_address)
        self.by_topic = lru_cache(1 << 16)(self._by_topic)

    def _by_address(self, mac: str, ip: str) -> int | None:
        """The IP address comes first, since the MAC address may be a router's."""
        row = self._by_ip.get(ip)
        if row is None and self._networks:
            try:
                address = ip_address(ip)
                row = next((row for network, row in self._networks if address in network), None)
            except ValueError:
                pass
        return self._by_mac.get(mac) if row is None else row

    def _by_topic(self, topic: str) -> int | None:
        """The one inventory entry that names the topic, or else the one that matches it."""
        rows = self._filters.get(topic) or {
            row
            for text in self._wildcards
            if topic_matches(text, topic)
            for row in self._filters[text]
        }
        return next(iter(rows)) if len(rows) == 1 else None
