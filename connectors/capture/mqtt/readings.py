"""`PUBLISH` records to readings. Python sees each distinct topic and payload once per batch."""

import numpy as np

from ....schema.addresses import ip_text, mac_text
from ....schema.readings import READING, Channel, Readings, ValueType
from ....schema.tally import Reason, Tally
from ...payloads import NO_VALUES, parse_payload
from .connections import read_segments
from .state import CUT_SHORT, IN_READING, MALFORMED, OVERSIZED, REPEATED, STATE, UNKNOWN_ALIAS

_REASONS = {
    MALFORMED: f"{Reason.MALFORMED}: MQTT publish",
    OVERSIZED: f"{Reason.OVERSIZED}: MQTT publish",
    CUT_SHORT: f"{Reason.CUT_SHORT}: MQTT publish",
    UNKNOWN_ALIAS: f"{Reason.UNKNOWN_DEVICE}: MQTT topic alias",
    REPEATED: f"{Reason.REPEATED}: MQTT publish",
}
_BARE_NUMBER = ValueType.NUMERIC, []  # whose value the kernel has read


class PublishReader:
    """Follows the MQTT connections of one stream of packets."""

    def __init__(self) -> None:
        self._state = np.zeros(1, STATE)[0]

    def read(
        self, data: np.ndarray, segments: np.ndarray, packets: np.ndarray, tally: Tally
    ) -> Readings:
        """The publishes that these segments complete. Fills in the packets' MQTT counts."""
        state, parts = self._state, []
        while len(segments):
            segments = segments[read_segments(data, segments, packets, state) :]
            if count := int(state["publish_count"]):
                text = state["text"][: state["text_bytes"]].tobytes()
                parts.append(_readings(state["publishes"][:count], text, packets))
                state["publish_count"] = state["text_bytes"] = 0
        for place, count in enumerate(state["aside"].tolist()):
            tally.readings += count
            tally.put_aside(_REASONS[place], count)
        state["aside"][:] = 0
        if len(parts) > 1:
            return Readings.concatenate(parts)
        return parts[0] if parts else Readings()

    def unfinished(self) -> Tally:
        """The publishes whose ends have not come, for when no more segments will."""
        used = np.flatnonzero(self._state["connection_slots"]["worth"])
        count = int(np.count_nonzero(self._state["runs"]["synced"][used] == IN_READING))
        tally = Tally(readings=count)
        tally.put_aside(_REASONS[CUT_SHORT], count)
        return tally


def _readings(publishes: np.ndarray, text: bytes, packets: np.ndarray) -> Readings:
    samples, content = _distinct(publishes["content"])
    types, sizes, found = [], [], []
    for digest, start, size in zip(
        *(publishes[name][samples].tolist() for name in ("content", "payload_at", "payload_bytes")),
        strict=True,
    ):
        value_type, numbers = parse_payload(text[start : start + size]) if digest else _BARE_NUMBER
        types.append(value_type)
        sizes.append(len(numbers) or 1)
        found += numbers or NO_VALUES
    fields: dict[str, int] = {}
    field_numbers = [fields.setdefault(field, len(fields)) for field, _ in found]
    values = [value for _, value in found]

    # One row for each value of each publish.
    sizes = np.array(sizes)
    row_counts = sizes[content]
    publish = np.repeat(np.arange(len(publishes)), row_counts)
    position = np.arange(len(publish)) - (np.cumsum(row_counts) - row_counts)[publish]
    value = (np.cumsum(sizes) - sizes)[content][publish] + position
    number = publishes["number"][publish]
    rows = np.zeros(len(publish), READING)
    rows["time_ns"] = packets["time_ns"][publishes["packet"]][publish]
    rows["value"] = np.where(np.isnan(number), np.array(values)[value], number)
    rows["payload_bytes"] = publishes["payload_bytes"][publish]
    rows["position"] = position
    rows["value_type"] = np.array(types, np.uint8)[content][publish]

    field = np.array(field_numbers)[value]
    samples, rows["channel"] = _distinct(publishes["origin"][publish] + field)
    return Readings(
        _channels(publishes.take(publish[samples]), field[samples], list(fields), text, packets),
        rows,
    )


def _channels(
    publishes: np.ndarray,
    field_numbers: np.ndarray,
    fields: list[str],
    text: bytes,
    packets: np.ndarray,
) -> list[Channel]:
    topics = publishes[["topic_at", "payload_at"]].tolist()
    senders = packets[["src_mac", "src_ip_high", "src_ip_low"]][publishes["packet"]].tolist()
    return [
        Channel(
            str(text[start:end], "utf-8", "replace"), fields[field], mac_text(mac), ip_text(*ip)
        )
        for (start, end), field, (mac, *ip) in zip(
            topics, field_numbers.tolist(), senders, strict=True
        )
    ]


def _distinct(digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A place at which each distinct value stands, and for each place which of them it holds."""
    distinct, which = np.unique(digests, return_inverse=True)
    places = np.empty(len(distinct), np.intp)
    places[which] = np.arange(len(digests))
    return places, which
