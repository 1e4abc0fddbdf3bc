"""DataSense's real attack rows, each spliced into its device's real benign hour for a minute."""

import random
import tarfile
from datetime import datetime
from typing import NamedTuple

import polars as pl

FIRST_WINDOW, STRIDE, LENGTH = 40, 12, 6
RATES = r"^(network_packets_.*|network_tcp-flags-.*|network_fragmented-packets|log_messages_count)$"


class Splice(NamedTuple):
    device: str
    family: str
    name: str
    start: datetime


def splice(public_data, path, seed=0):
    """Counts of packets, flags and messages are scaled to 10 s; distinct counts are left alone."""
    with tarfile.open(public_data / "datasense/benign_samples_10sec.csv.tar.xz") as archive:
        benign = pl.read_csv(archive.extractfile(archive.next()).read())
    attacks = pl.read_csv(public_data / "datasense/attack_rows.csv")
    start, end = (
        pl.col(f"timestamp_{each}").str.to_datetime(time_zone="UTC") for each in ("start", "end")
    )
    scale = 10 / (end - start).dt.total_seconds()
    attacks = attacks.with_columns((pl.col(RATES) * scale).round()).to_dicts()
    random.Random(seed).shuffle(attacks)
    rows, splices = benign.sort("timestamp_start").to_dicts(), []
    for number, attack in enumerate(attacks):
        first = FIRST_WINDOW + STRIDE * number
        own = [row for row in rows if row["device_name"] == attack["device_name"]]
        for row in own[first : first + LENGTH]:
            row.update({k: v for k, v in attack.items() if not k.startswith("timestamp")})
        began = datetime.fromisoformat(own[first]["timestamp_start"])
        splices.append(Splice(attack["device_name"], attack["label2"], attack["label4"], began))
    pl.DataFrame(rows, infer_schema_length=None).write_csv(path)
    return splices
