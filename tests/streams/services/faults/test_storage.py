"""The search server misbehaves, and the scorer holds its place and then catches up."""

import time

import orjson
import pytest

from cpsnet.models.bundle import SHIPPED, load_bundle, untrained_bundle
from tests.servers.outcome import Outcome
from tests.servers.plant import Feed
from tests.servers.proxy import Proxy, pass_on

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800)]

BUSY = {"status": 429, "error": {"type": "es_rejected_execution_exception", "reason": "full"}}


def hang_up(body, forward):
    return None


def too_many_requests(body, forward):
    return 429, orjson.dumps(BUSY)


def lose_the_reply(body, forward):
    forward(body)


def take_every_other(body, forward):
    lines = body.splitlines(keepends=True)
    actions = [lines[at] + lines[at + 1] for at in range(0, len(lines), 2)]
    items = [{"index": BUSY}] * len(actions)
    items[::2] = orjson.loads(forward(b"".join(actions[::2]))[1])["items"]
    return 200, orjson.dumps({"errors": True, "items": items})


def test_no_trouble_of_the_search_server_loses_a_document(deployment, simulated_plant, search_url):
    plant, sent = simulated_plant, 10
    deployment.set_sites(["default"], devices=str(plant.devices))
    feed, indices = Feed(plant, deployment), f"/{deployment.search.index_name('cpsnet-*')}"

    def holds_through(seconds):
        nonlocal sent
        deferred = scorer.metric("cpsnet_documents_total", outcome="deferred")
        feed.advance(sent := sent + 10)
        deployment.wait_until(
            lambda: scorer.metric("cpsnet_documents_total", outcome="deferred") > deferred
        )
        time.sleep(seconds)
        assert deployment.scorer_lag() > 0
        assert "storage" in scorer.get("/readyz")[1]
        assert scorer.get("/livez")[0] == 200

    with Proxy(search_url) as proxy:
        deployment.values["elasticsearch"]["url"] = proxy.url
        deployment.start("join")
        scorer = deployment.start("score")
        feed.advance(sent)
        deployment.assert_stores(plant.expected(sent))

        for fault, seconds in ((hang_up, 60), (too_many_requests, 2), (lose_the_reply, 2)):
            proxy.on_bulk = fault
            holds_through(seconds)
            proxy.on_bulk = pass_on
            deployment.assert_stores(plant.expected(sent))

        deployment.search.call("PUT", f"{indices}/_settings", {"index.blocks.write": True})
        holds_through(2)
        deployment.search.call("PUT", f"{indices}/_settings", {"index.blocks.write": False})
        proxy.on_bulk = take_every_other
        feed.advance(sent := sent + 10)
        deployment.assert_stores(plant.expected(sent))
        assert not deployment.dead_letters()

        # The real server refuses a count that is not a number.
        expected = plant.expected(sent + 10)
        spoilt = b'"history_windows":%d,' % (sent + 2)
        proxy.on_bulk = lambda body, forward: forward(
            body.replace(spoilt, b'"history_windows":"x",')
        )
        kept = [d for d in expected.diagnoses if d["cpsnet"]["history_windows"] != sent + 2]
        feed.advance(sent + 10)
        deployment.assert_stores(Outcome(kept, expected.incidents))
        letters = {letter["origin"]: letter["reason"] for letter in deployment.dead_letters()}
        assert len(letters) == len(expected.diagnoses) - len(kept) > 0
        assert all("parsing_exception" in reason for reason in letters.values())
        deployment.wait_until(scorer.is_ready)


def test_a_new_model_is_taken_up_without_a_gap_and_a_bad_one_is_refused(
    deployment, simulated_plant, tmp_path
):
    plant, path, other = simulated_plant, tmp_path / "model", tmp_path / "other"
    path.write_bytes(SHIPPED.read_bytes())
    untrained_bundle().save(other)
    deployment.values["model"] = str(path)
    deployment.set_sites(["default"], devices=str(plant.devices))
    deployment.start("join")
    scorer, feed = deployment.start("score"), Feed(plant, deployment)
    feed.advance(10)
    deployment.assert_stores(plant.expected(10))

    path.write_bytes(other.read_bytes()[:-100])
    deployment.wait_until(lambda: scorer.metric("cpsnet_models_refused_total"))
    feed.advance(20)
    deployment.assert_stores(plant.expected(20))

    path.write_bytes(other.read_bytes())
    version = load_bundle(other).version
    deployment.wait_until(lambda: scorer.metric("cpsnet_model_info", version=version))
    feed.advance(30)
    before, after = plant.expected(20).diagnoses, plant.expected(30, other).diagnoses
    stored = deployment.outcome(len(after)).diagnoses
    assert len(stored) == len(after)
    Outcome(stored[: len(before)], []).assert_equals(Outcome(before, []))
    # With its histories whole, the new model says what it would have said from the start.
    pairs = [(a["cpsnet"], b["cpsnet"]) for a, b in zip(stored, after, strict=True)][len(before) :]
    assert all(ours["model"] == version for ours, _ in pairs)
    assert all(ours["history_windows"] == theirs["history_windows"] for ours, theirs in pairs)
    benign = [pair for pair in pairs if pair[0]["verdict"] == pair[1]["verdict"] == "benign"]
    assert benign
    for ours, theirs in benign:
        assert ours["confidence"] == pytest.approx(theirs["confidence"], abs=1e-4)
