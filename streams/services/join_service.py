"""`cpsnet join`: the router and the join, as two Faust agents of one worker."""

from ...connectors.kafka.faust_app import run_agents
from ...connectors.kafka.topics import Topics
from ...schema.settings import Settings
from .joiner import Joiner
from .router import Router
from .runtime import service
from .worker import Worker


def run_join(settings: Settings) -> None:
    with service("join", settings.service) as (health, stopping):
        group = Topics(settings).join_group
        worker = Worker(settings, group, health)
        stages = {"router": Router(worker), "join": Joiner(worker)}
        run_agents(settings.kafka, group, stages, stopping)
