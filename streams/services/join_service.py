"""`cpsnet join`: the router and the join, as two Faust agents of one worker."""

import numpy as np

from ...connectors.kafka.faust_app import run_agents
from ...connectors.kafka.topics import Topics
from ...schema.messages import Begin, End, PacketBatch
from ...schema.packets import PACKET
from ...schema.settings import Settings
from ..join import Join
from .joiner import Joiner
from .router import Router
from .runtime import service
from .site_order import require_site_order
from .worker import Worker


def run_join(settings: Settings) -> None:
    with service("join", settings.service) as (health, stopping):
        group = Topics(settings).join_group
        worker = Worker(settings, group, health)
        require_site_order(worker.reader, worker.topics)
        stages = {"router": Router(worker), "join": Joiner(worker)}
        compile_kernels()
        run_agents(settings.kafka, group, stages, stopping)


def compile_kernels() -> None:
    """Before joining the group, where the wait would hold up partitions."""
    packets = np.zeros(1, PACKET)
    packets["src_mac"] = 2
    join = Join()
    for body in (Begin("packets"), PacketBatch(packets), End()):
        join.on_packets(body)
