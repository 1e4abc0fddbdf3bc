"""Against a stand-in that answers as Kibana's documentation says it does."""

from email import message_from_bytes

import pytest
from typer.testing import CliRunner

from cpsnet.cli.main import build_app
from cpsnet.connectors.kibana.client import Kibana
from cpsnet.schema.errors import InputError, ServerError
from cpsnet.schema.settings import Settings, load_settings
from tests.connectors.stand_in import stand_in
from tests.servers.local import free_port


@pytest.fixture
def server():
    with stand_in((200, {"success": True, "errors": []})) as server:
        yield server


def kibana(url):
    return Kibana(Settings(kibana={"url": url}, elasticsearch={"api_key": "c2VjcmV0"}))


def uploaded(headers, body):
    form = message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + body)
    (file,) = form.get_payload()
    assert file.get_param("name", header="content-disposition") == "file"
    assert file.get_filename().endswith(".ndjson")
    return file.get_payload(decode=True)


def test_it_uploads_the_files_that_the_command_writes(server, tmp_path):
    client = kibana(f"{server.url}/s/plant")
    assert server.requests.pop()[0] == "/s/plant/api/spaces/space/plant"
    client.load_views()
    assert client.load_rule().startswith("created")
    assert CliRunner().invoke(build_app(), ["kibana", "--out", str(tmp_path / "a")]).exit_code == 0
    assert {path: uploaded(headers, body) for path, headers, body in server.requests} == {
        f"/s/plant/api/{api}": (tmp_path / f"a/cpsnet-{name}.ndjson").read_bytes()
        for name, api in (
            ("views", "saved_objects/_import?overwrite=true"),
            ("rule", "detection_engine/rules/_import"),
        )
    }
    for _, headers, _ in server.requests:
        assert headers["kbn-xsrf"] and headers["authorization"] == "ApiKey c2VjcmV0"


def test_nothing_is_loaded_into_a_space_that_does_not_exist(server):
    server.answer = 404, {"message": "Not Found"}
    with pytest.raises(ServerError, match="no space with the id plnat; create it"):
        kibana(f"{server.url}/s/plnat").load_views()
    assert len(server.requests) == 1


def test_a_rule_that_exists_is_kept(server):
    server.answer = 200, {"success": False, "errors": [{"error": {"status_code": 409}}]}
    assert kibana(server.url).load_rule().startswith("kept")


@pytest.mark.parametrize(
    ("action", "answer", "said"),
    [
        ("load_views", (401, {}), "refused our login"),
        ("load_views", (403, {"message": "Unable to\nbulk_create"}), "to bulk_create.*right to"),
        ("load_views", (422, {"message": "a more recent version"}), "8.15 or later"),
        (
            "load_views",
            (200, {"success": False, "errors": [{"error": {"type": "missing_references"}}]}),
            "missing_references",
        ),
        ("load_views", (200, b"<html>Log in</html>"), "does not answer as Kibana"),
        ("load_views", (307, b""), "does not answer as Kibana"),
        ("load_views", (404, {}), "does not answer as Kibana"),
        ("load_views", (503, b"Kibana server is not ready yet"), "not ready"),
        ("load_rule", (404, {}), "kibana.detection_rule"),
        ("require_views", (400, {}), "run `cpsnet setup`"),
        ("require_views", (200, b"<html>Log in</html>"), "does not answer as Kibana"),
    ],
)
def test_each_refusal_names_its_fix(server, action, answer, said):
    server.answer = answer
    with pytest.raises(ServerError, match=said):
        getattr(kibana(server.url), action)()
    assert len(server.requests) == 1


def test_no_kibana_is_reported():
    with pytest.raises(ServerError, match="does not answer; start it"):
        kibana(f"http://127.0.0.1:{free_port()}").load_views()


@pytest.mark.parametrize("url", ["kibana:5601", "https://me:secret@kb", "https://kb/app/home#/"])
def test_a_url_that_cannot_work_is_refused(url):
    with pytest.raises(InputError, match=r"kibana\.url") as refusal:
        load_settings(kibana={"url": url})
    assert "secret" not in str(refusal.value)
