"""A site's devices: the inventory's, then those that the traffic shows.

Devices are discovered from a whole stretch of packets before any of them is counted, so the
result does not depend on their order. Rows are only added while a window is open.
"""

from collections.abc import Sequence
from functools import cached_property
from ipaddress import ip_network

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from ...schema.addresses import ip_text, ip_words, mac_number, mac_text
from ...schema.inventory import Inventory, InventoryEntry
from ...schema.limits import DEVICE_IDLE_WINDOWS, MAX_DEVICES
from ...schema.windows import NO_DEVICE, OVERFLOW_DEVICE, Device
from .addresses import HIGH, LOW, MAC_SPACE, VACANT, VALUE, address_table, file_addresses
from .kernels import mix
from .probation import Probation
from .survey import CLAIM, NEWCOMER, OWNERS, SPEAKS_FOR, Lookup, find_owners, survey

_LEASE_WINDOWS = 360  # after an hour's silence, a discovered device's address may be another's
_MOST_SIGHTINGS = 16_000
_MOST_MACS_IN_A_RANGE = 1024


class Host(Struct):
    device: Device
    macs: list[str] = []
    networks: list[str] = []  # fixed, beside `device.ip`, which moves
    on_link: bool = False
    last_sent: int = 0  # a window

    @property
    def spans_range(self) -> bool:
        return any(ip_network(network, strict=False).num_addresses > 1 for network in self.networks)


class Directory(Struct, dict=True):
    inventory: Inventory = ()
    hosts: list[Host] = []
    window: int = 0
    new_macs: Probation = field(default_factory=Probation)
    new_ips: Probation = field(default_factory=Probation)

    @cached_property
    def devices(self) -> list[Device]:
        """A new list after each change, so that sealed windows can share it."""
        return [host.device for host in self.hosts]

    @cached_property
    def lookup(self) -> Lookup:
        exact, ranges = [], []
        for row, host in enumerate(self.hosts):
            exact += [(MAC_SPACE, mac_number(mac), row) for mac in host.macs]
            exact += [(*ip_words(host.device.ip), row)] if host.device.ip else []
            for network in (ip_network(text, strict=False) for text in host.networks):
                words = ip_words(network.network_address)
                free_bits = network.max_prefixlen - network.prefixlen
                masks = (-1 << max(free_bits - 64, 0), -1 << free_bits)
                if free_bits:
                    ranges.append((free_bits, *words, *(m * (m >= -1 << 63) for m in masks), row))
                else:
                    exact.append((*words, row))
        addresses = address_table(8 * len(exact))  # sparse, so that a probe is seldom mispredicted
        file_addresses(addresses, np.array(exact, np.int64).reshape(-1, 3))
        origins = [host.device.origin for host in self.hosts]
        return Lookup(
            addresses,
            np.array([row[1:] for row in sorted(ranges)], np.int64).reshape(-1, 5),
            np.array([not host.on_link or host.spans_range for host in self.hosts], bool),
            np.array([self._holds_ip(host) for host in self.hosts], bool),
            origins.index("overflow") if "overflow" in origins else NO_DEVICE,
        )

    def open_window(self, window: int, inventory: Inventory) -> None:
        if inventory != self.inventory:
            self._adopt(inventory)
        review = window // _LEASE_WINDOWS != self.window // _LEASE_WINDOWS
        self.window = window
        if review:
            self.hosts = [host for host in self.hosts if not self._expired(host)]
            self._changed()

    def discover(self, stretch: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Returns the OWNERS of each piece's packets, newcomers included."""
        owners, claims, macs, ips = self._survey(stretch)
        if len(macs) and self._admit_macs(macs):
            owners, claims, _, ips = self._survey(stretch)
        surveyed_by = self.lookup
        for row in np.flatnonzero(claims["sent"]).tolist():
            self.hosts[row].last_sent = self.window
        for row in np.flatnonzero(claims["sent_by_mac"] & self.lookup.by_ip).tolist():
            if not self.hosts[row].on_link:
                self.hosts[row].on_link = True
                self._changed()
        self._settle(claims)
        if len(ips) and ips[:, VALUE].max() == NEWCOMER:
            self._admit_ips(ips)
        return owners if self.lookup is surveyed_by else [self._owners(piece) for piece in stretch]

    def _owners(self, packets: np.ndarray) -> np.ndarray:
        owners = np.empty(len(packets), OWNERS)
        find_owners(packets, self.lookup, owners)
        return owners

    def _survey(
        self, stretch: Sequence[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        room = min(2 * sum(map(len, stretch)), _MOST_SIGHTINGS)
        tables = address_table(room), address_table(room)
        claims, sighted = np.zeros(len(self.hosts), CLAIM), np.zeros(2, np.int64)
        owners = []
        for packets in stretch:
            owners.append(self._owners(packets))
            survey(packets, owners[-1], self.lookup, claims, *tables, sighted)
        macs, ips = (
            table[table[:, VALUE] != VACANT] if count else table[:0]
            for table, count in zip(tables, sighted, strict=True)
        )
        return owners, claims, macs, ips

    def _admit_macs(self, sighted: np.ndarray) -> bool:
        admitted = sighted[self.new_macs.admits(mix(MAC_SPACE, sighted[:, LOW]), self.window)]
        for _, number, value in sorted(admitted.tolist()):
            mac = mac_text(number)
            host = self.hosts[value - SPEAKS_FOR] if value >= SPEAKS_FOR else None
            if host and host.spans_range and len(host.macs) < _MOST_MACS_IN_A_RANGE:
                host.macs.append(mac)
            elif host and not host.macs:
                host.macs, host.device = [mac], replace(host.device, mac=mac)
            else:
                self._add(Host(Device(mac, "mac", mac), [mac], on_link=True))
            self._changed()
        return bool(len(admitted))

    def _admit_ips(self, sighted: np.ndarray) -> None:
        admitted = self.new_ips.admits(mix(sighted[:, HIGH], sighted[:, LOW]), self.window)
        newcomers = sorted(sighted[admitted & (sighted[:, VALUE] == NEWCOMER)].tolist())
        if not newcomers:
            return
        held, names = {d.ip for d in self.devices}, {d.name for d in self.devices}
        for ip in (ip_text(high, low) for high, low, _ in newcomers):
            if ip not in held:
                # The device that was named for this address may have moved to another.
                name = f"{ip} ({self.window})" if ip in names else ip
                self._add(Host(Device(name, "ip", ip=ip)))

    def _settle(self, claims: np.ndarray) -> None:
        """Gives a device the address that it now uses: its first, or a new lease."""
        by_arp = claims["by_arp"][:, :1] != 0
        lowest, highest = np.where(by_arp, claims["by_arp"], claims["by_ip"]).T
        certain = lowest == highest
        movers = np.flatnonzero((lowest != 0) & ~claims["kept_its_own"] & (certain | by_arp[:, 0]))
        if not len(movers):
            return
        holders = {host.device.ip: host for host in self.hosts}
        for row in sorted(movers.tolist(), key=lambda row: not certain[row]):
            host = self.hosts[row]
            for ip in (ip_text(0, int(word)) for word in (lowest[row], highest[row])):
                holder = holders.get(ip)
                if (host.device.ip and not certain[row]) or (holder and self._holds_ip(holder)):
                    continue
                if holder:
                    holder.device = replace(holder.device, ip="")
                holders.pop(host.device.ip, None)
                host.device, holders[ip] = replace(host.device, ip=ip), host
                self._changed()

    def _add(self, host: Host) -> None:
        if len(self.hosts) > MAX_DEVICES:
            return
        if len(self.hosts) == MAX_DEVICES:
            host = Host(Device(OVERFLOW_DEVICE, "overflow"))
        host.last_sent = self.window
        self.hosts.append(host)
        self._changed()

    def _adopt(self, inventory: Inventory) -> None:
        """Discovered devices stay, unless the new inventory names them."""
        before = {host.device.name: host for host in self.hosts}
        unchanged = set(inventory) & set(self.inventory)
        listed = [before[e.name] if e in unchanged else listed_host(e) for e in inventory]
        named = {text for e in inventory for text in (e.name, *e.macs, *e.networks)}
        self.hosts = listed + [
            host
            for host in self.hosts
            if host.device.origin != "inventory"
            and named.isdisjoint((host.device.name, host.device.mac, host.device.ip))
        ]
        self.inventory = inventory
        self._changed()

    def _holds_ip(self, host: Host) -> bool:
        return host.device.origin == "inventory" or self.window - host.last_sent <= _LEASE_WINDOWS

    def _expired(self, host: Host) -> bool:
        if host.device.origin == "overflow":
            return any(self._expired(other) for other in self.hosts if other is not host)
        idle = abs(self.window - host.last_sent) > DEVICE_IDLE_WINDOWS
        return idle and host.device.origin != "inventory"

    def _changed(self) -> None:
        for derived in ("devices", "lookup"):
            vars(self).pop(derived, None)


def listed_host(entry: InventoryEntry) -> Host:
    networks = list(entry.networks)
    first = ip_network(networks[0], strict=False) if networks else None
    ip = ""
    if first and first.num_addresses == 1:
        ip, networks = str(first.network_address), networks[1:]
    mac = entry.macs[0] if entry.macs else ""
    return Host(Device(entry.name, "inventory", mac, ip), list(entry.macs), networks)
