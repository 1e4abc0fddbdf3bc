import time

import orjson
import pytest

from cpsnet.connectors import elasticsearch
from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.schema.documents import INCIDENTS, Document, index_templates
from cpsnet.schema.errors import ServerError
from cpsnet.schema.server_settings import ElasticsearchSettings
from tests.servers.proxy import Proxy, pass_on

pytestmark = pytest.mark.servers

INDEX = f"{INCIDENTS}-2025.01.01"


def incident(name, version=1, **event):
    source = {"message": 'quoting "event":{ is harmless', "event": {"kind": "alert"} | event}
    return Document(INDEX, name, version, orjson.dumps(source))


def stored(server, name):
    return server.call("GET", f"/{server.index_name(INDEX)}/_doc/{name}")["_source"]


@pytest.fixture
def proxy(search_url):
    with Proxy(search_url) as proxy:
        yield proxy


@pytest.fixture
def server(proxy, prefix):
    server = SearchServer(ElasticsearchSettings(url=proxy.url, index_prefix=prefix))
    server.put_templates()
    return server


def test_a_stale_writer_cannot_replace_a_newer_version(server):
    for document in (incident("a", 5, severity=5), incident("a", 4, severity=4)):
        assert server.write([document]) == ([], [], None)
    source = stored(server, "a")
    assert source["event"]["severity"] == 5 and source["event"]["ingested"]
    assert source["message"] == orjson.loads(document.source)["message"]


def test_only_the_faulty_documents_are_rejected(server):
    faulty = [incident("typed", severity="high"), incident("x" * 600)]
    written = server.write([incident("a"), faulty[0], incident("b"), faulty[1], incident("c")])
    assert [document for document, _ in written.rejected] == faulty
    assert not written.deferred and all(stored(server, name) for name in "abc")


def test_a_batch_too_large_for_a_proxy_is_split(server, proxy):
    proxy.on_bulk = lambda body, forward: (413, b"<html>") if len(body) > 600 else forward(body)
    assert server.write([incident(name) for name in "abcdefg"]) == ([], [], None)
    assert all(stored(server, name) for name in "abcdefg")


def test_a_closed_index_defers_its_documents(server):
    server.write([incident("a")])
    server.call("POST", f"/{server.index_name(INDEX)}/_close")
    written = server.write([incident("b")])
    assert written.deferred == [incident("b")] and "closed" in written.trouble


def test_a_missing_shard_is_named_before_we_stop_waiting(search_url, prefix):
    server = SearchServer(ElasticsearchSettings(url=search_url, index_prefix=prefix))
    index = f"/{server.index_name(INDEX)}"
    nowhere = {"settings": {"index.routing.allocation.require._name": "no-such-node"}}
    server.call("PUT", f"{index}?wait_for_active_shards=0", nowhere)
    started = time.monotonic()
    written = server.write([incident("a")])
    server.call("DELETE", index)
    assert written.deferred == [incident("a")] and "unavailable_shards" in written.trouble
    assert time.monotonic() - started < 30


def test_what_follows_a_deferred_batch_is_deferred_unsent(server, proxy, monkeypatch):
    monkeypatch.setattr(elasticsearch, "_BULK_BYTES", 300)  # two documents
    turns = iter([pass_on, lambda *_: (429, b"{}")])
    proxy.on_bulk = lambda body, forward: next(turns)(body, forward)
    documents = [incident(name) for name in "abcdefg"]
    written = server.write(documents)
    assert written.deferred == documents[2:] and "429" in written.trouble
    proxy.on_bulk = pass_on
    assert server.write(written.deferred) == ([], [], None)
    assert all(stored(server, name) for name in "abcdefg")


def test_an_answer_that_is_not_the_server_s_stores_nothing(server, proxy):
    proxy.on_bulk = lambda *_: (200, b"<html>Please sign in</html>")
    assert server.write([incident("a")]).deferred == [incident("a")]


def test_missing_templates_are_refused_and_newer_ones_are_kept(server, search_url, prefix):
    server.require_templates()
    newer = index_templates()[INCIDENTS] | {
        "version": 99,
        "index_patterns": [f"{prefix}-incidents*"],
    }
    server.call("PUT", f"/_index_template/{prefix}-incidents", newer)
    assert len(server.put_templates()) == len(index_templates()) - 1
    bare = SearchServer(ElasticsearchSettings(url=search_url, index_prefix=f"bare{prefix}"))
    with pytest.raises(ServerError, match="run `cpsnet setup`"):
        bare.require_templates()
