"""The inventory as a CSV file: read as people keep it, and written for them to fill in."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from ipaddress import ip_address, ip_interface, summarize_address_range
from pathlib import Path

from ..schema.addresses import GROUP_MAC_BIT, mac_number, mac_text
from ..schema.errors import InputError
from ..schema.inventory import Inventory, InventoryEntry
from ..schema.limits import MAX_DEVICES
from ..schema.windows import OVERFLOW_DEVICE, Device
from .files import Source, rereadable
from .folders import find_sources
from .sheets import Sheet, as_text, require_text

_HEADINGS = {
    heading: column
    for column, headings in {
        "name": "device_name, name, device, hostname, host, asset name, asset",
        "macs": "mac, macs, mac address, mac addresses, mac addr, device_mac, hardware address, "
        "physical address",
        "networks": "ip, ips, ip address, ip addresses, ip addr, device_ip, ipv4, ipv4 address, "
        "ip range, address, network, subnet, cidr",
        "ipv6": "ipv6, ipv6 address",
        "main_topic": "main_topic",
        "topics": "topics, topic, mqtt topics, mqtt topic, topic filter",
        "role": "role",
    }.items()
    for heading in headings.split(", ")
}
_NOTHING = frozenset({"", "-", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "none", "null"})
_NO_ADDRESS = _NOTHING | {"dhcp", "dynamic", "unknown", "tbd"}
_MAC_FORMS = re.compile(
    r"[0-9a-f]{1,2}(?:[:. -][0-9a-f]{1,2}){5}|[0-9a-f]{4}(?:[:. -][0-9a-f]{4}){2}"
    r"|[0-9a-f]{6}[:-]?[0-9a-f]{6}"
)


def parse_mac(text: str) -> str | None:
    """Any usual spelling, as `mac_text` writes it: empty for all zeros, None if it is no MAC."""
    text = text.strip().lower().removeprefix("0x")
    if not _MAC_FORMS.fullmatch(text):
        return None
    groups = re.split("[:. -]", text)
    return mac_text(int("".join(group.zfill(12 // len(groups)) for group in groups), 16))


def is_address(text: str) -> bool:
    try:
        return bool(parse_mac(text) or ip_address(text))
    except ValueError:
        return False


def read_inventory(path: Path) -> Inventory:
    sources = [] if path.is_dir() else list(find_sources([path]))
    if len(sources) != 1:
        raise InputError(f"{path}: an inventory is one CSV file")
    return inventory_of(rereadable(sources[0]))


def is_inventory(source: Source) -> bool:
    return Sheet.find(source, _HEADINGS, _suffices) is not None


def inventory_of(source: Source) -> Inventory:
    """Rows with one name are one device, as for a host with two interfaces."""
    require_text(source)
    sheet = Sheet.find(source, _HEADINGS, _suffices)
    if sheet is None:
        raise InputError(
            f"{source.name}: an inventory needs a row of headings with device_name and "
            "at least one of mac, ip and topics"
        )
    entries: dict[str, InventoryEntry] = {}
    for row in sheet.rows():
        try:
            entry = _entry(row)
        except ValueError as error:
            raise sheet.error(error) from None
        if entry:
            entries[entry.name] = _merged(entries.get(entry.name, entry), entry)
        if len(entries) > MAX_DEVICES:
            raise sheet.error(f"over {MAX_DEVICES:,} devices; split the site in two")
    _require_one_owner(source, entries.values())
    return tuple(entries.values())


def write_inventory(
    devices: Iterable[Device],
    topics: Mapping[str, Sequence[str]],
    path: Path,
    known: Inventory = (),
) -> None:
    """`topics` are by device name, the main one first. Entries of `known` are kept whole."""
    entries = {entry.name: entry for entry in known}
    latest = {device.name: device for device in devices if device.origin != "overflow"}
    macs = {mac for entry in known for mac in entry.macs}
    networks = {network for entry in known for network in entry.networks}
    taken = {topic for entry in known for topic in entry.topics}
    # A host behind a router is its IP address, so it has first call on it.
    for device in sorted(latest.values(), key=lambda device: (device.origin != "ip", device.name)):
        if device.name not in entries:
            entries[device.name] = InventoryEntry(
                device.name,
                _claim([device.mac] if device.origin != "ip" else [], macs),
                _claim([device.ip], networks),
                _claim(filter(_is_literal, topics.get(device.name, ())), taken),
            )
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)  # some locales split cells at `;`
        writer.writerow(("device_name", "mac", "ip", "main_topic", "topics", "role"))
        for entry in entries.values():
            lists = (entry.macs, entry.networks, entry.topics[:1], entry.topics[1:])
            writer.writerow(map(as_text, (entry.name, *map("; ".join, lists), entry.role)))


def _claim(values: Iterable[str], taken: set[str]) -> tuple[str, ...]:
    free = tuple(value for value in dict.fromkeys(values) if value and value not in taken)
    taken.update(free)
    return free


def _is_literal(topic: str) -> bool:
    """Whether a topic from the network would read back as itself, and not as a list or a filter."""
    return _items(topic, _NOTHING) == [topic] and not re.search("[+#]", topic)


def _suffices(columns: Collection[str]) -> bool:
    return len(set(columns) - {"role"}) >= 2


def _entry(row: Mapping[str, str]) -> InventoryEntry | None:
    name = " ".join(row.get("name", "").split())
    if next(iter(row.values()), "").startswith("#"):  # a comment, or a device switched off
        return None
    macs = [_mac(item) for item in _addresses(row.get("macs", ""))]
    ranges = re.sub(
        r"\s*([-\u2013/])\s*", r"\1", f"{row.get('networks', '')};{row.get('ipv6', '')}"
    )
    networks = [network for item in _addresses(ranges) for network in _networks(item)]
    topics = _items(f"{row.get('main_topic', '')};{row.get('topics', '')}", _NOTHING)
    for topic in topics:
        if not re.fullmatch(r"(?:(?:\+|[^/+#]*)/)*(?:\+|#|[^/+#]*)", topic):
            raise ValueError(
                f"{topic[:80]!r} is no MQTT topic filter: + stands for one whole level, "
                "and # for all the last ones"
            )
    if not (any(macs) or networks or topics):
        return None  # a subheading or a note: nothing could ever match it
    if name == OVERFLOW_DEVICE:
        raise ValueError(f"the name {name!r} is reserved; choose another")
    name = name or next(filter(None, (*macs, *networks, *topics)))
    role = row.get("role", "").lower()
    return InventoryEntry(name, tuple(filter(None, macs)), tuple(networks), tuple(topics), role)


def _items(cell: str, blanks: Collection[str]) -> list[str]:
    items = (item.strip() for item in re.split(r"[,;|\r\n]", cell))
    return [item for item in items if item.lower() not in blanks]


def _addresses(cell: str) -> list[str]:
    """Spaces part addresses too, unless they are how one MAC address is spelt."""
    items = _items(cell, _NO_ADDRESS)
    return [part for item in items for part in ([item] if parse_mac(item) else item.split())]


def _mac(text: str) -> str:
    mac = parse_mac(text)
    if mac is None:
        raise ValueError(
            f"{text[:80]!r} is no MAC address; write it as 00:11:22:aa:bb:cc, in a text column"
        )
    if mac_number(mac) & GROUP_MAC_BIT:
        raise ValueError(f"{text!r} is a broadcast or multicast address, which no device has")
    return mac


def _networks(text: str) -> list[str]:
    """An address, `10.0.0.0/24`, `10.0.0.*`, `10.0.0.5-10.0.0.9` or `10.0.0.5-9`."""
    plain = re.sub(r"\b0+(?=\d)", "", text) if ":" not in text else text  # 010.000.000.005
    try:
        if "*" in plain and re.fullmatch(r"[\d.]+(?:\.\*)+", plain):
            plain = f"{plain.replace('*', '0')}-{plain.replace('*', '255')}"
        first, *last = re.split("[-\u2013]", plain, maxsplit=1)
        if last:
            end = f"{first.rpartition('.')[0]}.{last[0]}" if last[0].isdigit() else last[0]
            found = list(summarize_address_range(ip_address(first), ip_address(end)))
        else:
            # With host bits set, as `ip addr` prints it, it is one address and its netmask.
            interface = ip_interface(plain)
            is_range = interface.ip == interface.network.network_address
            found = [interface.network if is_range else ip_interface(interface.ip).network]
    except (ValueError, TypeError):
        raise ValueError(
            f"{text[:80]!r} is no IP address or range; write 10.0.0.5, 10.0.0.0/24 or "
            "10.0.0.5-10.0.0.9, in a text column"
        ) from None
    return [str(n.network_address if n.num_addresses == 1 else n) for n in found]


def _merged(old: InventoryEntry, new: InventoryEntry) -> InventoryEntry:
    pairs = (old.macs + new.macs, old.networks + new.networks, old.topics + new.topics)
    macs, networks, topics = (tuple(dict.fromkeys(values)) for values in pairs)
    return InventoryEntry(old.name, macs, networks, topics, old.role or new.role)


def _require_one_owner(source: Source, entries: Collection[InventoryEntry]) -> None:
    """Devices may share a topic, and an IP address if their MAC addresses tell them apart."""
    owners: dict[str, str] = {}
    for entry in entries:
        for address in entry.macs or entry.networks:
            if owners.setdefault(address, entry.name) != entry.name:
                raise InputError(
                    f"{source.name}: {owners[address]!r} and {entry.name!r} both have the address "
                    f"{address}; keep it for one (hosts behind a router need only their IP address)"
                )
