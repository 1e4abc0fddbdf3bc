"""`cpsnet score`: the scorer, as a confluent-kafka consumer."""

from ...connectors.elasticsearch import SearchServer, Store
from ...connectors.kafka.consumer import GroupConsumer
from ...connectors.kafka.topics import Topics
from ...schema.settings import Settings
from .runtime import service
from .worker import Worker


def run_scorer(settings: Settings, store: Store | None = None) -> None:
    """Documents go to the search server, unless there is another `store`."""
    with service("scorer", settings.service) as (health, stopping):
        group = Topics(settings).scorer_group
        worker = Worker(settings, group, health)
        if store is None:
            server = SearchServer(settings.elasticsearch)
            server.require_templates()
            store = server.write

        # These bring in torch, which takes seconds: a wrong address is reported before that.
        from .model_watch import ModelWatch
        from .scorer import Scorer

        scorer = Scorer(worker, ModelWatch(settings.model), store)
        GroupConsumer(settings.kafka, group, scorer).run(stopping)
