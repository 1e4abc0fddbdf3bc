import numpy as np
import pytest

from cpsnet.connectors.kafka.checkpoints import Checkpoint, CheckpointStore, SavedInput, SavedRun
from cpsnet.connectors.kafka.parts import Assembler, split
from cpsnet.connectors.kafka.producer import Producer
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.schema import wire
from cpsnet.schema.errors import ServerError

pytestmark = pytest.mark.servers


def checkpoint(offset):
    """In three parts."""
    run = SavedRun("site", "", np.random.default_rng(offset).bytes(2_000_000))
    return Checkpoint([SavedInput(offset, Assembler())], [run], [])


class Topic:
    def __init__(self, settings):
        self.producer, self._reader = Producer(settings), Reader(settings.kafka, "none")
        self.place = Place(self.producer.topics.join_checkpoints, 0)

    def open(self):
        self.producer.flush()
        store = CheckpointStore(self.producer, self.place)
        return store, store.load(self._reader, lambda *refused: pytest.fail(str(refused)))

    def compacted(self):
        self.producer.flush()
        latest = {record.key(): record.value() for record in self._reader.read(self.place)}
        return [value for value in latest.values() if value]


@pytest.fixture
def topic(kafka_settings):
    return Topic(kafka_settings)


def test_a_writer_that_dies_halfway_leaves_the_last_whole_checkpoint(topic):
    store, nothing = topic.open()
    assert nothing is None
    store.save(checkpoint(1))
    store.save(checkpoint(2))
    for part in split(checkpoint(3))[:2]:
        key = f"checkpoint/{part.token}/{part.number}"
        topic.producer.send_record(*topic.place, wire.encode(part), key=key)

    heir, found = topic.open()
    assert found == checkpoint(2)
    heir.save(checkpoint(4))
    assert len(topic.compacted()) == 3
    assert topic.open()[1] == checkpoint(4)


def test_a_stale_worker_cannot_take_a_partition_back_in_time(topic):
    stale, _ = topic.open()
    stale.save(checkpoint(1))
    heir, _ = topic.open()
    heir.save(checkpoint(9))
    stale.save(checkpoint(2))
    stale.save(checkpoint(3))
    assert topic.open()[1] == checkpoint(9)


def test_a_later_release_s_checkpoint_stops_us_rather_than_being_replaced(topic):
    future = wire.MAGIC + bytes([wire.VERSION + 1])
    topic.producer.send_record(*topic.place, future, key="checkpoint/abc/0")
    with pytest.raises(ServerError, match=r"partition 0, cannot be read: .* upgrade cpsnet"):
        topic.open()
