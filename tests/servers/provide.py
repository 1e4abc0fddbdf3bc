"""A broker and a search server by the first way that works: running, in Docker, or local."""

import os
from contextlib import contextmanager

from tests.servers.local import LocalKafka, LocalSearch

KAFKA_VARIABLE = "CPSNET_TEST_KAFKA"
SEARCH_VARIABLE = "CPSNET_TEST_SEARCH"


@contextmanager
def kafka_server():
    if address := os.environ.get(KAFKA_VARIABLE):
        yield address
    elif _docker_answers():
        from testcontainers.kafka import KafkaContainer

        container = KafkaContainer("confluentinc/cp-kafka:7.9.0").with_kraft()
        container.with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        container.with_env("KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS", "0")
        with container.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000"):
            yield container.get_bootstrap_server()
    else:
        with LocalKafka() as server:
            yield server.address


@contextmanager
def search_server():
    if address := os.environ.get(SEARCH_VARIABLE):
        yield address
    elif _docker_answers():
        from testcontainers.elasticsearch import ElasticSearchContainer

        image = "docker.elastic.co/elasticsearch/elasticsearch:8.19.0"
        container = ElasticSearchContainer(image).with_env("discovery.type", "single-node")
        with container.with_env("ES_JAVA_OPTS", "-Xms512m -Xmx512m"):
            yield f"http://{container.get_container_host_ip()}:{container.get_exposed_port(9200)}"
    else:
        with LocalSearch() as server:
            yield server.address


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False
