import pytest

from cpsnet.connectors.kafka.cluster import create_topics
from cpsnet.connectors.kafka.producer import Producer
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.topics import Topics
from cpsnet.schema.errors import InputError
from cpsnet.schema.messages import LIVE, Message
from cpsnet.schema.tally import Tally
from cpsnet.schema.windows import RunEnd
from cpsnet.streams.services.site_order import require_site_order
from tests.connectors.kafka.sites import with_sites
from tests.streams.traffic import frames, host, readings, run

pytestmark = pytest.mark.servers


def test_a_running_site_keeps_its_place_in_the_list(kafka_settings):
    create_topics(settings := with_sites(kafka_settings, "north", "south"))
    reader, producer = Reader(settings.kafka, "none"), Producer(settings)

    def check(*names):
        require_site_order(reader, Topics(with_sites(settings, *names)))

    def send(body):
        producer.send(producer.topics.windows, 3, Message("south", LIVE, body))
        producer.flush()

    check("south", "north")  # nothing has run yet
    (window,), _ = run(frames([0], host(1), host(2)), readings([0], "t"))
    send(window)
    for harmless in (("north", "south", "east"), ("retired", "south"), ("north",)):
        check(*harmless)
    for harmful in (("south", "north"), ("south",)):
        with pytest.raises(
            InputError, match="'south' has moved from place 2 in `sites` to place 1"
        ):
            check(*harmful)
    send(RunEnd(1, Tally()))
    check("south")
