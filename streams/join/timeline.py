"""The order in which one feed seals its windows, and the feed's state in each.

Silence is filled with empty windows, unless it lasts longer than a history.
"""

from collections.abc import Collection, Iterator

from msgspec import Struct

from ...schema.limits import HISTORY_WINDOWS
from ...schema.windows import FeedState
from .clock import FOREVER, NEVER

_GRACE_WINDOWS = 3  # no fewer than any feed's grace spans


class Timeline(Struct):
    upcoming: int = FOREVER  # the next window to seal
    up_since: int = FOREVER  # empty windows before this one are blindness, not silence
    has_been_up: bool = False

    def heard(self, window: int) -> None:
        """A record or a heartbeat arrived for this window, which is still open."""
        self.upcoming = min(self.upcoming, window)
        self.up_since = min(self.up_since, window)

    def went_down(self) -> None:
        self.up_since = FOREVER

    def due(self, floor: int, filled: Collection[int]) -> Iterator[tuple[int, FeedState]]:
        """The windows to seal before `floor`. The caller removes each from `filled` as it goes."""
        if floor == NEVER:
            return
        if self.upcoming == FOREVER:
            self.upcoming = floor - 1  # a first tick must release the other feed's backlog
        while self.upcoming < floor:
            if self.upcoming not in filled:
                resumes = min(filled, default=floor)
                if resumes - self.upcoming > HISTORY_WINDOWS and resumes <= floor + _GRACE_WINDOWS:
                    if filled and resumes >= floor:
                        return  # a straggler may yet shorten the gap
                    self.upcoming = resumes
                    continue
            window = self.upcoming
            self.upcoming += 1
            up = window in filled or window >= self.up_since
            self.has_been_up |= up
            yield window, "up" if up else "down" if self.has_been_up else "absent"

    def remaining(self, filled: Collection[int]) -> Iterator[tuple[int, FeedState]]:
        """All up to the last filled window, after which the feed may start anywhere."""
        if filled:
            yield from self.due(max(filled) + 1, filled)
        self.upcoming = self.up_since = FOREVER
