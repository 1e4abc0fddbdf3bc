import time

import orjson
import pytest

from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.schema.documents import INCIDENTS, Document
from cpsnet.schema.server_settings import ElasticsearchSettings
from tests.connectors.kibana.queries import alerted

pytestmark = pytest.mark.servers

INDEX = f"{INCIDENTS}-2025.01.01"


def incident(name, version=1, replay=False, **facts):
    source = {
        "@timestamp": "2025-01-01T00:00:00.000Z",
        "event": {"kind": "alert"},
        "cpsnet": {"replay": replay} | facts,
    }
    return Document(INDEX, name, version, orjson.dumps(source))


@pytest.fixture
def server(search_url, prefix):
    server = SearchServer(ElasticsearchSettings(url=search_url, index_prefix=prefix))
    server.put_templates()
    yield server
    server.call("DELETE", f"/{server.index_name(INDEX)}")


def test_a_live_incident_keeps_one_id_and_no_other_is_found(server, prefix):
    server.write([incident("a"), incident("b", replay=True), incident("c", closure="suppressed")])
    assert alerted(server, prefix) == ["a"]
    server.write([incident("a", 2, closure="cleared")])
    assert alerted(server, prefix) == ["a"]


def test_every_incident_of_a_burst_is_found(server, prefix):
    names = [f"{number:03}" for number in range(250)]
    server.write([incident(name) for name in names])
    assert sorted(alerted(server, prefix)) == names


@pytest.mark.parametrize("minutes", [-600, 5], ids=["kibana was down", "our clock is fast"])
def test_an_incident_is_found_though_its_arrival_is_not_now(server, prefix, monkeypatch, minutes):
    arrived_ns = time.time_ns() + minutes * 60 * 10**9
    with monkeypatch.context() as then:
        then.setattr(time, "time_ns", lambda: arrived_ns)
        server.write([incident("a")])
    assert alerted(server, prefix) == ["a"]
