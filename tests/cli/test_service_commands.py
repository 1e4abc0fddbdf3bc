"""What stops a service from starting is one sentence, and a non-zero exit."""

import subprocess

import pytest

from tests.servers.deployment import PROGRAMS
from tests.servers.local import free_port


def last_words(tmp_path, command, settings):
    (config := tmp_path / "cpsnet.toml").write_text(settings)
    done = subprocess.run(
        [PROGRAMS / "cpsnet", command, "--config", config], capture_output=True, text=True
    )
    assert done.returncode == 1
    (sentence,) = (line for line in done.stderr.splitlines() if not line.startswith("{"))
    return sentence


def kafka_at(address, prefix="cpsnet"):
    return f'kafka = {{bootstrap_servers = "{address}", topic_prefix = "{prefix}"}}\n'


@pytest.mark.parametrize("command", ["setup", "join", "score"])
def test_an_unreachable_broker_is_named(tmp_path, command):
    address = f"127.0.0.1:{free_port()}"
    assert f"Kafka at {address} does not answer" in last_words(tmp_path, command, kafka_at(address))


@pytest.mark.servers
@pytest.mark.parametrize("command", ["setup", "score"])
def test_an_unreachable_search_server_is_named(tmp_path, kafka_settings, prefix, command):
    url = f"http://127.0.0.1:{free_port()}"
    settings = kafka_at(kafka_settings.kafka.bootstrap_servers, prefix)
    settings += f'elasticsearch.url = "{url}"'
    assert f"{url} does not answer" in last_words(tmp_path, command, settings)


@pytest.mark.servers
def test_missing_topics_ask_for_setup(tmp_path, kafka_address, prefix):
    sentence = last_words(tmp_path, "join", kafka_at(kafka_address, prefix))
    assert sentence == f"error: Kafka has no topic {prefix}-packets; run `cpsnet setup`"


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ('elasticsearch.url = "https://me:hunter2@127.0.0.1:9"', "not in the url"),
        ('kafka.password = "hunter2"', "username needs password"),
        ('kafka.password_file = "/no/such/file"', "kafka.password_file"),
    ],
)
def test_a_bad_login_setting_is_named_without_its_secret(tmp_path, settings, fault):
    sentence = last_words(tmp_path, "join", settings)
    assert fault in sentence and "hunter2" not in sentence
