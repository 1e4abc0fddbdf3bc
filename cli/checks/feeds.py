"""Whether each site's feeds flow, judged by the ends of the topics after a short listen.

Only what arrives while we listen says anything about a sender's clock: an older record that
looks late may simply be old.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import sleep, time

from ...connectors.filebeat import parse_events
from ...connectors.kafka.reader import Reader
from ...connectors.kafka.stage import Offsets, Place
from ...connectors.kafka.topics import Topics
from ...schema.errors import MessageError
from ...schema.limits import MAX_SKEW_S, SECOND_NS, WINDOW_NS
from ...schema.messages import LIVE, PacketBatch, ReadingBatch
from ...schema.phrases import counted, span_text
from ...schema.settings import Settings
from ...schema.windows import FeedState, Window
from ...streams.services.tails import last_messages, last_records
from .findings import Finding, quoted

_FILEBEAT_TAIL = 1000  # records of each partition
_TOLERATED_DELAY_S = 120  # beyond the silence that the join waits out


@dataclass
class Pulse:
    """One feed of one site."""

    newest_s: float | None = None  # by the sender's clock
    is_fresh: bool = False  # something arrived while we listened

    def beat(self, time_ns: int, *, fresh: bool) -> None:
        if self.newest_s is None or (fresh, time_ns / SECOND_NS) > (self.is_fresh, self.newest_s):
            self.newest_s, self.is_fresh = time_ns / SECOND_NS, fresh


@dataclass
class FilebeatTail:
    pulses: dict[str, Pulse] = field(default_factory=dict)  # by site
    events: int = 0
    unreadable: Counter[str] = field(default_factory=Counter)


def check_feeds(settings: Settings, reader: Reader, listen_s: float) -> Iterator[Finding]:
    topics, silence_s = Topics(settings), settings.service.feed_silence_s
    from_filebeat = [site.name for site in settings.sites if site.readings_from == "filebeat"]
    filebeat_places = reader.places(topics.filebeat) if from_filebeat else []
    places = [*filebeat_places, *(Place(topics.packets, number) for number in topics.sites)]
    began_s, before = time(), {place: reader.extent(place)[1] for place in places}
    sleep(listen_s)

    filebeat = _read_filebeat(reader, {place: before[place] for place in filebeat_places})
    yield from _filebeat_faults(filebeat, [site.name for site in settings.sites])
    for number, site in topics.sites.items():
        window = None
        for _, body in _tail(reader, Place(topics.windows, number), site.name):
            window = body if isinstance(body, Window) else window
        place, packets, publishes = Place(topics.packets, number), Pulse(), Pulse()
        faults: list[MessageError] = []
        for offset, body in _tail(reader, place, site.name):
            if isinstance(body, PacketBatch):
                _feel(body, packets, publishes, fresh=offset >= before[place])
            elif isinstance(body, MessageError):
                faults.append(body)
        if faults:
            text = f"some are unreadable ({faults[-1]}); let only this release's tap write them"
            yield Finding("warn" if packets.newest_s else "fail", f"{site.name}: packets", text)

        fix = f"run `cpsnet tap` for the site {site.name!r}, and read its log"
        state = window.packet_feed if window else "absent"
        yield _judge(f"{site.name}: packets", packets, state, began_s, silence_s, fix)
        if site.readings_from == "filebeat":
            readings = filebeat.pulses.get(site.name, Pulse())
            fix = f"check Filebeat's mqtt input and Kafka output, with fields.site {site.name!r}"
            state = window.reading_feed if window else "absent"
            yield _judge(f"{site.name}: readings", readings, state, began_s, silence_s, fix)
        elif packets.newest_s is not None and publishes.newest_s is None:
            text = "the latest packets hold no MQTT publish; tap the broker's unencrypted traffic"
            yield Finding("warn", f"{site.name}: readings", text)
        if window:
            yield from _window_findings(site.name, window, silence_s)


def _judge(
    subject: str, pulse: Pulse, state: FeedState, began_s: float, silence_s: float, fix: str
) -> Finding:
    if pulse.newest_s is None:
        if state == "absent":  # a site may have only one feed, or be waiting for its first
            return Finding("warn", subject, f"none have arrived; {fix}")
        if state == "down":
            return Finding("fail", subject, f"they have stopped; {fix}")
        return Finding("ok", subject, "flowing, by the newest window")
    ahead_s, behind_s = pulse.newest_s - time(), began_s - pulse.newest_s
    if ahead_s > MAX_SKEW_S:
        text = f"their clock is {span_text(ahead_s)} ahead of this machine's; synchronise the two"
        return Finding("fail", subject, text)
    if pulse.is_fresh and behind_s > MAX_SKEW_S:
        fix = "synchronise the clocks, or let a backlog drain"
        return Finding("fail", subject, f"they arrive {span_text(behind_s)} late; {fix}")
    if behind_s > silence_s:
        return Finding("fail", subject, f"they stopped {span_text(behind_s)} ago; {fix}")
    return Finding("ok", subject, f"flowing; the newest is {span_text(-ahead_s)} old")


def _window_findings(site: str, window: Window, silence_s: float) -> Iterator[Finding]:
    age_s = time() - (window.start_ns + WINDOW_NS) / SECOND_NS
    if age_s > silence_s + _TOLERATED_DELAY_S:
        fix = "read the join's log, and check the feeds' clocks"
        yield Finding("fail", f"{site}: windows", f"the newest is {span_text(age_s)} old; {fix}")
    else:
        text = (
            f"the newest is {span_text(age_s)} old, with {counted(len(window.devices), 'device')}"
        )
        yield Finding("ok", f"{site}: windows", text)
    if orphans := [device.name for device in window.devices if device.origin == "topic"]:
        text = (
            f"no device is known for the MQTT topics {quoted(orphans)}, so their readings meet "
            "no packets; list them in the topics column of the site's inventory"
        )
        yield Finding("warn", f"{site}: devices", text)


def _filebeat_faults(tail: FilebeatTail, sites: list[str]) -> Iterator[Finding]:
    if tail.unreadable:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in tail.unreadable.items())
        text = (
            f"of its last {tail.events:,} events, some are unreadable ({reasons}); "
            "leave its Kafka output's codec at JSON, with @timestamp"
        )
        yield Finding("warn" if tail.pulses else "fail", "Filebeat", text)
    if strangers := sorted(tail.pulses.keys() - sites):
        text = (
            f"its readings for {quoted(strangers)} are set aside, as no site has that name; "
            "correct fields.site, or append the site and run `cpsnet setup`"
        )
        yield Finding("warn", "Filebeat", text)


def _read_filebeat(reader: Reader, before: Offsets) -> FilebeatTail:
    tail = FilebeatTail()
    for place, fresh_from in before.items():
        records = list(last_records(reader, place, _FILEBEAT_TAIL))
        parsed = parse_events(records)
        tail.events += len(records)
        tail.unreadable.update(each.reason for each in parsed.unreadable)
        for message in parsed.messages:
            if message.run == LIVE and isinstance(message.body, ReadingBatch):
                for time_ns, offset in message.body.readings.rows[["time_ns", "offset"]].tolist():
                    pulse = tail.pulses.setdefault(message.site, Pulse())
                    pulse.beat(time_ns, fresh=offset >= fresh_from)
    return tail


def _feel(batch: PacketBatch, packets: Pulse, publishes: Pulse, *, fresh: bool) -> None:
    if batch.clock_ns is not None:
        packets.beat(batch.clock_ns, fresh=fresh)
    for pulse, rows in ((packets, batch.packets), (publishes, batch.publishes.rows)):
        if len(rows):
            pulse.beat(int(rows["time_ns"][-1]), fresh=fresh)


def _tail(reader: Reader, place: Place, site: str) -> Iterator[tuple[int, object]]:
    """The site's last messages, or why they cannot be read, with their offsets."""
    for offset, message in last_messages(reader, place):
        if isinstance(message, MessageError):
            yield offset, message
        elif (message.site, message.run) == (site, LIVE):
            yield offset, message.body
