"""On a broker of their own: with ACLs, transactions, stock limits and a listener gone astray."""

import socket
import time

import confluent_kafka
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from cpsnet.connectors.kafka.clients import connect
from cpsnet.connectors.kafka.cluster import create_topics
from cpsnet.connectors.kafka.producer import Producer
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema.errors import ServerError
from cpsnet.schema.settings import Settings
from tests.connectors.capture.loopback import wait_until
from tests.connectors.kafka.loops import LOOPS, Idle
from tests.servers.fixtures import or_skip
from tests.servers.local import LocalKafka

pytestmark = [pytest.mark.servers, pytest.mark.timeout(120)]

LOGIN = {"username": "looker", "password": "only-looks", "sasl_mechanism": "PLAIN"}


@pytest.fixture(scope="module")
def deaf_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="module")
def broker(deaf_port):
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "listener.name.guarded.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.guarded.plain.sasl.jaas.config": (
            f'{module} required user_looker="{LOGIN["password"]}";'
        ),
        "group.min.session.timeout.ms": 6000,  # as stock
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
    }
    server = LocalKafka({"GUARDED": "SASL_PLAINTEXT", "ASTRAY": "PLAINTEXT"}, properties)
    advertised = server.ports | {"ASTRAY": deaf_port}
    server._properties["advertised.listeners"] = ",".join(
        f"{name}://127.0.0.1:{port}" for name, port in advertised.items()
    )
    with or_skip(server):
        yield server


@pytest.fixture
def through(broker, prefix):
    def through(listener, **kafka):
        address = f"127.0.0.1:{broker.ports[listener]}"
        return Settings(kafka={"bootstrap_servers": address, "topic_prefix": prefix} | kafka)

    create_topics(through("PLAINTEXT"))
    return through


def test_a_broker_that_advertises_a_dead_address_is_named(through, deaf_port):
    settings = through("ASTRAY")
    with pytest.raises(ServerError, match=rf"127.0.0.1:{deaf_port}.*advertised\.listeners"):
        Reader(settings.kafka, "none").places([Topics(settings).windows])


def test_a_producer_that_may_write_nowhere_is_told_so(through, prefix):
    rule = (
        ResourceType.TOPIC,
        prefix,
        ResourcePatternType.PREFIXED,
        "User:looker",
        "*",
        AclOperation.DESCRIBE,
        AclPermissionType.ALLOW,
    )
    admin = connect(AdminClient, through("PLAINTEXT").kafka, {})
    looking = AclBinding(*rule)
    admin.create_acls([looking])[looking].result()
    wait_until(lambda: admin.describe_acls(AclBindingFilter(*rule)).result())  # the broker knows it
    settings = through("GUARDED", **LOGIN)
    with pytest.raises(ServerError, match="grant our user Write"), Producer(settings) as producer:
        producer.send_record(producer.topics.packets, 0, b"first")


def test_no_record_overtakes_one_that_was_refused(through, prefix):
    settings, place = through("PLAINTEXT"), Place(f"{prefix}-narrow", 0)
    narrow = NewTopic(place.topic, 1, config={"max.message.bytes": "500000"})
    admin = connect(AdminClient, settings.kafka, {})
    admin.create_topics([narrow])[place.topic].result()
    with Producer(settings) as producer:
        producer.send_record(*place, b"1")
    with pytest.raises(ServerError, match=r"too large.*max\.message\.bytes"), producer:
        for size in (900_000, 200_000):
            producer.send_record(*place, bytes(size))
    time.sleep(2)  # in which librdkafka would send the third again
    stored = [len(record.value()) for record in Reader(settings.kafka, "none").read(place)]
    assert stored == [1]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_session_timeout_that_the_broker_refuses_is_named(through, prefix, loop):
    settings = through("PLAINTEXT", session_timeout_s=2)
    with pytest.raises(ServerError, match=r"kafka\.session_timeout_s"):
        loop(settings.kafka, prefix, Idle(Topics(settings).windows))


@pytest.mark.parametrize("loop", LOOPS)
def test_records_of_an_aborted_transaction_are_not_read(through, prefix, loop):
    settings = through("PLAINTEXT")
    place = Place(Topics(settings).dead_letters, 0)
    writer = connect(confluent_kafka.Producer, settings.kafka, {"transactional.id": prefix})
    writer.init_transactions(30)
    for value, end in ((b"no", writer.abort_transaction), (b"yes", writer.commit_transaction)):
        writer.begin_transaction()
        writer.produce(place.topic, value)
        writer.flush()
        end()

    class First(Idle):
        offset, value = 0, None

        def wanted(self):
            return {place: self.offset} if self.assignments else {}

        def step(self, fetches):
            if fetch := fetches.get(place):
                self.offset = fetch.end
                if fetch.records:
                    self.value = fetch.records[0][1]
                    self.stopping.set()
            return {}

    stage = First(place.topic)
    loop(settings.kafka, prefix, stage)
    assert stage.value == b"yes"
