"""Runs each stage as a Faust agent. All use of Faust's and aiokafka's private API is here.

Faust keeps the group, fetches, and runs the agents. Its acks, pausing and tables lose records,
and it spends 110 µs on each event. So its consumer is replaced by one that fetches from where
the stages ask and hands each agent a whole poll as one event, one poll at a time.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, TypeVar, cast

import aiokafka.client
import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka import KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from ...schema.errors import ServerError
from ...schema.server_settings import KafkaSettings
from .clients import MAX_POLL_INTERVAL_MS, aiokafka_options
from .refusals import raise_if_lasting
from .stage import IDLE_POLL_S, Fetch, Offsets, Place, Stage

Result = TypeVar("Result")
log = logging.getLogger(__name__)
log.setLevel(logging.WARNING)  # our subclasses would log Faust's every start and stop here

_RECORDS_PER_POLL = 8000
_NOWHERE = TopicPartition("", 0)  # to aiokafka, asking for no partitions means all of them

# aiokafka has no option for this. A stock broker would create a misspelt Filebeat topic, empty.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)  # pyright: ignore


def run_agents(
    kafka: KafkaSettings, group: str, stages: Mapping[str, Stage], stopping: Event
) -> None:
    """Until `stopping` is set. A stage's exception ends it, where Faust would skip the event."""

    async def run(folder: str) -> None:
        await _App(kafka, group, stages, folder).run_until(stopping)

    with TemporaryDirectory(prefix="cpsnet-faust-") as folder:  # Faust insists, and leaves it empty
        asyncio.run(run(folder))


@dataclass
class _Poll:
    fetches: dict[Place, Fetch]
    generation: int
    handled: asyncio.Event = field(default_factory=asyncio.Event)


class _PollSchema(faust.Schema):
    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _App(faust.App):
    class BootStrategy(faust.App.BootStrategy):  # pyright: ignore[reportIncompatibleVariableOverride]
        enable_kafka_producer = False

    def __init__(
        self, kafka: KafkaSettings, group: str, stages: Mapping[str, Stage], folder: str
    ) -> None:
        super().__init__(
            group,
            env={},  # or others' variables, such as APP_VERSION and BROKER_URL, would win
            broker="kafka://",
            datadir=folder,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            broker_commit_interval=3600,  # of acks, which we do not use
            broker_session_timeout=600,  # Faust's own patience with our rebalance handlers
            broker_request_timeout=600,
        )
        self.kafka, self.stages = kafka, list(stages.values())
        self.generation = 0  # counts revocations
        self.places: set[Place] = set()
        self._failure: Exception | None = None
        for name, stage in stages.items():
            topic = self.topic(*stage.topics, acks=False, schema=_PollSchema())
            self.agent(topic, name=name)(self._agent_of(stage))
        self.on_partitions_assigned.connect(cast(Any, self._assign))
        self.on_partitions_revoked.connect(self._revoke)

    async def run_until(self, stopping: Event) -> None:
        starting = asyncio.create_task(self.start())
        while not (stopping.is_set() or self._failure or self.should_stop):
            if starting.done():
                starting.result()
            if not self.places:
                await self._in_thread(_ConsumerThread.attend)
            await asyncio.sleep(IDLE_POLL_S)
        self._failure = self._failure or self.crash_reason  # pyright: ignore[reportAttributeAccessIssue]
        await self._revoke()
        starting.cancel()
        await self.stop()
        if self._failure:
            raise self._failure

    def attempt(self, work: Callable[..., Result], *arguments: Any) -> Result | None:
        """After one failure nothing more is done, so nothing half done is ever saved."""
        try:
            return None if self._failure else work(*arguments)
        except Exception as error:
            self._failure = error

    def _agent_of(self, stage: Stage) -> Callable[[faust.StreamT], Coroutine]:
        async def agent(polls: faust.StreamT[_Poll]) -> None:
            async for poll in polls:
                if poll.generation == self.generation:
                    await self._commit(self.attempt(stage.step, poll.fetches))
                poll.handled.set()

        return agent

    async def _assign(self, _: object, assigned: set[TP], **__: object) -> None:
        self.places = {Place(*tp) for tp in assigned}
        for stage in self.stages:
            self.attempt(stage.assign, {p for p in self.places if p.topic in stage.topics})

    async def _revoke(self, *_: object, **__: object) -> None:
        self.generation += 1
        self.places = set()
        offsets: Offsets = {}
        for stage in self.stages:
            offsets |= self.attempt(stage.release) or {}
        await self._commit(offsets)

    async def _commit(self, offsets: Offsets | None) -> None:
        if offsets:
            await self._in_thread(_ConsumerThread.commit_offsets, offsets)

    async def _in_thread(self, work: Callable[..., Coroutine], *arguments: Any) -> Any:
        """Runs a method of the consumer's thread there. None if Kafka answers with an error."""
        thread = cast(Any, self.consumer)._thread
        if thread._consumer is None or self.should_stop:
            return None
        running = asyncio.run_coroutine_threadsafe(work(thread, *arguments), thread.thread_loop)
        try:
            return await asyncio.wrap_future(running)
        except (errors.KafkaError, ServerError) as error:
            self.attempt(_raise_if_lasting, error)
            await asyncio.sleep(IDLE_POLL_S)

    def _new_consumer(self) -> Any:
        return _Consumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            beacon=self.beacon,
        )


class _Consumer(driver.Consumer):
    app: Any

    def _new_consumer_thread(self) -> "_ConsumerThread":
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """Faust would go back to the group's offsets."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Any]]:
        app: _App = self.app
        if not self.flow_active:
            await self.wait(self.can_resume_flow)  # pyright: ignore[reportArgumentType]
        generation = app.generation
        wanted = {place: at for stage in app.stages for place, at in stage.wanted().items()}
        wait_s = 0 if any(stage.busy for stage in app.stages) else IDLE_POLL_S
        fetches = await app._in_thread(_ConsumerThread.fetch, wanted, generation, wait_s)
        if fetches is None:
            return
        for stage in app.stages:
            place = next((place for place in app.places if place.topic in stage.topics), None)
            if generation != app.generation or not self.flow_active:
                return
            if place is None:
                app.attempt(stage.step, {})  # Faust has no way to an agent with no partition
                continue
            poll = _Poll({p: f for p, f in fetches.items() if p.topic in stage.topics}, generation)
            record = ConsumerRecord(*place, 0, 0, 0, None, poll, None, 0, 0, ())
            yield TP(*place), self._to_message(TP(*place), record)
            # Faust drops the events that a rebalance finds in its queues.
            while not poll.handled.is_set() and generation == app.generation:
                with suppress(TimeoutError):
                    await asyncio.wait_for(poll.handled.wait(), 1)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    app: Any
    _generation = -1
    _positions: Offsets  # where the client will read next, as far as the stages know

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        session_ms = int(self.app.kafka.session_timeout_s * 1000)
        return AIOKafkaConsumer(
            **aiokafka_options(self.app.kafka),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[_ByNumber],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",  # as librdkafka's default is
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 3000),
            rebalance_timeout_ms=2 * session_ms,
            request_timeout_ms=2 * session_ms + 10_000,
            max_poll_interval_ms=MAX_POLL_INTERVAL_MS,
            metadata_max_age_ms=min(session_ms, 30_000),  # how soon a new partition is noticed
            max_partition_fetch_bytes=2 << 20,
            fetch_max_wait_ms=500,
        )

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        """aiokafka would send no heartbeat until the state is restored, however long that is."""
        cast(Any, self._ensure_consumer())._coordinator._start_heartbeat_task()
        await super().on_partitions_assigned(assigned, generation_id)

    async def fetch(self, wanted: Offsets, generation: int, wait_s: float) -> dict[Place, Fetch]:
        await self.attend()
        consumer = self._ensure_consumer()
        if generation != self._generation:
            self._generation, self._positions = generation, {}
        tps = {place: TopicPartition(*place) for place in wanted}
        for place, offset in wanted.items():
            if self._positions.get(place) != offset:
                consumer.seek(tps[place], offset)
                self._positions[place] = offset
        try:
            polled = await self._poll(list(tps.values()), wait_s)
        except errors.KafkaError:
            self._positions = {}
            raise
        if generation != self.app.generation:
            return {}
        fetches = {}
        assignment = consumer._subscription.subscription.assignment if tps else None  # pyright: ignore
        for place, tp in tps.items():
            # Not the last record's offset: a transaction's markers take offsets too.
            end = assignment.state_value(tp)._position  # pyright: ignore
            if end is not None and (tp in polled or end != wanted[place]):
                records = [(record.offset, record.value or b"") for record in polled.get(tp, ())]
                fetches[place], self._positions[place] = Fetch(records, end), end
        return fetches

    async def _poll(self, tps: list[TopicPartition], wait_s: float) -> dict[TopicPartition, list]:
        """A bounded share of each partition, so that one's backlog never keeps another waiting."""
        take = partial(self._ensure_consumer().getmany, max_records=_RECORDS_PER_POLL)
        polled = await take(_NOWHERE, *tps, timeout_ms=int(wait_s * 1000))
        if sum(map(len, polled.values())) == _RECORDS_PER_POLL:
            for tp in set(tps).difference(polled):
                polled |= await take(tp)
        return polled

    async def attend(self) -> None:
        """What aiokafka needs in order to go on, even while Faust has stopped fetching."""
        consumer = cast(Any, self._ensure_consumer())
        if not (coordinator := consumer._coordinator):
            return
        for task in (
            coordinator._coordination_task,
            coordinator._heartbeat_task,
            coordinator._commit_refresh_task,
            consumer._fetcher.error_future,
        ):
            if task and task.done() and not task.cancelled() and (error := task.exception()):
                raise ServerError(f"our Kafka client has given up ({error!r}); start us again")
        # Once it has been idle for its poll interval, it rejoins only after a fetch.
        with consumer._subscription.fetch_context():
            pass
        coordinator.check_errors()  # after an error, it waits until someone has seen it

    async def commit_offsets(self, offsets: Offsets) -> None:
        """A commit that fails costs some repeats after a crash, and nothing else."""
        committed = {TopicPartition(*place): offset for place, offset in offsets.items()}
        try:
            await asyncio.wait_for(self._ensure_consumer().commit(committed), 3)
        except (errors.CommitFailedError, errors.IllegalStateError, TimeoutError):
            log.warning("Kafka did not take our offsets; a rebalance or an outage came between")


class _ByNumber(RangePartitionAssignor):
    """Partition `n` of every topic goes to worker `n` modulo their number.

    That keeps a site's packets with its readings, as ranges would, but spreads adjacent sites.
    """

    name = "cpsnet-by-number"  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        def share(member: str, topic: str) -> Sequence[int]:
            readers = sorted(name for name in members if topic in members[name].subscription)
            partitions = sorted(cluster.partitions_for_topic(topic) or ())
            return partitions[readers.index(member) :: len(readers)]

        return {
            member: ConsumerProtocolMemberAssignment(
                cls.version, [(topic, share(member, topic)) for topic in joined.subscription], b""
            )
            for member, joined in members.items()
        }


def _raise_if_lasting(error: errors.KafkaError | ServerError) -> None:
    if isinstance(error, ServerError):
        raise error
    code = getattr(error, "errno", KafkaError.UNKNOWN)  # the protocol's, so librdkafka's too
    raise_if_lasting("serve our consumer group", KafkaError(code, repr(error)))
