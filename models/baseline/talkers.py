"""Who talks to whom: the clients of each control server, and which devices are gateways."""

import numpy as np
from msgspec import Struct, field

from ...schema.addresses import IPV4_PREFIX
from ...schema.arrays import grown
from ...schema.features import CYBER_INDEX
from ...schema.packets import IP_TCP, IP_UDP
from ...schema.protocols import PORT_CLASSES, PortClass
from ...schema.windows import NO_DEVICE

_OPENS_SRC, _OPENS_DST = (CYBER_INDEX[f"network_opens_{side}_count"] for side in ("src", "dst"))
_NEW = CYBER_INDEX["network_new-served_count"]
_OVER_UDP = np.isin(np.arange(1 << 16), (2222, 20000, 44818, 47808))
_MOST_PAIRS = 200_000
_HANDSHAKE_PACKETS = 3
_SETTLING_WINDOWS = 360
"""At first, a known client's other servers are taken for slow polls that had not come round."""
_REPORTS_TO_LEARN = 3
_RETURN_WINDOWS = 30
_RELAYED_WINDOWS = 3
_SPRAYED = 16  # new conversations in a window
_USUAL = (0, 0, 0)
_ODD = np.int64(0x2545F4914F6CDD1D)  # for hashes, whose arithmetic wraps


class TalkerBaseline(Struct, eq=False):
    windows: int = 0  # in which packets were seen
    pairs: dict[int, tuple[int, int, int]] = {}
    """Control conversations. For a stranger: the first and latest window, and separate visits."""
    clients: dict[int, None] = {}  # addresses that are usual clients of a control port
    servers: dict[int, None] = {}  # slots, each with a control port that it usually serves
    senders: dict[int, None] = {}
    relayed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # windows, by slot

    def reset(self, slots: np.ndarray) -> None:
        self.relayed = grown(self.relayed, int(slots.max()) + 1)
        self.relayed[slots] = 0

    def strangers(
        self,
        conversations: np.ndarray,
        slots: np.ndarray,
        cyber: np.ndarray,
        warm_up: int,
        patience: int,
    ) -> np.ndarray:
        """Which conversations are a control server's with a client that it does not usually have.

        A stranger stays one when it comes back. It is learned once it has been about for
        `patience` windows and has been reported three times, or by `accept`.
        """
        self.windows += bool(len(conversations))
        strange = np.zeros(len(conversations), bool)
        places = np.flatnonzero(served_control(conversations))
        served = conversations[places]
        keys = zip(*_keys(served, slots), served["age_windows"].tolist(), strict=True)
        for place, (pair, client, age) in zip(places.tolist(), keys, strict=True):
            known = self.pairs.get(pair)
            if known == _USUAL:
                continue
            if known is None:
                if age <= 1 and not self._is_server(conversations[place], slots, cyber):
                    continue
                settling = self.windows <= _SETTLING_WINDOWS and client in self.clients
                # A busy server lists only some of its conversations, so an old one may be unmet.
                usual = self.windows <= warm_up or settling or age > 1
                first, visits = self.windows, 1
            else:
                first, latest, visits = known
                visits += self.windows - latest > _RETURN_WINDOWS
                usual = visits > _REPORTS_TO_LEARN and self.windows - first >= patience
            _store(self.pairs, pair, _USUAL if usual else (first, self.windows, visits))
            if usual:
                _store(self.clients, client, None)
                _store(self.servers, _service(conversations[place], slots), None)
            strange[place] = not usual
        # One that only knocks is remembered, in case it speaks later.
        return strange & (conversations["requests"] > 0)

    def accept(self, conversations: np.ndarray, slots: np.ndarray) -> None:
        for pair in _keys(conversations[served_control(conversations)], slots)[0]:
            _store(self.pairs, pair, _USUAL)

    def gateways(self, slots: np.ndarray) -> np.ndarray:
        """The devices through whose MAC address others usually reach further IPv4 addresses."""
        return self.relayed[slots] >= _RELAYED_WINDOWS

    def learn(
        self, conversations: np.ndarray, slots: np.ndarray, own_ips: np.ndarray, calm: np.ndarray
    ) -> None:
        peers, ips = conversations["peer_device"], conversations["peer_ip_low"]
        carried = (peers != NO_DEVICE) & (ips >> 32 == IPV4_PREFIX >> 32) & (ips != own_ips[peers])
        carried &= (conversations["ip_protocol"] != 0) & ~conversations["serving"]
        self.relayed[slots[peers[carried & calm[conversations["device"]] & calm[peers]]]] += 1

    def hear(self, senders: np.ndarray, slots: np.ndarray) -> None:
        """A feature table has no conversations, but it lists the addresses that each device saw."""
        for key in _sender_keys(senders, slots):
            _store(self.senders, key, None)

    def unheard(self, senders: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return np.array([key not in self.senders for key in _sender_keys(senders, slots)], bool)

    def _is_server(self, talk: np.void, slots: np.ndarray, cyber: np.ndarray) -> bool:
        """A client, or a flood of datagrams, can draw a control port by chance."""
        if _service(talk, slots) in self.servers:
            return True
        if talk["ip_protocol"] != IP_TCP:
            return bool(cyber[talk["device"], _NEW] < _SPRAYED)
        dialled = talk["peer_device"] == NO_DEVICE or cyber[talk["peer_device"], _OPENS_SRC] > 0
        return bool(dialled and cyber[talk["device"], _OPENS_DST] > 0)


def _service(talk: np.void, slots: np.ndarray) -> int:
    return int(slots[talk["device"]]) << 24 | int(talk["ip_protocol"]) << 16 | int(talk["port"])


def served_control(conversations: np.ndarray) -> np.ndarray:
    protocol, packets = conversations["ip_protocol"], conversations["packets"]
    datagrams = (protocol == IP_UDP) & _OVER_UDP[conversations["port"]]
    answered = packets >= np.where(conversations["requests"] > 0, 2, _HANDSHAKE_PACKETS)
    talked = datagrams | ((protocol == IP_TCP) & answered)
    control = PORT_CLASSES[conversations["port"]] == PortClass.CONTROL
    return control & talked & conversations["serving"]


def _keys(served: np.ndarray, slots: np.ndarray) -> tuple[list[int], list[int]]:
    """Hashes of (server, client, port) and of (client, port)."""
    clients = (served["peer_ip_high"] * _ODD + served["peer_ip_low"]) * _ODD + served["port"]
    return (clients * _ODD + slots[served["device"]]).tolist(), clients.tolist()


def _sender_keys(senders: np.ndarray, slots: np.ndarray) -> list[int]:
    return ((senders["high"] * _ODD + senders["low"]) * _ODD + slots[senders["device"]]).tolist()


def _store(table: dict, key: int, value: object) -> None:
    table[key] = value
    if len(table) > _MOST_PAIRS:
        for oldest in list(table)[: _MOST_PAIRS // 10]:
            del table[oldest]
