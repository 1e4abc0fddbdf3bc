import pytest

from cpsnet.cli.checks.search import check_search
from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.schema.settings import Settings
from tests.connectors.stand_in import stand_in


@pytest.mark.parametrize(
    ("answer", "status"),
    [((403, {}), "warn"), ((503, {}), "fail"), ((200, b"<html>Please sign in</html>"), "fail")],
)
def test_only_a_missing_privilege_excuses_a_check(answer, status):
    with stand_in(answer) as server:
        _, *findings = check_search(Settings(elasticsearch={"url": server.url}))
    assert [each[:2] for each in findings] == [(status, "templates"), (status, "indices")]


@pytest.mark.servers
def test_an_index_under_someone_elses_mapping_fails(search_url, prefix):
    settings = Settings(elasticsearch={"url": search_url, "index_prefix": prefix})
    server, index = SearchServer(settings.elasticsearch), f"{prefix}-incidents-2027.01.01"
    server.call("PUT", f"/{index}", {"mappings": {"dynamic": True}})
    *_, indices = check_search(settings)
    server.call("DELETE", f"/{index}")
    assert indices.status == "fail" and "did not get our template" in indices.text
