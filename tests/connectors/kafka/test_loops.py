"""Both consumer loops keep the same promises to a stage."""

import time
from threading import Event

import pytest
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import KafkaError
from confluent_kafka.admin import AdminClient, NewTopic

from cpsnet.connectors.kafka import faust_app
from cpsnet.connectors.kafka.clients import connect
from cpsnet.connectors.kafka.embedded import embedded_broker
from cpsnet.connectors.kafka.producer import Producer
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema.errors import ServerError
from cpsnet.schema.server_settings import KafkaSettings
from cpsnet.schema.settings import Settings
from tests.connectors.kafka.loops import LOOPS, Idle, faust

pytestmark = pytest.mark.servers

COUNT, START = 20_000, 7


class Fickle:
    """Starts where it likes, and holds its input back for a step after its first few fetches."""

    busy = False

    def __init__(self, place, fails):
        self.topics, self.stopping, self.values = (place.topic,), Event(), []
        self._place, self._fails, self._offset, self._wants = place, fails, START, False
        self._holds = 3

    def assign(self, places):
        self._wants = True

    def wanted(self):
        return {self._place: self._offset} if self._wants else {}

    def step(self, fetches):
        if fetch := fetches.get(self._place):
            self.values += [int(value) for _, value in fetch.records]
            self._offset = fetch.end
            if self._fails:
                raise ZeroDivisionError
        self._holds -= bool(fetch)
        self._wants = not fetch or self._holds < 0
        if self._offset == COUNT:
            self.stopping.set()
        return {}

    def release(self):
        self._wants = False
        return {self._place: self._offset} if self.values else {}


@pytest.fixture
def place(kafka_settings):
    with Producer(kafka_settings) as producer:
        place = Place(producer.topics.dead_letters, 0)
        for number in range(COUNT):
            producer.send_record(*place, b"%d" % number)
    return place


@pytest.mark.parametrize("loop", LOOPS)
def test_a_stage_gets_each_record_once_from_where_it_asks(kafka_settings, prefix, place, loop):
    stage = Fickle(place, fails=False)
    loop(kafka_settings.kafka, prefix, stage)
    assert stage.values == list(range(START, COUNT))
    assert Reader(kafka_settings.kafka, prefix).committed(place) == COUNT


@pytest.mark.parametrize("loop", LOOPS)
def test_an_exception_ends_the_loop_and_commits_nothing(kafka_settings, prefix, place, loop):
    with pytest.raises(ZeroDivisionError):
        loop(kafka_settings.kafka, prefix, Fickle(place, fails=True))
    assert Reader(kafka_settings.kafka, prefix).committed(place) is None


@pytest.mark.parametrize("loop", LOOPS)
def test_a_misspelt_topic_is_not_created_by_a_broker_that_would(loop):
    topics = Topics(Settings())
    stage = Fickle(Place(topics.dead_letters, 0), fails=False)
    stage.topics += ("fliebeat",)
    stage.assign = lambda places: stage.stopping.set()
    with embedded_broker(topics) as address:
        kafka = KafkaSettings(bootstrap_servers=address)
        loop(kafka, "group", stage)
        assert Reader(kafka, "group").places(["fliebeat"]) == []


def test_a_topic_that_filebeat_makes_later_is_taken_up(kafka_settings, prefix):
    kafka = kafka_settings.kafka.model_copy(update={"session_timeout_s": 6})
    admin, (later,) = connect(AdminClient, kafka, {}), kafka_settings.filebeat.topics
    stage = Fickle(Place(Topics(kafka_settings).dead_letters, 0), fails=False)
    stage.topics += (later,)
    assigned = []

    def assign(places):
        assigned.append(Place(later, 0) in places)
        if assigned == [False]:
            admin.create_topics([NewTopic(later, 1)])[later].result()
        elif assigned[-1]:
            stage.stopping.set()

    stage.assign = assign
    faust(kafka, prefix, stage)
    assert (assigned[0], assigned[-1]) == (False, True)


@pytest.fixture
def brisk(kafka_settings):
    return kafka_settings.kafka.model_copy(update={"session_timeout_s": 2})


@pytest.mark.parametrize("loop", LOOPS)
def test_a_restore_that_outlasts_the_session_keeps_its_partitions(
    kafka_settings, brisk, prefix, loop
):
    class Slow(Idle):
        def assign(self, places):
            time.sleep(4)
            super().assign(places)

        def step(self, fetches):
            if self.assignments > 1 or time.monotonic() - (self.assigned_at or 1e99) > 3:
                self.stopping.set()
            return {}

    stage = Slow(Topics(kafka_settings).windows)
    loop(brisk, prefix, stage)
    assert stage.assignments == 1


def test_a_worker_rejoins_however_long_it_was_stuck(kafka_settings, brisk, prefix, monkeypatch):
    class Stuck(Idle):
        def step(self, fetches):
            if self.assignments == 1:
                time.sleep(4)
            elif self.assignments:
                self.stopping.set()
            return {}

    monkeypatch.setattr(faust_app, "MAX_POLL_INTERVAL_MS", 2000)
    stage = Stuck(Topics(kafka_settings).windows)
    faust(brisk, prefix, stage)
    assert stage.assignments == 2


def test_a_task_that_aiokafka_will_not_restart_ends_the_loop(
    kafka_settings, brisk, prefix, monkeypatch
):
    async def fail(_):
        raise KafkaError("an answer that it does not know")

    monkeypatch.setattr(GroupCoordinator, "_do_heartbeat", fail)
    with pytest.raises(ServerError, match="an answer that it does not know"):
        faust(brisk, prefix, Idle(Topics(kafka_settings).windows))


def test_variables_meant_for_other_programs_do_not_reach_faust(
    kafka_settings, prefix, place, monkeypatch
):
    monkeypatch.setenv("APP_VERSION", "2")
    monkeypatch.setenv("BROKER_CONSUMER_URL", "amqp://")
    faust(kafka_settings.kafka, prefix, Fickle(place, fails=False))
    assert Reader(kafka_settings.kafka, prefix).committed(place) == COUNT
