"""Every pod of one release, on a broker that grants no more than docs/deploy.md says."""

import re
import secrets
import socket
import time
from pathlib import Path
from typing import NamedTuple

import orjson
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from prometheus_client.parser import text_string_to_metric_families

from cpsnet.connectors.elasticsearch import SearchServer
from cpsnet.connectors.kafka.parts import Assembler
from cpsnet.connectors.kafka.reader import Reader
from cpsnet.connectors.kafka.stage import Place
from cpsnet.connectors.kafka.topics import REPLAY_PARTITIONS
from cpsnet.models.bundle import SHIPPED
from cpsnet.schema.messages import PacketBatch
from cpsnet.schema.server_settings import ElasticsearchSettings, KafkaSettings
from cpsnet.streams.services.inputs import arrival_of
from tests.connectors.kibana.queries import ask, searches
from tests.helm.node import PATIENCE_S, Node, node
from tests.helm.tools import ROOT, merged, pods, render
from tests.servers.fixtures import or_skip
from tests.servers.local import LocalKafka, free_port
from tests.servers.plant import stock_event

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1500)]

SITE = 'Werk "Süd" $(HOME)'
PASSWORDS = {login: secrets.token_hex(8) for login in ("worker", "admin", "tap")}


class Release(NamedTuple):
    prefix: str
    search: SearchServer
    open_listener: str
    tapped_port: int
    here: Node
    pod: dict
    services: dict
    replayed: str


def documented_acls(prefix):
    rows = re.findall(
        r"^\| (worker|admin|tap) \| (topic|group)s? `(\S+?)(\*?)` \| (.+) \|$",
        (ROOT / "docs/deploy.md").read_text("utf-8"),
        re.MULTILINE,
    )
    return [
        AclBinding(
            ResourceType[kind.upper()],
            name.replace("cpsnet", prefix),
            ResourcePatternType.PREFIXED if star else ResourcePatternType.LITERAL,
            f"User:{login}",
            "*",
            AclOperation[re.sub(r"\B(?=[A-Z])", "_", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for login, kind, name, star, operations in rows
        for operation in operations.split(", ")
    ]


def guarded_broker():
    users = " ".join(f'user_{login}="{password}"' for login, password in PASSWORDS.items())
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "listener.name.guarded.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.guarded.plain.sasl.jaas.config": f"{module} required {users};",
    }
    return LocalKafka({"GUARDED": "SASL_PLAINTEXT"}, properties)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(1)


@pytest.fixture(scope="module")
def release(search_url, tmp_path_factory):
    prefix, port = f"test{secrets.token_hex(4)}", free_port()
    search = SearchServer(ElasticsearchSettings(url=search_url, index_prefix=prefix))
    with (
        or_skip(node(tmp_path_factory.mktemp("node"))) as here,
        or_skip(guarded_broker()) as broker,
    ):
        admin = AdminClient({"bootstrap.servers": broker.address})
        for done in admin.create_acls(documented_acls(prefix)).values():
            done.result()
        admin.create_topics([NewTopic("filebeat", 1)])["filebeat"].result()
        del admin  # or it would outlive the broker, and complain
        here.files |= {
            login: {"password": f"{word}\n".encode()} for login, word in PASSWORDS.items()
        }
        values = {
            "kafka": {
                "bootstrapServers": f"127.0.0.1:{broker.ports['GUARDED']}",
                "topicPrefix": prefix,
                "saslMechanism": "PLAIN",
                "username": "worker",
                "password": {"secret": "worker"},
            },
            "elasticsearch": {"url": search_url, "indexPrefix": prefix},
            "admin": {"kafka": {"username": "admin", "password": {"secret": "admin"}}},
            "sites": [{"name": SITE, "devices": "name,ip\noven,10.0.0.5\n"}],
            # No wait of ours, however long a busy machine makes it, may count as a fault.
            "settings": {
                "service": {"feed_silence_s": 3600, "stall_s": 3600, "checkpoint_interval_s": 1}
            },
            "model": {"volume": {"hostPath": {"path": str(SHIPPED.parent)}}, "path": SHIPPED.name},
            "replay": {"enabled": True, "args": ["datasense", "--speed", "max"]},
            "scorer": {"threads": 1},
            "metrics": {"port": free_port()},
            "tap": {
                "enabled": True,
                "interface": "lo",
                "filter": f"udp port {port}",
                "nodeSelector": {"hall": "1"},
                "port": free_port(),
            },
        }
        objects = render(values)
        here.apply(objects)
        as_tap = merged(values, {"kafka": {"username": "tap", "password": {"secret": "tap"}}})
        pod = pods(objects) | {"tap": pods(render(as_tap))["tap"]}

        here.start(pod["setup"]).finish()
        services = {name: here.start(pod[name]) for name in ("join", "scorer", "tap")}
        replayed = here.start(pod["replay"]).finish()
        wait_until(lambda: all(each.passes("startupProbe") for each in services.values()))
        yield Release(prefix, search, broker.address, port, here, pod, services, replayed)
    for index in search.call("GET", f"/{prefix}-*/_settings"):
        search.call("DELETE", f"/{index}")


def test_the_services_pass_their_probes_as_another_user(release):
    for service in release.services.values():
        wait_until(lambda service=service: service.passes("readinessProbe"))
        assert service.passes("livenessProbe")
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        assert re.search(r"Uid:(\t65532){4}.*CapEff:\t0+\n", status, re.DOTALL)


def test_a_replay_fills_every_panel_and_pages_nobody(release):
    run = re.search(r"as run (\S+)", release.replayed)[1]

    def is_stored():
        assert all(service.process.poll() is None for service in release.services.values())
        return release.search.call("GET", f"/{release.prefix}-runs*/_settings")

    wait_until(is_stored)
    # The summary comes last, but an index that the same batch creates may still be starting.
    release.search.call("GET", f"/_cluster/health/{release.prefix}-*?wait_for_status=yellow")

    def empty_panels():
        release.search.call("POST", f"/{release.prefix}-*/_refresh")
        answers = {each.name: ask(release.search, each) for each in searches(release.prefix)}
        return {name for name, (hits, _) in answers.items() if not hits}

    wait_until(lambda: empty_panels() == {"rule", "overview: Open incidents"})
    assert re.search(rf"/app/dashboards#/view/{release.prefix}-overview\S+{run}", release.replayed)


def test_helm_test_passes_while_both_feeds_flow(release):
    filebeat = Producer({"bootstrap.servers": release.open_listener})
    doctor = release.here.start(release.pod["doctor"])
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:
        sensor.bind(("127.0.0.1", release.tapped_port))

        def has_ended():
            sensor.sendto(b"21.5", sensor.getsockname())
            event = stock_event(time.time_ns(), "oven/heat", "21.5") | {"fields": {"site": SITE}}
            filebeat.produce("filebeat", orjson.dumps(event))
            filebeat.flush()
            return doctor.process.poll() is not None

        wait_until(has_ended)
    findings = re.findall(r"^(ok|warn|fail) +(.+?)  ", doctor.finish(), re.MULTILINE)
    passed = {subject.removeprefix(f"{SITE}: ") for status, subject in findings if status == "ok"}
    assert passed >= {"topics", "join", "scorer", "packets", "readings", "inventory", "model"}
    assert "grant" not in doctor.said


def test_the_tap_captures_with_its_one_capability(release):
    reader = Reader(KafkaSettings(bootstrap_servers=release.open_listener), "test")
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:

        def has_arrived():
            sensor.sendto(b"21.5", ("127.0.0.1", release.tapped_port))
            records = reader.read(Place(f"{release.prefix}-packets", REPLAY_PARTITIONS))
            arrivals = (arrival_of((0, record.value()), Assembler()) for record in records)
            batches = (a.message.body for a in arrivals if isinstance(a.message.body, PacketBatch))
            return any(release.tapped_port in batch.packets["dst_port"] for batch in batches)

        sensor.bind(("127.0.0.1", release.tapped_port))
        wait_until(has_arrived)


def test_retention_keeps_what_is_young(release):
    assert "No index" in release.here.start(release.pod["retention"]).finish()


def test_the_alert_rules_name_only_metrics_that_the_workers_have(release):
    texts = (release.services[name].get("/metrics", "metrics") for name in ("join", "scorer"))
    served = {family.name for text in texts for family in text_string_to_metric_families(text)}
    named = re.findall(r"cpsnet_\w+", (ROOT / "helm/templates/alerts.yaml").read_text())
    assert {name.removesuffix("_total") for name in named} <= served


def test_the_services_stop_cleanly_and_log_no_secret(release):
    for service in release.services.values():
        said = service.stop()
        assert not any(word in said for word in (*PASSWORDS.values(), "Traceback")), said
