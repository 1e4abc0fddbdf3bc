"""Batching that loses nothing when its input fails."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from .errors import CpsnetError

Item = TypeVar("Item")


def batched(
    items: Iterable[Item], size: int, size_of: Callable[[Item], int] | None = None
) -> Iterator[list[Item]]:
    """A batch ends once it has reached `size`. The last comes before the error, if there is one."""
    batch: list[Item] = []
    filled = 0
    try:
        for item in items:
            batch.append(item)
            filled += size_of(item) if size_of else 1
            if filled >= size:
                yield batch
                batch, filled = [], 0
    except CpsnetError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
