"""A site's state lives on its partition, so a site that moved in the list would lose it all."""

from ...connectors.kafka.reader import Reader
from ...connectors.kafka.topics import REPLAY_PARTITIONS, Topics
from ...schema.errors import InputError
from ...schema.messages import LIVE, Message
from ...schema.windows import Window
from .tails import last_messages


def require_site_order(reader: Reader, topics: Topics) -> None:
    """A site is where its newest window is, unless it has ended there."""
    for place in reader.places([topics.windows])[REPLAY_PARTITIONS:]:
        running = {
            message.site: isinstance(message.body, Window)
            for _, message in last_messages(reader, place)
            if isinstance(message, Message) and message.run == LIVE
        }
        for number, site in topics.sites.items():
            if running.get(site.name) and number != place.partition:
                was, now = (each - REPLAY_PARTITIONS + 1 for each in (place.partition, number))
                raise InputError(
                    f"the site {site.name!r} has moved from place {was} in `sites` to place {now}, "
                    "and would lose its devices, baselines and open incidents; put it back "
                    "(to retire an earlier site, rename that one, and do not remove it)"
                )
