"""Workers come, go and stall, and what is stored is still what `scan` gives."""

import signal

import pytest
from confluent_kafka import Consumer

from cpsnet.connectors.kafka.clients import connect
from tests.servers.plant import Feed

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800)]

COMMANDS = ("join", "score")


def owned(service):
    """Its partitions, if it has settled."""
    return service.is_ready() and service.events("assigned")[-1]["partitions"]


def test_eight_sites_survive_scaling_a_pause_and_a_new_site(deployment, simulated_plant):
    plant, devices = simulated_plant, str(simulated_plant.devices)
    names = [f"site{number}" for number in range(8)]
    deployment.set_sites(names[:7], devices=devices)
    feeds = [Feed(plant, deployment, name) for name in names[:7]]
    sent = 0

    def advance():
        nonlocal sent
        sent += 5
        for feed in feeds:
            feed.advance(sent)

    def settle(*teams, partitions):
        def shared(team):
            shares = [owned(service) for service in team]
            return all(shares) and sorted(sum(shares, [])) == list(range(partitions))  # noqa: RUF017

        deployment.wait_until(lambda: all(map(shared, teams)))

    teams = [[deployment.start(command)] for command in COMMANDS]
    advance()
    settle(*teams, partitions=9)
    for team, command in zip(teams, COMMANDS, strict=True):
        team += deployment.start(command), deployment.start(command)
    advance()
    settle(*teams, partitions=9)
    advance()

    for team in teams:
        team[0].signal(signal.SIGSTOP)
    advance()
    settle(*(team[1:] for team in teams), partitions=9)
    advance()
    for team in teams:
        team[0].signal(signal.SIGCONT)
    advance()
    settle(*teams, partitions=9)

    # Only the join needs the list of sites, so only its workers are replaced.
    deployment.set_sites(names, devices=devices)
    feeds.append(Feed(plant, deployment, names[7]))
    feeds[-1].send_packets(sent)
    deployment.start("join")
    for service in (*teams[0], *teams[1][1:]):
        service.stop()
    advance()

    for name in names:
        deployment.assert_stores(plant.expected(sent), site=name)


def test_new_sites_lose_no_readings_before_the_join_restarts(deployment, simulated_plant):
    plant, names = simulated_plant, ["north", "south"]
    old = deployment.start("join")
    deployment.wait_until(old.is_ready)
    deployment.set_sites(["default", *names], devices=str(plant.devices))
    feeds = [Feed(plant, deployment, name) for name in names]
    for feed in feeds:
        feed.advance(5)
    topics = deployment.topics
    deployment.wait_until(lambda: not deployment.lag(topics.join_group, topics.filebeat[0]))
    assert not old.metric("cpsnet_set_aside_total", reason="unknown site")
    old.stop()

    new, _ = (deployment.start(command) for command in COMMANDS)
    for feed in feeds:
        feed.advance(8)
    Feed(plant, deployment, "misspelt").send_events(1)
    deployment.wait_until(lambda: new.metric("cpsnet_set_aside_total", reason="unknown site"))
    for name in names:
        deployment.assert_stores(plant.expected(8), site=name)
    assert not deployment.dead_letters()


def test_a_worker_that_its_coordinator_refuses_fails_liveness_then_recovers(
    deployment, simulated_plant
):
    plant, topics = simulated_plant, deployment.topics
    deployment.set_sites(["default"], devices=str(plant.devices))
    deployment.values["service"]["stall_s"] = 5
    # A member with another assignment protocol makes the coordinator turn ours away.
    squatters = []
    for group in (topics.join_group, topics.scorer_group):
        options = {"group.id": group, "partition.assignment.strategy": "range"}
        squatter = connect(
            Consumer, deployment.settings.kafka, options | {"max.poll.interval.ms": 900_000}
        )
        squatter.subscribe([topics.dead_letters])
        deployment.wait_until(lambda s=squatter: s.poll(0.1) or s.assignment())
        squatters.append(squatter)

    services = [deployment.start(command) for command in COMMANDS]
    Feed(plant, deployment).advance(10)
    for service in services:
        deployment.wait_until(lambda s=service: "nconsistent" in s.log.read_text())
        deployment.wait_until(lambda s=service: s.get("/livez")[0] == 503)
        assert not service.is_ready()

    for squatter in squatters:
        squatter.close()
    deployment.assert_stores(plant.expected(10))
    for service in services:
        deployment.wait_until(lambda s=service: s.get("/livez")[0] == 200)
