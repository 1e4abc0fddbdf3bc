import socket

import pytest

from cpsnet.connectors import endpoint
from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.connectors.tls import tls_context
from cpsnet.schema.errors import ServerError
from cpsnet.schema.server_settings import ElasticsearchSettings
from tests.connectors.stand_in import stand_in
from tests.servers.certificates import Certificates


def connect(url, **settings):
    return SearchServer(ElasticsearchSettings(url=url, **settings))


def test_a_given_authority_is_the_only_one_trusted(tmp_path, monkeypatch):
    ours, theirs = Certificates(tmp_path / "ours"), Certificates(tmp_path / "theirs")
    monkeypatch.setenv("SSL_CERT_FILE", str(ours.authority))  # as one of the system's
    with stand_in((200, {}), ours) as server:
        connect(server.url)
        with pytest.raises(ServerError, match=r"untrusted.*set elasticsearch\.ca_file"):
            connect(server.url, ca_file=theirs.authority)

        # A library that is handed a context can add its own authorities as it connects.
        context = tls_context(ElasticsearchSettings(url=server.url, ca_file=ours.authority))
        monkeypatch.setattr(endpoint, "tls_context", lambda _: context)
        connect(server.url, ca_file=ours.authority)
        assert len(context.get_ca_certs()) == 1


def test_tls_to_a_plain_server_is_named():
    with stand_in((200, {})) as server, pytest.raises(ServerError, match="expects http"):
        connect(server.url.replace("http", "https"))


def test_a_redirect_is_not_followed_and_names_the_setting():
    with stand_in((302, b"")) as server, pytest.raises(ServerError, match=r"elasticsearch\.url"):
        connect(server.url)
    assert len(server.requests) == 1


def test_a_slow_server_is_not_called_stopped():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        settings = ElasticsearchSettings(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ServerError, match="in time; check its health"):
            endpoint.Endpoint("elasticsearch", settings.url, settings, settings).request(
                "GET", "/", {}, 0.05
            )


def test_the_path_of_a_proxy_is_kept():
    with stand_in((200, {})) as server:
        connect(f"{server.url}/search/").call("GET", "/a-*,b-*/_settings?flat_settings=true")
    assert server.requests[-1][0] == "/search/a-*,b-*/_settings?flat_settings=true"
