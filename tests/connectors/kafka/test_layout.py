import time

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions

from cpsnet.connectors.kafka.clients import connect
from cpsnet.connectors.kafka.cluster import create_topics, partition_counts
from cpsnet.connectors.kafka.producer import Producer
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema.errors import InputError, ServerError
from cpsnet.schema.messages import LIVE
from cpsnet.schema.settings import Settings
from tests.connectors.kafka.sites import with_sites


def test_a_new_site_moves_nothing_and_shares_with_nobody():
    before, after = (Topics(with_sites(Settings(), *names)) for names in ("ab", "abc"))
    known = [("a", LIVE), ("b", LIVE), *(("b", f"run{number}") for number in range(20))]
    partitions = [after.partition_of(*key) for key in known]
    assert partitions == [before.partition_of(*key) for key in known]
    live = {after.partition_of(site, LIVE) for site in "abc"}
    assert len(live) == 3 and not live & set(partitions[2:])


def test_an_unlisted_site_may_replay_but_not_go_live():
    topics = Topics(Settings())
    assert topics.partition_of("lab", "run") < topics.partition_of("default", LIVE)
    with pytest.raises(InputError, match="'lab' is not among the settings' sites"):
        topics.partition_of("lab", LIVE)


@pytest.mark.servers
def test_setup_changes_only_what_a_new_site_needs(kafka_settings):
    assert create_topics(kafka_settings) == []
    grown = with_sites(kafka_settings, "default", "second")
    with pytest.raises(ServerError, match=r"the sites need 4; run `cpsnet setup`"):
        Producer(grown)
    assert len(create_topics(grown)) == len(Topics(grown).by_site)
    assert Producer(grown).partition_counts[Topics(grown).packets] == 4
    assert create_topics(kafka_settings) == []


@pytest.mark.servers
def test_running_clients_use_a_new_site_s_partition_at_once(kafka_settings, caplog):
    producer, reader = Producer(kafka_settings), Reader(kafka_settings.kafka, "none")
    for partition, sites in ((2, "a"), (3, "ab")):
        create_topics(with_sites(kafka_settings, *sites))
        place = Place(producer.topics.windows, partition)
        producer.send_record(*place, b"first")
        producer.flush()
        assert [record.value() for record in reader.read(place)] == [b"first"]
    assert "Unknown partition" not in caplog.text


@pytest.mark.servers
def test_unequal_partition_counts_are_refused_until_setup_evens_them(kafka_settings):
    topic, admin = Topics(kafka_settings).readings, connect(AdminClient, kafka_settings.kafka, {})
    admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    while partition_counts(admin, [topic])[topic] < 5:
        admin.poll(0.1)
    with pytest.raises(ServerError, match=r"has 5, but they must be equal; run `cpsnet setup`"):
        Producer(kafka_settings)
    create_topics(kafka_settings)
    assert Producer(kafka_settings).partition_counts[Topics(kafka_settings).windows] == 5


@pytest.mark.servers
def test_setup_applies_a_changed_retention_and_leaves_it_when_none_is_given(kafka_settings):
    topics, admin = Topics(kafka_settings), connect(AdminClient, kafka_settings.kafka, {})
    kafka = kafka_settings.kafka.model_copy(update={"retention_hours": 200})
    longer = kafka_settings.model_copy(update={"kafka": kafka})
    assert len(create_topics(longer)) == len(topics.ours) - len(topics.checkpoints)
    resource = ConfigResource("topic", topics.dead_letters)  # the last to change
    while (
        admin.describe_configs([resource])[resource].result()["retention.ms"].value != "720000000"
    ):
        admin.poll(0.1)
    assert create_topics(longer) == create_topics(kafka_settings) == []


@pytest.mark.servers
def test_a_writer_s_wrong_clock_gets_no_record_refused_or_expired(kafka_settings):
    with Producer(kafka_settings) as producer:
        place = Place(producer.topics.packets, 0)
        for clock_s in (1, time.time() + 86_400):
            producer.send_record(*place, b"packets", timestamp=int(clock_s * 1000))
    stamps = [record.timestamp()[1] for record in Reader(kafka_settings.kafka, "none").read(place)]
    assert stamps == pytest.approx([time.time() * 1000] * 2, abs=60_000)
