"""Every Prometheus metric. No label takes its value from traffic, so their number is bounded."""

import time
from collections.abc import Mapping

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from ...schema.limits import WINDOW_S
from ...schema.messages import LIVE
from ...schema.tally import Tally
from ...schema.windows import Window

disable_created_metrics()

_PLACE = ("topic", "partition")
_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)

MESSAGES = Counter("cpsnet_messages", "Kafka records read", ("topic",))
LAG = Gauge("cpsnet_lag_messages", "Kafka records not yet handled", _PLACE)
SET_ASIDE = Counter("cpsnet_set_aside", "Records that were not used", ("reason",))
DEAD_LETTERS = Counter("cpsnet_dead_letters", "Messages and documents sent to the dead letters")
BATCH_SECONDS = Histogram(
    "cpsnet_batch_seconds", "Time for one batch", ("stage",), buckets=_SECONDS
)
CHECKPOINT_SECONDS = Histogram("cpsnet_checkpoint_seconds", "Time to checkpoint", buckets=_SECONDS)

PACKETS = Counter("cpsnet_packets", "Packets joined", ("site",))
READINGS = Counter("cpsnet_readings", "Readings joined", ("site",))
WINDOWS = Counter("cpsnet_windows", "Windows joined, or scored", ("site",))
WATERMARK_DELAY = Gauge("cpsnet_watermark_delay_seconds", "Age of the newest window", ("site",))
FEED_UP = Gauge("cpsnet_feed_up", "Whether the newest window had this feed", ("site", "feed"))
CLOCK_SKEW = Gauge("cpsnet_clock_skew_seconds", "Filebeat's clock less the tap's", ("site",))

INFERENCE_SECONDS = Histogram("cpsnet_inference_seconds", "Time in the model", buckets=_SECONDS)
WRITE_SECONDS = Histogram("cpsnet_write_seconds", "Time to store a batch", buckets=_SECONDS)
DOCUMENTS = Counter("cpsnet_documents", "Documents offered for storage", ("outcome",))
OPEN_INCIDENTS = Gauge("cpsnet_open_incidents", "Incidents that are open", ("site",))
MODEL = Gauge("cpsnet_model_info", "The model in use", ("version", "backend"))
MODELS_REFUSED = Counter("cpsnet_models_refused", "New bundles that could not be used")


def site_label(key: tuple[str, str]) -> str:
    site, run = key
    return site if run == LIVE else "(replay)"


def count_tally(key: tuple[str, str], tally: Tally) -> None:
    PACKETS.labels(site_label(key)).inc(max(tally.packets, 0))
    READINGS.labels(site_label(key)).inc(max(tally.readings, 0))
    count_set_aside(tally.set_aside)


def count_set_aside(counts: Mapping[str, int]) -> None:
    for reason, count in counts.items():
        SET_ASIDE.labels(reason.partition(":")[0]).inc(max(count, 0))


def count_window(key: tuple[str, str], window: Window) -> None:
    site, run = key
    WINDOWS.labels(site_label(key)).inc()
    if run == LIVE and not window.belated:
        ended_s = (window.index + 1) * WINDOW_S
        WATERMARK_DELAY.labels(site).set_function(lambda: time.time() - ended_s)
        FEED_UP.labels(site, "packets").set(window.packet_feed == "up")
        FEED_UP.labels(site, "readings").set(window.reading_feed == "up")


def forget_partitions() -> None:
    """Another worker will report on them."""
    for gauge in (LAG, WATERMARK_DELAY, FEED_UP, CLOCK_SKEW, OPEN_INCIDENTS):
        gauge.clear()
