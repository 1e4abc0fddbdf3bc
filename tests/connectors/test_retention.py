import time

import pytest
from typer.testing import CliRunner

from cpsnet.cli.main import build_app
from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.schema.server_settings import ElasticsearchSettings

pytestmark = pytest.mark.servers


def test_only_our_indices_expire_and_by_their_creation(search_url, prefix, monkeypatch):
    server = SearchServer(ElasticsearchSettings(url=search_url, index_prefix=prefix))
    others = {"diagnoses-2020.01.01-restored", "diagnoses-notes", "runs", "b-diagnoses-2020.01.01"}
    for name in (*others, "diagnoses-2020.01.01", "incidents-2020.01.01"):
        server.call("PUT", f"/{prefix}-{name}")
    server.call("POST", f"/{prefix}-diagnoses-2020.01.01/_close")
    monkeypatch.setenv("CPSNET_ELASTICSEARCH__URL", search_url)
    monkeypatch.setenv("CPSNET_ELASTICSEARCH__INDEX_PREFIX", prefix)
    now_s = time.time()

    def left_after(days, *options):
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda: now_s + days * 86_400)
            assert CliRunner().invoke(build_app(), ["expire", *options]).exit_code == 0
        stored = server.call("GET", f"/{prefix}-*/_settings?expand_wildcards=open,closed")
        return {name.removeprefix(f"{prefix}-") for name in stored}

    assert len(left_after(6.9)) == len(left_after(500, "--dry-run")) == 6
    assert left_after(7.1) == left_after(399) == others | {"incidents-2020.01.01"}
    assert left_after(401) == others
    for name in others:
        server.call("DELETE", f"/{prefix}-{name}")
