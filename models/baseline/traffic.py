"""An envelope over each device's packet counts.

Two ceilings are kept for each count: the most seen in one window, and the most kept up for
three. So a device that bursts now and then still shows a modest attack that lasts.

A window is learned only once it is three windows old, by when an incident has had time to open
and claim it. Until a device has been learned, its ceilings are those of any ordinary device,
so a capture that begins in mid-flood still departs from them.
"""

from math import inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from ...schema.arrays import grown
from ...schema.features import CYBER, CYBER_INDEX, PHYSICAL, PHYSICAL_INDEX
from ...schema.protocols import PortClass


class Watch(NamedTuple):
    feature: str
    slack: float  # past 1.5 ceilings plus this, it has moved
    alarm: float  # past 3 ceilings plus this, it is an anomaly whatever the model says
    ordinary: float  # the ceiling of a device that is not yet known
    outward: bool = False  # whether it shows the device acting, and not being acted on
    retried: bool = False  # whether it soars when a server restarts and its clients call again


WATCHES = (
    Watch("network_packets_all_count", 40, inf, inf),
    Watch("network_packets_src_count", 30, inf, inf, outward=True),
    Watch("network_packets_dst_count", 30, inf, 6_000),
    Watch("network_ips_all_count", 6, 40, 150),
    Watch("network_macs_all_count", 4, 20, inf),
    Watch("network_ports_all_count", 8, 80, 500, retried=True),
    Watch("network_tcp-flags-syn_count", 8, 60, 600, retried=True),
    Watch("network_tcp-flags-rst_count", 5, 30, 100, retried=True),
    Watch("network_tcp-flags-fin_count", 8, 80, 600, retried=True),
    Watch("network_fragmented-packets", 10, 1_500, 500),
    Watch("network_icmp_count", 10, 100, 150),
    Watch("network_web_count", 20, inf, 400),
    Watch("network_shell_count", 10, inf, 100),
    Watch("network_opens_dst_count", 3, 24, 300, retried=True),
    Watch("network_opens_src_count", 6, 40, 300, outward=True, retried=True),
    Watch("network_new-served_count", 4, 30, inf, retried=True),
    Watch("network_new-requested_count", 8, 30, inf, outward=True),
    Watch("network_arp-requests_src_count", 15, 80, 100, outward=True),
    Watch("network_arp-replies_src_count", 4, 30, 40),
    Watch("network_arp-replies_dst_count", 2, 30, 40),
    Watch("network_forged_src_count", 0.5, 2, 1, outward=True),
    Watch("network_forged_dst_count", 0.5, 2, 1),
    Watch("network_impersonated_count", 0.5, 2, 1),
    Watch("network_self-addressed_count", 5, 30, 30),
    Watch("network_mqtt-publishes_count", 30, 1_000, 2_000),
    Watch("network_mqtt-connects_count", 3, 30, 60, retried=True),
    Watch("network_topic-intrusions_count", 0.5, 1, 30),
    Watch("log_messages_count", 30, 1_000, 2_000),
)
FEATURES = [
    CYBER[CYBER_INDEX[name]] if name in CYBER_INDEX else PHYSICAL[PHYSICAL_INDEX[name]]
    for name, *_ in WATCHES
]
WATCH_INDEX = {watch.feature: place for place, watch in enumerate(WATCHES)}
PACKETS, SENT, RECEIVED = 0, 1, 2

_CYBER_COLUMNS = [CYBER_INDEX[f.name] for f in FEATURES if f.name in CYBER_INDEX]
_PHYSICAL_COLUMNS = [PHYSICAL_INDEX[f.name] for f in FEATURES if f.name in PHYSICAL_INDEX]
_SLACK, _ALARM, _ORDINARY = np.array([watch[1:4] for watch in WATCHES], np.float32).T
_RETRIED = np.array([watch.retried for watch in WATCHES], np.float32)
_SERVED, _TELEMETRY, _LENGTH = (
    CYBER_INDEX[f"network_{name}"] for name in ("served_count", "telemetry_count", "ip-length_avg")
)
_YOUNG_OPENS, _YOUNG_PACKETS = (
    CYBER_INDEX[f"network_young-{stem}_count"] for stem in ("opens", "served-packets")
)
_LEAD_CLASS, _LEAD_OPENS, _REPLIES, _REPLY_LENGTH = (
    CYBER_INDEX[f"network_lead-{name}"]
    for name in ("port-class", "opens_count", "replies_count", "reply-length_avg")
)
_REQUEST_SPREAD = CYBER_INDEX["network_lead-request-length_std_deviation"]
_ICMP = WATCH_INDEX["network_icmp_count"]
_MESSAGES = WATCH_INDEX["log_messages_count"]
_OPENS, _ASKING = (
    WATCH_INDEX[f"network_{stem}_count"] for stem in ("opens_dst", "arp-requests_src")
)
_ORDINARY = _ORDINARY.clip(max=1e6)  # so that it can fade

_DELAY = 3
_ORDINARY_HALF_LIFE = 1.5  # learned windows
_CEILING_DECAY = np.float32(0.5 ** (1 / (14 * 8_640)))  # halves in two weeks
_MEAN_SPAN = 360
_RETRIES, _RETRIES_PER_CLIENT = 150, 20  # in one window
_POLLS, _SWEEP_REQUESTS, _PINGS = 20, 100, 1_000  # in one window
_SMALL_BYTES = 200
_PAGE_BYTES = 8_000  # for each connection: a browser fetches this much, and a fuzzer seldom does


class TrafficReading(NamedTuple):
    """Each is (devices, WATCHES). A ratio is over its threshold from one up, and never NaN."""

    seen: np.ndarray
    moved: np.ndarray
    alarming: np.ndarray

    @property
    def sweeping(self) -> np.ndarray:
        """The devices that have begun to ask for one address after another."""
        return (self.moved[:, _ASKING] >= 1) & (self.seen[:, _ASKING] >= _SWEEP_REQUESTS)

    def is_pinging(self, row: int) -> bool:
        seen = self.seen[row]
        return bool(seen[_ICMP] < _PINGS and seen[RECEIVED] - seen[SENT] < 0.2 * seen[_ICMP])


def _table(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return field(default_factory=lambda: np.zeros((0, *shape), dtype))


class TrafficBaseline(Struct, eq=False):
    """Arrays are by slot. An axis of two is the single window, then the kept-up level."""

    learned: np.ndarray = _table(len(WATCHES))  # windows, for each count that was observed
    mean: np.ndarray = _table(len(WATCHES))
    floor: np.ndarray = _table(len(WATCHES))
    ceilings: np.ndarray = _table(2, len(WATCHES))
    withheld: np.ndarray = _table(2, len(WATCHES))  # the peaks of an anomaly that is open
    recent: np.ndarray = _table(_DELAY, len(WATCHES))  # oldest first
    innocent: np.ndarray = _table(_DELAY, dtype=bool)

    def reset(self, slots: np.ndarray) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, array := grown(getattr(self, name), int(slots.max()) + 1))
            array[slots] = 0

    def learning(self, slots: np.ndarray, warm_up: int) -> np.ndarray:
        return self.learned[slots].max(1) < warm_up - _DELAY

    def usual(self, slot: int, place: int) -> tuple[float | None, float | None, float | None]:
        """A count's mean, least and most, once there are any."""
        if not self.learned[slot, place]:
            return None, None, None
        values = self.mean[slot, place], self.floor[slot, place], self.ceilings[slot, 0, place]
        mean, least, most = map(float, values)
        return round(mean, 2), min(least, round(mean, 2)), max(round(most, 0), round(mean, 2))

    def compare(
        self,
        slots: np.ndarray,
        cyber: np.ndarray,
        physical: np.ndarray,
        visited: np.ndarray,
        warm_up: int,
    ) -> TrafficReading:
        """`visited` marks the devices that have a new client."""
        seen = np.hstack([cyber[:, _CYBER_COLUMNS], physical[:, _PHYSICAL_COLUMNS]])
        seen = seen.clip(0, 1e15).astype(np.float32)
        learned, ceilings = self.learned[slots], self.ceilings[slots]
        ordinary = _ORDINARY * np.exp2(-np.minimum(learned / _ORDINARY_HALF_LIFE, 60))
        once, kept_up = np.maximum(ceilings, ordinary[:, None]).swapaxes(0, 1)
        lasting = self._kept_up(slots, seen)
        moved = np.fmax(seen / (1.5 * once + _SLACK), lasting / (2 * kept_up + _SLACK))
        newcomer = _newcomer(seen, cyber, visited)
        retries = np.where(newcomer, 0, _RETRIES + _RETRIES_PER_CLIENT * cyber[:, _SERVED])
        excused = retries[:, None].astype(np.float32) * _RETRIED
        churn = _RETRIED * lasting / (3 * kept_up + _ALARM / 3 + excused)
        alarming = np.fmax(seen / (3 * once + _ALARM + excused), churn)
        alarming[:, RECEIVED] = _unanswered(seen, once)
        alarming[:, PACKETS] = _chatter(seen, lasting, kept_up, cyber) * newcomer
        alarming[learned < warm_up - _DELAY] = 0
        return TrafficReading(seen, np.fmax(moved, 0), np.fmax(alarming, 0))

    def learn(
        self, slots: np.ndarray, seen: np.ndarray, attacked: np.ndarray, held: np.ndarray
    ) -> None:
        """`attacked` rows are never learned; `held` ones only if they are later accepted."""
        recent, innocent = self.recent[slots], self.innocent[slots]
        innocent[attacked | held] = False
        self._absorb(slots[innocent[:, 0]], recent[innocent[:, 0]], innocent[innocent[:, 0]])
        waiting = held & ~attacked
        peaks = np.stack([seen[waiting], self._kept_up(slots[waiting], seen[waiting])], 1)
        self.withheld[slots[waiting]] = np.fmax(self.withheld[slots[waiting]], peaks)
        self.withheld[slots[~held]] = 0
        self.recent[slots] = np.concatenate([recent[:, 1:], seen[:, None]], 1)
        self.innocent[slots] = np.column_stack([innocent[:, 1:], ~(attacked | held)])

    def accept(self, slots: np.ndarray) -> None:
        """What was withheld from these devices is their new normal."""
        self.ceilings[slots] = np.maximum(self.ceilings[slots], self.withheld[slots])

    def _kept_up(self, slots: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return np.minimum(np.minimum(self.recent[slots, -1], self.recent[slots, -2]), seen)

    def _absorb(self, slots: np.ndarray, recent: np.ndarray, innocent: np.ndarray) -> None:
        oldest = recent[:, 0]
        observed = ~np.isnan(oldest)
        learned = self.learned[slots] + observed
        kept_up = recent.min(1) * innocent.all(1, keepdims=True)
        ceilings = self.ceilings[slots] * _CEILING_DECAY
        self.ceilings[slots] = np.fmax(ceilings, np.stack([oldest, kept_up], 1))
        floor = np.where(self.learned[slots] > 0, self.floor[slots], np.nan)
        self.floor[slots] = np.fmin(floor, oldest)
        step = np.where(observed, oldest - self.mean[slots], 0) / learned.clip(1, _MEAN_SPAN)
        self.mean[slots] += step
        self.learned[slots] = learned


def _newcomer(seen: np.ndarray, cyber: np.ndarray, visited: np.ndarray) -> np.ndarray:
    """Whether a new client may be behind the device's traffic. A table cannot say, so it may."""
    known_opens = seen[:, _OPENS] - cyber[:, _YOUNG_OPENS]
    retrying = known_opens > cyber[:, _YOUNG_PACKETS]
    opens = cyber[:, _LEAD_OPENS]
    browsing = cyber[:, _REPLIES] * cyber[:, _REPLY_LENGTH] > _PAGE_BYTES * opens
    polling = (cyber[:, _REPLIES] > 0) & (cyber[:, _REQUEST_SPREAD] == 0) & (opens <= _POLLS)
    reading = (cyber[:, _LEAD_CLASS] == PortClass.WEB) & (2 * opens > seen[:, _OPENS])
    ordinary = retrying | (reading & (browsing | polling))
    return np.isnan(cyber[:, _SERVED]) | (visited & ~ordinary)


def _unanswered(seen: np.ndarray, once: np.ndarray) -> np.ndarray:
    """Volume alone is no anomaly, as backups show. Volume that the device does not answer is."""
    return (seen[:, RECEIVED] - 10 * seen[:, SENT]) / (10 * once[:, RECEIVED] + 3_000)


def _chatter(
    seen: np.ndarray, lasting: np.ndarray, kept_up: np.ndarray, cyber: np.ndarray
) -> np.ndarray:
    """So is a lasting stream of small packets that carry no readings."""
    readings = np.fmax(cyber[:, _TELEMETRY], np.fmax(3 * seen[:, _MESSAGES], 0))
    small = cyber[:, _LENGTH] < _SMALL_BYTES
    return (lasting[:, PACKETS] - readings) * small / (4 * kept_up[:, PACKETS] + 200)
