"""On a broker of their own: every kind of login, the refusals, and a restart."""

import time
from base64 import b64encode

import pytest

from tests.servers.certificates import Certificates
from tests.servers.deployment import Deployment
from tests.servers.fixtures import or_skip
from tests.servers.local import LocalKafka
from tests.servers.outcome import Outcome
from tests.servers.plant import Feed
from tests.servers.proxy import Proxy

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800)]

PASSWORD, API_KEY = "s3cret-Pa55word", "aWQ6c2VjcmV0LWtleQ=="
LOGINS = (f"Basic {b64encode(f'alice:{PASSWORD}'.encode()).decode()}", f"ApiKey {API_KEY}")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates") / "ours")


@pytest.fixture(scope="module")
def broker(certificates):
    store = certificates.key.with_name("store.pem")
    store.write_bytes(certificates.key.read_bytes() + certificates.server.read_bytes())
    modules, scram = "org.apache.kafka.common.security", ("SCRAM-SHA-256", "SCRAM-SHA-512")
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.authority,
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.plain.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.plain.plain.sasl.jaas.config": (
            f'{modules}.plain.PlainLoginModule required user_alice="{PASSWORD}";'
        ),
        "listener.name.scram.sasl.enabled.mechanisms": ",".join(scram),
    } | {
        f"listener.name.scram.{name.lower()}.sasl.jaas.config": (
            f"{modules}.scram.ScramLoginModule required;"
        )
        for name in scram
    }
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "PLAIN": "SASL_PLAINTEXT", "SCRAM": "SASL_SSL"}
    users = [f"--add-scram={name}=[name=alice,password={PASSWORD}]" for name in scram]
    with or_skip(LocalKafka(listeners, properties, users)) as server:
        yield server


@pytest.fixture
def deployment(broker, search_url, prefix, tmp_path, simulated_plant):
    with Deployment(broker.address, search_url, prefix, tmp_path) as deployment:
        deployment.set_sites(["default"], devices=str(simulated_plant.devices))
        yield deployment


@pytest.fixture
def use(deployment, broker, certificates, search_url):
    """Points the next processes at a listener, and at the search server behind TLS and a login."""
    kafka, search = deployment.values["kafka"], deployment.values["elasticsearch"]

    def use(listener, for_kafka, for_search):
        address = {"bootstrap_servers": f"127.0.0.1:{broker.ports[listener]}"}
        deployment.values["kafka"] = kafka | address | for_kafka
        deployment.values["elasticsearch"] = search | {"url": proxy.url} | for_search

    with Proxy(search_url, certificates, LOGINS) as proxy:
        yield use


def test_both_clients_work_with_every_kind_of_login(
    deployment, use, certificates, simulated_plant, tmp_path
):
    (password_file := tmp_path / "password").write_text(f"{PASSWORD}\n")
    (key_file := tmp_path / "key").write_text(f"{API_KEY}\n")
    trust = {"ca_file": certificates.authority}
    mutual = {"certificate_file": certificates.client, "key_file": certificates.key}
    login = {"username": "alice", "password": PASSWORD}
    filed = {"username": "alice", "password_file": password_file}
    deployment.values["service"]["log_level"] = "debug"
    feed = Feed(simulated_plant, deployment)
    for turn, (listener, kafka, search) in enumerate(
        [
            ("TLS", trust, login),
            ("MUTUAL", trust | mutual, filed),
            ("PLAIN", login | {"sasl_mechanism": "PLAIN"}, {"api_key": API_KEY}),
            ("SCRAM", trust | login | {"sasl_mechanism": "SCRAM-SHA-256"}, login),
            ("SCRAM", trust | filed, {"api_key_file": key_file}),
        ],
        1,
    ):
        use(listener, kafka, trust | search)
        deployment.run("cpsnet", "setup")
        services = deployment.start("join"), deployment.start("score")
        feed.advance(3 * turn)
        deployment.assert_stores(simulated_plant.expected(3 * turn))
        for service in services:
            service.stop()
            assert not any(word in service.log.read_text() for word in (PASSWORD, API_KEY, *LOGINS))


def test_a_refusal_stops_start_up_with_its_fix(deployment, use, certificates, tmp_path):
    trust = {"ca_file": certificates.authority}
    stranger = {"ca_file": Certificates(tmp_path / "theirs").authority}
    wrong = {"username": "alice", "password": "mistyped-secret"}
    for command, listener, kafka, search, fix in [
        ("join", "SCRAM", trust | wrong, {}, "kafka.password"),
        ("score", "PLAIN", wrong | {"sasl_mechanism": "PLAIN"}, {}, "kafka.password"),
        ("join", "TLS", stranger, {}, "kafka.ca_file"),
        ("score", "TLS", {"tls": True}, {}, "kafka.ca_file"),
        ("join", "MUTUAL", trust, {}, "kafka.certificate_file"),
        ("join", "TLS", {}, {}, "kafka.tls"),
        ("join", "PLAIN", {}, {}, "kafka.username"),
        ("score", "PLAINTEXT", {}, stranger, "elasticsearch.ca_file"),
        ("score", "PLAINTEXT", {}, trust | wrong, "elasticsearch.username"),
    ]:
        use(listener, kafka, search)
        done = deployment.run("cpsnet", command, check=False)
        assert done.returncode == 1
        assert fix in done.stderr.splitlines()[-1]
        assert "Traceback" not in done.stderr and wrong["password"] not in done.stderr


def test_a_broker_restart_loses_nothing_and_is_no_dead_feed(deployment, broker, simulated_plant):
    plant, silence_s = simulated_plant, 40
    deployment.values["service"] |= {"feed_silence_s": silence_s, "stall_s": 3600}
    services = deployment.start("join"), deployment.start("score")
    for service in services:
        deployment.wait_until(service.is_ready)
    feed = Feed(plant, deployment)
    feed.advance(30)
    broker.stop()
    time.sleep(silence_s)
    deployment.wait_until(lambda: not any(service.is_ready() for service in services))
    assert all(service.get("/livez")[0] == 200 for service in services)
    broker.start()
    feed.advance(60)

    # Later the feeds do fall silent, for the test has no more to send.
    expected = plant.expected(60).diagnoses
    deployment.wait_until(lambda: deployment.count() >= len(expected), every_s=1)
    stored = Outcome.of(deployment.documents("diagnoses"), []).diagnoses
    Outcome(stored[: len(expected)], []).assert_equals(Outcome(expected, []))
