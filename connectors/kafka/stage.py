"""What a consumer loop asks of the work that it feeds.

A stage says where it wants to read, and the loop fetches from exactly there. So a stage holds
an input back by not asking for it, and resumes from its checkpoint whatever the group says.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

IDLE_POLL_S = 0.5


class Place(NamedTuple):
    topic: str
    partition: int


Offsets = dict[Place, int]
Record = tuple[int, bytes]  # its offset and value


class Fetch(NamedTuple):
    records: list[Record]
    end: int  # where the next fetch starts


class Stage(Protocol):
    topics: tuple[str, ...]

    @property
    def busy(self) -> bool:
        """Whether it has work at hand, so that the loop must not wait for records."""
        ...

    def assign(self, places: set[Place]) -> None: ...

    def wanted(self) -> Offsets:
        """The places that it would read now, and from where."""
        ...

    def step(self, fetches: Mapping[Place, Fetch]) -> Offsets:
        """Does a bounded amount of work. Returns the offsets that have become safe to commit."""
        ...

    def release(self) -> Offsets:
        """Gives up every place, saving what it can."""
        ...
