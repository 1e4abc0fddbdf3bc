"""Small made-up logs, captures, tables and downloads."""

import csv
import io
import json
import tarfile
from datetime import UTC, datetime

from cpsnet.connectors.inputs import open_recording
from cpsnet.schema.limits import SECOND_NS
from cpsnet.schema.readings import Readings
from cpsnet.schema.tally import Tally
from tests.connectors.capture import build

START_S = 1_737_000_000  # 2025-01-16T04:00:00Z
OVEN_MAC, OVEN_IP = "02:00:00:00:00:0a", "10.0.0.10"
FLOOD = "attack_dos_syn-flood-port-80_oven"
DEVICES = (
    "mac,ip,device_name,role,type,main_topic\n"
    f"{OVEN_MAC},{OVEN_IP},oven,sensor,sensor,plant/oven\n"
    "02:00:00:00:00:01,10.0.0.1,broker,mqtt-broker,server,\n"
    "02:00:00:00:00:FE,10.0.0.254,attacker0,attacker,laptop,\n"
)


def at(seconds):
    return START_S * SECOND_NS + round(seconds * 1e6) * 1000


def stamp(seconds):
    moment = datetime.fromtimestamp(START_S + seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def filebeat(seconds, message="21.5", topic="plant/oven", *, retained=False, **more):
    mqtt = {"topic": topic, "qos": 0, "retained": retained, "duplicate": False, "message_id": 0}
    return {"@timestamp": stamp(seconds), "message": message, "mqtt": mqtt, **more}


def datasense(seconds, value=21.5, topic="plant/oven"):
    return {
        "@timestamp": stamp(seconds),
        "general": {"device_name": "board-7", "ip": OVEN_IP, "mac": OVEN_MAC.upper()},
        "mqtt": {"topic": topic, "message_value": value, "retained": False, "message_id": 0},
    }


def lines(documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def capture(seconds):
    frame = build.ethernet(
        build.ipv4(build.udp(b"x"), 17, OVEN_IP, "10.0.0.1"), src=OVEN_MAC, dst="02:00:00:00:00:01"
    )
    times = [at(second) for second in seconds]
    return build.pcap([frame] * len(times), times=times)


def row(start, length=10, **cells):
    return {
        "device_name": "oven",
        "device_mac": OVEN_MAC,
        "label_full": FLOOD,
        "label2": "dos",
        "label3": "syn-flood-port-80",
        "timestamp_start": stamp(start),
        "timestamp_end": stamp(start + length),
        "log_data-types": ["numeric"],
        "log_messages_count": 2,
        "network_ips_src": ["10.0.0.10", "10.0.0.254"],
        "network_macs_dst": ["02:00:00:00:00:01", "ff:ff:ff:ff:ff:ff", OVEN_MAC],
        "network_macs_dst_count": 2,
        "network_macs_src_count": 2,
        "network_packets_all_count": 1024,
        "network_ttl_avg": 63.5,
    } | cells


def table(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def save(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def save_pair(folder, stem, seconds):
    save(folder, f"{stem}.pcap", capture(seconds))
    save(folder, f"{stem}.json", lines(datasense(second) for second in seconds))


def tar(members, mode="w:xz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else content.encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def gathered(batches):
    batches, tally = list(batches), Tally()
    for batch in batches:
        tally.add(batch.tally)
    return Readings.concatenate([batch.readings for batch in batches]), tally


def listed(readings):
    """Each row as seconds, topic, field and value; None for a message with no number."""
    return [
        ((time_ns - at(0)) / 1e9, channel.topic, channel.field, None if value != value else value)
        for time_ns, value, place in readings.rows[["time_ns", "value", "channel"]].tolist()
        for channel in [readings.channels[place]]
    ]


def read_logs(*paths, **options):
    readings, tally = gathered(open_recording(paths, **options).reading_batches())
    return listed(readings), tally


def mutations(content, rng, count):
    """Copies with bytes changed, removed, repeated or cut off."""
    for _ in range(count):
        data = bytearray(content)
        for _ in range(rng.randint(1, 4)):
            place, size = rng.randrange(len(data) + 1), rng.randint(1, 30)
            match rng.randrange(5):
                case 0:
                    data[place : place + 1] = rng.randbytes(1)
                case 1:
                    data[place : place + 1] = bytes([rng.choice(b'{}[]",;:\n\r\\09-.e\0')])
                case 2:
                    del data[place : place + size]
                case 3:
                    data[place:place] = data[place : place + size]
                case _:
                    del data[max(place, len(data) // 2) :]
        yield bytes(data)
