"""Fixtures for tests that need real servers. Each test has topics and indices of its own."""

import os
import secrets
from contextlib import ExitStack, contextmanager

import pytest

from cpsnet.schema.settings import Settings
from tests.servers.install import Unavailable
from tests.servers.provide import kafka_server, search_server


@contextmanager
def or_skip(server):
    with ExitStack() as stack:
        try:
            started = stack.enter_context(server)
        except Unavailable as reason:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
        yield started


@pytest.fixture(scope="session")
def kafka_address():
    with or_skip(kafka_server()) as address:
        yield address


@pytest.fixture(scope="session")
def search_url():
    with or_skip(search_server()) as url:
        yield url


@pytest.fixture
def prefix():
    return f"test{secrets.token_hex(4)}"


@pytest.fixture
def kafka_settings(kafka_address, prefix):
    """Settings whose topics exist, for the one site `default`."""
    from cpsnet.connectors.kafka.cluster import create_topics

    settings = Settings(
        kafka={"bootstrap_servers": kafka_address, "topic_prefix": prefix},
        filebeat={"topics": [f"{prefix}-filebeat"]},
    )
    create_topics(settings)
    return settings


@pytest.fixture
def deployment(kafka_address, search_url, prefix, tmp_path):
    from tests.servers.deployment import Deployment

    with Deployment(kafka_address, search_url, prefix, tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def simulated_plant(tmp_path_factory):
    from cpsnet.replay.testbed import simulate
    from tests.servers.plant import Plant

    folder = tmp_path_factory.mktemp("plant")
    return Plant(simulate(folder / "simulated").folder, folder)
