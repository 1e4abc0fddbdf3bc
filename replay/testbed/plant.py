"""A plant: its hosts, how they are wired, and what its tap can see."""

from collections.abc import Callable
from ipaddress import IPv4Address
from typing import NamedTuple

from ...schema.addresses import BROADCAST_MAC
from .dice import Dice
from .hosts import Host, Stack, linux, microcontroller, real_time_system, windows
from .signals import draw_signal

CONTROL_PORTS = (502, 502, 502, 102, 102, 44818, 4840, 20000, 2404)
WEB_PORTS = (80, 443, 8000, 8080)
MQTT_PORT = 1883
MEASURANDS = (
    *("weather", "water", "soil", "steam", "gas", "sound", "vibration", "ultrasonic", "light"),
    *("accelerometer", "proximity", "motion", "rfid", "flame", "pressure", "flow", "level"),
    *("humidity", "current", "torque"),
)


class Kind(NamedTuple):
    stacks: tuple[Callable[[Dice], Stack], ...]
    services: dict[int, float]  # the chance that each port is open


KINDS = {
    "router": Kind((linux, linux, real_time_system), {22: 0.6, 23: 0.3, 53: 0.7, 80: 0.9}),
    "switch": Kind((linux, real_time_system), {22: 0.4, 23: 0.4, 80: 0.9}),
    "access-point": Kind((linux,), {22: 0.7, 80: 0.9, 443: 0.7}),
    "broker": Kind((linux,), {MQTT_PORT: 1, 22: 0.9, 23: 0.4, 80: 0.3}),
    "server": Kind((linux, linux, windows), {22: 1, 23: 0.5, 80: 1, 445: 0.4, 8080: 0.3}),
    "hmi": Kind((windows, windows, linux), {135: 0.6, 445: 0.6, 3389: 0.4, 80: 0.3, 22: 0.2}),
    "historian": Kind((windows, linux), {443: 0.6, 445: 0.6, 1433: 0.6, 22: 0.4}),
    "workstation": Kind((windows, windows, linux), {135: 0.6, 139: 0.5, 445: 0.6, 22: 0.2}),
    "controller": Kind((real_time_system, linux, windows, microcontroller), {80: 0.5, 23: 0.2}),
    "sensor": Kind((microcontroller, microcontroller, microcontroller, linux), {80: 0.05}),
    "camera": Kind((linux,), {554: 0.6, 80: 0.5, 443: 0.3, 23: 0.3, 8000: 0.2}),
    "plug": Kind((microcontroller,), {6668: 0.8}),
    "guest": Kind((linux, linux, windows, microcontroller), {}),  # phones, printers, other projects
    "attacker": Kind((linux, linux, linux, linux, windows), {22: 0.8}),
    "outside": Kind((linux, linux, linux, windows), {80: 1, 443: 1}),
}

Census = dict[str, tuple[int, int]]
"""The fewest and the most hosts of each kind. All plants have a router too."""

LAB: Census = {
    "switch": (1, 1),
    "access-point": (1, 1),
    "broker": (1, 1),
    "server": (1, 1),
    "sensor": (3, 14),
    "camera": (1, 6),
    "plug": (1, 13),
    "guest": (0, 3),
}
DATASENSE: Census = LAB | {"sensor": (14, 14), "camera": (6, 6), "plug": (13, 13), "guest": (0, 25)}
FACTORY: Census = {
    "switch": (0, 2),
    "hmi": (1, 2),
    "historian": (0, 1),
    "server": (0, 1),
    "workstation": (0, 3),
    "controller": (2, 10),
    "camera": (0, 1),
}
CONNECTED_FACTORY: Census = FACTORY | {"broker": (1, 1), "sensor": (2, 6), "controller": (1, 5)}
TELEMETRY: Census = {"broker": (1, 1), "server": (0, 3), "workstation": (0, 1), "sensor": (3, 18)}
LARGE: Census = CONNECTED_FACTORY | {"sensor": (0, 70), "controller": (1, 40), "guest": (0, 10)}
CELL: Census = {"switch": (0, 1), "hmi": (1, 1), "controller": (1, 3), "workstation": (0, 1)}
IDLE_PORT: Census = {"switch": (1, 2), "controller": (1, 4), "workstation": (0, 1)}


class Plant:
    def __init__(self, dice: Dice, census: Census, *, plain: bool) -> None:
        """A `plain` plant is one flat Ethernet with a log, as DataSense's testbed is."""
        self.dice = dice
        self.has_macs = plain or dice.chance(0.7 if census is TELEMETRY else 0.93)
        self.has_log = plain or dice.chance(0.6)
        self.is_online = plain or dice.chance(0.6)
        self.mirrors_twice = not plain and dice.chance(0.03)  # both ports of a path are mirrored
        self.pads_frames = dice.chance(0.5)
        self.merged_segments = dice.pick((1, 1, 2, 4, 6))  # by the capturing card's offload
        self.hosts: list[Host] = []
        private = dice.pick((0xC0A80000, 0xAC100000 + (dice.integer(0, 15) << 16), 0x0A000000))
        self.network = private + (dice.integer(0, 200) << 8)
        self._free_addresses = dice.some(range(2, 255), 253)
        self.everyone = self._add("everyone", "group", 0xFFFFFFFF, BROADCAST_MAC)
        self.router = self._add("router", "router", self.network + 1, self._new_mac())
        routed_share = 0 if plain else dice.pick((0, 0, 0, 0.3, 1))
        for kind, (fewest, most) in census.items():
            for _ in range(dice.integer(fewest, most)):
                in_field = kind in ("sensor", "controller")
                self.add_device(kind, routed=in_field and dice.chance(routed_share))
        self._assign_work()

    def of_kind(self, *kinds: str) -> list[Host]:
        return [host for host in self.hosts if host.kind in kinds]

    @property
    def devices(self) -> list[Host]:
        return [host for host in self.hosts if host.is_device]

    def vacant_addresses(self) -> list[int]:
        """Those of the local network that no host has yet."""
        return [self.network + address for address in sorted(self._free_addresses)]

    def add_device(self, kind: str, *, routed: bool = False) -> Host:
        number = len(self.of_kind(kind))
        named = kind == "sensor" and number < len(MEASURANDS)
        name = f"{MEASURANDS[number]}-sensor" if named else f"{kind}{number + 1}"
        ip = self.network + self._free_addresses.pop()
        if routed:
            return self._add(name, kind, ip + (7 << 8), self.router.mac, self.dice.integer(1, 3))
        return self._add(name, kind, ip, self._new_mac())

    def add_outsider(self) -> Host:
        """A host on the Internet."""
        ip = self.dice.integer(11 << 24, (100 << 24) - 1)  # no private range lies between these
        host = self._add("", "outside", ip, self.router.mac, self.dice.integer(4, 24))
        host.name, host.latency = str(IPv4Address(ip)), self.dice.scale(0.005, 0.12)
        host.stack = host.stack._replace(ttl=self.dice.pick((64, 64, 64, 128, 255)))
        return host

    def add_group(self, address: str, mac: int = 0) -> Host:
        """A multicast address. Its MAC address is IPv4's mapping unless one is given."""
        ip = int(IPv4Address(address))
        return self._add(address, "group", ip, mac or 0x01005E000000 | ip & 0x7FFFFF)

    def _new_mac(self) -> int:
        return self.dice.integer(1, 63) << 42 | self.dice.integer(1, (1 << 40) - 1)  # unicast

    def _add(self, name: str, kind: str, ip: int, mac: int, hops: int = 0) -> Host:
        dice, traits = self.dice, KINDS.get(kind, KINDS["outside"])
        host = Host(len(self.hosts), name, kind, ip, mac, dice.pick(traits.stacks)(dice), hops)
        host.latency = dice.scale(0.0002, 0.02)
        host.services = tuple(port for port, share in traits.services.items() if dice.chance(share))
        if not self.has_macs and dice.chance(0.4):  # containers that talk over loopback
            host.stack = host.stack._replace(mss=65_495, syn_window=65_495)
        host.filtered, host.asks_for_ecn = dice.chance(0.15), dice.chance(0.06)
        self.hosts.append(host)
        return host

    def _assign_work(self) -> None:
        dice = self.dice
        usual_port, masters = dice.pick(CONTROL_PORTS), self.of_kind("hmi")
        for controller in self.of_kind("controller"):
            port = usual_port if dice.chance(0.8) else dice.pick(CONTROL_PORTS)
            controller.services = (port, *controller.services)
            controller.peer = dice.pick(masters) if masters else None
        root = dice.pick(("iiot", "plant/line1", "site/hall-2/cell-4/telemetry"))
        for sensor in self.of_kind("sensor"):
            sensor.peer = self.of_kind("broker")[0]
            stem = f"{root}/{sensor.name.removesuffix('-sensor')}"
            topics = range(dice.pick((1, 1, 1, 1, 2, 2, 3, dice.integer(2, 7))))
            sensor.signals = [draw_signal(dice, f"{stem}/{n}" if n else stem) for n in topics]
