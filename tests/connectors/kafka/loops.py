"""Both consumer loops behind one signature, and a stage that only takes partitions."""

import time
from contextlib import contextmanager
from threading import Event, Timer

from cpsnet.connectors.kafka.consumer import GroupConsumer
from cpsnet.connectors.kafka.faust_app import run_agents

PATIENCE_S = 100  # only a failure waits this long


@contextmanager
def _in_time(stage):
    """Faust would swallow the exception with which pytest ends a test that hangs."""
    timer = Timer(PATIENCE_S, stage.stopping.set)
    timer.start()
    try:
        yield
        assert not timer.finished.is_set(), "the stage never got there"
    finally:
        timer.cancel()


def faust(kafka, group, stage):
    with _in_time(stage):
        run_agents(kafka, group, {"stage": stage}, stage.stopping)


def confluent(kafka, group, stage):
    with _in_time(stage):
        GroupConsumer(kafka, group, stage).run(stage.stopping)


LOOPS = [faust, confluent]


class Idle:
    busy = False

    def __init__(self, topic):
        self.topics, self.stopping = (topic,), Event()
        self.assignments, self.assigned_at = 0, None

    def assign(self, places):
        self.assignments, self.assigned_at = self.assignments + 1, time.monotonic()

    def wanted(self):
        return {}

    def step(self, fetches):
        return {}

    def release(self):
        return {}
