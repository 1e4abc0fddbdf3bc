import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from prometheus_client import REGISTRY

from cpsnet.connectors.kafka.clients import connect
from cpsnet.connectors.kafka.stage import Fetch, Place
from cpsnet.streams.services.router import Router
from cpsnet.streams.services.runtime import Health
from cpsnet.streams.services.worker import Worker

pytestmark = pytest.mark.servers


def expired():
    return REGISTRY.get_sample_value("cpsnet_set_aside_total", {"reason": "expired"}) or 0


def test_of_a_gap_in_the_offsets_only_what_kafka_deleted_counts_as_expired(kafka_settings):
    worker = Worker(kafka_settings, "none", Health(60))
    place, router, before = Place(worker.topics.replay_filebeat, 0), Router(worker), expired()
    for _ in range(30):
        worker.producer.send_record(*place, b"{}")
    worker.producer.flush()
    router.assign({place})

    router.step({place: Fetch([(9, b"{}")], 10)})  # as after an aborted transaction
    assert expired() == before
    admin = connect(AdminClient, kafka_settings.kafka, {})
    (deleted,) = admin.delete_records([TopicPartition(*place, 17)]).values()
    deleted.result()
    router.step({place: Fetch([(20, b"{}")], 21)})
    assert expired() == before + 7
