"""Our topics and their partitions.

Packets, readings, windows and checkpoints are partitioned alike. Replays come first, so that
they stay put when a site is added; then each site has the partition of its place in the settings.
"""

from zlib import crc32

from ...schema.errors import InputError
from ...schema.messages import LIVE
from ...schema.settings import Settings, Site

REPLAY_PARTITIONS = 2


class Topics:
    def __init__(self, settings: Settings) -> None:
        prefix = settings.kafka.topic_prefix
        self.packets = f"{prefix}-packets"
        self.readings = f"{prefix}-readings"
        self.windows = f"{prefix}-windows"
        self.join_checkpoints = f"{prefix}-join-checkpoints"
        self.scorer_checkpoints = f"{prefix}-scorer-checkpoints"
        self.replay_filebeat = f"{prefix}-replay-filebeat"
        self.dead_letters = f"{prefix}-dead-letters"
        self.join_group = f"{prefix}-join"
        self.scorer_group = f"{prefix}-scorer"

        self.checkpoints = (self.join_checkpoints, self.scorer_checkpoints)
        self.by_site = (self.packets, self.readings, self.windows, *self.checkpoints)
        self.ours = (*self.by_site, self.replay_filebeat, self.dead_letters)
        self.filebeat = settings.filebeat.topics
        self.sites: dict[int, Site] = dict(enumerate(settings.sites, REPLAY_PARTITIONS))
        self.partitions = REPLAY_PARTITIONS + len(self.sites)
        self._live = {site.name: partition for partition, site in self.sites.items()}

    def has_place_for(self, site: str, run: str) -> bool:
        return run != LIVE or site in self._live

    def partition_of(self, site: str, run: str) -> int:
        if not self.has_place_for(site, run):
            raise InputError(
                f"the site {site!r} is not among the settings' sites ({', '.join(self._live)}); "
                "append it there and run `cpsnet setup`"
            )
        return self._live[site] if run == LIVE else crc32(run.encode()) % REPLAY_PARTITIONS


def source_name(topic: str, partition: int) -> str:
    """How readings name the Filebeat partition that they came from."""
    return f"{topic}/{partition}"
