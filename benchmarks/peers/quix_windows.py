"""Prints the messages a second that Quix Streams folds into 10 s windows.

Arguments: the broker, a topic of JSON messages, how many it holds, and a folder for state.
"""

import sys
import time

from quixstreams import Application
from quixstreams.dataframe.windows import Count

broker, topic, count, state = sys.argv[1:]
app = Application(
    broker,
    consumer_group=f"{topic}-quix",
    auto_offset_reset="earliest",
    state_dir=state,
    loglevel=None,
)
times = []


def note(_: object) -> None:
    times.append(time.perf_counter())
    if len(times) == int(count):
        app.stop()


stream = app.dataframe(app.topic(topic)).update(note)
stream.tumbling_window(10_000).agg(count=Count()).final()
app.run()
print(len(times) / (times[-1] - times[0]))
